//! Which attributes matter and for whom each arm is best, in words and as tables.

use super::error::Error;
use crate::bandit::analysis::{Analysis, Breakdown, Lift, Ranking, Segment, Visitors};
use crate::bandit::context::{Attribute, Outcomes};
use crate::bandit::{Experiment, limits};
use crate::proto;
use crate::words::{count, some_of};

/// A sentence names this many arms.
const ARMS_NAMED: usize = 4;

/// One for each declared attribute, those that matter most first.
pub fn attributes(experiment: &Experiment, analysis: &Analysis) -> Vec<proto::AttributeResult> {
    let result = |attribute: &Attribute| {
        let breakdown = analysis.breakdown(attribute.id);
        proto::AttributeResult {
            name: attribute.name.clone(),
            matters: breakdown.is_some_and(|it| it.matters),
            probability: breakdown.map_or(0.0, |it| it.probability),
            summary: summary(experiment, &attribute.name, breakdown),
        }
    };
    let mut results: Vec<_> = experiment.settings().context.iter().map(result).collect();
    results.sort_by(|a, b| b.matters.cmp(&a.matters).then(b.probability.total_cmp(&a.probability)));
    results
}

/// What takes the place of a verdict where segments have their own best arms, or probably have.
pub fn no_single_winner(experiment: &Experiment, analysis: &Analysis) -> Option<String> {
    let names = |is_meant: fn(&Breakdown) -> bool| {
        let name = |breakdown: &Breakdown| {
            let mut declared = experiment.settings().context.iter();
            declared
                .find(|it| it.id == breakdown.attribute)
                .map_or("eligible_arms", |it| &it.name)
                .to_owned()
        };
        let names: Vec<String> =
            analysis.breakdowns.iter().filter(|it| is_meant(it)).map(name).collect();
        (!names.is_empty()).then(|| some_of(&names))
    };
    let clear = names(|it| it.matters)
        .map(|names| format!("No arm is best for everyone: it depends on {names}."));
    clear.or_else(|| {
        Some(format!(
            "Too early to call: the best arm may depend on {}.",
            names(|it| it.may_matter)?
        ))
    })
}

/// The table for the attribute named `by`. It is empty without one, or without trials.
pub fn by(
    by: &str,
    experiment: &Experiment,
    analysis: &Analysis,
) -> Result<Vec<proto::Segment>, Error> {
    if by.is_empty() {
        return Ok(Vec::new());
    }
    let (name, context) = (&experiment.name, &experiment.settings().context);
    let Some(attribute) = context.named(by) else {
        let names: Vec<&str> = context.iter().map(|it| it.name.as_str()).collect();
        let hint = if names.is_empty() {
            "it has no context".into()
        } else {
            format!("it has {}", names.join(", "))
        };
        let by = &by[..by.floor_char_boundary(limits::NAME_BYTES)];
        return Err(Error::invalid(format!("experiment {name:?} has no attribute {by:?}; {hint}")));
    };
    let segments = analysis.breakdown(attribute.id).into_iter().flat_map(|it| &it.segments);
    Ok(segments.map(|it| segment(experiment, analysis, it)).collect())
}

fn segment(experiment: &Experiment, analysis: &Analysis, segment: &Segment) -> proto::Segment {
    let ranking = Ranking::of(experiment, &segment.estimates);
    let arm = |(index, (standing, outcomes)): (usize, (_, &Outcomes))| {
        let lift = Lift::of(standing, &ranking.arms[0]).filter(|_| index > 0);
        proto::SegmentArm {
            name: experiment.arms()[index].name.clone(),
            decisions: outcomes.decisions.max(0) as u64,
            rewards: outcomes.rewards.max(0) as u64,
            mean: analysis.has_means.then_some(standing.mean),
            interval: if analysis.has_means { standing.interval().into() } else { Vec::new() },
            prob_best: standing.prob_best,
            lift: lift.map(|lift| lift.estimate),
            lift_interval: lift.map(|lift| lift.interval.into()).unwrap_or_default(),
        }
    };
    proto::Segment {
        value: value(&segment.visitors),
        share: segment.share,
        best: segment
            .best
            .filter(|_| analysis.has_odds)
            .map(|arm| experiment.arms()[arm].name.clone()),
        arms: ranking.arms.iter().zip(&segment.outcomes).enumerate().map(arm).collect(),
    }
}

fn summary(experiment: &Experiment, name: &str, breakdown: Option<&Breakdown>) -> String {
    match breakdown {
        None => format!("There are no trials with {name} yet."),
        Some(it) if it.matters && it.segments.windows(2).all(|it| it[0].best == it[1].best) => {
            format!("{name} matters, for values that are too rare or too many to name.")
        }
        Some(it) if it.matters => format!("{name} matters: {}.", favourites(experiment, it)),
        Some(it) if it.may_matter => {
            format!("{name} may matter: so far {}.", favourites(experiment, it))
        }
        Some(it) if it.probably_interacts() => {
            format!("{name} may change how far apart the arms are, but so far not which is best.")
        }
        Some(it) if it.has_level() => format!("{name} moves all arms alike."),
        Some(_) => format!("{name} has made no difference of its own so far."),
    }
}

/// `blue is best for mobile, tablet; green for desktop`.
fn favourites(experiment: &Experiment, breakdown: &Breakdown) -> String {
    let mut by_arm = Vec::<(usize, Vec<String>)>::new();
    let is_one_range =
        |a: &Segment, b: &Segment| a.best == b.best && range(a).and(range(b)).is_some();
    for run in breakdown.segments.chunk_by(is_one_range) {
        let Some(arm) = run[0].best else { continue };
        let visitors = match (range(&run[0]), run.last().and_then(range)) {
            (Some((least, _)), Some((_, most))) => Visitors::Numbers { least, most },
            _ => run[0].visitors.clone(),
        };
        let text = value(&visitors).replace(char::is_control, " ");
        match by_arm.iter_mut().find(|(known, _)| *known == arm) {
            Some((_, values)) => values.push(text),
            None => by_arm.push((arm, vec![text])),
        }
    }
    let part = |(index, (arm, values)): (usize, &(usize, Vec<String>))| {
        let verb = if index == 0 { " is best" } else { "" };
        format!("{}{verb} for {}", experiment.arms()[*arm].name, some_of(values))
    };
    let mut parts: Vec<String> = by_arm.iter().take(ARMS_NAMED).enumerate().map(part).collect();
    parts.extend((by_arm.len() > ARMS_NAMED).then(|| "other arms for the rest".into()));
    parts.join("; ")
}

fn range(segment: &Segment) -> Option<(f32, f32)> {
    if let Visitors::Numbers { least, most } = segment.visitors {
        Some((least, most))
    } else {
        None
    }
}

fn value(visitors: &Visitors) -> String {
    match visitors {
        Visitors::Missing => "(missing)".into(),
        Visitors::Other => "(other)".into(),
        Visitors::Category(text) => text.clone(),
        Visitors::Numbers { least, most } => match [*least, *most].map(number) {
            [least, most] if least == most => least,
            [least, most] => format!("{least} to {most}"),
        },
    }
}

/// In the four digits that a code keeps.
fn number(number: f32) -> String {
    let rounded: f64 = format!("{number:.3e}").parse().unwrap_or_default();
    if rounded.abs() >= 10_000.0 { count(rounded) } else { rounded.to_string() }
}
