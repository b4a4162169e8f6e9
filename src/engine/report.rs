//! Checks reports, and hands them to the writer.

use siphasher::sip::SipHasher24;

use super::live::Directory;
use super::{Engine, Error, units};
use crate::bandit::{Invalid, Reward, RewardKind, Time, limits};
use crate::record::{self, Report, UnitKey, UnitReport};
use crate::require;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Counted,
    Duplicate,
    Expired,
    Queued,
    UnknownUnit,
}

impl Outcome {
    pub const ALL: [Outcome; 5] =
        [Self::Counted, Self::Duplicate, Self::Expired, Self::Queued, Self::UnknownUnit];

    pub fn name(self) -> &'static str {
        ["counted", "duplicate", "expired", "queued", "unknown_unit"][self as usize]
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Target<'a> {
    Decision(&'a str),
    Unit { experiment: &'a str, unit: &'a str },
}

#[derive(Debug, Clone, Copy)]
pub struct ReportRequest<'a> {
    pub target: Target<'a>,
    pub reward: f64,
    /// Empty for none.
    pub event_id: &'a str,
}

/// A report that has passed every check.
#[derive(Clone, Copy)]
pub enum Submission {
    Direct(Report),
    ByUnit(UnitReport),
}

impl Engine {
    /// Answers in order, once the rewards are on disk and the next decision has learned from them.
    pub async fn report<'a>(
        &self,
        requests: impl Iterator<Item = Result<ReportRequest<'a>, Invalid>>,
    ) -> Vec<Result<Outcome, Error>> {
        let mut submissions = Vec::with_capacity(requests.size_hint().0);
        // `None` where the writer has to answer.
        let early: Vec<Option<Result<Outcome, Error>>> = {
            let (directory, now) = (self.0.directory.load(), self.now());
            let sort = |request: Result<_, Invalid>| match self.check(request?, &directory, now)? {
                Submission::Direct(report) if says_nothing(&report, &directory) => {
                    Ok(Some(Outcome::Counted))
                }
                submission => {
                    submissions.push(submission);
                    Ok(None)
                }
            };
            requests.map(sort).map(Result::transpose).collect()
        };
        let written = if submissions.is_empty() {
            Ok(Vec::new())
        } else {
            self.0.inbox.report(submissions).await
        };
        let mut written = written.map(Vec::into_iter);
        let mut next =
            || written.as_mut().map_err(|e| e.clone())?.next().ok_or_else(Error::stopping);
        let results: Vec<_> =
            early.into_iter().map(|early| early.unwrap_or_else(&mut next)).collect();
        results.iter().flatten().for_each(|outcome| self.0.stats.outcome(*outcome));
        results
    }

    fn check(
        &self,
        request: ReportRequest,
        directory: &Directory,
        received: Time,
    ) -> Result<Submission, Error> {
        check_id("event_id", request.event_id)?;
        let checked = |kind| {
            Reward::new(kind, request.reward).map(|r| (r.value(), event(kind, request.event_id)))
        };
        match request.target {
            Target::Decision(id) => {
                let ticket = self.0.secrets.verify(id)?;
                let (value, event) = checked(ticket.stream.reward)?;
                Ok(match ticket.unit().filter(|_| received <= ticket.deadline) {
                    None => {
                        Submission::Direct(Report { ticket, value, event, received, earlier: None })
                    }
                    Some(unit) => {
                        let hash = blake3::hash(&record::encode(&(ticket, event)));
                        let (order, shown) = (Some(UnitKey::from_hash(hash)), Some(ticket));
                        Submission::ByUnit(UnitReport {
                            unit,
                            pinned: None,
                            order,
                            shown,
                            value,
                            event,
                            received,
                        })
                    }
                })
            }
            Target::Unit { experiment, unit } => {
                check_id("unit_id", unit)?;
                let live = directory.named(experiment)?;
                let (value, event) = checked(live.stream.reward)?;
                let key = |scope| self.0.secrets.unit_key(live.stream.experiment, scope, unit);
                let report = UnitReport {
                    unit: key(0),
                    pinned: live.pin_for(&None).map(|arm| key(units::pin_scope(live, arm))),
                    order: hash(request.event_id).map(key),
                    shown: None,
                    value,
                    event,
                    received,
                };
                Ok(Submission::ByUnit(report))
            }
        }
    }
}

/// A timely zero where silence is zero needs no write.
fn says_nothing(report: &Report, directory: &Directory) -> bool {
    let Report { ticket, .. } = report;
    report.value == 0.0
        && ticket.stream.reward.silence_is_zero()
        && report.received <= ticket.deadline
        && directory.by_id.get(&ticket.stream.experiment).is_some_and(|live| live.owns(ticket))
}

/// Only revenue tells one report for a decision from another.
fn event(kind: RewardKind, event_id: &str) -> u64 {
    hash(event_id).filter(|_| kind == RewardKind::Revenue).unwrap_or(0)
}

fn hash(event_id: &str) -> Option<u64> {
    (!event_id.is_empty()).then(|| SipHasher24::new_with_keys(1, 0).hash(event_id.as_bytes()))
}

pub(super) fn check_id(field: &str, id: &str) -> Result<(), Invalid> {
    let (bytes, limit) = (id.len(), limits::ID_BYTES);
    require!(bytes <= limit, "{field} is {bytes} bytes long; the limit is {limit}");
    Ok(())
}
