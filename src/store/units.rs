//! A lone pod's map from units to their decisions.
//!
//! sled keeps some memory for every key, so units share 2^18 values by the start of their hash.
//! The next commit makes a write here durable.

use std::ops::Bound;
use std::sync::atomic::Ordering::SeqCst;

use bytes::Buf;

use super::database::Database;
use crate::bandit::Time;
use crate::record::{Claim, Ticket, UnitKey};

/// The unit's key, when it may be forgotten, and its ticket.
const ENTRY_BYTES: usize = UnitKey::BYTES + 6 + Ticket::BYTES;

#[derive(Clone)]
pub struct Units {
    database: Database,
    /// The last shard that [`Units::sweep`] looked at.
    swept: Bound<sled::IVec>,
}

impl Units {
    pub(super) fn new(database: Database) -> Units {
        Units { database, swept: Bound::Unbounded }
    }

    pub fn get(&self, unit: UnitKey) -> anyhow::Result<Option<Ticket>> {
        let entries = self.database.with(|trees| Ok(trees.units.get(shard(unit))?))?;
        Ok(entries.and_then(|entries| find(&entries, unit)))
    }

    /// Returns the decision that the unit has afterwards.
    pub fn claim(&self, claim: &Claim, now: Time) -> anyhow::Result<Ticket> {
        let shard = shard(claim.unit);
        self.database.with(|trees| {
            loop {
                let old = trees.units.get(shard)?;
                let entries = old.as_deref().unwrap_or_default();
                if let Some(held) = find(entries, claim.unit).filter(|held| !claim.beats(held)) {
                    return Ok(held);
                }
                let mut new = kept(entries, |entry| {
                    is_needed(entry, now) && !entry.starts_with(&claim.unit.0)
                });
                new.extend(claim.unit.0);
                new.extend(&claim.keep_until.0.to_be_bytes()[2..]);
                new.extend(claim.ticket.to_bytes());
                if trees.units.compare_and_swap(shard, old, Some(new))?.is_ok() {
                    trees.has_new_units.store(true, SeqCst);
                    return Ok(claim.ticket);
                }
            }
        })
    }

    /// Forgets the lapsed units of the next few shards.
    pub fn sweep(&mut self, shards: usize, now: Time) -> anyhow::Result<()> {
        let from = std::mem::replace(&mut self.swept, Bound::Unbounded);
        self.database.with(|trees| {
            for (index, item) in
                trees.units.range((from, Bound::Unbounded)).take(shards).enumerate()
            {
                let (shard, old) = item?;
                let new = kept(&old, |entry| is_needed(entry, now));
                if new.len() < old.len() {
                    // If a claim got there first, it has done the same.
                    let new = Some(new).filter(|new| !new.is_empty());
                    trees.units.compare_and_swap(&shard, Some(old), new)?.ok();
                }
                if index + 1 == shards {
                    self.swept = Bound::Excluded(shard);
                }
            }
            Ok(())
        })
    }
}

fn shard(unit: UnitKey) -> [u8; 3] {
    [unit.0[0], unit.0[1], unit.0[2] & 0xc0]
}

fn find(entries: &[u8], unit: UnitKey) -> Option<Ticket> {
    let entry = entries.chunks_exact(ENTRY_BYTES).find(|entry| entry.starts_with(&unit.0))?;
    Ticket::from_bytes(&entry[ENTRY_BYTES - Ticket::BYTES..])
}

fn is_needed(entry: &[u8], now: Time) -> bool {
    Time((&entry[UnitKey::BYTES..]).get_uint(6)) >= now
}

fn kept(entries: &[u8], keep: impl Fn(&[u8]) -> bool) -> Vec<u8> {
    let mut kept = Vec::with_capacity(entries.len() + ENTRY_BYTES);
    entries
        .chunks_exact(ENTRY_BYTES)
        .filter(|entry| keep(entry))
        .for_each(|entry| kept.extend(entry));
    kept
}
