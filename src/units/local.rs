//! A lone pod's units. `fleet/lua/units.lua` follows the same rules for a fleet's.

use anyhow::Context;
use parking_lot::Mutex;
use std::sync::Arc;

use crate::bandit::{Time, limits};
use crate::record::{Alias, Claim, Link, Settled, UnitEntry, UnitKey, UnitRecord};
use crate::store::DiskMap;

/// A claim that changes anything here must then be put in the journal, to outlast a crash.
#[derive(Clone)]
pub struct LocalUnits {
    map: DiskMap,
    /// The resolver and the writer both claim, and a claim reads before it writes.
    turn: Arc<Mutex<()>>,
}

/// Whether a claim's decision can still be withdrawn.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Stage {
    /// It is stored only if it was drawn for the unit's true root. If not, the pod draws again.
    Proposed,
    Served,
}

impl LocalUnits {
    pub fn new(map: DiskMap) -> LocalUnits {
        LocalUnits { map, turn: Arc::default() }
    }

    pub fn get(&self, unit: UnitKey) -> anyhow::Result<UnitEntry> {
        let alias = self.alias(unit)?.map(|(alias, _)| alias);
        let record = self.record(alias.map_or(unit, |alias| alias.root))?;
        Ok(UnitEntry { alias, record: record.map(|(record, _)| record) })
    }

    pub fn claim(&self, claim: &Claim, stage: Stage) -> anyhow::Result<Settled> {
        let _turn = self.turn.lock();
        let alias_until = |keep_until| keep_until + limits::REFUND_WINDOW;
        let (mut has_changed, mut previous) = (false, None);
        if let Some(link) = &claim.link {
            has_changed = self.link(link, alias_until(claim.keep_until))?;
            previous = self.alias(link.previous.0)?.map(|(alias, _)| alias);
        }
        let alias = self.alias(claim.unit)?;
        let root = alias.map_or(claim.unit, |(alias, _)| alias.root);
        let held = self.record(root)?;
        let after = match held {
            Some(held) if !claim.beats(&held.0) => Some(visited(held, claim)),
            _ if root != claim.root && stage == Stage::Proposed => held,
            _ => Some((claim.record, claim.keep_until)),
        };
        if let Some((record, keep_until)) = after {
            if after.map(stored) != held.map(stored) {
                self.map.try_insert(&root.0, &record.to_bytes(), keep_until)?;
                has_changed = true;
            }
            if alias.is_some_and(|(_, until)| until < alias_until(keep_until)) {
                // Without its alias the root could be linked again, and the record would go with it.
                for unit in [claim.unit, root] {
                    self.keep_alias(unit, alias_until(keep_until))?;
                }
                has_changed = true;
            }
        }
        let (alias, record) = (alias.map(|(alias, _)| alias), after.map(|(record, _)| record));
        Ok(Settled { entry: UnitEntry { alias, record }, previous, has_changed })
    }

    /// Repeats a claim from the journal. Most need no read.
    pub fn replay(&self, claim: &Claim) -> anyhow::Result<()> {
        if claim.link.is_some() || claim.root != claim.unit {
            return self.claim(claim, Stage::Served).map(drop);
        }
        self.map.insert(&claim.unit.0, &claim.record.to_bytes(), claim.keep_until);
        Ok(())
    }

    /// False if it is ignored: a previous id links once, and links never chain.
    fn link(&self, link: &Link, keep_until: Time) -> anyhow::Result<bool> {
        let Link { account, previous, lapsed } = *link;
        let own = self.alias(account.0)?.map(|(alias, _)| alias);
        if self.alias(previous.0)?.is_some() || own.is_some_and(|own| own.is_previous) {
            return Ok(false);
        }
        let has_decision = |unit| {
            anyhow::Ok(self.record(unit)?.is_some_and(|(record, _)| record.token.issued > lapsed))
        };
        let before = own.map_or(account, |own| (own.root, own.seed));
        let stays = has_decision(before.0)? || (own.is_some() && !has_decision(previous.0)?);
        let ((root, seed), (other, _)) =
            if stays { (before, previous) } else { (previous, before) };
        let alias = |is_previous, partner| Alias { is_previous, root, seed, partner };
        self.store_alias(account.0, alias(false, other), keep_until)?;
        self.store_alias(previous.0, alias(true, account.0), keep_until)?;
        Ok(true)
    }

    fn record(&self, root: UnitKey) -> anyhow::Result<Option<(UnitRecord, Time)>> {
        self.read(&root.0, UnitRecord::from_bytes)
    }

    fn alias(&self, unit: UnitKey) -> anyhow::Result<Option<(Alias, Time)>> {
        self.read(&alias_key(unit), Alias::from_bytes)
    }

    fn keep_alias(&self, unit: UnitKey, keep_until: Time) -> anyhow::Result<()> {
        let ends_sooner = self.alias(unit)?.filter(|(_, until)| *until < keep_until);
        ends_sooner.map_or(Ok(()), |(alias, _)| self.store_alias(unit, alias, keep_until))
    }

    fn store_alias(&self, unit: UnitKey, alias: Alias, keep_until: Time) -> anyhow::Result<()> {
        self.map.try_insert(&alias_key(unit), &alias.to_bytes(), keep_until)
    }

    fn read<T>(
        &self,
        key: &[u8],
        parse: fn(&[u8]) -> Option<T>,
    ) -> anyhow::Result<Option<(T, Time)>> {
        let Some((bytes, keep_until)) = self.map.get_with_expiry(key)? else { return Ok(None) };
        Ok(Some((parse(&bytes).context("a unit's record cannot be read")?, keep_until)))
    }
}

/// A record that stays, after a visit.
fn visited((held, keep_until): (UnitRecord, Time), claim: &Claim) -> (UnitRecord, Time) {
    let visit = &claim.record;
    let stand_in = visit.stand_in.filter(|_| held.is_of(&visit.token)).or(held.stand_in);
    let closes = held.closes.max(visit.closes);
    let lifetime = claim.keep_until.since(visit.token.issued);
    let keep_until = keep_until.max(closes).max(held.token.issued + lifetime);
    (UnitRecord { closes, stand_in, ..held }, keep_until)
}

fn stored((record, keep_until): (UnitRecord, Time)) -> (Vec<u8>, Time) {
    (record.to_bytes(), keep_until)
}

/// Beside the key of the record, so that both are in one block of a table.
fn alias_key(unit: UnitKey) -> Vec<u8> {
    [&unit.0[..], b"@"].concat()
}
