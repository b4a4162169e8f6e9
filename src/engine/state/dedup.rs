//! Which rewards and sightings this pod has already taken.
//!
//! A sighting is a bit in a bitmap, and so is the reward of a decision that takes only one. Under
//! `revenue` a decision takes many orders, and those are kept on disk.

use bytes::{Buf, BufMut};
use foldhash::HashMap;

use crate::bandit::{ExperimentId, Reward, Time, limits};
use crate::record::{Change, DecisionId, DedupChunk, Order, Report};
use crate::store::DiskMap;

/// A chunk covers 2^16 serial numbers of one issuer.
const CHUNK_BITS: u32 = 16;
/// What a pod of a fleet keeps. That is about 3 MB, however many pods it takes reports for.
const MOST_CHUNKS_IN_A_FLEET: usize = 16_000;

pub struct DedupSet {
    /// The latest deadline that has been forgotten. It never falls, so neither a longer window nor
    /// a clock set back lets a retry count again.
    watermark: Time,
    chunks: HashMap<(ExperimentId, u64, u64), DedupChunk>,
    /// A decision's own key holds its first order, which is usually its only one. Each further
    /// order has a longer key, and so has their total.
    orders: DiskMap,
}

/// What the set knows about a report.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Known {
    pub is_duplicate: bool,
    /// The decision's orders less its refunds, if it has any.
    pub earned: Option<f64>,
}

impl DedupSet {
    pub fn new(orders: DiskMap) -> DedupSet {
        DedupSet { watermark: Time(0), chunks: HashMap::default(), orders }
    }

    pub fn watermark(&self) -> Time {
        self.watermark
    }

    /// Fails if the disk cannot be read.
    pub fn look_up(&self, report: &Report) -> anyhow::Result<Known> {
        let (decision, _) = report.id();
        if !report.is_order() {
            let (key, offset) = place(decision);
            let is_duplicate = self.chunks.get(&key).is_some_and(|it| it.reported.contains(offset));
            return Ok(Known { is_duplicate, earned: None });
        }
        let Some(first) = self.orders.get(&order_key(decision, &[]))? else {
            return Ok(Known::default());
        };
        let mut first = &first[..];
        let (first_value, first_event) = (first.try_get_f64()?, first.try_get_u64()?);
        let total = self.orders.get(&order_key(decision, b"+"))?;
        let earned = total.map_or(Ok(first_value), |total| (&total[..]).try_get_f64())?;
        let further = order_key(decision, &report.event.to_be_bytes());
        let is_duplicate = report.event == first_event || self.orders.get(&further)?.is_some();
        Ok(Known { is_duplicate, earned: Some(earned) })
    }

    pub fn insert(&mut self, decision: DecisionId, deadline: Time) {
        self.chunk(decision, deadline).reported.insert(place(decision).1);
    }

    pub fn insert_order(
        &mut self,
        Order { id: (decision, event), deadline, value, earlier }: Order,
    ) {
        // A zero only asks whether its event is used.
        if value == 0.0 && earlier.is_none() {
            return;
        }
        let keep_until = deadline + limits::REFUND_WINDOW;
        // The chunk gets no bit, but its deadline will raise the watermark past this order.
        self.chunk(decision, keep_until);
        let insert = |suffix: &[u8], value: &[u8]| {
            self.orders.insert(&order_key(decision, suffix), value, keep_until);
        };
        match earlier {
            None => insert(&[], [value.to_be_bytes(), event.to_be_bytes()].as_flattened()),
            Some(_) => {
                insert(&event.to_be_bytes(), &[]);
                insert(b"+", &Reward::balance(earlier, value).to_be_bytes());
            }
        }
    }

    /// The orders below the watermark are dropped later, when their tables are merged.
    pub fn forget_expired(&mut self, now: Time) {
        for (_, chunk) in self.chunks.extract_if(|_, chunk| chunk.deadline < now) {
            self.watermark = self.watermark.max(chunk.deadline);
        }
    }

    /// For a pod of a fleet, where Valkey knows the rest. Keeps the chunks with the latest deadlines.
    pub fn keep_only_recent(&mut self) {
        if self.chunks.len() > MOST_CHUNKS_IN_A_FLEET {
            let mut order = Vec::from_iter(self.chunks.iter().map(|(key, it)| (it.deadline, *key)));
            let excess = order.len() - MOST_CHUNKS_IN_A_FLEET * 3 / 4;
            for (_, key) in order.select_nth_unstable(excess).0 {
                self.chunks.remove(key);
            }
        }
    }

    /// The changes that build this set, but for its orders.
    pub fn changes(&self) -> impl Iterator<Item = Change> {
        let chunks = self.chunks.values().cloned().map(Change::DedupChunk);
        chunks.chain([Change::DedupWatermark(self.watermark)])
    }

    pub fn restore(&mut self, chunk: DedupChunk) {
        self.chunks.insert((chunk.experiment, chunk.issuer, chunk.index), chunk);
    }

    pub fn raise_watermark(&mut self, time: Time) {
        self.watermark = self.watermark.max(time);
    }

    fn chunk(&mut self, decision: DecisionId, deadline: Time) -> &mut DedupChunk {
        let (key @ (experiment, issuer, index), _) = place(decision);
        let new =
            || DedupChunk { experiment, issuer, index, deadline, reported: Default::default() };
        let chunk = self.chunks.entry(key).or_insert_with(new);
        chunk.deadline = chunk.deadline.max(deadline);
        chunk
    }
}

/// A decision's chunk, and its bit there.
fn place((experiment, serial): DecisionId) -> ((ExperimentId, u64, u64), u32) {
    let offset = serial.number & ((1 << CHUNK_BITS) - 1);
    ((experiment, serial.issuer, serial.number >> CHUNK_BITS), offset as u32)
}

fn order_key((experiment, serial): DecisionId, suffix: &[u8]) -> Vec<u8> {
    let mut key = Vec::from(serial.to_bytes());
    key.put_u64(experiment.0);
    key.put_slice(suffix);
    key
}

#[cfg(test)]
mod tests {
    use foldhash::HashSet;
    use proptest::prelude::*;

    use super::*;
    use crate::bandit::RewardKind;
    use crate::record::DecisionToken;

    fn report(kind: RewardKind, decision: u64, event: u64, value: f64) -> Report {
        let token = DecisionToken::example(kind, decision * 20_000, 1 + decision * 37 % 50);
        Report::new(token, value, event, Time(0))
    }

    #[test]
    fn a_pod_of_a_fleet_keeps_only_recent_chunks_however_many_issuers_there_are() {
        let mut set = DedupSet::new(DiskMap::in_memory());
        let from = |issuer| {
            let mut report = report(RewardKind::Conversion, 0, 0, 1.0);
            (report.token.serial.issuer, report.token.deadline) = (issuer, Time(issuer));
            report
        };
        for issuer in 0..50_000 {
            set.insert(from(issuer).token.id(), Time(issuer));
            set.keep_only_recent();
        }
        assert!(set.chunks.len() <= MOST_CHUNKS_IN_A_FLEET);
        assert!(set.look_up(&from(40_000)).unwrap().is_duplicate && set.watermark() == Time(0));
    }

    proptest! {
        #![proptest_config(crate::bandit::seeded())]

        /// The clock jumps about at will, and each decision has a window of its own.
        #[test]
        fn a_retry_is_always_known_or_below_the_watermark(steps in prop::collection::vec((0..40u64, 0..60u64), 1..200)) {
            let (mut set, mut counted) = (DedupSet::new(DiskMap::in_memory()), HashSet::default());
            for (decision, now) in steps {
                let report = report(RewardKind::Conversion, decision, 0, 1.0);
                if report.token.deadline > set.watermark() && !set.look_up(&report).unwrap().is_duplicate {
                    set.insert(report.token.id(), report.token.deadline);
                    prop_assert!(counted.insert(decision));
                }
                set.forget_expired(Time(now));
            }
        }

        #[test]
        fn each_order_is_new_once_and_adds_to_its_decision(orders in prop::collection::vec((0..4u64, 0..6u64), 1..60)) {
            let mut set = DedupSet::new(DiskMap::in_memory());
            let (mut counted, mut earned) = (HashSet::default(), HashMap::default());
            for (decision, event) in orders {
                let report = report(RewardKind::Revenue, decision, event, 1.0 + event as f64);
                let is_duplicate = !counted.insert((decision, event));
                let earlier = earned.get(&decision).copied();
                prop_assert_eq!(set.look_up(&report).unwrap(), Known { is_duplicate, earned: earlier });
                if !is_duplicate {
                    set.insert_order(Report { earlier, ..report }.order());
                    *earned.entry(decision).or_insert(0.0) += report.value;
                }
            }
        }
    }
}
