//! The changes that were made to each experiment, as many of the latest as the bounds allow.
//!
//! What is dropped depends only on the entries and their order, so every pod keeps the same ones.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::bandit::{ExperimentId, Time};
use crate::record::{Difference, HistoryEntry, Topic};

/// For each topic of each experiment.
const MOST_ENTRIES: usize = 200;
/// For each topic, over all experiments. That is about 20,000 entries.
const MOST_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct History {
    topics: [Entries; Topic::ALL.len()],
}

#[derive(Default)]
struct Entries {
    by_experiment: BTreeMap<(ExperimentId, Time), Arc<HistoryEntry>>,
    by_age: BTreeSet<(Time, ExperimentId)>,
    bytes: usize,
}

impl History {
    /// Adding an entry twice changes nothing.
    pub fn add(&mut self, entry: Arc<HistoryEntry>) {
        self.topics[entry.topic as usize].add(entry);
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<HistoryEntry>> {
        self.topics.iter().flat_map(|entries| entries.by_experiment.values())
    }

    /// Oldest first.
    pub fn of(&self, id: ExperimentId) -> Vec<Arc<HistoryEntry>> {
        let mut entries: Vec<_> = self.topics.iter().flat_map(|it| it.of(id)).cloned().collect();
        entries.sort_by_key(|entry| entry.time);
        entries
    }

    /// The latest entries of all experiments, oldest first.
    pub fn latest(&self) -> Vec<Arc<HistoryEntry>> {
        let mut entries: Vec<_> = self.topics.iter().flat_map(Entries::latest).cloned().collect();
        entries.sort_by_key(|entry| entry.time);
        entries
    }
}

impl Entries {
    fn add(&mut self, entry: Arc<HistoryEntry>) {
        let (id, time) = (entry.id(), entry.time);
        self.remove(id, time);
        self.bytes += bytes(&entry);
        self.by_age.insert((time, id));
        self.by_experiment.insert((id, time), entry);
        let one_too_many = self.of(id).nth_back(MOST_ENTRIES).map(|entry| entry.time);
        if let Some(time) = one_too_many {
            self.remove(id, time);
        }
        while self.bytes > MOST_BYTES
            && let Some(&(time, id)) = self.by_age.first()
        {
            self.remove(id, time);
        }
    }

    fn remove(&mut self, id: ExperimentId, time: Time) {
        self.by_age.remove(&(time, id));
        self.bytes -= self.by_experiment.remove(&(id, time)).map_or(0, |entry| bytes(&entry));
    }

    fn of(&self, id: ExperimentId) -> impl DoubleEndedIterator<Item = &Arc<HistoryEntry>> {
        self.by_experiment.range((id, Time(0))..=(id, Time(u64::MAX))).map(|(_, entry)| entry)
    }

    fn latest(&self) -> impl Iterator<Item = &Arc<HistoryEntry>> {
        let newest = self.by_age.iter().rev().take(MOST_ENTRIES);
        newest.map(|&(time, id)| &self.by_experiment[&(id, time)])
    }
}

/// About what it takes in memory. The figures are fixed, so that pods of any build agree.
fn bytes(entry: &HistoryEntry) -> usize {
    let difference = |it: &Difference| 100 + it.subject.len() + it.before.len() + it.after.len();
    let words = entry.experiment.len() + entry.by.len() + entry.change.len();
    200 + words + entry.differences.iter().map(difference).sum::<usize>()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn entry(experiment: &str, time: u64, topic: Topic) -> Arc<HistoryEntry> {
        let (experiment, by, change) = (experiment.into(), "ann".into(), "x".repeat(1000));
        let (time, differences) = (Time(time), Vec::new());
        Arc::new(HistoryEntry { experiment, time, by, change, differences, topic })
    }

    #[test]
    fn feeds_push_out_only_older_edits_of_arms() {
        let mut history = History::default();
        history.add(entry("feed-0", 0, Topic::Other));
        history.add(entry("feed-0", 1, Topic::Enabling));
        for time in 2..30_000 {
            history.add(entry(&format!("feed-{}", time % 100), time, Topic::Arms));
        }
        let kept = history.of(ExperimentId::of("feed-0"));
        assert_eq!(kept.last().unwrap().time, Time(29_900));
        assert_eq!(kept.iter().filter(|entry| entry.topic != Topic::Arms).count(), 2);
        let arms = history.all().filter(|entry| entry.topic == Topic::Arms);
        assert!(arms.map(|entry| bytes(entry)).sum::<usize>() <= MOST_BYTES);
    }

    proptest! {
        #![proptest_config(crate::bandit::seeded())]

        #[test]
        fn the_latest_are_kept_in_any_order(times in prop::collection::vec(0u64..400, 0..400)) {
            let mut history = History::default();
            times.iter().for_each(|time| history.add(entry("e", *time, Topic::Other)));
            let latest = BTreeSet::from_iter(times).into_iter().rev().take(MOST_ENTRIES);
            prop_assert!(history.latest().iter().rev().map(|entry| entry.time.0).eq(latest));
        }
    }
}
