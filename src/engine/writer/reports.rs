//! Judges a group of reports, and commits it.

use std::time::Duration;

use foldhash::HashSet;
use tokio::runtime::Handle;

use super::Writer;
use super::sync::Identity;
use crate::bandit::{CellKey, Notice, Reward, Time};
use crate::engine::inbox::ReportCall;
use crate::engine::report::Submission;
use crate::engine::{Error, Outcome};
use crate::record::{Change, Claim, Events, Field, Report, Ticket, UnitReport};

/// After an outage, other pods may take this long to send the claims that they queued.
const WAIT_FOR_CLAIMS: Duration = Duration::from_secs(30);
/// For this long after an outage, a new report for an unknown unit waits for those claims too.
const JUST_BACK: Duration = Duration::from_secs(3);
/// How far another pod's clock may be ahead of this one's.
const CLOCK_SKEW: Duration = Duration::from_secs(60);
const LOOK_UPS_AT_ONCE: usize = 2_000;

#[derive(Default)]
struct Group {
    events: Events,
    identities: HashSet<Identity>,
    deferred: Vec<UnitReport>,
}

/// An outcome, and for a new reward what Valkey may yet overrule it by.
type Judgement = (Outcome, Option<Identity>);

impl Writer {
    pub(super) fn take_reports(&mut self, callers: &Handle) {
        let calls = self.shared.inbox.take_reports(&self.mail);
        if calls.is_empty() {
            return;
        }
        self.collect();
        let submissions: Vec<&Submission> =
            calls.iter().flat_map(|call| &call.submissions).collect();
        let mut outcomes = self.admit(&submissions).map(Vec::into_iter);
        self.publish();
        // One wake-up for the group: answering from here would switch threads for every call.
        callers.spawn(async move {
            for ReportCall { submissions, reply } in calls {
                let outcomes = outcomes.as_mut().map_err(|error| error.clone());
                reply.send(outcomes.map(|all| all.take(submissions.len()).collect())).ok();
            }
        });
    }

    fn admit(&mut self, submissions: &[&Submission]) -> Result<Vec<Outcome>, Error> {
        self.disk.check()?;
        self.check_outbox()?;
        let by_unit = submissions.iter().filter_map(|submission| match submission {
            Submission::ByUnit(report) => Some(*report),
            Submission::Direct(_) => None,
        });
        let mut tickets = self.look_up(&by_unit.collect::<Vec<_>>())?.map(Vec::into_iter);
        let just_back = self.link.as_ref().is_some_and(|link| link.is_back_within(JUST_BACK));

        let mut group = Group::default();
        let judge = |submission: &&Submission| match **submission {
            Submission::Direct(report) => self.judge(report, &mut group),
            Submission::ByUnit(report) => match tickets.as_mut().and_then(Iterator::next) {
                Some(Some(ticket)) => self.judge_by_unit(report, ticket, &mut group),
                Some(None) if !just_back => (Outcome::UnknownUnit, None),
                _ => {
                    group.deferred.push(report);
                    (Outcome::Queued, None)
                }
            },
        };
        let judgements: Vec<Judgement> = submissions.iter().map(judge).collect();

        let shares = self.link.is_some() && !group.identities.is_empty();
        self.commit_group(group, Vec::new())?;
        let overruled = if shares { self.share_reports() } else { Some(Default::default()) };
        let outcomes =
            judgements.into_iter().map(|(outcome, identity)| match (identity, &overruled) {
                (Some(identity), Some(overruled)) => {
                    overruled.get(&identity).copied().unwrap_or(outcome)
                }
                (Some(_), None) => Outcome::Queued,
                (None, _) => outcome,
            });
        Ok(outcomes.collect())
    }

    /// Credits the reports by unit that were queued during an outage.
    pub(super) fn resolve_deferred(&mut self) {
        let Some(member) = self.state.member.as_ref().filter(|member| member.has_sent_reports())
        else {
            return;
        };
        let reports: Vec<UnitReport> =
            member.deferred.iter().take(LOOK_UPS_AT_ONCE).copied().collect();
        let waiting = member.deferred.len();
        let Ok(Some(tickets)) = self.look_up(&reports) else { return };
        let recovering =
            self.link.as_ref().is_some_and(|link| link.is_back_within(WAIT_FOR_CLAIMS));
        let (mut group, mut unknown, now) = (Group::default(), 0, self.now());
        for (&report, ticket) in reports.iter().zip(tickets) {
            match ticket {
                // The unit paid first, and came to the experiment only later.
                Some(ticket)
                    if report.shown.is_none() && ticket.issued > report.received + CLOCK_SKEW =>
                {
                    unknown += 1
                }
                Some(ticket) => drop(self.judge_by_unit(report, ticket, &mut group)),
                None if recovering || now.since(report.received) < WAIT_FOR_CLAIMS => {
                    group.deferred.push(report)
                }
                None => unknown += 1,
            }
        }
        if group.deferred.len() < waiting
            && self.commit_group(group, vec![Change::Undefer(reports.len())]).is_ok()
        {
            (0..unknown).for_each(|_| self.shared.stats.outcome(Outcome::UnknownUnit));
        }
    }

    fn judge_by_unit(&self, report: UnitReport, ticket: Ticket, group: &mut Group) -> Judgement {
        let UnitReport { value, event, received, order, .. } = report;
        if Reward::new(ticket.stream.reward, value).is_err() {
            return (Outcome::Expired, None);
        }
        let judgement = self.judge(Report { ticket, value, event, received, earlier: None }, group);
        if let (Some(unit), (_, Some(_)) | (Outcome::Duplicate, _)) = (order, judgement) {
            let replaces = Time(ticket.issued.0.saturating_sub(1));
            let keep_until = ticket.deadline + Duration::from_secs(86_400);
            group.events.claims.push(Claim { unit, ticket, keep_until, replaces, counts: false });
        }
        judgement
    }

    fn judge(&self, report: Report, group: &mut Group) -> Judgement {
        let Report { ticket, .. } = report;
        // In a fleet, Valkey remembers what this pod has forgotten.
        let forgotten = self.link.is_none() && ticket.deadline <= self.state.seen.floor();
        let is_silence = report.value == 0.0 && ticket.stream.reward.silence_is_zero();
        if self.has_passed(&ticket) {
            (Outcome::Expired, None)
        } else if report.received > ticket.deadline || forgotten {
            let late = Field { stream: ticket.stream, key: CellKey::Notice(Notice::LateReward) };
            let is_lost = !is_silence && !self.state.seen.contains(&report);
            group.events.counts.extend(is_lost.then_some((late, 1)));
            (Outcome::Expired, None)
        } else if is_silence {
            (Outcome::Counted, None)
        } else if self.state.seen.contains(&report) || !group.identities.insert(report.identity()) {
            (Outcome::Duplicate, None)
        } else {
            group.events.reports.push(report);
            (Outcome::Counted, Some(report.identity()))
        }
    }

    /// In a fleet, a decision that this pod knows nothing of may come from a pod that is ahead of it.
    pub(super) fn has_passed(&self, Ticket { stream, issued, .. }: &Ticket) -> bool {
        match self.link {
            Some(_) => self
                .state
                .catalog
                .generation(stream.experiment)
                .home_of(stream.generation, *issued)
                .is_none(),
            None => self
                .state
                .catalog
                .get(stream.experiment)
                .is_none_or(|active| active.stream != *stream),
        }
    }

    fn commit_group(&mut self, group: Group, mut changes: Vec<Change>) -> Result<(), Error> {
        let Group { mut events, deferred, .. } = group;
        changes.extend((!deferred.is_empty()).then_some(Change::Defer(deferred)));
        if self.link.is_none() {
            let (units, now) = (self.disk.store.units(), self.now());
            // If one fails, so does the next commit.
            events.claims.drain(..).for_each(|claim| drop(units.claim(&claim, now)));
        }
        if events.reports.is_empty() && changes.is_empty() {
            if !events.is_empty() {
                self.record(Change::Events(events));
            }
            return Ok(());
        }
        let rewards: Vec<_> = events
            .reports
            .iter()
            .map(|r| (r.ticket.stream.experiment, r.ticket.arm, r.value))
            .collect();
        changes.push(Change::Events(events));
        // Sealed in the same write, the reports can be sent without a second one.
        changes.extend(self.can_seal().then_some(Change::Seal));
        self.commit(changes)?;

        let (directory, mut stats) = (self.shared.directory.load(), self.shared.stats.write());
        for (experiment, arm, value) in rewards {
            if let Some(live) = directory.by_id.get(&experiment) {
                stats.reward(live, live.position(arm), value);
            }
        }
        Ok(())
    }
}
