//! What a newer release has stored and this one cannot read.
//!
//! It goes into each checkpoint and base snapshot that this pod writes. So two neighbouring releases
//! can share a fleet, and an upgraded pod finds in its own folder what it could not read before.

use std::collections::BTreeMap;

use crate::bandit::Tally;
use crate::record::Change;

#[derive(Default)]
pub struct Newer {
    records: Vec<Vec<u8>>,
    /// By their address, in its stored form.
    cells: BTreeMap<Vec<u8>, Tally>,
}

impl Newer {
    pub fn add_record(&mut self, record: Vec<u8>) {
        self.records.push(record);
    }

    pub fn add_delta(&mut self, address: Vec<u8>, tally: &Tally) {
        *self.cells.entry(address).or_default() += tally;
    }

    pub fn changes(&self) -> impl Iterator<Item = Change> {
        let cells = self.cells.iter().map(|(address, tally)| (address.clone(), *tally));
        let deltas = (!self.cells.is_empty()).then(|| Change::Deltas(cells.collect()));
        self.records.iter().cloned().map(Change::Newer).chain(deltas)
    }
}
