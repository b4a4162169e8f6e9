//! Takes a second look at the reports whose unit was unknown.
//!
//! The pod that served the unit may have been cut off a moment before, when nobody could know that
//! yet. So each such report is looked up once more, when every pod has delivered its claims up to then.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use tokio::sync::oneshot::{self, error::TryRecvError};

use crate::engine::inbox::{Found, Submission};
use crate::engine::shared::Shared;
use crate::fleet::Replicator;
use crate::record::UnitReport;
use crate::units::Finding;

/// Their callers have been told `UNKNOWN_UNIT`, so these are kept in memory only.
const MOST_KEPT: usize = 20_000;
const LOOK_UPS_AT_ONCE: usize = 500;
/// The unit resolver does not wake the writer, so its answer is looked for this often.
const CHECK_EVERY: Duration = Duration::from_millis(2);

#[derive(Default)]
pub struct Refused {
    reports: VecDeque<(Instant, UnitReport)>,
    /// The answer for the reports at the front, and when to look for it.
    lookup: Option<(oneshot::Receiver<Vec<Option<Finding>>>, Instant)>,
}

impl Refused {
    pub fn note<'a>(&mut self, submissions: impl Iterator<Item = &'a Submission>, now: Instant) {
        for submission in submissions {
            if let Submission::ByUnit(report, Found::Nothing) = submission
                && self.reports.len() < MOST_KEPT
            {
                self.reports.push_back((now, *report));
            }
        }
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.lookup.as_ref().map(|(_, due)| *due)
    }

    /// Returns those whose unit turns out to have been served before they came.
    pub fn poll(
        &mut self,
        shared: &Shared,
        replicator: &Replicator,
        now: Instant,
    ) -> Vec<Submission> {
        let Some((mut lookup, _)) = self.lookup.take() else {
            let delivered = replicator.all_delivered().filter(|_| replicator.is_online());
            let due =
                self.reports.iter().take_while(|(at, _)| delivered.is_some_and(|it| *at < it.0));
            let reports = Vec::from_iter(due.take(LOOK_UPS_AT_ONCE).map(|(_, report)| *report));
            self.lookup =
                (!reports.is_empty()).then(|| (shared.units.find(reports), now + CHECK_EVERY));
            return Vec::new();
        };
        let findings = lookup.try_recv();
        if matches!(findings, Err(TryRecvError::Empty)) {
            self.lookup = Some((lookup, now + CHECK_EVERY));
        }
        let findings = findings.unwrap_or_default();
        let reports = self.reports.drain(..findings.len()).zip(findings);
        let served = reports.filter_map(|((_, report), finding)| {
            let finding = finding.filter(|it| it.token.issued < report.received)?;
            Some(Submission::ByUnit(report, Found::Decision(finding)))
        });
        served.collect()
    }
}
