//! Sums what all pods have sent into the next entry of the log. The pods take turns at this, so that
//! Valkey has only to join strings.
//!
//! The open entry is a row of pieces. Each is a letter for its kind, a length and a body. A pod's own
//! pieces have a small letter and end with a checksum; those that the script makes have a capital.

use std::collections::BTreeMap;

use anyhow::{Context, bail, ensure};
use bytes::{Buf, BufMut};
use foldhash::HashMap;

use super::entry::write_sums;
use super::orders::further_order;
use crate::bandit::Tally;
use crate::record::Position;
use crate::record::sums::read_deltas;

/// Says whose batches the pieces after it are from: the pod, the batch before them, and the last.
pub const BATCHES: u8 = b'b';
pub const DELTAS: u8 = b'd';
/// An order whose deltas depend on the orders before it.
const RECORD: u8 = b'R';
/// Pieces that were counted twice, and are taken back.
const NEGATED: u8 = b'N';
/// The last batch that Valkey had taken from a pod when it was restored.
const ARRIVED: u8 = b'A';

pub struct Summed {
    pub body: Vec<u8>,
    /// Batches that Valkey had taken, and that will never be in the log.
    pub lost_batches: u64,
}

/// `position` is that of the last entry.
pub fn sum(pieces: &[u8], position: &Position) -> Summed {
    let mut sum = Sum {
        position,
        batches: BTreeMap::new(),
        is_new: false,
        tallies: HashMap::default(),
        lost_batches: 0,
    };
    if let Err(error) = sum.add_pieces(pieces, false) {
        tracing::error!(%error, "what the pods last sent to Valkey is damaged; some of it is lost");
        sum.lost_batches += 1;
    }
    let mut deltas: Vec<_> = sum.tallies.into_iter().filter(|(_, it)| !it.is_empty()).collect();
    deltas.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    Summed { body: write_sums(position, &sum.batches, &deltas), lost_batches: sum.lost_batches }
}

/// Adds a piece whose body `write` gives.
pub fn put_piece(out: &mut Vec<u8>, kind: u8, write: impl FnOnce(&mut Vec<u8>)) {
    out.put_slice(&[kind, 0, 0, 0, 0]);
    let start = out.len();
    write(out);
    out.put_u32_le(crc32fast::hash(&out[start..]));
    let length = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&length.to_le_bytes());
}

/// Returns the kind and the body of the first piece.
pub fn take_piece<'a>(bytes: &mut &'a [u8]) -> anyhow::Result<(u8, &'a [u8])> {
    let (kind, length) = (bytes.try_get_u8()?, bytes.try_get_u32_le()?);
    let body = bytes.split_off(..length as usize).context("a piece is cut short")?;
    if kind.is_ascii_uppercase() {
        return Ok((kind, body));
    }
    let (body, checksum) = body.split_last_chunk().context("a piece is cut short")?;
    ensure!(crc32fast::hash(body).to_le_bytes() == *checksum, "a piece fails its checksum");
    Ok((kind, body))
}

struct Sum<'a> {
    position: &'a Position,
    /// The last batch of each pod that has any in this entry.
    batches: BTreeMap<u64, u64>,
    /// Whether the log lacks the batches whose pieces are being read.
    is_new: bool,
    tallies: HashMap<Vec<u8>, Tally>,
    lost_batches: u64,
}

impl Sum<'_> {
    fn add_pieces(&mut self, mut pieces: &[u8], is_negated: bool) -> anyhow::Result<()> {
        while !pieces.is_empty() {
            match take_piece(&mut pieces)? {
                (BATCHES, mut body) => {
                    let (pod, after) = (body.try_get_u64()?, body.try_get_u64()?);
                    self.begin_batches(pod, after, body.try_get_u64()?);
                }
                (ARRIVED, mut body) => {
                    let last = body.try_get_f64_le()? as u64;
                    self.begin_batches(u64::from_str_radix(str::from_utf8(body)?, 16)?, last, last);
                }
                (NEGATED, body) => self.add_pieces(body, true)?,
                (DELTAS | RECORD, _) if !self.is_new && !is_negated => {}
                (DELTAS, body) => read_deltas(body, |at, tally| self.add(at, tally, is_negated))?,
                (RECORD, body) => {
                    for (address, tally) in further_order(body)? {
                        self.add(&address, tally, is_negated);
                    }
                }
                (kind, _) => bail!("a piece is of the unknown kind {kind}"),
            }
        }
        Ok(())
    }

    /// After a restore, the log may hold some of the batches already, or lack those before them.
    fn begin_batches(&mut self, pod: u64, after: u64, last: u64) {
        let logged = self.position.acknowledgements.get(&pod).map(|it| it.batch);
        let known = self.batches.get(&pod).copied().or(logged);
        let held = known.unwrap_or(after);
        self.is_new = held <= after;
        self.lost_batches += if self.is_new { after - held } else { last.saturating_sub(held) };
        if known.is_none_or(|known| known < last) {
            self.batches.insert(pod, last);
        }
    }

    fn add(&mut self, address: &[u8], tally: Tally, is_negated: bool) {
        let tally = if is_negated { -tally } else { tally };
        match self.tallies.get_mut(address) {
            Some(sum) => *sum += &tally,
            None => drop(self.tallies.insert(address.to_vec(), tally)),
        }
    }
}
