//! The engine's counts as metrics, read at each scrape so that they cost a decision nothing.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::Ordering::Relaxed;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeLabelSet, EncodeMetric};
use prometheus_client::metrics::TypedMetric;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;

use crate::engine::{Engine, FleetStats, Stats, Traffic};
use crate::event_log::Counts;

/// Only the busiest experiments get series, and only the busiest of those get them by arm.
const EXPERIMENTS: usize = 250;
const ARMS: usize = 1000;
/// A counter shows its first rise only if it starts at 0. One that seldom rises does so for this many
/// experiments, and for the rest has no series until it has risen.
const FROM_ZERO: usize = 20;

pub struct EngineMetrics(pub Engine);

impl fmt::Debug for EngineMetrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("EngineMetrics")
    }
}

impl Collector for EngineMetrics {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let (stats, mut page) = (self.0.stats(), Page(encoder));
        let busiest = busiest(&stats.traffic);
        let (all, hidden) = (stats.traffic.len(), stats.traffic.len() - busiest.len());
        page.one("experiments", "Experiments served", gauge(all as f64))?;
        page.one("experiments_unlisted", "Experiments with no series", gauge(hidden as f64))?;
        page.experiments(&busiest)?;
        page.arms(&busiest)?;
        page.metrics(&busiest)?;
        page.breaches(&stats.traffic)?;
        page.store(&stats)?;
        self.0.event_log_counts().iter().try_for_each(|counts| page.event_log(counts))?;
        stats.fleet.iter().try_for_each(|fleet| page.fleet(fleet))
    }
}

/// Ranks by the counts since the start, which change slowly, so that series seldom come and go.
fn busiest(traffic: &BTreeMap<String, Traffic>) -> Vec<(&str, &Traffic)> {
    let mut ranked: Vec<_> =
        traffic.iter().map(|(name, traffic)| (name.as_str(), traffic)).collect();
    ranked.sort_by_key(|(_, traffic)| Reverse(traffic.decisions + traffic.rewards));
    ranked.truncate(EXPERIMENTS);
    ranked
}

struct Page<'a>(DescriptorEncoder<'a>);

impl Page<'_> {
    fn experiments(&mut self, experiments: &[(&str, &Traffic)]) -> fmt::Result {
        let rows = || experiments.iter().map(|(name, traffic)| ([("experiment", *name)], traffic));
        let counts =
            |of: fn(&Traffic) -> u64| rows().map(move |(labels, t)| (labels, counter(of(t))));
        let rare = |of: fn(&Traffic) -> u64| {
            let shown =
                rows().enumerate().filter(move |(rank, (_, t))| *rank < FROM_ZERO || of(t) > 0);
            shown.map(move |(_, (labels, t))| (labels, counter(of(t))))
        };
        self.family("decisions", "Decisions made", counts(|t| t.decisions))?;
        self.family("rewards", "Rewards counted", counts(|t| t.rewards))?;
        self.family("refunds", "Refunds counted", rare(|t| t.refunds))?;
        let help = "Names in eligible_arms that the experiment lacks";
        self.family("unknown_arms", help, counts(|t| t.unknown_arms))?;
        let help = "Calls whose previous_unit_id could not be linked to their unit_id";
        self.family("ignored_links", help, rare(|t| t.ignored_links))?;
        // A gauge, since a score or a refund may be negative.
        let sums = rows().map(|(labels, traffic)| (labels, gauge(traffic.reward_sum)));
        self.family("reward_value", "Sum of the rewards counted", sums)
    }

    fn arms(&mut self, experiments: &[(&str, &Traffic)]) -> fmt::Result {
        let mut rows = Vec::new();
        for (name, traffic) in experiments {
            if rows.len() + traffic.arms.len() <= ARMS {
                let arms = traffic.arms.iter();
                rows.extend(
                    arms.map(|(arm, t)| ([("experiment", *name), ("arm", arm.as_str())], t)),
                );
            }
        }
        let decisions = rows.iter().map(|(labels, arm)| (*labels, counter(arm.decisions)));
        self.family("arm_decisions", "Decisions made, by arm", decisions)?;
        let rewards = rows.iter().map(|(labels, arm)| (*labels, counter(arm.rewards)));
        self.family("arm_rewards", "Rewards counted, by arm", rewards)
    }

    /// The experiments' own metrics, which are named by a label.
    fn metrics(&mut self, experiments: &[(&str, &Traffic)]) -> fmt::Result {
        let (mut rows, mut by_arm) = (Vec::new(), Vec::new());
        for &(name, traffic) in experiments {
            for (metric, counts) in &traffic.metrics {
                let (name, label) = (("experiment", name), ("metric", metric.as_str()));
                rows.push(([name, label], counts));
                if by_arm.len() + traffic.arms.len() <= ARMS {
                    by_arm.extend(traffic.arms.iter().filter_map(|(arm, traffic)| {
                        Some(([name, ("arm", arm.as_str()), label], traffic.metrics.get(metric)?))
                    }));
                }
            }
        }
        let counts = rows.iter().map(|(labels, it)| (*labels, counter(it.rewards)));
        self.family("metric_rewards", "Values counted for a metric", counts)?;
        let sums = rows.iter().map(|(labels, it)| (*labels, gauge(it.reward_sum)));
        self.family("metric_value", "Sum of a metric's values", sums)?;
        let sums = by_arm.iter().map(|(labels, it)| (*labels, gauge(it.reward_sum)));
        self.family("arm_metric_value", "Sum of a metric's values, by arm", sums)
    }

    /// Of all experiments, since a quiet one must raise the alert too.
    fn breaches(&mut self, traffic: &BTreeMap<String, Traffic>) -> fmt::Result {
        let series = traffic.iter().flat_map(|(name, traffic)| {
            traffic.breaches.iter().map(move |(arm, guardrail)| {
                let labels = [("experiment", name), ("arm", arm), ("guardrail", guardrail)];
                (labels.map(|(key, value)| (key, value.as_str())), gauge(true))
            })
        });
        self.family(
            "guardrail_breach",
            "1 while a guardrail has an arm disabled",
            series.take(ARMS),
        )
    }

    fn store(&mut self, stats: &Stats) -> fmt::Result {
        let reports = stats.reports.iter();
        let reports =
            reports.map(|(outcome, count)| ([("outcome", outcome.name())], counter(*count)));
        self.family("reports", "Reports answered, by outcome", reports)?;
        self.one("commits", "Groups written to disk", counter(stats.disk.commits))?;
        self.one(
            "commit_seconds",
            "Time spent on commits",
            ConstCounter::new(stats.disk.commit_seconds),
        )?;
        self.one("commit_failures", "Commits that failed", counter(stats.disk.commit_failures))?;
        self.one("disk_failing", "1 while the disk refuses writes", gauge(stats.disk.is_failing))
    }

    fn event_log(&mut self, counts: &Counts) -> fmt::Result {
        [
            ("events", "Events written to the event log", &counts.written),
            ("dropped", "Events that could not be written", &counts.dropped),
            ("missing_probabilities", "Decisions written without one", &counts.without_probability),
            ("deleted_files", "Files that gave way to newer ones", &counts.deleted_files),
        ]
        .into_iter()
        .try_for_each(|(name, help, count)| {
            self.one(&format!("event_log_{name}"), help, counter(count.load(Relaxed)))
        })
    }

    fn fleet(&mut self, fleet: &FleetStats) -> fmt::Result {
        let lag = gauge(fleet.synced.elapsed().as_secs_f64());
        self.one("fleet_connected", "1 while Valkey answers", gauge(fleet.connected))?;
        self.one("sync_lag_seconds", "Time since the last exchange with Valkey", lag)?;
        self.one("backlog", "Reports waiting for Valkey", gauge(fleet.backlog as f64))?;
        let help = "Reports too old to send, and batches of events that Valkey has lost";
        self.one("backlog_dropped", help, counter(fleet.dropped))?;
        let help = "Rewards and units counted though Valkey could not rule out a repeat";
        self.one("unverified_events", help, counter(fleet.unverified))?;
        let id = fleet.id.map(|id| format!("{id:x}")).unwrap_or_default();
        let member = [([("fleet", id)], gauge(fleet.id.is_some()))];
        self.family("fleet_member", "1 for the fleet that this pod has joined", member.into_iter())
    }

    fn one(&mut self, name: &str, help: &str, metric: impl EncodeMetric) -> fmt::Result {
        metric.encode(self.0.encode_descriptor(name, help, None, metric.metric_type())?)
    }

    fn family<L: EncodeLabelSet, M: EncodeMetric + TypedMetric>(
        &mut self,
        name: &str,
        help: &str,
        mut series: impl Iterator<Item = (L, M)>,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, M::TYPE)?;
        series.try_for_each(|(labels, metric)| metric.encode(family.encode_family(&labels)?))
    }
}

fn counter(count: u64) -> ConstCounter {
    ConstCounter::new(count)
}

fn gauge(value: impl Into<f64>) -> ConstGauge<f64> {
    ConstGauge::new(value.into())
}
