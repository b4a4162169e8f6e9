//! An experiment's history on the wire.

use crate::proto;
use crate::record::{Difference, HistoryEntry};
use crate::words::timestamp;

pub fn change(entry: &HistoryEntry) -> proto::Change {
    let HistoryEntry { experiment, time, by, change, differences, .. } = entry.clone();
    let differences = differences.into_iter().map(difference).collect();
    proto::Change { experiment, time: timestamp(time), time_ms: time.0, by, change, differences }
}

pub fn difference(Difference { subject, before, after }: Difference) -> proto::Difference {
    proto::Difference { subject, before, after }
}
