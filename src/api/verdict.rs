//! A verdict in words.

use std::time::Duration;

use super::segments;
use crate::bandit::analysis::{Analysis, Lift, Obstacle, Verdict};
use crate::bandit::{Evidence, Experiment, Policy, RewardKind, Time, limits};
use crate::proto;
use crate::words::{a_chance, amount, moment, signed_percent};

/// An arm is said to lead once it is this many times as likely to be best as the next.
const LEAD: f64 = 3.0;
/// And at least this likely, which matters only among many arms.
const LEADERS_LEAST_ODDS: f64 = 0.25;
const WEEK: Duration = Duration::from_secs(7 * 86_400);

pub fn in_words(
    experiment: &Experiment,
    evidence: &Evidence,
    analysis: &Analysis,
    now: Time,
) -> proto::Verdict {
    let name = |arm: usize| experiment.arms()[arm].name.clone();
    let (summary, leader) = summary(experiment, analysis);
    let notes = [
        leader.and_then(|leader| lift(experiment, analysis, leader)),
        change(analysis),
        set_aside(experiment, analysis),
        proof(experiment, analysis),
        analysis.verdict.arm().and_then(|_| week(experiment, evidence, now)),
    ];
    proto::Verdict {
        status: analysis.verdict.name().into(),
        arm: analysis.verdict.arm().map(name),
        leader: leader.map(name),
        summary,
        notes: notes.into_iter().flatten().collect(),
    }
}

/// The answer, and the arm that it says is ahead.
fn summary(experiment: &Experiment, analysis: &Analysis) -> (String, Option<usize>) {
    let Analysis { ranking, verdict, faults, .. } = analysis;
    let name = |arm: usize| &experiment.arms()[arm].name;
    let odds = |arm: usize| ranking.arms[arm].prob_best;
    let is_untried = |arm: &usize| ranking.arms[*arm].estimate.trials == 0.0;
    let contenders = &ranking.best_first()[..ranking.contenders.len()];
    let text = match (*verdict, contenders) {
        (Verdict::Winner(arm), _) => {
            format!("{} wins. It is proven better than every other enabled arm.", name(arm))
        }
        (Verdict::Settled(arm), _) => format!(
            "{} is settled, with {} of being best. Serving it from now on is expected to {}.",
            name(arm),
            a_chance(odds(arm)),
            settled_loss(experiment, ranking.arms[arm].mean)
        ),
        _ if !faults.is_empty() => {
            "No arm is named while something is wrong with the data: see below.".into()
        }
        (_, []) => "No arm is enabled.".into(),
        (_, &[arm]) => {
            format!("{} is the only enabled arm, so there is nothing to compare.", name(arm))
        }
        _ if contenders.iter().all(is_untried) => "There are no trials yet.".into(),
        _ if !analysis.has_means => "There are no orders yet.".into(),
        _ if let Some(text) = segments::no_single_winner(experiment, analysis) => text,
        (_, &[first, second, ..]) if is_untried(&first) || !analysis.has_odds => {
            let untried = if is_untried(&first) { first } else { second };
            format!("Too early to call: {} has no trials yet.", name(untried))
        }
        (_, &[first, second, ..]) if odds(first) < LEAD * odds(second) => format!(
            "No arm leads. Too early to call: {} and {} are level.",
            name(first),
            name(second)
        ),
        (_, &[first, ..]) if odds(first) < LEADERS_LEAST_ODDS => format!(
            "No arm leads. Too early to call: the likeliest, {}, has {} of being best.",
            name(first),
            a_chance(odds(first))
        ),
        (_, &[first, second, ..]) => {
            let doubt = match odds(second) {
                ..0.0005 => "that rests on too few rewards, or too little time side by side".into(),
                _ => format!("{} could win", name(second)),
            };
            let (leader, odds) = (name(first), a_chance(odds(first)));
            let text =
                format!("{leader} leads, with {odds} of being best. Too early to call: {doubt}.");
            return (text, Some(first));
        }
    };
    (text, verdict.arm())
}

/// What the 1% of a settled arm is a part of.
fn settled_loss(experiment: &Experiment, mean: f64) -> &'static str {
    let settings = experiment.settings();
    match (settings.reward, settings.minimize) {
        (RewardKind::Revenue | RewardKind::Score, false) => "lose under 1% of its mean",
        (RewardKind::Revenue | RewardKind::Score, true) => "add under 1% to its mean",
        (_, false) if mean > 0.5 => "add under 1% to its failures",
        (_, false) => "lose under 1% of its rewards",
        (_, true) => "add under 1% to its rate",
    }
}

fn lift(experiment: &Experiment, analysis: &Analysis, leader: usize) -> Option<String> {
    let arms = &analysis.ranking.arms;
    let Lift { estimate, interval } = Lift::of(&arms[leader], &arms[0]).filter(|_| leader > 0)?;
    let ([low, high], first) = (interval.map(signed_percent), &experiment.arms()[0].name);
    Some(format!("Its lift over {first} is {} (95%: {low} to {high}).", signed_percent(estimate)))
}

fn change(analysis: &Analysis) -> Option<String> {
    let change = analysis.change?;
    let changed = if change.is_certain() { "changed" } else { "seem to have changed" };
    Some(format!(
        "The rates {changed} around {} UTC. An arm that changed is judged on its trials since.",
        moment(change.at)
    ))
}

/// An outlier that decides the lead has a warning instead.
fn set_aside(experiment: &Experiment, analysis: &Analysis) -> Option<String> {
    let arms = experiment.arms().iter().zip(&analysis.ranking.arms);
    let outliers = arms.filter_map(|(arm, standing)| Some((&arm.name, standing.estimate.outlier?)));
    let (arm, value) = outliers.max_by(|a, b| a.1.abs().total_cmp(&b.1.abs()))?;
    let note =
        format!("Outliers, such as {} for {arm}, are not credited to their arm.", amount(value));
    analysis.faults.outlier.is_none().then_some(note)
}

/// What stands between this verdict and a proof.
fn proof(experiment: &Experiment, analysis: &Analysis) -> Option<String> {
    let settings = experiment.settings();
    let starves_losers = settings.policy != Policy::Split && settings.floor == 0.0;
    Some(match (analysis.verdict, analysis.obstacle) {
        (_, Some(Obstacle::Audiences)) => {
            "There can be no proof of a winner: eligible_arms gave the arms different audiences."
                .into()
        }
        (Verdict::Settled(_), Some(Obstacle::Personalised)) => {
            "That is no proof: the arms have had different visitors. The split policy would give one.".into()
        }
        (Verdict::Settled(_), Some(Obstacle::TooManyArms)) => format!(
            "That is no proof. A split or a floor would give one, among at most {} arms.",
            limits::COMPARED_ARMS
        ),
        (Verdict::Settled(_), None) if starves_losers => {
            "That is no proof; the split policy or a floor would give one.".into()
        }
        (Verdict::Settled(_), None) => {
            "That is no proof; under this split or floor, more traffic may give one.".into()
        }
        _ => return None,
    })
}

fn week(experiment: &Experiment, evidence: &Evidence, now: Time) -> Option<String> {
    let first = evidence.first_trial();
    let seen = first.map(|first| now.since(first.max(experiment.started))).unwrap_or_default();
    (seen < WEEK).then(|| "It has not seen a whole week of live traffic.".into())
}
