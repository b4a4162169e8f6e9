//! One decision for each unit.
//!
//! A call that misses the cache proposes a decision, and asks the unit resolver to claim it. The
//! first claim wins, on any pod. If the answer is slow, the call goes ahead with its proposal under
//! a provisional id, and the claim is settled later.

use std::cell::RefCell;
use std::sync::Arc;

use rand::SeedableRng;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use super::counters::Row;
use super::decision::Decision;
use super::live::{Audience, Live};
use super::unit_queue::Held;
use crate::bandit::context::Context;
use crate::bandit::{Assignment, Cohort, Generator, Pick, Request, Scratch, Time};
use crate::engine::inbox::Activity;
use crate::engine::shared::Shared;
use crate::record::{Claim, DecisionToken, UnitKey};

thread_local! {
    static SCRATCH: RefCell<Scratch> = RefCell::default();
}

/// One call's search for its unit's decision.
pub struct Search {
    shared: Arc<Shared>,
    live: Arc<Live>,
    audience: Audience,
    context: Context,
    unit: UnitKey,
    cached: Option<Held>,
    assignment: Assignment,
    now: Time,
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
    answer: Option<oneshot::Receiver<DecisionToken>>,
}

impl Lookup {
    pub async fn finish(self) -> Decision {
        let Lookup { search, mut candidate, deadline } = self;
        while let Some(answer) = candidate.answer.take()
            && let Ok(Ok(token)) = timeout_at(deadline, answer).await
        {
            let held = Held { token, confirmed: Some(search.now) };
            candidate = match search.servable(&token) {
                Some(arm) => Candidate { held, arm, answer: None },
                None => search.propose(Some(token)),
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
        unit_id: &str,
        now: Time,
    ) -> Search {
        let scope = live.pin_for(&audience).map_or(0, |arm| live.pin_scope(arm));
        let unit = shared.secrets.unit_key(live.evidence.experiment, scope, unit_id);
        Search {
            shared: shared.clone(),
            live: live.clone(),
            audience,
            context,
            unit,
            cached: shared.units.cache.get(&unit),
            assignment: Assignment::new(live.evidence.experiment, unit_id),
            now,
        }
    }

    /// The decision, if the cache can be trusted with it.
    pub fn in_cache(&self) -> Option<Decision> {
        let held = self.cached.filter(|held| self.shared.units.is_fresh(held, self.now))?;
        Some(self.decision(held, self.servable(&held.token)?))
    }

    /// Asks the map. The call has `items` decisions to make.
    pub fn look_up(self, items: usize) -> Lookup {
        let candidate = match self.cached.map(|held| (held, self.servable(&held.token))) {
            Some((held, Some(arm))) => {
                Candidate { held, arm, answer: self.claim(held.token, self.lapsed(), false) }
            }
            _ => self.propose(self.cached.map(|held| held.token)),
        };
        let deadline = Instant::now() + self.shared.units.patience(items);
        Lookup { search: self, candidate, deadline }
    }

    /// The decision's arm, if this call may be given it.
    fn servable(&self, token: &DecisionToken) -> Option<usize> {
        let is_current = self.live.owns(token) && token.issued > self.lapsed();
        let arm = self.live.position(token.arm);
        arm.filter(|&arm| is_current && self.live.admits(&self.audience, arm))
    }

    /// Decisions issued up to this time no longer hold.
    fn lapsed(&self) -> Time {
        let experiment = &self.live.experiment;
        Time(experiment.generation.0.saturating_sub(1))
            .max(self.now - experiment.settings().sticky_for)
    }

    /// Makes a decision to take the place of `before`, and claims it.
    fn propose(&self, before: Option<DecisionToken>) -> Candidate {
        let replaces = self.lapsed().max(before.map_or(Time(0), |token| token.issued));
        let pick = self.draw(before);
        let issued = self.now.max(Time(replaces.0 + 1));
        let token = self.live.issue(pick, 0, &self.context, issued, self.shared.watermark());
        let held = Held { token, confirmed: None };
        self.shared.units.cache.insert(self.unit, held);
        self.shared.counted(&self.live, self.now);
        Candidate { held, arm: pick.arm, answer: self.claim(token, replaces, true) }
    }

    /// The chance comes from the unit, so that pods that cannot ask each other tend to agree.
    fn draw(&self, before: Option<DecisionToken>) -> Pick {
        let round = before.map_or(self.live.experiment.generation.0, |token| token.issued.0);
        let mut rng = Generator::seed_from_u64(self.assignment.seed(round));
        let (eligible, unit) = (self.audience.as_deref(), Some(&self.assignment));
        let request = Request { eligible, unit, context: &self.context, ..Request::ONE };
        let pick =
            SCRATCH.with_borrow_mut(|scratch| self.live.decide(request, &mut rng, scratch)[0]);
        if pick.cohort != Cohort::Pinned {
            self.live.counters.count(Row::Proposed, pick.arm);
        }
        pick
    }

    fn claim(
        &self,
        token: DecisionToken,
        replaces: Time,
        counts: bool,
    ) -> Option<oneshot::Receiver<DecisionToken>> {
        let sticky_for = self.live.experiment.settings().sticky_for;
        let claim = Claim { counts, ..Claim::new(self.unit, token, sticky_for, replaces) };
        let answer = self.shared.units.claim(claim);
        if answer.is_none() && counts {
            self.shared.inbox.post(Activity::Unsettled(claim));
        }
        answer
    }

    fn decision(&self, Held { token, confirmed }: Held, arm: usize) -> Decision {
        let token = if confirmed.is_some() { token } else { token.provisional_for(self.unit) };
        Decision::new(&self.live, arm, &token, &self.shared.secrets)
    }
}
