//! Commits each group of reports, and answers their callers once the rewards are safe.

use std::collections::VecDeque;
use std::sync::mpsc::Receiver;
use std::time::Instant;

use foldhash::HashMap;
use tokio::runtime::Handle;

use super::backend::Backend;
use super::deferred::{self, Deferred};
use super::journal::Journal;
use super::judge::{Facts, Judgement, Ruling, judge};
use super::refused::Refused;
use super::unlogged::Unlogged;
use crate::bandit::Time;
use crate::engine::error::Error;
use crate::engine::inbox::{ReportCall, Submission};
use crate::engine::outcome::Outcome;
use crate::engine::shared::Shared;
use crate::fleet::{Progress, Replica, Verdict};
use crate::record::{Change, ReportId};

pub struct Reports {
    calls: Receiver<ReportCall>,
    /// The groups that have been committed and not yet answered, oldest first.
    groups: VecDeque<Group>,
    /// Valkey's verdicts on the reports of those groups.
    overruled: HashMap<ReportId, Verdict>,
    deferred: Deferred,
    unlogged: Unlogged,
    refused: Refused,
}

struct Group {
    calls: Vec<ReportCall>,
    callers: Handle,
    judgements: Result<Vec<Judgement>, Error>,
    /// The last batch that holds any of its reports, or a report that one of them repeats.
    batch: u64,
}

impl Reports {
    pub fn new(calls: Receiver<ReportCall>) -> Reports {
        Reports {
            calls,
            groups: VecDeque::new(),
            overruled: HashMap::default(),
            deferred: Deferred::default(),
            unlogged: Unlogged::default(),
            refused: Refused::default(),
        }
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.deferred.next_due().into_iter().chain(self.refused.next_due()).min()
    }

    /// Judges and commits all the calls that are waiting, as one group.
    pub fn take_calls(
        &mut self,
        callers: Handle,
        shared: &Shared,
        journal: &mut Journal,
        backend: &mut Backend,
    ) {
        let mut calls = shared.inbox.take_reports(&self.calls);
        if calls.is_empty() {
            return;
        }
        if let Some(replicator) = backend.replicator() {
            let submissions = calls.iter_mut().flat_map(|call| &mut call.submissions);
            deferred::hold_back_unknown_units(submissions, replicator, journal.instant());
            self.refused.note(calls.iter().flat_map(|call| &call.submissions), journal.instant());
        }
        let submissions = calls.iter().flat_map(|call| &call.submissions);
        let judgements = (journal.check().and_then(|()| backend.check_room(journal)))
            .and_then(|()| rule(submissions, journal, backend))
            .and_then(|ruling| commit(ruling, 0, journal));
        let batch = journal.outbox().membership.last_batch;
        if let Ok(judgements) = &judgements {
            let named = calls.iter().flat_map(|call| {
                call.submissions.iter().enumerate().map(|(index, it)| (it, call.names.get(index)))
            });
            self.unlogged.add(named, judgements, batch, shared);
        }
        self.groups.push_back(Group { calls, callers, judgements, batch });
    }

    /// Credits the reports by unit that were queued during an outage. Nobody waits for those.
    pub fn retry_deferred(
        &mut self,
        shared: &Shared,
        journal: &mut Journal,
        backend: &mut Backend,
        now: Instant,
    ) {
        let Some(replicator) = backend.replicator() else { return };
        let mut submissions =
            self.deferred.poll(shared, journal.outbox(), replicator, now).unwrap_or_default();
        let undeferred = submissions.len();
        submissions.extend(self.refused.poll(shared, replicator, now));
        if submissions.is_empty() {
            return;
        }
        let ruling = rule(submissions.iter(), journal, backend);
        let Ok(judgements) = ruling.and_then(|it| commit(it, undeferred, journal)) else {
            return self.deferred.give_up_for_now(now);
        };
        count_in_metrics(&judgements, shared);
        let batch = journal.outbox().membership.last_batch;
        self.unlogged.add(submissions.iter().map(|it| (it, None)), &judgements, batch, shared);
        let unknown = judgements.iter().filter(|it| it.outcome == Outcome::UnknownUnit);
        unknown.for_each(|judgement| shared.stats.outcome(judgement.outcome));
    }

    /// Whether some deferred reports may yet be credited without waiting for other pods.
    pub fn has_deferred_to_resolve(&self, journal: &Journal) -> bool {
        !journal.outbox().deferred.is_empty() && !self.deferred.is_stalled()
    }

    pub fn answer(&mut self, shared: &Shared, backend: &mut Backend) {
        let overruled = backend.take_overruled();
        self.unlogged.poll(overruled.keys().copied(), shared, backend);
        self.overruled.extend(overruled);
        while let Some(mut group) =
            self.groups.pop_front_if(|it| backend.delivery(it.batch) != Progress::Waiting)
        {
            if let Ok(judgements) = &mut group.judgements {
                let is_delivered = backend.delivery(group.batch) == Progress::Done;
                judgements.iter_mut().for_each(|it| self.amend(it, is_delivered));
                count_in_metrics(judgements, shared);
            }
            group.answer();
        }
        if self.groups.is_empty() {
            self.overruled.clear();
        }
    }

    /// Valkey has the last word on what is new.
    fn amend(&mut self, judgement: &mut Judgement, is_delivered: bool) {
        judgement.implied.take_if(|sighting| self.overruled.remove(&sighting.id()).is_some());
        let Some(report) = &judgement.new else { return };
        (judgement.outcome, judgement.new) = match self.overruled.remove(&report.id()) {
            Some(Verdict::Duplicate) => (Outcome::Duplicate, None),
            Some(Verdict::TooOld) => (Outcome::Expired, None),
            _ if !is_delivered => (Outcome::Queued, judgement.new),
            _ => return,
        };
    }
}

impl Group {
    fn answer(self) {
        let Group { calls, callers, judgements, .. } = self;
        // One wake-up for the group: answering from here would switch threads for every call.
        callers.spawn(async move {
            let mut outcomes = judgements.map(|all| all.into_iter().map(|it| it.outcome));
            for ReportCall { submissions, reply, .. } in calls {
                let outcomes = outcomes.as_mut().map_err(|error| error.clone());
                reply.send(outcomes.map(|all| all.take(submissions.len()).collect())).ok();
            }
        });
    }
}

fn rule<'a>(
    submissions: impl Iterator<Item = &'a Submission>,
    journal: &Journal,
    backend: &Backend,
) -> Result<Ruling, Error> {
    let state = journal.state();
    let facts = Facts {
        has_passed: &|token| backend.has_passed(token, &state.catalog),
        look_up: &|report| state.dedup.look_up(report),
        // In a fleet, Valkey remembers what this pod has forgotten.
        watermark: if backend.replicator().is_some() { Time(0) } else { state.dedup.watermark() },
    };
    judge(submissions, facts)
        .map_err(|cause| Error::Unavailable(format!("the data folder cannot be read: {cause:#}")))
}

/// `undeferred` is how many of the reports came from the front of the deferred ones.
fn commit(
    Ruling { judgements, events, deferred }: Ruling,
    undeferred: usize,
    journal: &mut Journal,
) -> Result<Vec<Judgement>, Error> {
    if events.reports.is_empty() && deferred.is_empty() && undeferred == 0 {
        // Only notices, if anything, and those need not be on disk before the answer.
        if !events.is_empty() {
            journal.record(Change::Events(events));
        }
        return Ok(judgements);
    }
    // Sealed in the same write, the reports can be sent without a second one.
    let seals = std::iter::repeat_n(Change::Seal, journal.outbox().seals_needed(&events));
    let mut changes: Vec<_> = [Change::Events(events)].into_iter().chain(seals).collect();
    changes.extend((undeferred > 0).then_some(Change::Undefer(undeferred)));
    changes.extend((!deferred.is_empty()).then_some(Change::Defer(deferred)));
    journal.commit(changes).map(|()| judgements)
}

fn count_in_metrics(judgements: &[Judgement], shared: &Shared) {
    let (directory, mut stats) = (shared.directory.load(), shared.stats.write());
    for report in judgements.iter().flat_map(|it| it.new.iter().chain(&it.implied)) {
        let Some(live) = directory.by_id.get(&report.token.evidence.experiment) else { continue };
        let arm = live.position(report.token.arm);
        if report.is_sighting {
            stats.decisions(live, arm, 1);
        } else if let Some(metric) = report.metric {
            stats.metric(live, arm, metric, report);
        } else if report.is_refund() {
            stats.refund(live, report.value);
        } else if !report.is_silence() {
            stats.reward(live, arm, report.value);
        }
    }
}
