//! How long a unit's decision takes rewards.

use std::time::Duration;

use crate::bandit::{Settings, Time};

/// A window's end is rounded up to this part of its length, so that most visits change no record.
const STEPS: u32 = 64;

/// When the window of a visit closes.
pub fn closes(visit: Time, settings: &Settings) -> Time {
    let step = step(settings).as_millis() as u64;
    Time((visit + settings.window).0.next_multiple_of(step))
}

/// When the window closes of the last visit that a decision can have.
pub fn last_close(issued: Time, settings: &Settings) -> Time {
    issued + settings.sticky_for + settings.window + step(settings)
}

fn step(settings: &Settings) -> Duration {
    settings.window / STEPS
}
