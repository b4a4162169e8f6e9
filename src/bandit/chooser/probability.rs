//! The chance that [`Chooser::decide`] gives an arm the first slot.
//!
//! It is worked out rather than found by deciding again and again, which would take thousands of
//! decisions for two digits. Each step below stands for one of `decide`, and the tests in
//! `tests/probability.rs` hold the two together.

use rand::SeedableRng;

use super::{Chooser, Figures, Method, Request, Scratch};
use crate::bandit::policy::{Memo, PersonalRule, shares_of_largest};
use crate::bandit::sampling::{Among, Generator, position};

/// The integrals leave out tails of about this weight. An arm that was served had some chance.
const LEAST: f64 = 1e-9;
/// For the one term that is drawn. It is at most a tenth, so its standard error is under 0.005.
const RANKINGS: usize = 100;

impl Chooser {
    /// For an `arm` that a decision with this `request` and these `waiting` counts has given.
    pub fn probability(
        &self,
        arm: usize,
        request: Request,
        waiting: impl Fn(usize) -> u64,
        memo: &mut Memo,
    ) -> f64 {
        if let Some(pin) = self.pin(request.eligible) {
            return f64::from(arm == pin);
        }
        let among = request.eligible.or(self.enabled.as_deref());
        let Ok(index) = among.map_or(Ok(arm), |arms| arms.binary_search(&arm)) else { return 0.0 };
        let count = among.map_or(self.means.len(), <[_]>::len);
        let mut personal = PersonalRule::default();
        let Figures { rule, means, among: scored, positions } =
            self.figures(request.context, among, &mut personal);
        let mut shares = if request.method == Method::ImpTs && request.slots.min(count) > 1 {
            shares_of_largest((0..count).map(|index| means[position(scored, index)]).collect())
        } else {
            rule.shares(scored, means, |arm| waiting(position(positions, arm)), memo)
        };
        let above_floor = (1.0 - self.floor * count as f64).max(0.0);
        shares.iter_mut().for_each(|share| *share = self.floor + above_floor * *share);
        if self.controls.is_some() && position(among, 0) == 0 {
            self.give_to_controls(&mut shares, request, among, waiting);
            shares.iter_mut().for_each(|share| *share *= 1.0 - self.holdout());
            shares[0] += self.holdout();
        }
        shares[index].clamp(LEAST, 1.0)
    }

    /// A guardrail may put the first arm in one of the slots. If that is the first slot, the arm that
    /// the policy wanted loses it. If the first arm comes from there, that arm gains it.
    fn give_to_controls(
        &self,
        shares: &mut [f64],
        request: Request,
        among: Among,
        waiting: impl Fn(usize) -> u64,
    ) {
        let (slots, first) = (request.slots.min(shares.len()), shares[0]);
        if shares.len() < 2 || self.control_share(position(among, 1)) == 0.0 {
            return;
        }
        // The chance that the first arm leads the ranking, and each other arm is in it.
        let mut behind_first = vec![if slots == shares.len() { first } else { 0.0 }; shares.len()];
        if (2..shares.len()).contains(&slots) && first > 1.0 / RANKINGS as f64 {
            let (mut rng, mut scratch) = (Generator::seed_from_u64(0), Scratch::default());
            for _ in 0..RANKINGS {
                self.rank(request, among, &waiting, &mut rng, &mut scratch);
                if let [0, rest @ ..] = &scratch.ranking[..] {
                    rest.iter().for_each(|&index| behind_first[index] += 1.0 / RANKINGS as f64);
                }
            }
        }
        for index in 1..shares.len() {
            let chance = self.control_share(position(among, index)) / slots as f64;
            let moved = chance * (shares[index] - behind_first[index]);
            shares[index] -= moved;
            shares[0] += moved;
        }
    }
}
