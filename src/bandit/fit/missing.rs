//! Decisions that were never reported, under the rewards for which that makes them no trials.

use std::borrow::Cow;
use std::time::Duration;

use crate::bandit::{Bucket, Cell, CellKey, Evidence, LagBin, Settings, Tally, Time};

/// A report is overdue once it has taken twice as long as this share of all reports did.
const TIMELY_SHARE: f64 = 0.95;

/// The reports of all the buckets that start before this time are overdue.
pub fn overdue_before(evidence: &Evidence, window: Duration, now: Time) -> Time {
    let all: u64 = evidence.lags.values().fold(0, |all, count| all.saturating_add(*count));
    let mut arrived = 0.0;
    let usual = evidence.lags.iter().find(|(_, count)| {
        arrived += **count as f64;
        arrived >= TIMELY_SHARE * all as f64
    });
    let wait = usual.map(|(bin, _)| Duration::from_millis(2 * LagBin(bin.0 + 1).start_ms() as u64));
    Bucket::of(now - wait.unwrap_or(window).min(window), now).start
}

/// The `missing_reward`, if it is set and the first decisions' window has closed.
pub fn missing_reward_in_force(evidence: &Evidence, settings: &Settings, now: Time) -> Option<f64> {
    let value = settings.missing_reward?;
    (Bucket::of(evidence.first_trial()?, now).end + settings.window <= now).then_some(value)
}

/// The evidence with the `missing_reward` for each decision whose report is missing.
///
/// If only closed windows had it, every arm would seem to improve where the open ones begin. So it
/// also stands in for a report that is overdue, until that comes. Among newer decisions it stands
/// in as often, for each report, as it does among the arm's older ones.
pub fn with_missing_rewards<'a>(
    evidence: &'a Evidence,
    settings: &Settings,
    now: Time,
) -> Cow<'a, Evidence> {
    let Some(value) = missing_reward_in_force(evidence, settings, now) else {
        return Cow::Borrowed(evidence);
    };
    let overdue_before = overdue_before(evidence, settings.window, now);
    let mut filled = evidence.clone();
    for (id, arm) in &evidence.arms {
        let (mut overdue, mut owed) = (Tally::default(), 0.0);
        for cells in arm.cells.chunk_by(|a, b| (a.start, a.slot) == (b.start, b.slot)) {
            let (Cell { start, slot, .. }, tally) =
                (cells[0], cells.iter().map(|it| &it.tally).sum::<Tally>());
            let unreported = (tally.decisions - tally.rewards) as f64;
            // A negative amount is carried on: a report can lie in the bucket after its decision's.
            owed += if start < overdue_before {
                overdue += &tally;
                unreported
            } else {
                let odds =
                    (overdue.decisions - overdue.rewards) as f64 / overdue.rewards.max(1) as f64;
                unreported.min(odds * tally.rewards as f64)
            };
            let count = owed.max(0.0) as u64;
            if count > 0 {
                let missing = Tally { decisions: 0, ..Tally::of_values(count, value, 0.0) };
                filled.add(CellKey::decisions(*id, slot, start), &missing, now);
                owed -= count as f64;
            }
        }
    }
    Cow::Owned(filled)
}
