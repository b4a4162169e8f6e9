//! What an arm would have earned had it always been served: the mean of its rows, each weighted by
//! the inverse of its probability. That holds only if the arm had a chance in every row.

use super::ArmResult;
use super::mean::{Figure, Mean, Weights};
use super::record::Record;
use super::shares::Shares;

/// Uneven weights must be worth this many rows, or a few of them decide the mean.
const FEWEST_EFFECTIVE_ROWS: f64 = 30.0;
/// An arm's weights should add up to the number of all rows. They may miss it by this share, or by
/// this many standard errors.
const TOLERATED_GAP: f64 = 0.05;
const TOLERATED_ERRORS: f64 = 4.5;
/// Below this, uneven weights leave too much of the traffic unspoken for, whatever their errors.
const LEAST_COVERED: f64 = 0.8;

const VARYING: &str = "the probabilities vary from row to row, and a learning policy needs fixed ones, as under split";
const UNSUPPORTED: &str = "some arm did not have its chance in every row";

/// What the test earned, what each arm would have, and why no policy can be replayed, if so.
pub fn estimate(
    record: &mut Record,
) -> anyhow::Result<(Figure, Vec<ArmResult>, Option<&'static str>)> {
    let fixed: Vec<f64> = record.arms.iter().map(|arm| record.fixed_probability(arm)).collect();
    let mut sums = vec![(Mean::default(), Weights::default()); fixed.len()];
    let mut logged = Mean::default();
    let mut shares = (!record.states_probabilities()).then(|| Shares::new(record));
    record.read(|rows| {
        for row in rows {
            let (mean, weights) = &mut sums[row.arm];
            let weight = row.probability.unwrap_or(fixed[row.arm]).recip();
            weights.add(weight);
            shares.iter_mut().for_each(|shares| shares.add(row));
            if let Some(reward) = row.reward {
                mean.add(reward, weight);
                logged.add(reward, 1.0);
            }
        }
        Ok(())
    })?;

    let is_fixed = record.has_fixed_probabilities();
    let unevenness = shares.and_then(|shares| shares.unevenness());
    // A file may hold only some of a test's arms.
    let traffic =
        record.rows as f64 / if is_fixed { fixed.iter().sum::<f64>().min(1.0) } else { 1.0 };
    let mut obstacle = unevenness.or((!is_fixed).then_some(VARYING));
    let mut arms = Vec::new();
    for (arm, (mean, weights)) in record.arms.iter().zip(&sums).filter(|(arm, _)| arm.rows > 0) {
        let figure = match unevenness.or(lack_of_support(*weights, traffic, is_fixed)) {
            Some(reason) => {
                obstacle.get_or_insert(UNSUPPORTED);
                Figure::none(reason)
            }
            None => mean.figure(record.reward),
        };
        arms.push(ArmResult { name: arm.name.clone(), rows: arm.rows, figure });
    }
    arms.sort_by(|a, b| a.name.cmp(&b.name));
    Ok((logged.figure(record.reward), arms, obstacle))
}

fn lack_of_support(weights: Weights, traffic: f64, is_fixed: bool) -> Option<&'static str> {
    let covered = weights.sum / traffic;
    // With fixed weights, the error is that of the count which the probability calls for.
    let error = (weights.squares / if is_fixed { covered } else { 1.0 }).sqrt() / traffic;
    let is_off = (covered - 1.0).abs() > TOLERATED_GAP.max(TOLERATED_ERRORS * error);
    let is_thin = weights.effective_rows() < FEWEST_EFFECTIVE_ROWS || covered < LEAST_COVERED;
    if !is_fixed && (is_thin || is_off && covered < 1.0) {
        Some(
            "it had little or no chance in much of the traffic; a floor gives each eligible arm one",
        )
    } else {
        is_off.then_some("its number of rows does not match its probability")
    }
}
