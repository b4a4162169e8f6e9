//! Holds each new report back from the event log until Valkey has said that it counts. Otherwise a
//! retry that reached two pods would be in the logs of both.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};

use super::backend::Backend;
use super::judge::Judgement;
use crate::engine::inbox::Submission;
use crate::engine::outcome::Outcome;
use crate::engine::shared::Shared;
use crate::event_log::{Event, Names, Reported};
use crate::fleet::Progress;
use crate::record::{ReportId, UnitKey};

/// Beyond this many, as in a long outage, the oldest are logged as `queued`.
const MOST_HELD: usize = 20_000;

#[derive(Default)]
pub struct Unlogged {
    /// Each with its batch, oldest first.
    reports: VecDeque<(u64, Reported)>,
    overruled: HashSet<ReportId>,
    /// For the reports by unit that wait for a look-up, by their unit and event.
    deferred: HashMap<(UnitKey, u64), Names>,
}

impl Unlogged {
    /// Takes a group that has been committed. A submission has no `Names` if it had been deferred.
    pub fn add<'a>(
        &mut self,
        submissions: impl Iterator<Item = (&'a Submission, Option<&'a Names>)>,
        judgements: &[Judgement],
        batch: u64,
        shared: &Shared,
    ) {
        if shared.event_log.is_none() {
            return;
        }
        let directory = shared.directory.load();
        for ((submission, names), judgement) in submissions.zip(judgements) {
            let key = match submission {
                Submission::ByUnit(report, _) => Some((report.unit, report.event)),
                Submission::Direct(_) => None,
            };
            let names = names.cloned().or_else(|| self.deferred.remove(&key?)).unwrap_or_default();
            for &report in
                judgement.implied.iter().chain(&judgement.new).filter(|it| !it.is_silence())
            {
                let live = directory.by_id.get(&report.token.evidence.experiment);
                let (experiment, names) = (live.map(|live| live.experiment.clone()), names.clone());
                let arm = live.and_then(|live| live.position(report.token.arm));
                self.reports.push_back((
                    batch,
                    Reported { experiment, report, arm, names, is_queued: true },
                ));
            }
            if judgement.outcome == Outcome::Queued && self.deferred.len() < MOST_HELD {
                self.deferred.extend(key.map(|key| (key, names)));
            }
        }
    }

    /// Logs what is certain by now. `overruled` are the reports that Valkey has just turned down.
    pub fn poll(
        &mut self,
        overruled: impl Iterator<Item = ReportId>,
        shared: &Shared,
        backend: &Backend,
    ) {
        if self.reports.is_empty() {
            return self.overruled.clear();
        }
        self.overruled.extend(overruled);
        let Some(log) = &shared.event_log else { return };
        let has_stopped = backend.has_stopped();
        while let Some((batch, _)) = self.reports.front() {
            let is_queued = backend.delivery(*batch) != Progress::Done;
            if is_queued && self.reports.len() <= MOST_HELD && !has_stopped {
                break;
            }
            if let Some((_, reported)) = self.reports.pop_front()
                && !self.overruled.remove(&reported.report.id())
            {
                log.send(Event::Reported(Reported { is_queued, ..reported }));
            }
        }
    }
}
