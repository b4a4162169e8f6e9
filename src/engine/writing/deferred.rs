//! Looks up the reports by unit that were queued during an outage, once Valkey is back.

use std::time::{Duration, Instant};

use tokio::sync::oneshot::{self, error::TryRecvError};

use crate::bandit::Time;
use crate::engine::inbox::{Found, Submission};
use crate::engine::shared::Shared;
use crate::fleet::{Outbox, Progress, Replicator};
use crate::record::UnitReport;
use crate::units::Finding;

/// After an outage, other pods may take this long to send the claims that they queued.
const WAIT_FOR_CLAIMS: Duration = Duration::from_secs(30);
/// For this long after an outage, a new report for an unknown unit waits for those claims too.
const JUST_BACK: Duration = Duration::from_secs(3);
/// A pod that is further behind than this has missed a heartbeat.
const POD_IS_MISSING: Duration = Duration::from_secs(6);
/// How far another pod's clock may be ahead of this one's.
const CLOCK_SKEW: Duration = Duration::from_secs(60);
const LOOK_UPS_AT_ONCE: usize = 2_000;
/// The second is for while a pod is missing, which may be long.
const RETRY_EVERY: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(2)];
/// The unit resolver does not wake the writer, so its answer is looked for this often.
const CHECK_EVERY: Duration = Duration::from_millis(2);

#[derive(Default)]
pub struct Deferred {
    /// The answer for the reports at the front of the queue.
    lookup: Option<oneshot::Receiver<Vec<Option<Finding>>>>,
    due: Option<Instant>,
    /// Whether the last look-up settled nothing.
    is_stalled: bool,
    /// When the first report was seen in the queue. After a restart, that is when the pod started.
    since: Option<Instant>,
    /// When the look-up began, the map had all the claims that will come from before this time.
    complete_before: Time,
}

impl Deferred {
    pub fn next_due(&self) -> Option<Instant> {
        self.due
    }

    pub fn is_stalled(&self) -> bool {
        self.is_stalled
    }

    pub fn give_up_for_now(&mut self, now: Instant) {
        (self.lookup, self.due, self.is_stalled) = (None, Some(now + RETRY_EVERY[0]), true);
    }

    /// Returns the reports at the front of the queue, once they have been looked up.
    pub fn poll(
        &mut self,
        shared: &Shared,
        outbox: &Outbox,
        replicator: &Replicator,
        now: Instant,
    ) -> Option<Vec<Submission>> {
        if outbox.deferred.is_empty() {
            *self = Deferred::default();
            return None;
        }
        let since = *self.since.get_or_insert(now);
        if self.due.take_if(|due| *due <= now).is_none() && self.due.is_some() {
            return None;
        }
        let Some(lookup) = &mut self.lookup else {
            self.start_lookup(shared, outbox, replicator, since, now);
            return None;
        };
        let decisions = match lookup.try_recv() {
            Ok(decisions) => decisions,
            Err(TryRecvError::Empty) => {
                self.due = Some(now + CHECK_EVERY);
                return None;
            }
            Err(TryRecvError::Closed) => {
                self.give_up_for_now(now);
                return None;
            }
        };
        let reports = outbox.deferred.iter().zip(decisions);
        let found = reports.map(|(it, found)| (*it, conclude(it, found, self.claims_may_come(it))));
        let submissions: Vec<_> =
            found.map(|(report, found)| Submission::ByUnit(report, found)).collect();

        (self.lookup, self.due, self.is_stalled) = (None, Some(now), false);
        if submissions.iter().all(|it| matches!(it, Submission::ByUnit(_, Found::NotYet))) {
            self.give_up_for_now(now);
            self.due = Some(now + RETRY_EVERY[usize::from(is_pod_missing(replicator))]);
            // Moving them to the back of the queue helps only if there are others.
            return (submissions.len() < outbox.deferred.len()).then_some(submissions);
        }
        Some(submissions)
    }

    fn start_lookup(
        &mut self,
        shared: &Shared,
        outbox: &Outbox,
        replicator: &Replicator,
        since: Instant,
        now: Instant,
    ) {
        if !replicator.is_online() {
            return self.is_stalled = false;
        }
        // This pod's own claims go first. Valkey's next reply leads here again.
        if replicator.delivery(outbox.membership.last_batch) != Progress::Done {
            return;
        }
        let back_at = replicator.back_at().map_or(since, |back_at| back_at.max(since));
        let delivered = replicator.all_delivered().filter(|_| now >= back_at + WAIT_FOR_CLAIMS);
        self.complete_before =
            delivered.map_or(Time(0), |(at, _)| shared.clock.now() - WAIT_FOR_CLAIMS.max(now - at));
        let mut reports = Vec::from_iter(outbox.deferred.iter().take(LOOK_UPS_AT_ONCE).copied());
        let overdue = reports.iter_mut().filter(|it| !self.claims_may_come(it));
        overdue.for_each(UnitReport::stop_awaiting_link);
        (self.lookup, self.due) = (Some(shared.units.find(reports)), Some(now + CHECK_EVERY));
    }

    fn claims_may_come(&self, report: &UnitReport) -> bool {
        report.received >= self.complete_before
    }
}

fn conclude(report: &UnitReport, decision: Option<Finding>, claims_may_come: bool) -> Found {
    match decision {
        // The unit paid first, and came to the experiment only later.
        Some(it) if report.shown.is_none() && it.token.issued > report.received + CLOCK_SKEW => {
            Found::Nothing
        }
        // The visit that opened its window may be among those claims.
        Some(it) if claims_may_come && report.received > it.token.deadline => Found::NotYet,
        Some(it) => Found::Decision(it),
        None if claims_may_come => Found::NotYet,
        None => Found::Nothing,
    }
}

fn is_pod_missing(replicator: &Replicator) -> bool {
    replicator.all_delivered().is_some_and(|(_, behind)| behind > POD_IS_MISSING)
}

/// A unit that the map lacks may be one whose claim is still on its way: just after an outage, while
/// some pod is cut off, or if the report's id came with a login.
pub fn hold_back_unknown_units<'a>(
    submissions: impl Iterator<Item = &'a mut Submission>,
    replicator: &Replicator,
    now: Instant,
) {
    let is_behind = is_pod_missing(replicator)
        || replicator.back_at().is_some_and(|back_at| now < back_at + JUST_BACK);
    for submission in submissions {
        if let Submission::ByUnit(report, found @ Found::Nothing) = submission
            && (is_behind || report.awaits_link())
        {
            *found = Found::NotYet;
        }
    }
}
