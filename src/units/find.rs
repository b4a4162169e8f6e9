//! Finds the decision that a report by unit is for.

use std::sync::Arc;

use super::map::UnitMap;
use crate::bandit::{Experiment, ExperimentId, Settings, Time};
use crate::record::{Claim, DecisionToken, Serial, UnitKey, UnitReport};

#[derive(Default)]
pub struct Findings {
    /// Each report's decision, if its unit has one.
    pub decisions: Vec<Option<DecisionToken>>,
    /// The claims that were made on the way, and won. Each is a new trial.
    pub won: Vec<Claim>,
}

/// `experiment` gives an experiment as this pod knows it.
pub fn find_decisions(
    map: &mut UnitMap,
    reports: &[UnitReport],
    experiment: impl Fn(ExperimentId) -> Option<Arc<Experiment>>,
) -> anyhow::Result<Findings> {
    let is_from_before_reset = |token: &DecisionToken| {
        let generation = experiment(token.evidence.experiment).map(|it| it.generation);
        generation.is_some_and(|it| it.home_of(token.evidence.generation, token.issued).is_none())
    };
    let keys: Vec<UnitKey> = reports.iter().flat_map(UnitReport::keys).collect();
    let mut found = map.look_up(&keys)?.into_iter();

    let (mut findings, mut indices, mut claims) = (Findings::default(), Vec::new(), Vec::new());
    for (index, report) in reports.iter().enumerate() {
        // The first of its keys that has a current decision, or else the first that has any.
        let candidates = found.by_ref().take(report.keys().count()).flatten();
        let held = candidates.min_by_key(is_from_before_reset);
        findings.decisions.push(match report.shown {
            Some(shown) if is_from_before_reset(&shown) => Some(shown),
            Some(shown) if held.as_ref().is_none_or(is_from_before_reset) => {
                let experiment = experiment(shown.evidence.experiment);
                let settings = experiment.map(|it| it.settings().clone()).unwrap_or_default();
                indices.push(index);
                claims.push(claim_for(report.unit, shown, held, &settings));
                None
            }
            _ => held,
        });
    }

    let winners = if claims.is_empty() { Vec::new() } else { map.claim(&claims)? };
    for ((index, claim), winner) in indices.into_iter().zip(claims).zip(winners) {
        findings.decisions[index] = Some(winner);
        findings.won.extend((winner == claim.token).then_some(claim));
    }
    Ok(findings)
}

/// The pod that made a provisional decision may be cut off or gone, so this one claims it.
fn claim_for(
    unit: UnitKey,
    shown: DecisionToken,
    lapsed: Option<DecisionToken>,
    settings: &Settings,
) -> Claim {
    let replaces = lapsed.map_or(Time(0), |token| token.issued);
    let token = DecisionToken {
        serial: Serial { issuer: Serial::new_issuer(), number: 0 },
        issued: shown.issued.max(Time(replaces.0 + 1)),
        provisional: false,
        ..shown
    };
    Claim::new(unit, token, settings.sticky_for, replaces)
}
