//! Decision counts that the writer has not yet collected.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use super::attributes::ContextCounters;
use super::strata::StrataCounters;
use crate::bandit::context::ContextKey;
use crate::bandit::{CellKey, Experiment, Notice, Time, limits};

const NOTICES: [Notice; 5] = [
    Notice::IgnoredLink,
    Notice::UnknownArm,
    Notice::Restricted,
    Notice::UnknownAttribute,
    Notice::BadNumber,
];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Row {
    Slot(u8),
    Pinned,
    /// Offered to a unit, or yet to be seen. It is counted elsewhere once it has won or been seen;
    /// here it only counts as waiting.
    Proposed,
}

type PerArm = Box<[AtomicU64]>;

pub struct Counters {
    arms: usize,
    /// Proposed, pinned and the first slot.
    common: [PerArm; 3],
    /// The lower slots, each made when it is first filled.
    lower: OnceLock<Box<[OnceLock<PerArm>]>>,
    pub contexts: ContextCounters,
    pub strata: Option<Box<StrataCounters>>,
    notices: [AtomicU64; NOTICES.len()],
    /// Decisions that the published chooser lacks, for the policies that ask.
    waiting: Option<PerArm>,
    /// When the first uncollected count was made; 0 if there is none.
    since: AtomicU64,
}

/// What [`Counters::collect`] found.
pub struct Collected {
    pub since: Time,
    pub decisions: Vec<(Row, usize, u64)>,
    pub contexts: Vec<(ContextKey, u64)>,
    pub strata: Vec<(CellKey, u64)>,
    pub notices: [(Notice, u64); NOTICES.len()],
}

impl Counters {
    pub fn new(experiment: &Experiment, track_waiting: bool) -> Counters {
        let arms = experiment.arms().len();
        Counters {
            arms,
            common: std::array::from_fn(|_| zeros(arms)),
            lower: OnceLock::new(),
            contexts: ContextCounters::default(),
            strata: StrataCounters::new(experiment).map(Box::new),
            notices: Default::default(),
            waiting: track_waiting.then(|| zeros(arms)),
            since: AtomicU64::new(0),
        }
    }

    pub fn count(&self, row: Row, arm: usize) {
        if let Some(waiting) = self.waiting.as_ref().filter(|_| row != Row::Pinned) {
            waiting[arm].fetch_add(1, SeqCst);
        }
        let counters = match row {
            Row::Proposed => &self.common[0],
            Row::Pinned => &self.common[1],
            Row::Slot(0) => &self.common[2],
            Row::Slot(slot) => {
                let lower = self
                    .lower
                    .get_or_init(|| (1..limits::SLOTS).map(|_| OnceLock::new()).collect());
                lower[usize::from(slot) - 1].get_or_init(|| zeros(self.arms))
            }
        };
        counters[arm].fetch_add(1, SeqCst);
    }

    pub fn notice(&self, notice: Notice, times: u64) {
        if let Some(index) = NOTICES.iter().position(|known| *known == notice) {
            self.notices[index].fetch_add(times, SeqCst);
        }
    }

    /// Call it after counting. True for the first caller since the last collection.
    pub fn mark(&self, now: Time) -> bool {
        self.since.load(SeqCst) == 0
            && self.since.compare_exchange(0, now.0.max(1), SeqCst, SeqCst).is_ok()
    }

    pub fn waiting(&self, arm: usize) -> u64 {
        self.waiting.as_ref().map_or(0, |waiting| waiting[arm].load(SeqCst))
    }

    pub fn collect(&self) -> Collected {
        let since = Time(self.since.swap(0, SeqCst));
        let common = [Row::Proposed, Row::Pinned, Row::Slot(0)].into_iter().zip(&self.common);
        let lower = (1..).map(Row::Slot).zip(self.lower.get().into_iter().flatten());
        let mut decisions = Vec::new();
        for (row, counters) in
            common.chain(lower.filter_map(|(row, made)| Some((row, made.get()?))))
        {
            let moved = counters.iter().enumerate().filter(|(_, counter)| counter.load(SeqCst) > 0);
            decisions.extend(moved.map(|(arm, counter)| (row, arm, counter.swap(0, SeqCst))));
        }
        let notices = std::array::from_fn(|i| (NOTICES[i], self.notices[i].swap(0, SeqCst)));
        let strata = self.strata.as_ref().map_or_else(Vec::new, |strata| strata.collect(since));
        Collected { since, decisions, strata, contexts: self.contexts.collect(since), notices }
    }

    /// Call it once a published chooser holds what was collected.
    pub fn published(&self, collected: &Collected) {
        let Some(waiting) = &self.waiting else { return };
        for &(_, arm, count) in collected.decisions.iter().filter(|(row, ..)| *row != Row::Pinned) {
            waiting[arm].fetch_sub(count, SeqCst);
        }
    }
}

fn zeros(len: usize) -> PerArm {
    (0..len).map(|_| AtomicU64::new(0)).collect()
}
