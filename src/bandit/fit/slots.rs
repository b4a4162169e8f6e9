//! How much each slot is seen. A decision in a slot that is seen half as often is half a trial.

/// One arm's trials and rewards in each slot, from the first.
pub type Showings = Vec<(f64, f64)>;

const ROUNDS: usize = 30;

/// Each slot's bias against the first, in the model rewards = trials × arm's rate × slot's bias.
///
/// Rates and biases are fitted in turn. One reward's worth of prior pulls each rate to the common
/// one, so where the data cannot tell a poor arm from a poor slot, the slot takes the blame.
pub fn biases(arms: &[Showings]) -> Vec<f64> {
    let slots = arms.iter().map(Vec::len).max().unwrap_or(0);
    let mut rewards = vec![1.0; slots];
    for arm in arms {
        rewards.iter_mut().zip(arm).for_each(|(sum, (_, rewards))| *sum += rewards);
    }
    let earned: Vec<f64> = arms.iter().map(|arm| arm.iter().map(|slot| slot.1).sum()).collect();
    let mut biases = vec![1.0; slots];
    for round in 0..ROUNDS {
        let exposure = |arm: &Showings| arm.iter().zip(&biases).map(|(s, bias)| s.0 * bias).sum();
        let exposures: Vec<f64> = arms.iter().map(exposure).collect();
        let common = (earned.iter().sum::<f64>() + 1.0) / (exposures.iter().sum::<f64>() + 1.0);
        let mut expected = vec![1.0; slots];
        for ((arm, earned), exposure) in arms.iter().zip(&earned).zip(exposures) {
            let rate = if round == 0 { common } else { (earned + 1.0) / (exposure + 1.0 / common) };
            expected.iter_mut().zip(arm).for_each(|(sum, (trials, _))| *sum += trials * rate);
        }
        let bias = |slot: usize| rewards[slot] / expected[slot];
        biases = (0..slots).map(|slot| bias(slot) / bias(0)).collect();
    }
    biases
}
