//! An entry of the fleet's log, as the script writes it.

use anyhow::{Context, bail, ensure};
use bytes::Buf;
use twofloat::TwoFloat;

use super::orders::further_order;
use crate::bandit::{Tally, Time};
use crate::record::{Acknowledgement, Cursor, Position};

pub struct Entry {
    /// Where a pod stands once it has applied the entry.
    pub position: Position,
    pub content: Content,
}

pub enum Content {
    /// The sum of what all pods sent in about a tenth of a second.
    Deltas(Vec<(Vec<u8>, Tally)>),
    /// An edit: so many parts that are stored apart, and then this one.
    Edit { parts: u64, last_part: Vec<u8> },
}

impl Entry {
    /// Reads the entry that follows `after`.
    pub fn read(after: Cursor, bytes: &[u8]) -> anyhow::Result<Entry> {
        let number = after.entry + 1;
        parse(after, bytes).with_context(|| format!("entry {number} of its log is damaged"))
    }
}

fn parse(after: Cursor, mut bytes: &[u8]) -> anyhow::Result<Entry> {
    let (stored, hash) = (bytes.try_get_f64_le()?, hash_of(bytes));
    ensure!(stored == hash as f64, "its hash is wrong");
    ensure!(bytes.try_get_f64_le()? as u64 == after.hash, "it does not follow the entry before");
    let (cursor, time) = (Cursor { entry: after.entry + 1, hash }, bytes.try_get_f64_le()?);
    let mut position = Position { cursor, time: Time(time as u64), ..Position::default() };
    let content = match bytes.try_get_u8()? {
        b'e' => Content::Edit { parts: bytes.try_get_f64_le()? as u64, last_part: bytes.to_vec() },
        b's' => Content::Deltas(read_sums(bytes, &mut position)?),
        kind => bail!("it is of the unknown kind {kind}"),
    };
    Ok(Entry { position, content })
}

/// The first 52 bits of SHA-1, which is the only hash that a script has. They fit a double.
pub(super) fn hash_of(bytes: &[u8]) -> u64 {
    (&sha1_smol::Sha1::from(bytes).digest().bytes()[..]).get_u64() >> 12
}

/// The body is the fields and values of a hash. A field's first letter says what it is.
fn read_sums(mut body: &[u8], position: &mut Position) -> anyhow::Result<Vec<(Vec<u8>, Tally)>> {
    let mut deltas = Vec::new();
    while !body.is_empty() {
        let (field, value) = (take_short(&mut body)?, take_short(&mut body)?);
        match field {
            [b'd', address @ ..] => deltas.push((address.to_vec(), tally(value)?)),
            [b'o', ..] => deltas.extend(further_order(value)?),
            [b'a', pod @ ..] => {
                let pod = u64::from_str_radix(str::from_utf8(pod)?, 16)?;
                let batch = str::from_utf8(value)?.parse()?;
                position
                    .acknowledgements
                    .insert(pod, Acknowledgement { batch, time: position.time });
            }
            _ => {}
        }
    }
    Ok(deltas)
}

fn take_short<'a>(bytes: &mut &'a [u8]) -> anyhow::Result<&'a [u8]> {
    let length = usize::from(bytes.try_get_u8()?);
    bytes.split_off(..length).context("it is cut short")
}

fn tally(mut vector: &[u8]) -> anyhow::Result<Tally> {
    let mut sums = [TwoFloat::default(); 5];
    while !vector.is_empty() {
        let (index, number) = (vector.try_get_u8()?, vector.try_get_f64_le()?);
        ensure!(number.abs() < 1e100, "it holds an impossible sum");
        if let Some(sum) = sums.get_mut(usize::from(index)) {
            *sum += number;
        }
    }
    let [_, decisions, rewards, sum, squares] = sums;
    Ok(Tally { decisions: decisions.hi() as i64, rewards: rewards.hi() as i64, sum, squares })
}
