//! A verdict in words.

use std::time::Duration;

use crate::bandit::analysis::{Analysis, Obstacle, Verdict};
use crate::bandit::{Evidence, Experiment, Policy, Time, limits};
use crate::proto;
use crate::words::{a_chance, moment};

const WEEK: Duration = Duration::from_secs(7 * 86_400);

pub fn in_words(
    experiment: &Experiment,
    evidence: &Evidence,
    analysis: &Analysis,
    now: Time,
) -> proto::Verdict {
    let notes = [
        change(analysis),
        proof(experiment, analysis),
        analysis.verdict.arm().and_then(|_| week(experiment, evidence, now)),
    ];
    proto::Verdict {
        status: analysis.verdict.name().into(),
        arm: analysis.verdict.arm().map(|arm| experiment.arms()[arm].name.clone()),
        summary: summary(experiment, analysis),
        notes: notes.into_iter().flatten().collect(),
    }
}

fn summary(experiment: &Experiment, analysis: &Analysis) -> String {
    let ranking = analysis.current();
    let name = |arm: usize| &experiment.arms()[arm].name;
    let best = |arm: usize| a_chance(ranking.arms[arm].prob_best);
    match (analysis.verdict, &ranking.best_first()[..ranking.enabled.len()]) {
        (Verdict::Winner(arm), _) => {
            format!("{} wins. It is proven better than every other enabled arm.", name(arm))
        }
        (Verdict::Settled(arm), _) => format!(
            "{} is settled, with {} of being best. Serving it from now on is expected \
             to lose under 1%.",
            name(arm),
            best(arm)
        ),
        (_, []) => "No arm is enabled.".into(),
        (_, &[arm]) => {
            format!("{} is the only enabled arm, so there is nothing to compare.", name(arm))
        }
        _ if ranking.arms.iter().all(|arm| arm.trials == 0.0) => "There are no trials yet.".into(),
        (_, &[first, ..]) if ranking.arms[first].trials == 0.0 => {
            format!("Too early to call: {} has no trials yet.", name(first))
        }
        (_, &[first, second, ..])
            if ranking.arms[first].prob_best < 1.1 * ranking.arms[second].prob_best =>
        {
            format!(
                "No arm leads. Too early to call: {} and {} are level.",
                name(first),
                name(second)
            )
        }
        (_, &[first, second, ..]) => format!(
            "{} leads, with {} of being best. Too early to call: {} could win.",
            name(first),
            best(first),
            name(second)
        ),
    }
}

fn change(analysis: &Analysis) -> Option<String> {
    let (at, _) = analysis.recent.as_ref()?;
    Some(format!("The rates changed around {} UTC; this goes by the trials since.", moment(*at)))
}

/// What stands between this verdict and a proof, or between the proof and the table.
fn proof(experiment: &Experiment, analysis: &Analysis) -> Option<String> {
    let settings = experiment.settings();
    let starves_losers = settings.policy != Policy::Split && settings.floor == 0.0;
    Some(match (analysis.verdict, analysis.obstacle) {
        (_, Some(Obstacle::Audiences)) => {
            "There can be no proof of a winner: eligible_arms gave the arms different audiences."
                .into()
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
        (Verdict::Winner(arm), _) if Some(arm) != analysis.overall.leader => {
            "The means mix better and worse times; the proof compares arms side by side.".into()
        }
        _ => return None,
    })
}

fn week(experiment: &Experiment, evidence: &Evidence, now: Time) -> Option<String> {
    let first = evidence.arms.values().filter_map(|arm| Some(arm.cells.first()?.start)).min();
    let seen = first.map(|first| now.since(first.max(experiment.started))).unwrap_or_default();
    (seen < WEEK).then(|| "It has not seen a whole week of live traffic.".into())
}
