//! The shares of units that `split` gives the arms, and what a change of them moves.

use std::collections::BTreeMap;

use siphasher::sip::SipHasher24;

use super::{Arm, ArmId, Definition, Experiment, Policy, Settings};

/// Shares that differ by less than this are the same, but for rounding.
const ROUNDING: f64 = 1e-9;

/// The share of units that get another arm at their next visit, once `after` has taken the place of
/// `before`. `None` where that depends on what a learning policy has done so far.
pub fn moved_share(before: &Experiment, after: &Experiment) -> Option<f64> {
    if after.settings().policy != Policy::Split {
        return None;
    }
    let (old, new) = (shares(before)?, shares(after)?);
    // Those in the holdout stay on the first arm.
    let moved = (1.0 - staying_share(&old, &new)) * (1.0 - after.settings().holdout);
    Some(if moved < ROUNDING { 0.0 } else { moved })
}

/// Whether the change starts a period, in which each unit's next visit opens a new trial.
pub fn starts_period(before: &Experiment, after: &Experiment) -> bool {
    after.settings().policy == Policy::Split && moved_share(before, after) != Some(0.0)
}

/// The same for two definitions that have the same arms and, under `split`, the same weights.
pub fn allocation_hash(definition: &Definition) -> u64 {
    let Settings { policy, floor, .. } = *definition.settings();
    let hash = |arm: &Arm| {
        let split = if policy == Policy::Split { [arm.weight, floor] } else { [-1.0; 2] };
        let hasher = SipHasher24::new_with_keys(arm.id.0, 0);
        hasher.hash(split.map(f64::to_le_bytes).as_flattened())
    };
    definition.arms().iter().map(hash).fold(0, u64::wrapping_add)
}

/// Of the arms that get any.
fn shares(experiment: &Experiment) -> Option<BTreeMap<ArmId, f64>> {
    let settings = Some(experiment.settings()).filter(|it| it.policy == Policy::Split)?;
    let arms = || experiment.arms().iter().filter(|arm| experiment.is_enabled(arm));
    let (count, total) = (arms().count() as f64, arms().map(|arm| arm.weight).sum::<f64>());
    let share = |weight: f64| {
        let share = if total > 0.0 { weight / total } else { 1.0 / count };
        settings.floor + (1.0 - settings.floor * count).max(0.0) * share
    };
    Some(arms().map(|arm| (arm.id, share(arm.weight))).filter(|(_, it)| *it > 0.0).collect())
}

/// Arm i wins both races of the same clocks with probability 1 / Σⱼ max(pⱼ / pᵢ, qⱼ / qᵢ)
/// (Moulton and Jiang 2018). Sorted by q / p, the maximum is the first term up to i, then the second.
fn staying_share(old: &BTreeMap<ArmId, f64>, new: &BTreeMap<ArmId, f64>) -> f64 {
    let mut arms: Vec<(f64, f64)> =
        old.iter().map(|(id, p)| (*p, new.get(id).copied().unwrap_or(0.0))).collect();
    arms.sort_by(|a, b| (a.1 / a.0).total_cmp(&(b.1 / b.0)));
    let (mut old_so_far, mut new_to_come, mut staying) = (0.0, 1.0, 0.0);
    for (p, q) in arms {
        (old_so_far, new_to_come) = (old_so_far + p, new_to_come - q);
        if q > 0.0 {
            staying += 1.0 / (old_so_far / p + f64::max(new_to_come, 0.0) / q);
        }
    }
    staying
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use rand::SeedableRng;

    use super::*;
    use crate::bandit::{Assignment, Chooser, Generator, Options, Request, Time};

    fn split(weights: &[f64]) -> Experiment {
        let options = Options { weights: Some(weights.to_vec()), ..Options::default() };
        let definition = Definition::new(&["a", "b", "c", "d"][..weights.len()], &options);
        Experiment::new("e", definition.unwrap(), Time(0)).unwrap()
    }

    #[test]
    fn only_other_shares_start_a_period() {
        assert!(!starts_period(&split(&[1.0, 2.0]), &split(&[10.0, 20.0, 0.0])));
        assert!(starts_period(&split(&[1.0, 2.0]), &split(&[1.0, 2.01])));
    }

    fn weights() -> impl Strategy<Value = Vec<f64>> {
        let weights = prop::collection::vec((0..5u8).prop_map(f64::from), 1..=4);
        weights.prop_filter("some arm has a weight", |it| it.iter().any(|weight| *weight > 0.0))
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 24, ..crate::bandit::seeded() })]

        #[test]
        fn the_share_that_is_said_to_move_does(old in weights(), new in weights()) {
            let (before, after) = (split(&old), split(&new));
            let rules = [&before, &after].map(Chooser::new);
            let (mut rng, mut scratch) = (Generator::seed_from_u64(0), Default::default());
            let moves = |number: &u32| {
                let unit = Assignment::new(before.id(), &number.to_string());
                let request = Request { unit: Some(&unit), ..Request::ONE };
                let mut arm = |it: &Chooser| it.decide(request, |_| 0, &mut rng, &mut scratch)[0].arm;
                arm(&rules[0]) != arm(&rules[1])
            };
            let moved = (0..4_000).filter(moves).count() as f64 / 4_000.0;
            // Four standard errors of a share of 4,000.
            prop_assert!((moved - moved_share(&before, &after).unwrap()).abs() < 0.032);
        }
    }
}
