//! Which rewards this pod has already taken.

use foldhash::{HashMap, HashSet};
use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

use crate::bandit::{ExperimentId, RewardKind, Time};
use crate::record::{Report, Ticket};

const CHUNK_BITS: u32 = 16;

#[derive(Default, Serialize, Deserialize)]
pub struct Seen {
    /// The latest deadline that has been forgotten. It never falls, so neither a longer window nor
    /// a clock set back lets a retry count again.
    floor: Time,
    chunks: HashMap<(ExperimentId, u64, u64), Chunk>,
}

/// A run of one issuer's serial numbers.
#[derive(Default, Serialize, Deserialize)]
struct Chunk {
    deadline: Time,
    reported: RoaringBitmap,
    /// For revenue: what each decision has earned, and from which named orders.
    earned: HashMap<u32, f64>,
    orders: HashSet<(u32, u64)>,
}

impl Seen {
    pub fn floor(&self) -> Time {
        self.floor
    }

    pub fn contains(&self, report: &Report) -> bool {
        let (key, offset) = place(&report.ticket);
        self.chunks.get(&key).is_some_and(|chunk| match report.event {
            0 => chunk.reported.contains(offset),
            event => chunk.orders.contains(&(offset, event)),
        })
    }

    /// Notes a new report. Returns what its decision had earned before, if anything.
    pub fn insert(&mut self, report: &Report) -> Option<f64> {
        let (key, offset) = place(&report.ticket);
        let chunk = self.chunks.entry(key).or_default();
        chunk.deadline = chunk.deadline.max(report.ticket.deadline);
        match report.event {
            0 => chunk.reported.insert(offset),
            event => chunk.orders.insert((offset, event)),
        };
        if report.ticket.stream.reward != RewardKind::Revenue {
            return None;
        }
        let earlier = chunk.earned.get(&offset).copied();
        chunk.earned.insert(offset, earlier.unwrap_or(0.0) + report.value);
        earlier
    }

    pub fn prune(&mut self, now: Time) {
        for (_, chunk) in self.chunks.extract_if(|_, chunk| chunk.deadline < now) {
            self.floor = self.floor.max(chunk.deadline);
        }
    }
}

fn place(Ticket { stream, serial, .. }: &Ticket) -> ((ExperimentId, u64, u64), u32) {
    let offset = serial.number & ((1 << CHUNK_BITS) - 1);
    ((stream.experiment, serial.issuer, serial.number >> CHUNK_BITS), offset as u32)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::bandit::seeded())]

        /// The clock jumps about at will, and each decision has a window of its own.
        #[test]
        fn a_retry_is_always_known_or_below_the_floor(steps in prop::collection::vec((0..40u64, 0..60u64), 1..200)) {
            let (mut seen, mut counted) = (Seen::default(), HashSet::default());
            for (decision, now) in steps {
                let ticket = Ticket::example(RewardKind::Conversion, decision * 20_000, 1 + decision * 37 % 50);
                let report = Report { ticket, value: 1.0, event: 0, received: Time(now), earlier: None };
                if ticket.deadline > seen.floor() && !seen.contains(&report) {
                    seen.insert(&report);
                    prop_assert!(counted.insert(decision));
                }
                seen.prune(Time(now));
            }
        }
    }
}
