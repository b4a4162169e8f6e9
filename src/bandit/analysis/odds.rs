//! Each arm's chance of being best, and what serving the leader is expected to lose.
//!
//! Both are integrals over the distribution of the best arm's mean, which is the product of the
//! arms' distribution functions. No random numbers are drawn, so every call gives the same answer.

use crate::bandit::distribution::Curve;

/// The first slices are this wide on the leader's own axis.
const SLICE: f64 = 0.25;
/// A slice is halved while that moves more than this much chance between arms,
const CHANCE_TOLERANCE: f64 = 1e-5;
/// or while the loss's integrand bends by more than this within it.
const BEND_TOLERANCE: f64 = 1e-3;
const MOST_HALVINGS: u32 = 40;

#[derive(Debug, Clone, PartialEq)]
pub struct Odds {
    /// The arm with the highest mean; the first, among equals.
    pub leader: usize,
    pub prob_best: Vec<f64>,
    /// The expected highest mean, less the leader's.
    pub loss: f64,
}

impl Odds {
    /// Higher is better. There are no odds without an arm.
    pub fn of(arms: &[&impl Curve]) -> Option<Odds> {
        let by_mean = |a: &usize, b: &usize| arms[*a].mean().total_cmp(&arms[*b].mean());
        let leader = (0..arms.len()).rev().max_by(by_mean)?;
        let odds = Odds { leader, prob_best: vec![0.0; arms.len()], loss: 0.0 };
        let mut integral = Integral { arms, odds };

        let highest = arms.iter().map(|arm| arm.ends()[1]).fold(f64::MIN, f64::max);
        let [from, to] = [arms[leader].ends()[0], highest].map(|level| arms[leader].t(level));
        let mut low = integral.cut(from);
        for slice in 1..=((to - from) / SLICE).ceil() as usize {
            let high = integral.cut(from + SLICE * slice as f64);
            integral.add(&low, &high, MOST_HALVINGS);
            low = high;
        }

        let mut odds = integral.odds;
        let total: f64 = odds.prob_best.iter().sum();
        odds.prob_best.iter_mut().for_each(|chance| *chance /= total);
        Some(odds)
    }
}

struct Integral<'a, C> {
    arms: &'a [&'a C],
    odds: Odds,
}

/// How the arms stand at one level.
struct Cut {
    t: f64,
    value: f64,
    /// For each arm, the log of the chance that it is lower.
    logs: Vec<f64>,
    log_sum: f64,
    /// The chance that the leader is lower and another arm is higher.
    beaten: f64,
}

impl<C: Curve> Integral<'_, C> {
    fn cut(&self, t: f64) -> Cut {
        let leader = self.arms[self.odds.leader];
        let level = leader.level(t);
        let logs: Vec<f64> = self.arms.iter().map(|arm| arm.below(level).max(1e-30).ln()).collect();
        let log_sum: f64 = logs.iter().sum();
        let beaten = logs[self.odds.leader].exp() - log_sum.exp();
        Cut { t, value: leader.value(level), logs, log_sum, beaten }
    }

    fn add(&mut self, low: &Cut, high: &Cut, halvings: u32) {
        let middle = self.cut((low.t + high.t) / 2.0);
        let halves = || wins(low, &middle).zip(wins(&middle, high)).map(|(a, b)| a + b);
        let moved: f64 = halves().zip(wins(low, high)).map(|(a, b)| (a - b).abs()).sum();
        let bend = middle.beaten - (low.beaten + high.beaten) / 2.0;
        // `moved` is blind to what happens within a half that holds most of the slice's chance.
        let [from, via, to] = [low, &middle, high].map(|cut| cut.log_sum.exp());
        let steep = (via - from).max(to - via) > 0.7 * (to - from) + CHANCE_TOLERANCE;
        if halvings > 0 && (steep || moved > CHANCE_TOLERANCE || bend.abs() > BEND_TOLERANCE) {
            self.add(low, &middle, halvings - 1);
            self.add(&middle, high, halvings - 1);
        } else {
            self.odds.prob_best.iter_mut().zip(halves()).for_each(|(sum, won)| *sum += won);
            // Simpson's rule, as a step beyond two trapezoids.
            let fine = area(low, &middle) + area(&middle, high);
            self.odds.loss += (fine + (fine - area(low, high)) / 3.0).max(0.0);
        }
    }
}

/// The chance that the highest mean lies between two cuts, shared among the arms by how much
/// each one's log grows there.
fn wins<'a>(low: &'a Cut, high: &'a Cut) -> impl Iterator<Item = f64> + 'a {
    let growth = high.log_sum - low.log_sum;
    let each = if growth > 0.0 { high.log_sum.exp() * -(-growth).exp_m1() / growth } else { 0.0 };
    low.logs.iter().zip(&high.logs).map(move |(low, high)| each * (high - low).max(0.0))
}

fn area(low: &Cut, high: &Cut) -> f64 {
    (high.value - low.value) * (low.beaten + high.beaten) / 2.0
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::bandit::{Distribution, Posterior};

    fn of_rates(shapes: &[(f64, f64)]) -> Odds {
        let beta = |&(alpha, beta)| Distribution::of(Posterior::Beta { alpha, beta });
        Odds::of(&shapes.iter().map(beta).collect::<Vec<_>>().iter().collect::<Vec<_>>()).unwrap()
    }

    #[test]
    fn equal_arms_share_the_chance_at_any_count() {
        for shape in [0.01, 1.0, 1e8, 1e12] {
            let odds = of_rates(&[(shape, shape); 4]);
            assert!(odds.prob_best.iter().all(|chance| (chance - 0.25).abs() < 1e-9), "{odds:?}");
        }
    }

    #[test]
    fn the_best_of_n_untried_arms_is_expected_at_n_over_n_plus_one() {
        for n in [1, 2, 10, 1000] {
            let best = 0.5 + of_rates(&vec![(1.0, 1.0); n]).loss;
            assert!((best - n as f64 / (n + 1) as f64).abs() < 1e-5, "{n}: {best}");
        }
    }

    #[test]
    fn two_gaussian_arms_match_the_closed_form() {
        let normal = |mean, scale| Posterior::Student { mean, scale, freedom: 1e12 };
        let arms = [normal(1e9, 3.0), normal(1e9 + 5.0, 4.0)].map(Distribution::of);
        let odds = Odds::of(&arms.each_ref()).unwrap();
        // The difference is N(5, 5²): Φ(1), and 5·(φ(1) − Φ(−1)).
        assert!((odds.prob_best[1] - 0.841_345).abs() < 1e-4, "{odds:?}");
        assert!((odds.loss - 0.416_577).abs() < 1e-4, "{odds:?}");
    }

    proptest! {
        #![proptest_config(crate::bandit::seeded())]

        /// Beta(k, 1) is the highest of k uniform draws, so its chance against X is 1 − E[Xᵏ].
        #[test]
        fn a_wide_arm_against_any_other_is_exact(k in 1..30, a in -2.0..9.0f64, b in -2.0..9.0f64) {
            let (alpha, beta) = (10f64.powf(a), 10f64.powf(b));
            let factor = |i| (alpha + f64::from(i)) / (alpha + beta + f64::from(i));
            let exact: f64 = (0..k).map(factor).product();
            let odds = of_rates(&[(alpha, beta), (f64::from(k), 1.0)]);
            prop_assert!((odds.prob_best[0] - exact).abs() < 1e-4, "{:?} {}", odds, exact);
        }
    }
}
