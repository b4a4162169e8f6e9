//! The answer to `Inspect`.

use super::{plot, settings, verdict, warnings};
use crate::bandit::analysis::{Analysis, Standing};
use crate::bandit::{Arm, ArmEvidence, Source, Tally, Time};
use crate::engine::Reading;
use crate::proto;

pub fn answer(
    request: &proto::InspectRequest,
    reading: &Reading,
    now: Time,
) -> proto::InspectResponse {
    let Reading { experiment, evidence, serving, .. } = reading;
    let analysis = Analysis::of(experiment, evidence, now);
    let total = |arm: &Arm| evidence.arms.get(&arm.id).map(ArmEvidence::total).unwrap_or_default();
    let totals: Vec<Tally> = experiment.arms().iter().map(total).collect();
    let mut settings = settings::in_force(&experiment.definition);
    if request.payloads {
        let arms = experiment.arms().iter().filter(|arm| !arm.payload.is_empty());
        settings.payloads = arms.map(|arm| (arm.name.clone(), arm.payload.to_string())).collect();
    }
    proto::InspectResponse {
        name: experiment.name.clone(),
        settings: Some(settings),
        from_file: experiment.source == Source::File,
        serving: *serving,
        pin: experiment.pin.clone().map(|(arm, _)| arm),
        started_ms: experiment.started.0,
        now_ms: now.0,
        arms: arms(reading, &analysis, &totals),
        verdict: Some(verdict::in_words(experiment, evidence, &analysis, now)),
        changed_ms: analysis.recent.as_ref().map(|(at, _)| at.0),
        warnings: warnings::all(reading, &totals, now),
        plot: request.plot.then(|| plot::of(experiment, evidence, &analysis, now)),
    }
}

fn arms(reading: &Reading, analysis: &Analysis, totals: &[Tally]) -> Vec<proto::ArmResult> {
    let standings = &analysis.overall.arms;
    let served = totals.iter().any(|total| total.decisions > 0);
    let traffic =
        |arm: usize| if served { totals[arm].decisions as f64 } else { standings[arm].trials };
    let all_traffic = (0..totals.len()).map(traffic).sum::<f64>().max(f64::MIN_POSITIVE);
    let result = |(index, arm): (usize, &Arm)| {
        let (standing, total) = (&standings[index], &totals[index]);
        proto::ArmResult {
            name: arm.name.clone(),
            enabled: reading.experiment.is_enabled(arm),
            decisions: total.decisions as u64,
            rewards: total.rewards as u64,
            reward_sum: total.sum.hi(),
            trials: standing.trials,
            share: traffic(index) / all_traffic,
            mean: standing.mean,
            interval: standing.interval.to_vec(),
            prob_best: standing.prob_best,
            expected_loss: standing.expected_loss,
            lift: standing.lift_over(&standings[0]).filter(|_| index > 0),
            recent: analysis.recent.as_ref().map(|(_, ranking)| recent(&ranking.arms[index])),
        }
    };
    reading.experiment.arms().iter().enumerate().map(result).collect()
}

fn recent(&Standing { trials, mean, interval, prob_best, .. }: &Standing) -> proto::Recent {
    proto::Recent { trials, mean, interval: interval.to_vec(), prob_best }
}
