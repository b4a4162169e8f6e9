//! The units that a pod has hashed before it could be sure of its fleet's key.
//!
//! That key outlives the secret that it came from. So after a rotation, a pod that starts in an outage,
//! or that finds Valkey empty, can only guess it. It keeps those units' ids for a while, in memory
//! alone, so that it can tell the fleet which keys name the same unit.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use foldhash::HashMap;
use parking_lot::Mutex;

use super::token::UnitKey;
use crate::bandit::ExperimentId;

/// About 10 MB, with ids of the usual length.
const MOST_UNITS: usize = 100_000;
const LONGEST_ID: usize = 128;

/// What a unit's key is the hash of: its experiment, a scope and its id.
pub type Unhashed = (ExperimentId, u64, Box<str>);

#[derive(Default)]
pub struct Guesses {
    is_keeping: AtomicBool,
    units: Mutex<HashMap<UnitKey, Unhashed>>,
}

impl Guesses {
    pub fn begin(&self) {
        self.is_keeping.store(true, Relaxed);
    }

    pub fn end(&self) {
        self.is_keeping.store(false, Relaxed);
        self.take();
    }

    pub(super) fn note(&self, key: UnitKey, experiment: ExperimentId, scope: u64, unit: &str) {
        if self.is_keeping.load(Relaxed) && unit.len() <= LONGEST_ID {
            let mut units = self.units.lock();
            units.entry(key).or_insert_with(|| (experiment, scope, unit.into()));
            self.is_keeping.fetch_and(units.len() < MOST_UNITS, Relaxed);
        }
    }

    pub fn take(&self) -> HashMap<UnitKey, Unhashed> {
        std::mem::take(&mut self.units.lock())
    }
}
