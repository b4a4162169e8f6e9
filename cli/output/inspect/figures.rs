//! An arm's figures as they are written, in the terminal and on the dashboard alike.
//! Each is `None` where the evidence supports no figure.

use banditd::proto::{ArmResult, InspectResponse, Verdict};
use banditd::words::{chance, signed_percent};
use console::{measure_text_width, truncate_str};

use super::axis::Axis;
use super::scale::Scale;

pub fn best_first(arms: &[ArmResult]) -> Vec<&ArmResult> {
    let mut arms: Vec<&ArmResult> = arms.iter().collect();
    arms.sort_by(|a, b| {
        let rank = |arm: &ArmResult| (!arm.enabled, arm.unreported, arm.trials == 0.0);
        let by_odds = rank(a).cmp(&rank(b)).then(b.prob_best.total_cmp(&a.prob_best));
        by_odds.then(a.expected_loss.total_cmp(&b.expected_loss))
    });
    arms
}

/// The arm that the verdict says is ahead.
pub fn leader(answer: &InspectResponse) -> Option<&ArmResult> {
    let name = answer.verdict.as_ref()?.leader.as_ref()?;
    answer.arms.iter().find(|arm| arm.name == *name)
}

/// The verdict's first sentence, and the rest of its summary.
pub fn sentences(verdict: &Verdict) -> (&str, &str) {
    // The summary starts with the leader's name, which may have a full stop of its own.
    let name = verdict.leader.as_deref().filter(|name| verdict.summary.starts_with(name));
    let skipped = name.map_or(0, str::len);
    let end =
        verdict.summary[skipped..].find(". ").map_or(verdict.summary.len(), |at| skipped + at + 1);
    verdict.summary.split_at(end)
}

/// An arm's mean and its interval, if it has had trials. Before that they are only the prior's.
pub fn estimate(arm: &ArmResult) -> Option<(f64, [f64; 2])> {
    (arm.trials > 0.0).then_some((arm.mean?, arm.interval[..].try_into().ok()?))
}

/// With the decimals that the narrowest of these arms' intervals needs.
pub fn scale(answer: &InspectResponse, arms: &[&ArmResult]) -> Scale {
    let widths = arms.iter().filter_map(|arm| estimate(arm)).map(|(_, [low, high])| high - low);
    Scale::of(answer, widths.fold(f64::INFINITY, f64::min))
}

/// One axis for these arms' intervals.
pub fn axis(arms: &[&ArmResult]) -> Axis {
    let (means, intervals): (Vec<_>, Vec<_>) = arms.iter().filter_map(|arm| estimate(arm)).unzip();
    means.into_iter().fold(Axis::over(&intervals), Axis::reaching)
}

/// Under `pass-fail`, a failure is reported too, but is no reward to a reader.
pub fn rewards(answer: &InspectResponse, arm: &ArmResult) -> f64 {
    let is_pass_fail = answer.settings.as_ref().is_some_and(|it| it.reward() == "pass-fail");
    if is_pass_fail { arm.reward_sum } else { arm.rewards as f64 }
}

/// Keeps the end, which is where long names tend to differ.
pub fn shortened(name: &str, columns: usize) -> String {
    if measure_text_width(name) <= columns {
        return name.into();
    }
    let end = name.char_indices().rev().take(columns / 4).last().map_or(0, |(at, _)| at);
    truncate_str(name, columns, &format!("…{}", &name[end..])).into_owned()
}

pub fn share(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

/// Its chance of being best, or why it has none.
pub fn odds(answer: &InspectResponse, arm: &ArmResult) -> Option<String> {
    match arm {
        ArmResult { enabled: false, .. } => Some("disabled".into()),
        ArmResult { unreported: true, .. } => Some("unreported".into()),
        _ => answer.has_odds.then(|| chance(arm.prob_best)),
    }
}

pub fn lift_interval(arm: &ArmResult) -> Option<String> {
    let [low, high] = <[f64; 2]>::try_from(&arm.lift_interval[..]).ok()?.map(signed_percent);
    Some(format!("{} to {high}", low.trim_end_matches('%')))
}
