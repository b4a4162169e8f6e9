//! Numbered records: a checkpoint, then the changes since.

use std::collections::VecDeque;

use anyhow::{Context, ensure};

use super::Contents;
use super::database::Database;

/// sled keeps up to 17 values in a node, and moves a node past 128 KiB to a file that it never syncs.
const PART_BYTES: usize = 4096;
/// Changes are replayed at start, so this bounds the start-up time of a small state.
const LEAST_BYTES_BETWEEN_CHECKPOINTS: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Changes = 0,
    Checkpoint = 1,
}

/// Set in the first byte of a record's last part, beside its [`Kind`].
const LAST_PART: u8 = 2;

/// A record's number, and a part's.
type Key = (u64, u32);

#[derive(Default)]
pub struct Journal {
    last: u64,
    /// All that sled holds, oldest first.
    keys: VecDeque<Key>,
    /// Records before this one are no longer needed.
    checkpoint: u64,
    checkpoint_bytes: usize,
    changes_bytes: usize,
}

impl Journal {
    /// Reads the journal, and removes a record that a crash left unfinished.
    pub fn read(database: &Database) -> anyhow::Result<(Journal, Contents)> {
        let (mut journal, mut contents) = (Journal::default(), Contents::default());
        // The oldest records are freed a part at a time, so a gap matters only after a checkpoint.
        let (mut whole, mut expected, mut record) = (true, (1, 0), Vec::new());
        database.with(|trees| {
            for item in &trees.journal {
                let (key, value) = item?;
                let key = from_bytes(&key).context("a key in the journal is malformed")?;
                let (&flags, part) = value.split_first().context("a record is empty")?;
                let kind = if flags & 1 == 1 { Kind::Checkpoint } else { Kind::Changes };
                if key.1 == 0 {
                    record.clear();
                }
                whole = (whole && key == expected) || (kind == Kind::Checkpoint && key.1 == 0);
                record.extend_from_slice(part);
                journal.keys.push_back(key);
                expected = (key.0, key.1.saturating_add(1));
                if flags & LAST_PART != 0 {
                    expected = (key.0.saturating_add(1), 0);
                    journal.note(key.0, kind, record.len());
                    contents.take(kind, std::mem::take(&mut record));
                }
            }
            ensure!(whole, "records are missing from its journal");
            while let Some(key) = journal.keys.pop_back_if(|key| key.0 > journal.last) {
                trees.journal.remove(to_bytes(key))?;
            }
            Ok(())
        })?;
        Ok((journal, contents))
    }

    pub fn last(&self) -> u64 {
        self.last
    }

    /// Waiting for as many bytes of changes as a checkpoint takes keeps its cost per change constant.
    pub fn wants_checkpoint(&self) -> bool {
        self.changes_bytes > self.checkpoint_bytes.max(LEAST_BYTES_BETWEEN_CHECKPOINTS)
    }

    /// sled recovers a prefix of what was written, so a record with its last part is whole.
    pub fn write(&mut self, database: &Database, kind: Kind, bytes: &[u8]) -> anyhow::Result<()> {
        let number = self.last + 1;
        let parts = bytes.len().div_ceil(PART_BYTES);
        database.with(|trees| {
            for (index, part) in bytes.chunks(PART_BYTES).enumerate() {
                let flags = kind as u8 | if index + 1 == parts { LAST_PART } else { 0 };
                let key = (number, index as u32);
                trees.journal.insert(to_bytes(key), [&[flags], part].concat())?;
                self.keys.push_back(key);
                // Freeing a little with each write keeps any one commit short.
                for _ in 0..3 {
                    if let Some(old) = self.keys.pop_front_if(|key| key.0 < self.checkpoint) {
                        trees.journal.remove(to_bytes(old))?;
                    }
                }
            }
            trees.sync()
        })?;
        self.note(number, kind, bytes.len());
        Ok(())
    }

    fn note(&mut self, number: u64, kind: Kind, bytes: usize) {
        self.last = number;
        match kind {
            Kind::Changes => self.changes_bytes += bytes,
            Kind::Checkpoint => {
                (self.checkpoint, self.checkpoint_bytes, self.changes_bytes) = (number, bytes, 0);
            }
        }
    }
}

impl Contents {
    fn take(&mut self, kind: Kind, record: Vec<u8>) {
        match kind {
            Kind::Changes => self.changes.push(record),
            Kind::Checkpoint => *self = Contents { checkpoint: Some(record), changes: Vec::new() },
        }
    }
}

fn to_bytes((record, part): Key) -> Vec<u8> {
    [&record.to_be_bytes()[..], &part.to_be_bytes()].concat()
}

fn from_bytes(bytes: &[u8]) -> Option<Key> {
    let (record, part) = bytes.split_first_chunk()?;
    Some((u64::from_be_bytes(*record), u32::from_be_bytes(part.try_into().ok()?)))
}
