//! This process's own counts since it started, for metrics.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use parking_lot::{Mutex, MutexGuard};

use super::outcome::Outcome;
use super::serving::live::Live;
use crate::bandit::{MetricId, Notice};
use crate::record::Report;

/// An experiment with more arms is counted only as a whole.
const MOST_ARMS: usize = 20;

#[derive(Debug, Clone)]
pub struct Stats {
    pub traffic: BTreeMap<String, Traffic>,
    pub reports: [(Outcome, u64); 5],
    pub disk: DiskStats,
    pub fleet: Option<FleetStats>,
}

#[derive(Debug, Clone, Default)]
pub struct Traffic {
    pub decisions: u64,
    pub rewards: u64,
    pub reward_sum: f64,
    pub refunds: u64,
    pub unknown_arms: u64,
    pub ignored_links: u64,
    pub arms: BTreeMap<String, ArmTraffic>,
    pub metrics: BTreeMap<String, MetricTraffic>,
    /// The arms that are disabled by a guardrail, each with that guardrail.
    pub breaches: Vec<(String, String)>,
}

#[derive(Debug, Clone, Default)]
pub struct ArmTraffic {
    pub decisions: u64,
    pub rewards: u64,
    pub metrics: BTreeMap<String, MetricTraffic>,
}

#[derive(Debug, Clone, Default)]
pub struct MetricTraffic {
    pub rewards: u64,
    pub reward_sum: f64,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct DiskStats {
    pub commits: u64,
    pub commit_seconds: f64,
    pub commit_failures: u64,
    pub is_failing: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct FleetStats {
    pub connected: bool,
    /// When Valkey last answered.
    pub synced: Instant,
    pub backlog: u64,
    pub dropped: u64,
    /// Rewards and units that were counted though Valkey could not rule out that they had been before.
    pub unverified: u64,
    /// The same at every pod of a fleet, once it has joined.
    pub id: Option<u64>,
}

#[derive(Default)]
pub(super) struct Recorder {
    outcomes: [AtomicU64; 5],
    /// Never held across I/O.
    written: Mutex<Written>,
}

/// The counts that only the writer changes.
#[derive(Default)]
pub(super) struct Written {
    pub traffic: BTreeMap<String, Traffic>,
    pub disk: DiskStats,
    pub fleet: Option<FleetStats>,
}

impl Recorder {
    pub fn outcome(&self, outcome: Outcome) {
        self.outcomes[outcome as usize].fetch_add(1, Relaxed);
    }

    pub fn write(&self) -> MutexGuard<'_, Written> {
        self.written.lock()
    }

    pub fn read(&self) -> Stats {
        let written = self.written.lock();
        Stats {
            traffic: written.traffic.clone(),
            reports: Outcome::ALL
                .map(|outcome| (outcome, self.outcomes[outcome as usize].load(Relaxed))),
            disk: written.disk,
            fleet: written.fleet,
        }
    }
}

impl Written {
    /// Starts counting for an experiment, or goes on with the arms that it has now.
    pub fn follow(&mut self, live: &Live) {
        let traffic = self.traffic.entry(live.experiment.name.clone()).or_default();
        let mut before = std::mem::take(&mut traffic.arms);
        if live.experiment.arms().len() <= MOST_ARMS {
            for arm in live.experiment.arms() {
                traffic.arms.insert(arm.name.clone(), before.remove(&arm.name).unwrap_or_default());
            }
        }
        let metrics = &live.experiment.settings().metrics;
        let by_arm = traffic.arms.values_mut().map(|arm| &mut arm.metrics);
        for counts in by_arm.chain([&mut traffic.metrics]) {
            counts.retain(|name, _| metrics.iter().any(|metric| metric.name == *name));
            metrics.iter().for_each(|metric| _ = counts.entry(metric.name.clone()).or_default());
        }
        let breaches = live.experiment.breaches.iter();
        let stopped = breaches.filter(|(arm, _)| live.experiment.disabled.contains(*arm));
        traffic.breaches =
            stopped.map(|(arm, it)| (arm.clone(), it.guardrail.to_string())).collect();
    }

    pub fn decisions(&mut self, live: &Live, arm: Option<usize>, count: u64) {
        let Some(traffic) = self.traffic.get_mut(&live.experiment.name) else { return };
        traffic.decisions += count;
        if let Some(arm) = traffic.arm(live, arm) {
            arm.decisions += count;
        }
    }

    pub fn reward(&mut self, live: &Live, arm: Option<usize>, value: f64) {
        let Some(traffic) = self.traffic.get_mut(&live.experiment.name) else { return };
        traffic.rewards += 1;
        traffic.reward_sum += value;
        if let Some(arm) = traffic.arm(live, arm) {
            arm.rewards += 1;
        }
    }

    /// `value` is below 0.
    pub fn refund(&mut self, live: &Live, value: f64) {
        if let Some(traffic) = self.traffic.get_mut(&live.experiment.name) {
            traffic.refunds += 1;
            traffic.reward_sum += value;
        }
    }

    pub fn metric(&mut self, live: &Live, arm: Option<usize>, id: MetricId, report: &Report) {
        let Some(traffic) = self.traffic.get_mut(&live.experiment.name) else { return };
        let metrics = &live.experiment.settings().metrics;
        let Some(metric) = metrics.iter().find(|metric| metric.id == id) else { return };
        let add = |metrics: &mut BTreeMap<String, MetricTraffic>| {
            if let Some(counts) = metrics.get_mut(&metric.name) {
                counts.rewards += u64::from(!report.is_refund() && !report.is_silence());
                counts.reward_sum += report.value;
            }
        };
        add(&mut traffic.metrics);
        if let Some(arm) = traffic.arm(live, arm) {
            add(&mut arm.metrics);
        }
    }

    pub fn notice(&mut self, live: &Live, notice: Notice, count: u64) {
        let Some(traffic) = self.traffic.get_mut(&live.experiment.name) else { return };
        match notice {
            Notice::UnknownArm => traffic.unknown_arms += count,
            Notice::IgnoredLink => traffic.ignored_links += count,
            _ => {}
        }
    }
}

impl Traffic {
    fn arm(&mut self, live: &Live, arm: Option<usize>) -> Option<&mut ArmTraffic> {
        self.arms.get_mut(&live.experiment.arms()[arm?].name)
    }
}
