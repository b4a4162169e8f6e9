//! A lone pod's map from units to their decisions.
//!
//! sled keeps some memory for every key, so units share 2^20 values by their hash.
//! The next commit makes a write here durable.

use std::sync::atomic::Ordering::SeqCst;

use bytes::Buf;

use super::database::{Database, Trees};
use crate::bandit::Time;
use crate::record::{Claim, Ticket, UnitKey};

/// The unit's key, when it may be forgotten, and its ticket.
const ENTRY_BYTES: usize = UnitKey::BYTES + 6 + Ticket::BYTES;
const SHARDS: u32 = 1 << 20;
/// Each of the 256 parts of sled's cache evicts only after 64 reads. With one read a look-up it
/// would hold up to 16,000 nodes, whatever its limit.
const READS_PER_LOOK_UP: usize = 12;

#[derive(Clone)]
pub struct Units {
    database: Database,
}

impl Units {
    /// [`Units::sweep`] has covered the whole map after this many turns in a row.
    pub const TURNS: u32 = 8192;

    pub(super) fn new(database: Database) -> Units {
        Units { database }
    }

    pub fn get(&self, unit: UnitKey) -> anyhow::Result<Option<Ticket>> {
        let entries = self.database.with(|trees| Ok(read(trees, &shard(unit))?))?;
        Ok(entries.and_then(|entries| find(&entries, unit)))
    }

    /// Returns the decision that the unit has afterwards.
    pub fn claim(&self, claim: &Claim, now: Time) -> anyhow::Result<Ticket> {
        let shard = shard(claim.unit);
        self.database.with(|trees| {
            loop {
                let old = read(trees, &shard)?;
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

    /// Forgets the lapsed units in this turn's part of the map.
    pub fn sweep(&self, turn: u32, now: Time) -> anyhow::Result<()> {
        let width = SHARDS / Self::TURNS;
        let first = turn % Self::TURNS * width;
        self.database.with(|trees| {
            for shard in trees.units.range(key(first)..key(first + width)).keys() {
                let shard = shard?;
                let Some(old) = read(trees, &shard)? else { continue };
                let new = kept(&old, |entry| is_needed(entry, now));
                if new.len() < old.len() {
                    // If a claim got there first, it has done the same.
                    let new = Some(new).filter(|new| !new.is_empty());
                    trees.units.compare_and_swap(&shard, Some(old), new)?.ok();
                }
            }
            Ok(())
        })
    }
}

fn shard(unit: UnitKey) -> [u8; 4] {
    key((&unit.0[..]).get_u32() % SHARDS)
}

fn key(shard: u32) -> [u8; 4] {
    shard.to_be_bytes()
}

fn read(trees: &Trees, shard: &[u8]) -> sled::Result<Option<sled::IVec>> {
    (0..READS_PER_LOOK_UP).try_fold(None, |_, _| trees.units.get(shard))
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

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use proptest::prelude::*;

    use super::*;
    use crate::bandit::RewardKind;

    /// Half of them lie in the first shard, and half in the last.
    fn unit(number: u8) -> UnitKey {
        let mut key = [0xff * (number % 2); UnitKey::BYTES];
        key[UnitKey::BYTES - 1] = number;
        UnitKey(key)
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 8, ..crate::bandit::seeded() })]

        #[test]
        fn the_first_claim_wins_and_a_sweep_forgets_only_the_lapsed(
            claims in prop::collection::vec((0..20u8, 1..50u64, 0..50u64, 0..100u64), 1..80),
            now in 0..100u64,
            first_turn in 0..Units::TURNS,
        ) {
            let folder = tempfile::tempdir().unwrap();
            let units = Units::new(Database::open(folder.path()).unwrap());
            let mut held = HashMap::<u8, Claim>::new();
            for (serial, (number, issued, replaces, keep_until)) in (0..).zip(claims) {
                let example = Ticket::example(RewardKind::Conversion, serial, 50);
                let claim = Claim {
                    unit: unit(number),
                    ticket: Ticket { issued: Time(issued), ..example },
                    keep_until: Time(keep_until),
                    replaces: Time(replaces),
                    counts: false,
                };
                let winner = held.entry(number).or_insert(claim);
                if winner.ticket.issued.0 <= replaces {
                    *winner = claim;
                }
                prop_assert_eq!(units.claim(&claim, Time(0)).unwrap(), winner.ticket);
            }
            for turn in first_turn..first_turn + Units::TURNS {
                units.sweep(turn, Time(now)).unwrap();
            }
            for (number, claim) in held {
                let expected = (claim.keep_until.0 >= now).then_some(claim.ticket);
                prop_assert_eq!(units.get(unit(number)).unwrap(), expected);
            }
        }
    }
}
