//! A page of the fleet's log, as the fleet's script writes it.

use bytes::Buf;
use serde::{Deserialize, Serialize};
use twofloat::TwoFloat;

use super::{Addend, Base, Cursor, decode, decode_all};
use crate::bandit::{Invalid, Tally};
use crate::require;

/// Either an edit, or the sum of what all pods sent in about a tenth of a second.
#[derive(Debug, Serialize, Deserialize)]
pub struct Page {
    pub cursor: Cursor,
    is_edit: bool,
    body: Vec<u8>,
}

impl Page {
    /// The script writes the previous page's token, its own, a letter for its kind, then the body.
    pub fn from_bytes(number: u64, bytes: &[u8]) -> Result<Page, Invalid> {
        require!(bytes.len() >= 17, "page {number} of the fleet's log is cut short");
        let cursor = Cursor { page: number, token: (&bytes[8..]).get_f64_le() as u64 };
        Ok(Page { cursor, is_edit: bytes[16] == b'e', body: bytes[17..].to_vec() })
    }

    pub fn read(&self) -> Result<Content, Invalid> {
        let mut content = Content::default();
        if self.is_edit {
            return Ok(Content { edit: decode(&self.body)?, ..content });
        }
        for (name, value) in decode_all::<(Vec<u8>, Vec<u8>)>(&self.body)? {
            match name.split_first() {
                Some((b'f', field)) => content.addends.push((decode(field)?, tally(&value)?)),
                _ => content.receipts.extend(receipt(&name, &value)),
            }
        }
        Ok(content)
    }
}

#[derive(Default)]
pub struct Content {
    pub edit: Base<'static>,
    pub addends: Vec<Addend>,
    /// Each pod that added to the page, and its last parcel there.
    pub receipts: Vec<(u64, u64)>,
}

fn receipt(name: &[u8], mut value: &[u8]) -> Option<(u64, u64)> {
    let pod = std::str::from_utf8(name.strip_prefix(b"p")?).ok()?;
    Some((u64::from_str_radix(pod, 16).ok()?, value.try_get_f64_le().ok()? as u64))
}

/// Lua has only doubles, so it sums distances from the first value, which do not cancel.
fn tally(mut bytes: &[u8]) -> Result<Tally, Invalid> {
    let numbers = [(); 7].map(|()| bytes.try_get_f64_le().unwrap_or(0.0));
    require!(numbers.iter().all(|n| n.abs() < 1e100), "the fleet's log holds an impossible sum");
    let [decisions, rewards, first, distances, squares, top_ups, top_up_squares] = numbers;
    let at_first = TwoFloat::new_mul(rewards, first);
    Ok(Tally {
        decisions: decisions as i64,
        rewards: rewards as i64,
        sum: at_first + distances + top_ups,
        squares: (at_first + 2.0 * distances) * first + squares + top_up_squares,
    })
}
