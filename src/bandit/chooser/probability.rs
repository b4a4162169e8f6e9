//! The chance that [`Chooser::decide`] gives an arm the first slot.
//!
//! It is worked out rather than found by deciding again and again, which would take thousands of
//! decisions for two digits. Each step below stands for one of `decide`, and the tests in
//! `tests/probability.rs` hold the two together.

use super::{Chooser, Method, Request};
use crate::bandit::policy::{Memo, shares_of_largest};
use crate::bandit::sampling::positions;

/// The integrals leave out tails of about this weight. An arm that was served had some chance.
const LEAST: f64 = 1e-9;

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
        let mut shares = if request.method == Method::ImpTs && request.slots.min(count) > 1 {
            let means = positions(among, self.means.len()).map(|arm| self.means[arm]);
            shares_of_largest(means.collect())
        } else {
            self.rule.shares(among, &self.means, waiting, memo)
        };
        let above_floor = (1.0 - self.floor * count as f64).max(0.0);
        shares.iter_mut().for_each(|share| *share = self.floor + above_floor * *share);
        shares[index].clamp(LEAST, 1.0)
    }
}
