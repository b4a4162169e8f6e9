//! Where units' decisions are kept.

use super::local::{LocalUnits, Stage};
use crate::fleet::Valkey;
use crate::record::{Claim, Settled, UnitEntry, UnitKey};

pub enum UnitMap {
    Local(LocalUnits),
    Shared(Box<Valkey>),
}

impl UnitMap {
    pub fn look_up(&mut self, units: &[UnitKey]) -> anyhow::Result<Vec<UnitEntry>> {
        match self {
            UnitMap::Local(local) => units.iter().map(|unit| local.get(*unit)).collect(),
            UnitMap::Shared(valkey) => valkey.look_up(units),
        }
    }

    /// The first claim wins, on any pod.
    pub fn claim(&mut self, claims: &[Claim]) -> anyhow::Result<Vec<Settled>> {
        match self {
            UnitMap::Local(local) => {
                claims.iter().map(|claim| local.claim(claim, Stage::Proposed)).collect()
            }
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
