//! An experiment as decisions see it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arc_swap::ArcSwap;
use foldhash::HashMap;
use parking_lot::Mutex;

use super::attributes::{self, Sent};
use super::counters::Counters;
use super::fleet_arms::FleetArms;
use crate::bandit::context::{AttributeId, Code, Context};
use crate::bandit::{
    ArmId, Chooser, Cohort, CountWhen, Experiment, ExperimentId, Generator, Invalid, Notice, Pick,
    Policy, Request, Scratch, Time, limits,
};
use crate::engine::error::Error;
use crate::event_log::Draw;
use crate::record::{DecisionToken, EvidenceId, Revision, Serial, storable_window};
use crate::require;

const MISTAKEN_NAMES_KEPT: usize = 5;

/// All experiments, as the writer last published them.
#[derive(Clone, Default)]
pub struct Directory {
    pub by_id: HashMap<ExperimentId, Arc<Live>>,
    /// True until a new pod has heard from its fleet.
    pub is_partial: bool,
}

impl Directory {
    /// The experiment, if this pod serves it.
    pub fn served(&self, name: &str) -> Result<&Arc<Live>, Error> {
        let not_served = || format!("experiment {name:?} is not in this pod's experiments file");
        Some(self.named(name)?).filter(|it| it.serving).ok_or_else(|| Error::NotFound(not_served()))
    }

    pub fn named(&self, name: &str) -> Result<&Arc<Live>, Error> {
        let live = self.by_id.get(&ExperimentId::of(name));
        live.filter(|live| live.experiment.name == name).ok_or_else(|| {
            match Error::no_experiment(name) {
                Error::NotFound(cause) if self.is_partial => Error::Unavailable(format!(
                    "{cause} at this pod, which has not yet reached Valkey"
                )),
                error => error,
            }
        })
    }
}

/// An edit replaces the whole of it; learning replaces only the `chooser`.
pub struct Live {
    pub experiment: Arc<Experiment>,
    /// What its decisions say they belong to.
    pub evidence: EvidenceId,
    /// False for an experiment that only some other experiments file defines.
    pub serving: bool,
    pub chooser: ArcSwap<Chooser>,
    pub counters: Counters,
    pub fleet_arms: FleetArms,
    /// A few of the names that calls got wrong, each with its notice.
    pub mistaken_names: Mutex<Vec<(Notice, String)>>,
    by_name: HashMap<Box<str>, usize>,
    by_id: HashMap<ArmId, usize>,
    enabled: Box<[bool]>,
    enabled_count: usize,
    issuer: Arc<Issuer>,
}

/// Outlives edits, so that serial numbers stay dense.
struct Issuer {
    id: u64,
    next: AtomicU64,
}

/// The arms that one call may be given, as sorted positions. `None` is all the enabled ones.
pub type Audience = Option<Vec<usize>>;

impl Live {
    pub fn new(
        experiment: Arc<Experiment>,
        evidence: EvidenceId,
        serving: bool,
        chooser: Arc<Chooser>,
        revision: Option<&Revision>,
        before: Option<&Live>,
    ) -> Live {
        let arms = experiment.arms();
        let by_name: HashMap<Box<str>, usize> =
            arms.iter().map(|arm| arm.name.as_str().into()).zip(0..).collect();
        let enabled: Box<[bool]> = arms.iter().map(|arm| experiment.is_enabled(arm)).collect();
        let policy = experiment.settings().policy;
        let counts_waiting = !matches!(policy, Policy::Thompson | Policy::Split);
        let mut mistaken = before.map_or_else(Vec::new, |live| live.mistaken_names.lock().clone());
        let context = &experiment.settings().context;
        mistaken.retain(|(notice, name)| match notice {
            Notice::UnknownArm => !by_name.contains_key(name.as_str()),
            _ => before.is_some_and(|live| live.experiment.settings().context == *context),
        });
        let new_issuer = || Arc::new(Issuer { id: Serial::new_issuer(), next: 0.into() });
        Live {
            evidence,
            serving,
            chooser: ArcSwap::new(chooser),
            counters: Counters::new(&experiment, counts_waiting),
            fleet_arms: FleetArms::new(&experiment, revision),
            mistaken_names: Mutex::new(mistaken),
            by_id: arms.iter().map(|arm| arm.id).zip(0..).collect(),
            enabled_count: enabled.iter().filter(|enabled| **enabled).count(),
            enabled,
            by_name,
            issuer: before.map_or_else(new_issuer, |live| live.issuer.clone()),
            experiment,
        }
    }

    /// Turns `eligible_arms` into positions, and counts the names that are no arms.
    pub fn audience(&self, eligible: &[String]) -> Result<Audience, Error> {
        let (count, limit) = (eligible.len(), limits::ARMS);
        require!(count <= limit, "eligible_arms has {count} names; the limit is {limit}");
        let mut arms = Vec::with_capacity(count);
        for name in eligible {
            match self.by_name.get(name.as_str()) {
                Some(&arm) => arms.extend(self.enabled[arm].then_some(arm)),
                None => self.note_mistake(Notice::UnknownArm, name),
            }
        }
        arms.sort_unstable();
        arms.dedup();
        let name = &self.experiment.name;
        if self.enabled_count == 0 {
            Err(Error::Refused(format!("every arm of experiment {name:?} is disabled")))
        } else if count > 0 && arms.is_empty() {
            Err(Error::Refused(format!(
                "eligible_arms names no enabled arm of experiment {name:?}"
            )))
        } else {
            Ok((count > 0 && arms.len() < self.enabled_count).then_some(arms))
        }
    }

    /// A call's context. What is wrong with its attributes is counted.
    pub fn context(&self, sent: &Sent, audience: &Audience) -> Context {
        let (mut context, mistakes) = attributes::read(&self.experiment.settings().context, sent);
        mistakes.unknown.iter().for_each(|it| self.note_mistake(Notice::UnknownAttribute, it));
        mistakes.bad_numbers.iter().for_each(|it| self.note_mistake(Notice::BadNumber, it));
        if let Some(arms) = audience {
            let ids = arms.iter().map(|&arm| self.experiment.arms()[arm].id);
            context.push(AttributeId::AUDIENCE, Code::of_audience(ids));
        }
        context
    }

    /// Counts a call towards keeping the text of its categories.
    pub fn note_texts(&self, context: &Context, sent: &Sent) {
        let declared = &self.experiment.settings().context;
        let text = |id| {
            let attribute = declared.iter().find(|attribute| attribute.id == id);
            attribute.and_then(|it| sent.get(&it.name)).map_or("", String::as_str)
        };
        if !declared.is_empty() {
            self.counters.contexts.update(|counts| counts.note_texts(context, text));
        }
    }

    pub fn admits(&self, audience: &Audience, arm: usize) -> bool {
        audience.as_ref().map_or(self.enabled[arm], |arms| arms.binary_search(&arm).is_ok())
    }

    /// The pinned arm, if this audience may be given it.
    pub fn pin_for(&self, audience: &Audience) -> Option<usize> {
        self.chooser.load().pin(audience.as_deref())
    }

    /// Each pin gives a unit a decision of its own, under a key that this number sets apart. So the
    /// unit gets its old arm back afterwards.
    pub fn pin_scope(&self, arm: usize) -> u64 {
        let since = self.experiment.pin.as_ref().map_or(0, |(_, since)| since.0);
        self.experiment.arms()[arm].id.0 ^ since
    }

    /// An audience is never empty, so neither is the answer.
    pub fn decide<'s>(
        &self,
        request: Request,
        is_logged: bool,
        rng: &mut Generator,
        scratch: &'s mut Scratch,
    ) -> (&'s [Pick], Option<Draw>) {
        let (picks, draw) = self.draw(request, is_logged, rng, scratch);
        self.note_audience(request.eligible, picks);
        (picks, draw)
    }

    /// As [`Live::decide`], but it counts nothing. A decision that `is_logged` keeps what it met.
    pub fn draw<'s>(
        &self,
        request: Request,
        is_logged: bool,
        rng: &mut Generator,
        scratch: &'s mut Scratch,
    ) -> (&'s [Pick], Option<Draw>) {
        let waiting = |arm| self.counters.waiting(arm);
        if !is_logged {
            return (self.chooser.load().decide(request, waiting, rng, scratch), None);
        }
        let (chooser, arms) = (self.chooser.load_full(), self.enabled.len());
        let (draw, picks) = Draw::decide(chooser, arms, request, waiting, rng, scratch);
        (picks, Some(draw))
    }

    pub fn note_audience(&self, eligible: Option<&[usize]>, picks: &[Pick]) {
        if eligible.is_some() && picks.iter().any(|pick| pick.cohort != Cohort::Pinned) {
            self.counters.notice(Notice::Restricted, 1);
        }
    }

    /// Units' decisions that were issued up to this time no longer hold.
    pub fn lapsed(&self, now: Time) -> Time {
        let before_reset = Time(self.experiment.generation.0.saturating_sub(1));
        before_reset.max(now - self.experiment.settings().sticky_for)
    }

    pub fn position(&self, arm: ArmId) -> Option<usize> {
        self.by_id.get(&arm).copied()
    }

    /// Whether a decision belongs to today's evidence.
    pub fn owns(&self, token: &DecisionToken) -> bool {
        token.evidence.reward == self.evidence.reward
            && self.experiment.generation.home_of(token.evidence.generation, token.issued).is_some()
    }

    /// Writes out a decision under the next serial number.
    pub fn issue(
        &self,
        Pick { arm, cohort, strata }: Pick,
        slot: u8,
        context: &Context,
        now: Time,
        watermark: Time,
    ) -> DecisionToken {
        // A clock that was set back must not issue decisions that have already expired.
        let window = watermark.since(now) + self.experiment.settings().window;
        DecisionToken {
            evidence: self.evidence,
            arm: self.experiment.arms()[arm].id,
            slot,
            cohort,
            strata,
            issued: now,
            deadline: now + storable_window(window, strata),
            serial: Serial::nth(self.issuer.id, self.issuer.next.fetch_add(1, Relaxed)),
            provisional: false,
            awaits_link: false,
            counts_when_seen: self.experiment.settings().count_when == CountWhen::Seen,
            context: *context,
            owner: None,
        }
    }

    fn note_mistake(&self, notice: Notice, name: &str) {
        self.counters.notice(notice, 1);
        if let Some(mut kept) = self.mistaken_names.try_lock()
            && kept.iter().filter(|it| it.0 == notice).count() < MISTAKEN_NAMES_KEPT
            && !kept.iter().any(|it| it.0 == notice && it.1 == name)
            && Invalid::check_name("name", name).is_ok()
        {
            kept.push((notice, name.to_owned()));
        }
    }
}
