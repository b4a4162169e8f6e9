//! An entry of the fleet's log. The script writes its head, and a pod its body.

use std::collections::BTreeMap;

use anyhow::{Context, bail, ensure};
use bytes::{Buf, BufMut};

use super::protocol::Damaged;
use crate::bandit::{Tally, Time};
use crate::record::sums::{DeltaWriter, get_number, get_signed, put_number, put_signed};
use crate::record::{Acknowledgement, Cursor, Position};

pub struct Entry {
    /// Where a pod stands once it has applied the entry.
    pub position: Position,
    pub content: Content,
}

pub enum Content {
    /// The sum of what all pods sent in a fraction of a second.
    Sums(Vec<u8>),
    /// An edit: so many parts that are stored apart, and then this one.
    Edit { parts: u64, last_part: Vec<u8> },
}

impl Entry {
    /// Reads the entry that follows `after`.
    pub fn read(after: Cursor, mut bytes: &[u8]) -> anyhow::Result<Entry> {
        let cursor =
            Cursor { entry: after.entry + 1, hash: hash_of(bytes.get(8..).unwrap_or(&[])) };
        let name = || format!("entry {} of its log", cursor.entry);
        let hashes = [bytes.try_get_f64_le().ok(), bytes.try_get_f64_le().ok()];
        ensure!(hashes == [cursor.hash, after.hash].map(|it| Some(it as f64)), Damaged(name()));
        parse(cursor, bytes).with_context(|| format!("{} cannot be read", name()))
    }
}

/// The body of an entry of sums: the pods' last `batches`, and then the `deltas`.
///
/// Every pod reads every entry, so an acknowledgement must be short. All readers have those of
/// `before`, and so a pod that is among them takes only a step: see [`Position::steps`].
pub fn write_sums(
    before: &Position,
    batches: &BTreeMap<u64, u64>,
    deltas: &[(Vec<u8>, Tally)],
) -> Vec<u8> {
    let (mut body, mut writer) = (Vec::new(), DeltaWriter::default());
    before.steps_to(batches).into_iter().for_each(|step| put_signed(&mut body, step));
    put_signed(&mut body, 0);
    for (&pod, &batch) in batches {
        if batch > 0 && !before.acknowledgements.contains_key(&pod) {
            put_number(&mut body, batch);
            body.put_u64(pod);
        }
    }
    put_number(&mut body, 0);
    deltas.iter().for_each(|(address, tally)| writer.put(&mut body, address, tally));
    body
}

fn parse(cursor: Cursor, mut bytes: &[u8]) -> anyhow::Result<Entry> {
    let time = Time(bytes.try_get_f64_le()? as u64);
    let mut position = Position { cursor, time, ..Position::default() };
    let content = match bytes.try_get_u8()? {
        b'e' => Content::Edit { parts: bytes.try_get_f64_le()? as u64, last_part: bytes.to_vec() },
        b's' => Content::Sums(read_sums(bytes, &mut position)?),
        kind => bail!("it is of the unknown kind {kind}"),
    };
    Ok(Entry { position, content })
}

/// The first 52 bits of SHA-1, which is the only hash that a script has. They fit a double.
pub(super) fn hash_of(bytes: &[u8]) -> u64 {
    (&sha1_smol::Sha1::from(bytes).digest().bytes()[..]).get_u64() >> 12
}

fn read_sums(mut body: &[u8], position: &mut Position) -> anyhow::Result<Vec<u8>> {
    while let step @ (..=-1 | 1..) = get_signed(&mut body)? {
        position.steps.push(step);
    }
    while let batch @ 1.. = get_number(&mut body)? {
        let last = Acknowledgement { batch, time: position.time };
        position.acknowledgements.insert(body.try_get_u64()?, last);
    }
    Ok(body.to_vec())
}
