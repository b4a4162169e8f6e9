//! A decision's [`Strata`] in its id. They take three of the five bytes that its window has.

use std::num::{NonZeroU8, NonZeroU16};
use std::time::Duration;

use crate::bandit::{ArmTag, ControlShare, HoldoutShare, Strata};

/// A short window is a count of one of these, in milliseconds. So the usual ones are exact.
const UNITS: [u64; 4] = [1, 1_000, 60_000, 3_600_000];
const COUNT_BITS: u32 = 14;
const MOST: u64 = (1 << COUNT_BITS) - 1;

/// The five bytes. The window is rounded up, and cut off at 682 days.
pub fn pack(window: Duration, strata: Strata) -> u64 {
    let counts = UNITS.map(|unit| (window.as_millis() as u64).div_ceil(unit));
    let unit = counts.iter().position(|count| *count <= MOST).unwrap_or(UNITS.len() - 1);
    let window = (unit as u64) << COUNT_BITS | counts[unit].min(MOST);
    let holdout = strata.holdout.map_or(0, |share| u64::from(share.0.get()));
    let guardrail = strata.guardrail.map_or(0, |share| share as u64);
    let instead_of = strata.instead_of.map_or(0, |tag| u64::from(tag.0.get()));
    window << 24 | holdout << 16 | guardrail << ArmTag::BITS | instead_of
}

pub fn unpack(bytes: u64) -> (Duration, Strata) {
    let (window, rest) = (bytes >> 24, bytes as u16);
    let strata = Strata {
        holdout: NonZeroU8::new((bytes >> 16) as u8).map(HoldoutShare),
        guardrail: ControlShare::from_number((rest >> ArmTag::BITS).into()),
        instead_of: NonZeroU16::new(rest % (1 << ArmTag::BITS)).map(ArmTag),
    };
    let unit = UNITS[(window >> COUNT_BITS) as usize % UNITS.len()];
    (Duration::from_millis((window & MOST) * unit), strata)
}

/// The window that an id with these strata can say.
pub fn storable_window(window: Duration, strata: Strata) -> Duration {
    if strata == Strata::default() { window } else { unpack(pack(window, strata)).0 }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::bandit::seeded())]

        #[test]
        fn strata_survive_and_a_window_is_never_shortened(rest in 0..1u64 << 24, bits in 10..34u32, more: u16) {
            let (strata, window) = (unpack(rest).1, Duration::from_millis((1 << bits) + u64::from(more)));
            let bytes = pack(window, strata);
            prop_assert_eq!(bytes % (1 << 24), rest);
            let stored = unpack(bytes).0;
            prop_assert!(bytes < 1 << 40 && stored >= window && stored < window.mul_f64(1.07));
            prop_assert_eq!(unpack(pack(stored, strata)).0, stored);
        }
    }

    #[test]
    fn the_usual_windows_are_exact() {
        for text in ["1500ms", "90s", "30m", "24h", "7d", "90d"] {
            let window = humantime::parse_duration(text).unwrap();
            assert_eq!(unpack(pack(window, Strata::default())).0, window);
        }
    }
}
