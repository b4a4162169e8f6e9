//! Where units' decisions are kept.

use anyhow::Context;

use crate::fleet::Valkey;
use crate::record::{Claim, DecisionToken, UnitKey};
use crate::store::DiskMap;

pub enum UnitMap {
    Local(LocalUnits),
    Shared(Box<Valkey>),
}

impl UnitMap {
    pub fn look_up(&mut self, units: &[UnitKey]) -> anyhow::Result<Vec<Option<DecisionToken>>> {
        match self {
            UnitMap::Local(local) => units.iter().map(|unit| local.get(*unit)).collect(),
            UnitMap::Shared(valkey) => valkey.look_up(units),
        }
    }

    /// Returns the decision that each unit has afterwards. The first claim wins, on any pod.
    pub fn claim(&mut self, claims: &[Claim]) -> anyhow::Result<Vec<DecisionToken>> {
        match self {
            UnitMap::Local(local) => claims.iter().map(|claim| local.claim(claim)).collect(),
            UnitMap::Shared(valkey) => valkey.claim(claims),
        }
    }

    /// After an outage, the old connection may lead to a server that is no longer the fleet's.
    pub fn disconnect(&mut self) {
        if let UnitMap::Shared(valkey) = self {
            valkey.disconnect();
        }
    }
}

/// A lone pod's units. A claim that wins here must then be put in the journal, to outlast a crash.
#[derive(Clone)]
pub struct LocalUnits(pub DiskMap);

impl LocalUnits {
    pub fn get(&self, unit: UnitKey) -> anyhow::Result<Option<DecisionToken>> {
        self.0.get(&unit.0)?.as_deref().map(read).transpose()
    }

    /// Returns the decision that the unit has afterwards.
    pub fn claim(&self, claim: &Claim) -> anyhow::Result<DecisionToken> {
        let stays = |held: &[u8]| read(held).is_ok_and(|held| !claim.beats(&held));
        let token = claim.token.to_bytes();
        let held = self.0.insert_unless(&claim.unit.0, &token, claim.keep_until, stays)?;
        held.as_deref().map_or(Ok(claim.token), read)
    }

    /// Repeats a claim that is known to have won.
    pub fn replay(&self, claim: &Claim) {
        self.0.insert(&claim.unit.0, &claim.token.to_bytes(), claim.keep_until);
    }
}

fn read(bytes: &[u8]) -> anyhow::Result<DecisionToken> {
    DecisionToken::from_bytes(bytes).context("a unit's decision cannot be read")
}
