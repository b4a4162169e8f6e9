//! When a costly fit is due.

use std::time::Duration;

use super::{Evidence, Tally, Time};

/// A fit takes well under a microsecond for each unit of its work, so this keeps fits to a small
/// share of a core.
const REST_PER_WORK: Duration = Duration::from_micros(10);
/// The work of a fit on no evidence.
const LEAST_WORK: usize = 200;
const WORK_PER_ARM: usize = 4;
/// So many sums by attribute are one unit of work.
const CONTEXT_PER_WORK: usize = 16;
/// A fit is due after as many trials as it has work, or after this share of them if they surprise.
const SURPRISE_DISCOUNT: f64 = 0.03;

/// The size of the last fit, and what has been added since.
#[derive(Debug)]
pub struct Pace {
    fitted: Time,
    /// The time between the last two fits.
    pub interval: Duration,
    /// One for each cell, and some for each arm.
    work: u32,
    /// Decisions and rewards.
    known: [f64; 2],
    added: [f64; 2],
    /// Whether some of that is unlike what the fit predicted.
    is_surprised: bool,
}

impl Pace {
    /// For a fit of this evidence, made at `now`.
    pub fn new(evidence: &Evidence, arms: usize, last: Option<&Pace>, now: Time) -> Pace {
        let (mut work, mut known) = (LEAST_WORK + WORK_PER_ARM * arms, [0.0; 2]);
        work += evidence.context.size() / CONTEXT_PER_WORK;
        for cell in evidence.arms.values().flat_map(|arm| &arm.cells) {
            work += 1;
            known[0] += cell.tally.decisions as f64;
            known[1] += cell.tally.rewards as f64;
        }
        let interval = last.map_or(Duration::from_secs(1), |last| last.elapsed(now));
        Pace {
            fitted: now,
            interval,
            work: work as u32,
            known,
            added: [0.0; 2],
            is_surprised: false,
        }
    }

    pub fn add(&mut self, tally: &Tally, is_surprise: bool) {
        self.is_surprised |= is_surprise;
        self.added[0] += tally.decisions as f64;
        self.added[1] += tally.rewards as f64;
    }

    pub fn is_due(&self, half_life: Option<Duration>, now: Time) -> bool {
        // Growth by a fixed share can happen only so often, so it needs no other limit.
        let has_grown = (0..2).any(|i| self.added[i].abs() > self.known[i] / 12.0);
        let elapsed = self.elapsed(now);
        let price = f64::from(self.work) * if self.is_surprised { SURPRISE_DISCOUNT } else { 1.0 };
        let is_paid_for = self.added[0].max(self.added[1]) >= price;
        let has_paused = elapsed >= 4 * self.interval.max(Duration::from_millis(250));
        let has_faded = half_life.is_some_and(|half_life| elapsed * 16 >= half_life);
        has_grown
            || (is_paid_for || has_paused || has_faded) && elapsed >= REST_PER_WORK * self.work
    }

    /// A clock that is set back counts too.
    fn elapsed(&self, now: Time) -> Duration {
        Duration::from_millis(now.0.abs_diff(self.fitted.0))
    }
}
