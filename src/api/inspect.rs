//! The answer to `Inspect`.

use super::error::Error;
use super::{measures, plot, segments, settings, verdict, warnings};
use crate::bandit::analysis::{Analysis, Lift};
use crate::bandit::{Arm, ArmEvidence, Source, Tally, Time};
use crate::engine::Reading;
use crate::proto;

pub fn answer(
    request: &proto::InspectRequest,
    reading: &Reading,
    now: Time,
) -> Result<proto::InspectResponse, Error> {
    let Reading { experiment, evidence, serving, .. } = reading;
    let analysis = Analysis::of(experiment, evidence, now);
    let total = |arm: &Arm| evidence.arms.get(&arm.id).map(ArmEvidence::total).unwrap_or_default();
    let totals: Vec<Tally> = experiment.arms().iter().map(total).collect();
    let mut settings = settings::in_force(&experiment.definition);
    if request.payloads {
        let arms = experiment.arms().iter().filter(|arm| !arm.payload.is_empty());
        settings.payloads = arms.map(|arm| (arm.name.clone(), arm.payload.to_string())).collect();
    }
    Ok(proto::InspectResponse {
        name: experiment.name.clone(),
        settings: Some(settings),
        from_file: experiment.source == Source::File,
        serving: *serving,
        pin: experiment.pin.clone().map(|(arm, _)| arm),
        started_ms: experiment.started.0,
        now_ms: now.0,
        arms: arms(reading, &analysis, &totals, now),
        gain: measures::gain(experiment, evidence, now),
        verdict: Some(verdict::in_words(experiment, evidence, &analysis, now)),
        changed_ms: analysis.certain_change().map(|at| at.0),
        has_odds: analysis.has_odds,
        warnings: warnings::all(reading, &analysis, &totals, now),
        attributes: segments::attributes(experiment, &analysis),
        segments: segments::by(&request.by, experiment, &analysis)?,
        plot: request.plot.then(|| plot::of(experiment, evidence, &analysis, now)),
    })
}

fn arms(
    reading: &Reading,
    analysis: &Analysis,
    totals: &[Tally],
    now: Time,
) -> Vec<proto::ArmResult> {
    let mut metrics = measures::metrics(&reading.experiment, &reading.evidence, now);
    let standings = &analysis.ranking.arms;
    let served = totals.iter().any(|total| total.decisions > 0);
    let traffic = |arm: usize| {
        if served { totals[arm].decisions as f64 } else { standings[arm].estimate.trials }
    };
    let all_traffic = (0..totals.len()).map(traffic).sum::<f64>().max(f64::MIN_POSITIVE);
    let result = |(index, arm): (usize, &Arm)| {
        let (standing, total) = (&standings[index], &totals[index]);
        let lift = Lift::of(standing, &standings[0]).filter(|_| index > 0);
        let (trials, mean, prob_best) =
            (standing.estimate.trials, standing.mean, standing.prob_best);
        let interval = if analysis.has_means { standing.interval().to_vec() } else { Vec::new() };
        let recent = |_| proto::Recent { trials, mean, interval: interval.clone(), prob_best };
        proto::ArmResult {
            name: arm.name.clone(),
            enabled: reading.experiment.is_enabled(arm),
            decisions: total.decisions as u64,
            rewards: total.rewards as u64,
            reward_sum: total.sum.hi(),
            trials,
            share: traffic(index) / all_traffic,
            current_share: analysis.current_shares[index],
            mean: analysis.has_means.then_some(mean),
            recent: analysis.certain_change().map(recent),
            interval,
            prob_best,
            expected_loss: if analysis.has_means { standing.expected_loss } else { 0.0 },
            lift: lift.map(|lift| lift.estimate),
            lift_interval: lift.map(|lift| lift.interval.to_vec()).unwrap_or_default(),
            metrics: std::mem::take(&mut metrics[index]),
            unreported: standing.estimate.shortfall.is_some(),
        }
    };
    reading.experiment.arms().iter().enumerate().map(result).collect()
}
