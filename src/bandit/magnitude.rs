//! The bins of a histogram of rewards on a log scale.
//!
//! Plain sums cannot tell one order of 250,000 from five thousand of 50. So orders and scores are
//! summed in bins, one for each power of two, and a fit can treat the extreme ones apart.

use super::RewardKind;

/// The bin of a reward's value. Bins sort as their values do, but for [`Magnitude::NONE`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Magnitude(pub i16);

impl Magnitude {
    /// For what is not binned: counts of decisions, rewards of 0 or 1, and sums from format 1.
    pub const NONE: Magnitude = Magnitude(0);

    pub fn of(kind: RewardKind, value: f64) -> Magnitude {
        if kind.is_binary() {
            return Magnitude::NONE;
        }
        if value == 0.0 {
            return Magnitude(1);
        }
        let (_, exponent) = libm::frexp(value);
        let bin = exponent.clamp(-60, 60) as i16 + 64;
        Magnitude(if value < 0.0 { -bin } else { bin })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::bandit::seeded())]

        #[test]
        fn a_larger_value_is_never_in_a_lower_bin(a: f64, b: f64) {
            let [low, high] = [a.min(b), a.max(b)].map(|it| Magnitude::of(RewardKind::Score, it));
            prop_assert!(low <= high && low != Magnitude::NONE);
        }
    }
}
