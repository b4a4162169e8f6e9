//! The gain, the metrics and the guardrails, as `Inspect` tells of them.

use std::collections::BTreeMap;

use crate::bandit::analysis::{Gain, MetricEstimate};
use crate::bandit::{
    Arm, Breach, CountWhen, Evidence, Experiment, Guardrails, RewardKind, Status, Time,
};
use crate::proto;
use crate::words::{amount, count, moment, signed_percent};

pub fn gain(experiment: &Experiment, evidence: &Evidence, now: Time) -> Option<proto::Gain> {
    let gain = Gain::of(experiment, evidence, now)?;
    Some(proto::Gain {
        total: gain.total,
        interval: gain.interval.into(),
        pending: gain.pending,
        policy_trials: gain.policy_trials as u64,
        holdout_trials: gain.holdout_trials as u64,
        summary: gain_in_words(experiment, &gain),
    })
}

fn gain_in_words(experiment: &Experiment, gain: &Gain) -> String {
    let settings = experiment.settings();
    let unit = match settings.reward {
        RewardKind::Conversion => "conversions",
        RewardKind::Revenue => "in revenue",
        RewardKind::PassFail if settings.minimize => "errors",
        RewardKind::PassFail => "passes",
        RewardKind::Score => "in total score",
    };
    let number = if settings.reward.is_binary() { count } else { amount };
    let verb = match (gain.total >= 0.0, settings.minimize) {
        (true, false) => "earned",
        (false, false) => "lost",
        (true, true) => "saved",
        (false, true) => "added",
    };
    // The figures are turned so that the verb has its own sign.
    let sign = if gain.total >= 0.0 { 1.0 } else { -1.0 };
    let [a, b] = gain.interval.map(|end| sign * end);
    let (low, high) = (a.min(b), a.max(b));
    let first = experiment.baseline();
    let mut text = format!(
        "Compared with always serving {first}, the policy has {verb} about {} {unit} (95%: {} to {})",
        number(gain.total.abs()),
        number(low),
        number(high),
    );
    if low <= 0.0 {
        return text + ", which cannot yet be told from nothing.";
    }
    if gain.baseline > 0.0 {
        text += &format!(", or {}", signed_percent(settings.sign() * gain.total / gain.baseline));
    }
    if gain.pending / gain.total >= 0.02 {
        text += &format!(". About {} of that is still to be reported", number(gain.pending.abs()));
    }
    text + "."
}

/// Each arm's results, by the metric's name.
pub fn metrics(
    experiment: &Experiment,
    evidence: &Evidence,
    now: Time,
) -> Vec<BTreeMap<String, proto::MetricResult>> {
    let mut arms = vec![BTreeMap::new(); experiment.arms().len()];
    for metric in &experiment.settings().metrics {
        let estimates = MetricEstimate::all(metric.id, experiment, evidence, now);
        for (results, MetricEstimate { total, mean }) in arms.iter_mut().zip(estimates) {
            let result = proto::MetricResult {
                rewards: total.rewards as u64,
                reward_sum: total.sum.hi(),
                mean: mean.map(|(mean, _)| mean),
                interval: mean.map(|(_, interval)| interval.into()).unwrap_or_default(),
                ..Default::default()
            };
            results.insert(metric.name.clone(), result);
        }
    }
    let guardrails = Guardrails::of(experiment);
    for (results, arm) in arms.iter_mut().zip(experiment.arms()).skip(1) {
        for (guardrail, finding) in guardrails.findings(arm.id, &evidence.measures) {
            let breach = experiment.breaches.get(&arm.name).filter(|it| it.guardrail == *guardrail);
            let status = finding.map_or(Status::Unresolved, |finding| finding.status);
            // A proof holds, though the figures may have come back a little since.
            let status = if breach.is_some() { Status::Breached } else { status };
            let result = results.entry(guardrail.metric.clone()).or_default();
            result.change = finding.and_then(|it| change(it.mean, it.control_mean));
            // Of two bounds on one metric, the worse is told.
            result.guardrail = match (result.guardrail(), status) {
                ("breached", _) | (_, Status::Breached) => Some("breached".into()),
                ("unresolved", _) | (_, Status::Unresolved) => Some("unresolved".into()),
                _ => Some("within".into()),
            };
        }
    }
    arms
}

/// The arms that a guardrail has disabled and that still are, the latest first.
pub fn stopped(experiment: &Experiment) -> Vec<(&Arm, &Breach)> {
    let disabled = experiment.arms().iter().filter(|arm| !experiment.is_enabled(arm));
    let mut stopped: Vec<_> =
        disabled.filter_map(|arm| Some((arm, experiment.breaches.get(&arm.name)?))).collect();
    stopped.sort_by_key(|(_, breach)| std::cmp::Reverse(breach.at));
    stopped
}

pub fn breach_in_words(experiment: &Experiment, arm: &Arm, breach: &Breach) -> String {
    let Breach { ref guardrail, at, mean, control_mean } = *breach;
    let (metric, first) = (experiment.settings().metric(&guardrail.metric), experiment.baseline());
    let is_rate = metric.is_some_and(|it| it.kind().is_binary());
    let figure = |value: f64| if is_rate { amount(100.0 * value) + "%" } else { amount(value) };
    // Decisions that were never seen, or that came before the metric, lower both means alike.
    let are_means_true = experiment.settings().count_when == CountWhen::Chosen
        && metric.is_some_and(|it| !experiment.metrics_since.contains_key(&it));
    let finding = match (are_means_true, change(mean, control_mean)) {
        (true, _) => format!("{}, against {} for {first}", figure(mean), figure(control_mean)),
        (false, Some(change)) => format!("{} from that of {first}", signed_percent(change)),
        (false, None) => format!("past the bound, against 0 for {first}"),
    };
    format!(
        "The guardrail {guardrail} disabled {} at {} UTC. Side by side, its {} was {finding}.",
        arm.name,
        moment(at),
        guardrail.metric,
    )
}

/// As a part of the controls' mean.
fn change(mean: f64, control_mean: f64) -> Option<f64> {
    (control_mean != 0.0).then(|| (mean - control_mean) / control_mean.abs())
}
