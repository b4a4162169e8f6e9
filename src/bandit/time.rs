//! Instants, and the buckets that evidence is kept in.

use std::ops::{Add, Sub};
use std::time::Duration;

/// Milliseconds since the Unix epoch.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Time(pub u64);

impl Time {
    /// How long after `earlier` this is; zero if a clock makes it seem before.
    pub fn since(self, earlier: Time) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }
}

impl Add<Duration> for Time {
    type Output = Time;
    fn add(self, span: Duration) -> Time {
        Time(self.0.saturating_add(span.as_millis() as u64))
    }
}

impl Sub<Duration> for Time {
    type Output = Time;
    fn sub(self, span: Duration) -> Time {
        Time(self.0.saturating_sub(span.as_millis() as u64))
    }
}

/// A stretch of wall time, a power of two long and aligned to its length.
///
/// Two neighbours merge once they are old enough, so the number of buckets grows with the
/// logarithm of an experiment's age, and every pod finds the same ones without being told.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Bucket {
    pub start: Time,
    pub end: Time,
}

impl Bucket {
    const FINEST_MS: u64 = 32;
    /// A bucket exists once it has ended this many of its own lengths ago.
    const LENGTHS_OF_AGE: u64 = 4;

    /// The bucket that holds `at`, as seen at `now`.
    pub fn of(at: Time, now: Time) -> Bucket {
        let age = now.0.saturating_sub(at.0);
        let aligned = |length: u64| {
            let start = at.0 & !(length - 1);
            Bucket { start: Time(start), end: Time(start.saturating_add(length)) }
        };
        let length = 1 << (age / Self::LENGTHS_OF_AGE).max(Self::FINEST_MS).ilog2();
        let longest = aligned(length);
        let exists = now.0.saturating_sub(longest.end.0) >= Self::LENGTHS_OF_AGE * length;
        if exists || length == Self::FINEST_MS { longest } else { aligned(length / 2) }
    }
}

/// A bin of the histogram of how long rewards took. There are four to each doubling.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LagBin(pub u8);

impl LagBin {
    pub fn of(lag: Duration) -> LagBin {
        let shifted = lag.as_millis().min(1 << 40) as u64 + 32;
        let doublings = shifted.ilog2() - 5;
        let quarter = (shifted >> (doublings + 3)) & 3;
        LagBin((4 * doublings) as u8 + quarter as u8)
    }

    /// The shortest lag in this bin, in milliseconds.
    pub fn start_ms(self) -> f64 {
        f64::from(32 + 8 * (self.0 % 4)) * (1u64 << (self.0 / 4)) as f64 - 32.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::bandit::seeded())]

        #[test]
        fn a_bucket_only_ever_merges(at in 0u64..1 << 41, wait in 0u32..36, more in 0u32..36, jitter: u16) {
            let earlier = Time(at + (1 << wait) + u64::from(jitter));
            let later = Time(earlier.0 + (1 << more));
            let young = Bucket::of(Time(at), earlier);
            prop_assert!(young.start.0 <= at && at < young.end.0);
            prop_assert_eq!(Bucket::of(young.start, later), Bucket::of(Time(at), later));
        }

        #[test]
        fn a_lag_lies_in_its_bin(bits in 0u32..34, jitter: u16) {
            let lag = (1u64 << bits) - 1 + u64::from(jitter);
            let bin = LagBin::of(Duration::from_millis(lag));
            prop_assert!(bin.start_ms() <= lag as f64);
            prop_assert!((lag as f64) < LagBin(bin.0 + 1).start_ms());
        }
    }
}
