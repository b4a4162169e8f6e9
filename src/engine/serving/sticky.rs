//! One decision for each unit.
//!
//! A call that the cache cannot answer proposes a decision, and asks the unit resolver to claim it.
//! The first claim wins, on any pod. If the answer is slow, the call goes ahead with its proposal
//! under a provisional id, and the claim is settled later.

use std::cell::RefCell;
use std::sync::Arc;

use rand::SeedableRng;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use super::attributes::{self, Sent};
use super::counters::Row;
use super::decision::Decision;
use super::identity::{Identity, Unit};
use super::live::{Audience, Live};
use super::unit_queue::Held;
use crate::bandit::context::Context;
use crate::bandit::{Cohort, Generator, Pick, Request, Scratch, Time};
use crate::engine::inbox::Activity;
use crate::engine::shared::Shared;
use crate::event_log::{Decided, Draw, Event};
use crate::record::{Claim, DecisionToken, Settled, UnitRecord};
use crate::units::window;

thread_local! {
    static SCRATCH: RefCell<Scratch> = RefCell::default();
}

/// One call's search for its unit's decision.
pub struct Search {
    shared: Arc<Shared>,
    live: Arc<Live>,
    audience: Audience,
    context: Context,
    identity: Identity,
    cached: Option<Held>,
    now: Time,
    /// What the call sent, for the event log.
    attributes: Vec<Option<Box<str>>>,
    unit_id: Option<Box<str>>,
}

/// A search that waits for the map.
pub struct Lookup {
    search: Search,
    candidate: Candidate,
    deadline: Instant,
}

/// The decision to serve, unless the map says otherwise in time.
struct Candidate {
    held: Held,
    arm: usize,
    answer: Option<oneshot::Receiver<Settled>>,
}

/// What a visit does with a unit's record.
enum Step {
    Serve(usize),
    /// Its arm is disabled or not eligible. It gets another from now on, and keeps its trial:
    /// only units that come back can move, so a new trial for those would favour some arms.
    StandIn,
    /// Its arm is gone, and its trial with it. It stays in its cohort, if it is in one.
    Continue,
    NewTrial,
}

impl Lookup {
    pub async fn finish(self) -> Decision {
        let Lookup { mut search, mut candidate, deadline } = self;
        while let Some(answer) = candidate.answer.take()
            && let Ok(Ok(settled)) = timeout_at(deadline, answer).await
        {
            search.identity.learn(&settled, &search.shared.secrets);
            let held = settled.entry.record.map(|record| Held::confirmed(record, search.now));
            candidate = match held.map(|held| (held, search.step(&held.record))) {
                Some((held, Step::Serve(arm))) => Candidate { held, arm, answer: None },
                _ => search.ask(held),
            };
        }
        search.decision(candidate.held, candidate.arm)
    }
}

impl Search {
    pub fn new(
        shared: &Arc<Shared>,
        live: &Arc<Live>,
        audience: Audience,
        context: Context,
        unit: Unit,
        now: Time,
    ) -> Search {
        let pin = live.pin_for(&audience).map(|arm| live.pin_scope(arm));
        let lapsed = live.lapsed(now);
        let (identity, cached) = Identity::new(shared, live.evidence.experiment, unit, pin, lapsed);
        let (shared, live) = (shared.clone(), live.clone());
        let (attributes, unit_id) = (Vec::new(), None);
        Search { shared, live, audience, context, identity, cached, now, attributes, unit_id }
    }

    /// The decision, if the cache can be trusted with it and the visit changes nothing.
    pub fn in_cache(&self) -> Option<Decision> {
        let held = self.cached.filter(|held| self.shared.units.is_fresh(held, self.now))?;
        let is_news = self.identity.link.is_some() || held.record.closes < self.closes();
        match self.step(&held.record) {
            Step::Serve(arm) if !is_news => Some(self.decision(held, arm)),
            _ => None,
        }
    }

    /// Asks the map. The call has `items` decisions to make.
    pub fn look_up(mut self, items: usize, sent: &Sent, unit_id: &str) -> Lookup {
        if let Some(log) = &self.shared.event_log {
            self.attributes = attributes::texts(&self.live.experiment.settings().context, sent);
            self.unit_id = log.unit_id(unit_id);
        }
        let deadline = Instant::now() + self.shared.units.patience(items);
        Lookup { candidate: self.ask(self.cached), search: self, deadline }
    }

    fn step(&self, record: &UnitRecord) -> Step {
        let (live, token) = (&self.live, &record.token);
        let is_current = live.owns(token)
            && token.issued > live.lapsed(self.now)
            && record.period >= self.period();
        let is_gone =
            |arm| live.position(arm).is_none() && !live.fleet_arms.is_served_elsewhere(arm, token);
        if !is_current || is_gone(token.arm) {
            let continues = is_current && token.strata.holdout.is_some();
            return if continues { Step::Continue } else { Step::NewTrial };
        }
        match live.position(record.arm()) {
            Some(arm) if live.admits(&self.audience, arm) => Step::Serve(arm),
            // Only this visit goes without it.
            None if !is_gone(record.arm()) => Step::Serve(self.draw(Some(token), false).0.arm),
            _ => Step::StandIn,
        }
    }

    /// Makes the claim of this visit, for a unit that is believed to have `held`.
    fn ask(&self, held: Option<Held>) -> Candidate {
        let Some(held) = held else { return self.propose(None, None) };
        let token = &held.record.token;
        let (arm, stand_in) = match self.step(&held.record) {
            Step::NewTrial => return self.propose(Some(token), None),
            Step::Continue => {
                let (cohort, strata) = (token.cohort, token.strata.continued(token.arm));
                let (pick, draw) = self.draw(Some(token), self.shared.event_log.is_some());
                return self.propose(Some(token), Some((Pick { cohort, strata, ..pick }, draw)));
            }
            // The link may be ignored, and then this unit needs a decision of its own.
            Step::Serve(arm) if self.identity.is_guess() => {
                let pick = Pick { arm, cohort: token.cohort, strata: token.strata };
                return self.propose(None, Some((pick, None)));
            }
            Step::StandIn if self.identity.is_guess() => return self.propose(None, None),
            Step::Serve(arm) => (arm, None),
            Step::StandIn => {
                let arm = self.draw(Some(token), false).0.arm;
                (arm, Some(self.live.experiment.arms()[arm].id))
            }
        };
        let closes = held.record.closes.max(self.closes());
        let visit = UnitRecord { closes, stand_in, ..held.record };
        let record = UnitRecord { stand_in: stand_in.or(held.record.stand_in), ..visit };
        // Until the map has heard of this visit, only a provisional id can say that it was made.
        let half_a_window = self.now + self.live.experiment.settings().window / 2;
        let confirmed = held.confirmed.filter(|_| held.record.closes > half_a_window);
        let after =
            Held { record, confirmed, previous: self.identity.previous().or(held.previous) };
        let claim = self.claim(visit, self.live.lapsed(self.now));
        Candidate { held: after, arm, answer: self.send(claim, after, after != held) }
    }

    /// Makes a decision to take the place of `before`, and claims it.
    fn propose(
        &self,
        before: Option<&DecisionToken>,
        pick: Option<(Pick, Option<Draw>)>,
    ) -> Candidate {
        let live = &self.live;
        let replaces = live.lapsed(self.now).max(before.map_or(Time(0), |token| token.issued));
        let log = self.shared.event_log.as_ref();
        let (pick, draw) = pick.unwrap_or_else(|| self.draw(before, log.is_some()));
        live.note_audience(self.audience.as_deref(), &[pick]);
        if pick.cohort != Cohort::Pinned {
            live.counters.count(Row::Proposed, pick.arm);
        }
        self.shared.counted(live, self.now);
        let issued = self.now.max(Time(replaces.0 + 1));
        let token = live.issue(pick, 0, &self.context, issued, self.shared.watermark());
        if let Some(log) = log {
            let token = DecisionToken { owner: Some(self.identity.owner()), ..token };
            let (attributes, unit_id) = (self.attributes.clone(), self.unit_id.clone());
            let decided = Decided::new(&live.experiment, token, Some(pick.arm));
            log.send(Event::Proposed(Decided { draw, attributes, unit_id, ..decided }));
        }
        let closes = self.closes().max(token.deadline);
        let record = UnitRecord { closes, period: self.period(), ..UnitRecord::new(token) };
        let held = Held { record, confirmed: None, previous: self.identity.previous() };
        let claim = Claim { counts: true, ..self.claim(record, replaces) };
        Candidate { held, arm: pick.arm, answer: self.send(claim, held, true) }
    }

    /// The chance comes from the unit, so that pods that cannot ask each other tend to agree.
    fn draw(&self, before: Option<&DecisionToken>, is_logged: bool) -> (Pick, Option<Draw>) {
        let round = before.map_or(self.live.experiment.generation.0, |token| token.issued.0);
        let unit = &self.identity.assignment;
        let mut rng = Generator::seed_from_u64(unit.seed(round));
        let arms = match self.identity.is_pinned() {
            true => self.audience.clone(),
            false => self.live.fleet_arms.narrow(&self.audience),
        };
        let (eligible, unit) = (arms.as_deref(), Some(unit));
        let request = Request { eligible, unit, context: &self.context, ..Request::ONE };
        SCRATCH.with_borrow_mut(|scratch| {
            let (picks, draw) = self.live.draw(request, is_logged, &mut rng, scratch);
            (picks[0], draw)
        })
    }

    fn claim(&self, record: UnitRecord, replaces: Time) -> Claim {
        let last_close = window::last_close(record.token.issued, self.live.experiment.settings());
        let Identity { key, root, link, .. } = &self.identity;
        let claim = Claim::new(*key, record, last_close.max(record.closes), replaces);
        Claim { root: *root, link: link.clone(), ..claim }
    }

    /// A claim that `is_news` is kept for later if the map cannot take it now.
    fn send(&self, claim: Claim, held: Held, is_news: bool) -> Option<oneshot::Receiver<Settled>> {
        let Shared { units, inbox, .. } = &*self.shared;
        if is_news {
            units.cache.insert(self.identity.cache_key(), held);
        }
        let unsent = |claim| is_news.then(|| inbox.post(Activity::Unsettled(claim)));
        units.claim(claim, is_news).map_err(|claim| unsent(*claim)).ok()
    }

    fn closes(&self) -> Time {
        window::closes(self.now, self.live.experiment.settings())
    }

    fn period(&self) -> u32 {
        if self.identity.is_pinned() { 0 } else { self.live.fleet_arms.period }
    }

    fn decision(&self, held: Held, arm: usize) -> Decision {
        if self.identity.is_link_ignored {
            self.shared.count_ignored_link(self.live.evidence.experiment);
        }
        let token = held.token(self.identity.key, self.identity.owner());
        Decision::new(&self.live, arm, &token, &self.shared.secrets)
    }
}
