//! Says what each report of a group is worth. It changes nothing, and does no I/O of its own.

use foldhash::{HashMap, HashSet};

use crate::bandit::{CellKey, Notice, Reward, Time};
use crate::engine::inbox::{Found, Submission};
use crate::engine::outcome::Outcome;
use crate::engine::state::dedup::Known;
use crate::record::{Address, DecisionId, DecisionToken, Events, Report, ReportId, UnitReport};
use crate::units::Finding;

/// What the judge needs to know of the pod's state.
pub struct Facts<'a> {
    /// Whether a decision belongs to evidence that has been reset or deleted.
    pub has_passed: &'a dyn Fn(&DecisionToken) -> bool,
    pub look_up: &'a dyn Fn(&Report) -> anyhow::Result<Known>,
    /// Reports with a deadline up to this time can no longer be told from their retries.
    pub watermark: Time,
}

#[derive(Debug, Default)]
pub struct Ruling {
    /// One for each submission.
    pub judgements: Vec<Judgement>,
    /// To commit.
    pub events: Events,
    /// The reports by unit that must wait for a look-up.
    pub deferred: Vec<UnitReport>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Judgement {
    pub outcome: Outcome,
    /// Set for a new reward or sighting. Valkey may still find it to be a duplicate.
    pub new: Option<Report>,
    /// Set likewise for a new sighting that a reward has brought with it.
    pub implied: Option<Report>,
}

pub fn judge<'a>(
    submissions: impl Iterator<Item = &'a Submission>,
    facts: Facts,
) -> anyhow::Result<Ruling> {
    let mut judge = Judge {
        facts,
        ruling: Ruling::default(),
        taken: Default::default(),
        earned: Default::default(),
    };
    for submission in submissions {
        let judgement = match *submission {
            Submission::Direct(report) => judge.report(report)?,
            Submission::ByUnit(report, Found::Decision(found)) => judge.by_unit(report, found)?,
            Submission::ByUnit(_, Found::Nothing) => only(Outcome::UnknownUnit),
            Submission::ByUnit(report, Found::NotYet) => {
                judge.ruling.deferred.push(report);
                only(Outcome::Queued)
            }
        };
        judge.ruling.judgements.push(judgement);
    }
    Ok(judge.ruling)
}

struct Judge<'a> {
    facts: Facts<'a>,
    ruling: Ruling,
    /// The new reports of this group, which the facts do not have yet.
    taken: HashSet<ReportId>,
    /// What their decisions have earned, under `revenue`.
    earned: HashMap<DecisionId, f64>,
}

impl Judge<'_> {
    /// A reward shows that its decision was seen, so it brings a sighting with it.
    fn report(&mut self, report: Report) -> anyhow::Result<Judgement> {
        let mut implied = None;
        if report.token.counts_when_seen && !report.is_sighting {
            implied = self.alone(Report::sighting(report.token, report.received))?.new;
        }
        Ok(Judgement { implied, ..self.alone(report)? })
    }

    fn alone(&mut self, mut report: Report) -> anyhow::Result<Judgement> {
        let token = report.token;
        if (self.facts.has_passed)(&token) {
            return Ok(only(Outcome::Expired));
        }
        if report.is_sighting && !token.counts_when_seen {
            return Ok(only(Outcome::Duplicate));
        }
        let is_late =
            report.received > report.deadline() || report.keep_until() <= self.facts.watermark;
        if report.is_silence() && (is_late || report.event == 0) {
            return Ok(only(if is_late { Outcome::Expired } else { Outcome::Counted }));
        }
        let known = (self.facts.look_up)(&report)?;
        if is_late {
            let late =
                Address { evidence: token.evidence, key: CellKey::Notice(Notice::LateReward) };
            let is_lost_reward = !known.is_duplicate && !report.is_sighting;
            self.ruling.events.counts.extend(is_lost_reward.then_some((late, 1)));
            return Ok(only(Outcome::Expired));
        }
        if known.is_duplicate || self.taken.contains(&report.id()) {
            return Ok(only(Outcome::Duplicate));
        }
        // A zero uses up no event. It goes on only since another pod may have had that event.
        self.taken.extend((!report.is_silence()).then(|| report.id()));
        if report.is_order() && !report.is_silence() {
            let (decision, _) = report.id();
            report.earlier = self.earned.get(&decision).copied().or(known.earned);
            self.earned.insert(decision, Reward::balance(report.earlier, report.value));
        }
        self.ruling.events.reports.push(report);
        Ok(Judgement { new: Some(report), ..only(Outcome::Counted) })
    }

    fn by_unit(&mut self, report: UnitReport, finding: Finding) -> anyhow::Result<Judgement> {
        let UnitReport { metric, value, event, received, is_sighting, .. } = report;
        let Finding { token, credit } = finding;
        // The unit's decision may be from when the experiment had another kind of reward.
        let report =
            Report { metric, is_sighting, credit, ..Report::new(token, value, event, received) };
        if Reward::or_refund(report.kind(), value).is_err() {
            return Ok(only(Outcome::Expired));
        }
        self.report(report)
    }
}

fn only(outcome: Outcome) -> Judgement {
    Judgement { outcome, new: None, implied: None }
}

#[cfg(test)]
mod tests {
    use super::Outcome::{Counted, Duplicate, Expired, Queued, UnknownUnit};
    use super::*;
    use crate::bandit::{RewardKind, limits};
    use crate::record::UnitKey;

    const DEADLINE: u64 = 100;

    fn report(kind: RewardKind, decision: u64, value: f64) -> Report {
        let token = DecisionToken::example(kind, decision, DEADLINE);
        Report::new(token, value, 0, Time(50))
    }

    /// Decision 1 has been rewarded with 10, for event 0. Decision 9 is from before a reset.
    fn rule(submissions: &[Submission], watermark: u64) -> (Vec<Outcome>, Ruling) {
        let look_up = |report: &Report| {
            let is_rewarded = report.token.serial.number == 1;
            Ok(Known {
                is_duplicate: is_rewarded && report.event == 0,
                earned: is_rewarded.then_some(10.0),
            })
        };
        let has_passed = |token: &DecisionToken| token.serial.number == 9;
        let facts =
            Facts { has_passed: &has_passed, look_up: &look_up, watermark: Time(watermark) };
        let ruling = judge(submissions.iter(), facts).unwrap();
        (ruling.judgements.iter().map(|judgement| judgement.outcome).collect(), ruling)
    }

    #[test]
    fn a_reward_counts_once_within_a_group_and_across_groups() {
        let reports = [0, 0, 1, 9].map(|decision| report(RewardKind::Conversion, decision, 1.0));
        let (outcomes, ruling) = rule(&reports.map(Submission::Direct), 0);
        assert_eq!(outcomes, [Counted, Duplicate, Duplicate, Expired]);
        assert_eq!(ruling.events, Events { reports: vec![reports[0]], ..Events::default() });
    }

    #[test]
    fn a_zero_uses_up_its_decision_only_where_silence_is_no_trial() {
        for (kind, second) in [(RewardKind::Conversion, Counted), (RewardKind::PassFail, Duplicate)]
        {
            let reports = [0.0, 1.0].map(|value| Submission::Direct(report(kind, 0, value)));
            assert_eq!(rule(&reports, 0).0, [Counted, second]);
        }
    }

    #[test]
    fn a_decision_that_counts_when_seen_is_one_trial_whatever_names_it_first() {
        for kind in [RewardKind::Conversion, RewardKind::Revenue, RewardKind::Score] {
            let mut reward = report(kind, 0, 1.0);
            reward.token.counts_when_seen = true;
            let (seen, zero) =
                (Report::sighting(reward.token, Time(50)), Report { value: 0.0, ..reward });
            for (reports, outcomes) in [
                ([seen, seen, reward], [Counted, Duplicate, Counted]),
                ([reward, seen, reward], [Counted, Duplicate, Duplicate]),
                ([zero, seen, seen], [Counted, Duplicate, Duplicate]),
            ] {
                let (got, ruling) = rule(&reports.map(Submission::Direct), 0);
                assert_eq!(got, outcomes);
                assert_eq!(ruling.events.deltas().map(|(_, it)| it.decisions).sum::<i64>(), 1);
            }
        }
    }

    #[test]
    fn a_late_reward_is_noticed_unless_it_is_a_retry_or_says_nothing() {
        let late = [(0, 1.0), (1, 1.0), (2, 0.0)].map(|(decision, value)| {
            let received = Time(DEADLINE + 1);
            Submission::Direct(Report {
                received,
                ..report(RewardKind::Conversion, decision, value)
            })
        });
        let (outcomes, ruling) = rule(&late, 0);
        assert_eq!((outcomes, ruling.events.len()), (vec![Expired; 3], 1));
    }

    #[test]
    fn a_timely_reward_below_the_watermark_has_expired() {
        let timely = [Submission::Direct(report(RewardKind::Conversion, 0, 1.0))];
        assert_eq!([DEADLINE - 1, DEADLINE].map(|at| rule(&timely, at).0[0]), [Counted, Expired]);
    }

    #[test]
    fn each_order_knows_what_its_decision_had_earned() {
        let orders = [(0, 1), (1, 1), (0, 2), (1, 2)].map(|(decision, event)| {
            Submission::Direct(Report { event, ..report(RewardKind::Revenue, decision, 5.0) })
        });
        let earlier: Vec<_> =
            rule(&orders, 0).1.events.reports.iter().map(|it| it.earlier).collect();
        assert_eq!(earlier, [None, Some(10.0), Some(5.0), Some(15.0)]);
    }

    #[test]
    fn only_a_refund_outlasts_the_window_and_only_by_30_days() {
        let month = limits::REFUND_WINDOW.as_millis() as u64;
        let reports = [(5.0, 1), (-5.0, month), (-5.0, month + 1)].map(|(value, after)| {
            let (event, received) = (after, Time(DEADLINE + after));
            Submission::Direct(Report { event, received, ..report(RewardKind::Revenue, 1, value) })
        });
        assert_eq!(rule(&reports, DEADLINE).0, [Expired, Counted, Expired]);
    }

    #[test]
    fn a_report_by_unit_is_credited_refused_or_deferred_as_the_map_says() {
        let (unit, order) = (UnitKey([1; 12]), Some(UnitKey([2; 12])));
        let by_unit = UnitReport {
            unit,
            pinned: None,
            order,
            shown: None,
            period: 0,
            event_id: None,
            value: 1.0,
            event: 0,
            received: Time(50),
            metric: None,
            is_sighting: false,
        };
        let [new, rewarded] = [0, 1].map(|it| Finding {
            token: DecisionToken::example(RewardKind::Conversion, it, DEADLINE),
            credit: None,
        });
        let found =
            [Found::Decision(new), Found::Decision(rewarded), Found::Nothing, Found::NotYet];
        let (outcomes, ruling) = rule(&found.map(|found| Submission::ByUnit(by_unit, found)), 0);
        assert_eq!(outcomes, [Counted, Duplicate, UnknownUnit, Queued]);
        assert_eq!(ruling.deferred, [by_unit]);
    }
}
