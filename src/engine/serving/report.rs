//! Checks reports, finds the decisions of those that name a unit, and hands them to the writer.

use std::time::Duration;

use siphasher::sip::SipHasher24;

use super::live::{Directory, Live};
use crate::bandit::{Invalid, MetricId, Reward, RewardKind, Time, limits, metric};
use crate::engine::error::Error;
use crate::engine::inbox::{Found, Submission};
use crate::engine::outcome::Outcome;
use crate::engine::shared::Shared;
use crate::event_log::{EventLog, Names};
use crate::record::{DecisionToken, Report, Secrets, UnitKey, UnitReport};
use crate::require;

/// A new experiment reaches every pod of a fleet well within this time.
const SPREAD: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Copy)]
pub enum Target<'a> {
    Decision(&'a str),
    Unit { experiment: &'a str, unit: &'a str },
}

#[derive(Debug, Clone, Copy)]
pub struct ReportRequest<'a> {
    pub target: Target<'a>,
    /// Empty for the reward itself.
    pub metric: &'a str,
    pub reward: f64,
    /// Empty for none.
    pub event_id: &'a str,
}

impl ReportRequest<'_> {
    fn names(&self, log: &EventLog) -> Names {
        let unit_id = match self.target {
            Target::Unit { unit, .. } => log.unit_id(unit),
            Target::Decision(_) => None,
        };
        Names { event_id: Some(self.event_id.into()), unit_id }
    }
}

/// Answers in order, once the rewards are on disk and the next decision has learned from them.
pub async fn report<'a>(
    shared: &Shared,
    requests: impl Iterator<Item = Result<ReportRequest<'a>, Invalid>>,
) -> Vec<Result<Outcome, Error>> {
    let check = |checker: &Checker, request: Result<ReportRequest, Invalid>| {
        let request = request?;
        Ok((checker.check(request)?, shared.event_log.as_ref().map(|log| request.names(log))))
    };
    let results = submit(shared, requests, check).await;
    results.iter().flatten().for_each(|outcome| shared.stats.outcome(*outcome));
    results
}

/// As [`report`], for the news that these decisions were seen.
pub async fn seen(shared: &Shared, decision_ids: &[String]) -> Vec<Result<Outcome, Error>> {
    submit(shared, decision_ids.iter(), |checker, id| Ok((checker.sighting(id)?, None))).await
}

async fn submit<R>(
    shared: &Shared,
    requests: impl Iterator<Item = R>,
    check: impl Fn(&Checker, R) -> Result<(Submission, Option<Names>), Error>,
) -> Vec<Result<Outcome, Error>> {
    let mut submissions = Vec::with_capacity(requests.size_hint().0);
    let mut all_names = Vec::new();
    // `None` where the writer has to answer.
    let early: Vec<Option<Result<Outcome, Error>>> = {
        let directory = shared.directory.load();
        let checker =
            Checker { secrets: &shared.secrets, directory: &directory, now: shared.clock.now() };
        let sort = |request| {
            let (submission, names) = check(&checker, request)?;
            let outcome = checker.outcome_without_a_write(&submission);
            submissions.extend(outcome.is_none().then_some(submission));
            all_names.extend(names.filter(|_| outcome.is_none()));
            Ok(outcome)
        };
        requests.map(sort).map(Result::transpose).collect()
    };
    let mut written = write(shared, submissions, all_names).await.map(Vec::into_iter);
    let mut next = || written.as_mut().map_err(|e| e.clone())?.next().ok_or_else(Error::stopping);
    early.into_iter().map(|early| early.unwrap_or_else(&mut next)).collect()
}

async fn write(
    shared: &Shared,
    mut submissions: Vec<Submission>,
    names: Vec<Names>,
) -> Result<Vec<Outcome>, Error> {
    if submissions.is_empty() {
        return Ok(Vec::new());
    }
    let by_unit = submissions.iter_mut().filter_map(|submission| match submission {
        Submission::ByUnit(report, found) => Some((*report, found)),
        Submission::Direct(_) => None,
    });
    let (mut reports, founds): (Vec<UnitReport>, Vec<&mut Found>) = by_unit.unzip();
    if !shared.units.is_shared {
        reports.iter_mut().for_each(UnitReport::stop_awaiting_link);
    }
    if !reports.is_empty() {
        match shared.units.find(reports).await {
            Ok(decisions) => founds.into_iter().zip(decisions).for_each(|(found, decision)| {
                *found = decision.map_or(Found::Nothing, Found::Decision);
            }),
            // In a fleet they are queued until Valkey is back.
            Err(_) if shared.units.is_shared => {}
            Err(_) => {
                return Err(Error::Unavailable("the units cannot be looked up just now".into()));
            }
        }
    }
    shared.inbox.report(submissions, names).await
}

struct Checker<'a> {
    secrets: &'a Secrets,
    directory: &'a Directory,
    now: Time,
}

impl Checker<'_> {
    fn check(&self, request: ReportRequest) -> Result<Submission, Error> {
        check_id("event_id", request.event_id)?;
        match request.target {
            Target::Decision(id) => {
                let token = self.secrets.verify(id)?;
                let metric = match request.metric {
                    "" => None,
                    name => metric_of(self.experiment_of(&token)?, name)?,
                };
                let (value, event) =
                    value_and_event(metric.map_or(token.evidence.reward, MetricId::kind), request)?;
                let report = Report { metric, ..Report::new(token, value, event, self.now) };
                Ok(self.by_id(report, request.event_id))
            }
            Target::Unit { experiment, unit } => self.by_unit(experiment, unit, request),
        }
    }

    /// An id does not say which metrics there are, so for those its experiment must be known here.
    fn experiment_of(&self, token: &DecisionToken) -> Result<&Live, Error> {
        let cause = "the decision's experiment is not known at this pod";
        match self.directory.by_id.get(&token.evidence.experiment) {
            Some(live) => Ok(live),
            None if self.directory.is_partial || self.now < token.issued + SPREAD => {
                Err(Error::Unavailable(format!("{cause}, or not yet")))
            }
            None => Err(Error::NotFound(cause.into())),
        }
    }

    fn sighting(&self, id: &str) -> Result<Submission, Error> {
        Ok(self.by_id(Report::sighting(self.secrets.verify(id)?, self.now), ""))
    }

    /// The id of a unit's decision says which unit, and the rest has to be looked up.
    fn by_id(&self, report: Report, event_id: &str) -> Submission {
        let Report { token, metric, value, event, received, is_sighting, .. } = report;
        let is_counted = is_sighting && !token.counts_when_seen;
        let Some(unit) = token.unit().or(token.owner.filter(|_| !is_counted)) else {
            return Submission::Direct(report);
        };
        let live = self.directory.by_id.get(&token.evidence.experiment);
        let report = UnitReport {
            unit,
            pinned: None,
            order: token.provisional.then(|| UnitKey::of_provisional(&token, event)),
            shown: Some(token),
            metric,
            period: live.map_or(0, |live| live.fleet_arms.period_of(&token)),
            value,
            event,
            event_id: hash(event_id, false),
            received,
            is_sighting,
        };
        Submission::ByUnit(report, Found::NotYet)
    }

    fn by_unit(&self, name: &str, unit: &str, request: ReportRequest) -> Result<Submission, Error> {
        check_id("unit_id", unit)?;
        let live = self.directory.named(name)?;
        let metric = metric_of(live, request.metric)?;
        let (value, event) =
            value_and_event(metric.map_or(live.evidence.reward, MetricId::kind), request)?;
        let key = |scope| self.secrets.unit_key(live.evidence.experiment, scope, unit);
        let event_id = hash(request.event_id, false);
        let report = UnitReport {
            unit: key(0),
            pinned: live.pin_for(&None).map(|arm| key(live.pin_scope(arm))),
            order: event_id.filter(|_| metric.is_none() && (event == 0 || value >= 0.0)).map(key),
            shown: None,
            metric,
            period: 0,
            value,
            event,
            event_id,
            received: self.now,
            is_sighting: false,
        };
        Ok(Submission::ByUnit(report, Found::NotYet))
    }

    /// The outcome of a report that says nothing new: a sighting of a decision that counted when it
    /// was chosen, or a timely zero, of no event, where silence is zero.
    fn outcome_without_a_write(&self, submission: &Submission) -> Option<Outcome> {
        let Submission::Direct(report) = submission else { return None };
        let token = &report.token;
        if token.counts_when_seen {
            return None;
        }
        if report.is_sighting {
            return Some(Outcome::Duplicate);
        }
        let is_timely_zero = report.is_silence()
            && report.event == 0
            && report.received <= token.deadline
            && self
                .directory
                .by_id
                .get(&token.evidence.experiment)
                .is_some_and(|it| it.owns(token));
        is_timely_zero.then_some(Outcome::Counted)
    }
}

/// `None` for the empty name.
fn metric_of(live: &Live, name: &str) -> Result<Option<MetricId>, Invalid> {
    let (experiment, settings) = (&live.experiment.name, live.experiment.settings());
    check_id("metric", name)?;
    let id = settings.metric(name);
    require!(
        id.is_some() || name.is_empty(),
        "experiment {experiment:?} has no metric {name:?}; {}",
        metric::list(&settings.metrics)
    );
    Ok(id)
}

/// Only under `revenue` does the event tell one report for a decision from another.
fn value_and_event(kind: RewardKind, request: ReportRequest) -> Result<(f64, u64), Invalid> {
    let value = Reward::or_refund(kind, request.reward)?.value();
    if kind != RewardKind::Revenue {
        return Ok((value, 0));
    }
    let event = hash(request.event_id, value < 0.0);
    require!(
        value >= 0.0 || event.is_some(),
        "the reward is {value:?}, but a revenue reward is 0 or more, unless it is a refund with an \
         event_id"
    );
    Ok((value, event.unwrap_or(0)))
}

/// A refund may have the event id of its order, and is another event.
fn hash(event_id: &str, is_refund: bool) -> Option<u64> {
    let hasher = SipHasher24::new_with_keys(1, is_refund.into());
    (!event_id.is_empty()).then(|| hasher.hash(event_id.as_bytes()))
}

pub fn check_id(field: &str, id: &str) -> Result<(), Invalid> {
    let (bytes, limit) = (id.len(), limits::ID_BYTES);
    require!(bytes <= limit, "{field} is {bytes} bytes long; the limit is {limit}");
    Ok(())
}
