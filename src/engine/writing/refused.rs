//! Looks again for the units of reports that were answered `UNKNOWN_UNIT`.
//!
//! The pod that served the unit may have been cut off a moment before, when nobody could know that
//! yet. So each such report is looked up again when every known pod has delivered its claims up to
//! then. A pod that started cut off is not known, so a few more looks follow, ever further apart.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use tokio::sync::oneshot::{self, error::TryRecvError};

use crate::engine::inbox::{Found, Submission};
use crate::engine::shared::Shared;
use crate::fleet::Replicator;
use crate::record::UnitReport;
use crate::units::Finding;

/// Their callers have been told `UNKNOWN_UNIT`, so these are kept in memory only.
const MOST_KEPT: usize = 20_000;
/// When each look is due, after the report came.
const LOOKS_AFTER: [Duration; 4] =
    [Duration::ZERO, Duration::from_mins(1), Duration::from_mins(10), Duration::from_hours(1)];
const LOOK_UPS_AT_ONCE: usize = 500;
/// The unit resolver does not wake the writer, so its answer is looked for this often.
const CHECK_EVERY: Duration = Duration::from_millis(2);

#[derive(Default)]
pub struct Refused {
    /// By when their next look is due, and a number that tells them apart.
    reports: BTreeMap<(Instant, u64), Kept>,
    numbered: u64,
    lookup: Option<Lookup>,
}

struct Kept {
    report: UnitReport,
    came: Instant,
}

struct Lookup {
    reports: Vec<Kept>,
    answer: oneshot::Receiver<Vec<Option<Finding>>>,
    check_at: Instant,
}

impl Refused {
    pub fn note<'a>(&mut self, submissions: impl Iterator<Item = &'a Submission>, now: Instant) {
        for submission in submissions {
            if let Submission::ByUnit(report, Found::Nothing) = *submission {
                self.keep(now, Kept { report, came: now });
            }
        }
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.lookup.as_ref().map(|lookup| lookup.check_at)
    }

    /// Returns those whose unit turns out to have been served before they came.
    pub fn poll(
        &mut self,
        shared: &Shared,
        replicator: &Replicator,
        now: Instant,
    ) -> Vec<Submission> {
        let Some(mut lookup) = self.lookup.take() else {
            self.start_lookup(shared, replicator, now);
            return Vec::new();
        };
        let mut served = Vec::new();
        match lookup.answer.try_recv() {
            Err(TryRecvError::Empty) => {
                self.lookup = Some(Lookup { check_at: now + CHECK_EVERY, ..lookup })
            }
            Err(TryRecvError::Closed) => {
                lookup.reports.into_iter().for_each(|it| self.keep(now, it))
            }
            Ok(findings) => {
                for (kept, finding) in lookup.reports.into_iter().zip(findings) {
                    let next =
                        LOOKS_AFTER.into_iter().map(|it| kept.came + it).find(|due| *due > now);
                    match (finding, next) {
                        (Some(it), _) if it.token.issued < kept.report.received => {
                            served.push(Submission::ByUnit(kept.report, Found::Decision(it)));
                        }
                        (None, Some(due)) => self.keep(due, kept),
                        _ => {}
                    }
                }
            }
        }
        served
    }

    fn start_lookup(&mut self, shared: &Shared, replicator: &Replicator, now: Instant) {
        let Some((delivered, _)) = replicator.all_delivered().filter(|_| replicator.is_online())
        else {
            return;
        };
        let due = self.reports.extract_if(..(delivered, 0), |_, _| true).take(LOOK_UPS_AT_ONCE);
        let reports = Vec::from_iter(due.map(|(_, kept)| kept));
        if !reports.is_empty() {
            let answer = shared.units.find(reports.iter().map(|it| it.report).collect());
            self.lookup = Some(Lookup { reports, answer, check_at: now + CHECK_EVERY });
        }
    }

    /// If there are too many, the one gives way that has been looked for most often.
    fn keep(&mut self, due: Instant, kept: Kept) {
        self.numbered += 1;
        self.reports.insert((due, self.numbered), kept);
        if self.reports.len() > MOST_KEPT {
            self.reports.pop_last();
        }
    }
}
