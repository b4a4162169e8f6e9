//! Wall time, and steady time for timers.
//!
//! A lone pod believes the system's clock. A pod of a fleet has Valkey's to compare with. So it runs
//! on steady time, and follows a jump of the system's clock only if that brings it closer to Valkey's.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use crate::bandit::Time;

/// Less than this is a clock's ordinary drift, in milliseconds.
const SMALLEST_JUMP: i64 = 2_000;
/// Clocks that differ by less agree.
const AGREE_WITHIN: i64 = 120_000;

#[derive(Clone)]
pub struct Clock(Arc<State>);

/// Gives the steady time since the clock was made, and the system's time.
type Source = Box<dyn Fn() -> (Duration, Time) + Send + Sync>;

struct State {
    /// `None` for the system's.
    source: Option<Source>,
    made: Instant,
    /// What tests have added.
    jumped: AtomicI64,
    /// The time at which steady time began, or 0 to follow the system's clock.
    anchor: AtomicI64,
    has_agreed: AtomicBool,
}

impl Default for Clock {
    fn default() -> Clock {
        Clock::new(None, Instant::now())
    }
}

impl Clock {
    /// A clock that only `source` moves. Its steady time counts from `start`.
    pub fn simulated(
        start: Instant,
        source: impl Fn() -> (Duration, Time) + Send + Sync + 'static,
    ) -> Clock {
        Clock::new(Some(Box::new(source)), start)
    }

    fn new(source: Option<Source>, made: Instant) -> Clock {
        let (jumped, anchor, has_agreed) = Default::default();
        Clock(Arc::new(State { source, made, jumped, anchor, has_agreed }))
    }

    pub fn now(&self) -> Time {
        let millis = match self.0.anchor.load(Relaxed) {
            0 => self.system(),
            anchor => anchor + self.steady(),
        };
        Time((millis + self.0.jumped.load(Relaxed)) as u64)
    }

    pub fn instant(&self) -> Instant {
        self.0.source.as_ref().map_or_else(Instant::now, |source| self.0.made + source().0)
    }

    /// Lets time pass at once, for tests.
    pub fn jump(&self, seconds: i64) {
        self.0.jumped.fetch_add(seconds * 1000, Relaxed);
    }

    /// From now on, only [`Clock::compare`] follows the system's clock.
    pub(super) fn run_steadily(&self) {
        self.0.anchor.store(self.system() - self.steady(), Relaxed);
    }

    /// `is_vouched_for` says whether some pod's clock has lately agreed with Valkey's. Returns true if
    /// this clock had been far ahead, and has been set back.
    pub(super) fn compare(&self, valkey: Time, is_vouched_for: bool) -> bool {
        let valkey = valkey.0 as i64 - self.0.jumped.load(Relaxed);
        let (system, steady) = (self.system(), self.steady());
        let before = self.0.anchor.load(Relaxed) + steady;
        let error = |time: i64| (time - valkey).abs();
        let follows = (system - before).abs() < SMALLEST_JUMP || error(system) < error(before);
        let mut after = if follows { system } else { before };
        // A clock that has never been seen to be right gives way to two others.
        if error(after) >= AGREE_WITHIN && is_vouched_for && !self.0.has_agreed.load(Relaxed) {
            let seconds = (after - valkey) / 1000;
            tracing::warn!(
                seconds,
                "this machine's clock is wrong; using the fleet's time instead"
            );
            after = valkey;
        }
        self.0.has_agreed.fetch_or(error(after) < AGREE_WITHIN, Relaxed);
        // Reading two clocks in turn is good only to a millisecond or two, and time must not jitter.
        if (after - before).abs() > 2 {
            self.0.anchor.store(after - steady, Relaxed);
        }
        before - after >= AGREE_WITHIN
    }

    fn system(&self) -> i64 {
        match &self.0.source {
            None => millis(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()),
            Some(source) => source().1.0 as i64,
        }
    }

    fn steady(&self) -> i64 {
        millis(self.instant() - self.0.made)
    }
}

/// Without the 128-bit arithmetic of `as_millis`, since each decision reads the clock.
fn millis(span: Duration) -> i64 {
    span.as_secs() as i64 * 1000 + i64::from(span.subsec_millis())
}
