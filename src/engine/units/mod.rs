//! One decision for each unit.
//!
//! A call that misses the cache proposes a decision and asks the [`Desk`] to claim it. The first
//! claim wins, on any pod. If the answer is slow the call goes ahead with its proposal, under a
//! provisional id, and the claim is settled later.

mod desk;

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Duration;

use quick_cache::sync::Cache;
use rand::SeedableRng;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use super::counters::Row;
use super::inbox::Activity;
use super::live::{Audience, Live};
use super::report::check_id;
use super::{Choice, Decision, Error, Shared};
use crate::bandit::{self, Assignment, Generator, Scratch, Time};
use crate::record::{Claim, Ticket, UnitKey};
pub use desk::{Desk, UnitMap};

const CACHED_UNITS: usize = 50_000;
const MOST_WAITING_CLAIMS: usize = 10_000;
/// In a fleet another pod may move a unit, so the cache is trusted only this long.
const FRESH_FOR: Duration = Duration::from_secs(1);
const WAIT_FOR_VALKEY: Duration = Duration::from_millis(5);
const WAIT_FOR_DISK: Duration = Duration::from_millis(250);
/// A batch waits this much longer for each of its items.
const WAIT_PER_ITEM: Duration = Duration::from_micros(50);

thread_local! {
    static SCRATCH: RefCell<Scratch> = RefCell::default();
}

pub struct Units {
    cache: Cache<UnitKey, Held>,
    desk: SyncSender<Option<Request>>,
    in_fleet: bool,
    /// False during an outage, when nobody waits for an answer.
    reachable: AtomicBool,
}

#[derive(Clone, Copy)]
struct Held {
    ticket: Ticket,
    /// When the map last confirmed it. `None` for a proposal.
    confirmed: Option<Time>,
}

pub struct Request {
    claim: Claim,
    reply: oneshot::Sender<Ticket>,
}

impl Units {
    /// `None` on the receiver asks the desk to stop.
    pub fn new(in_fleet: bool) -> (Units, Receiver<Option<Request>>) {
        let (desk, requests) = mpsc::sync_channel(MOST_WAITING_CLAIMS);
        (
            Units { cache: Cache::new(CACHED_UNITS), desk, in_fleet, reachable: true.into() },
            requests,
        )
    }

    pub fn set_reachable(&self, reachable: bool) {
        self.reachable.store(reachable, Relaxed);
    }

    pub fn stop(&self) {
        self.set_reachable(false);
        self.desk.send(None).ok();
    }

    fn is_fresh(&self, held: &Held, now: Time) -> bool {
        let recent = |confirmed| (confirmed..confirmed + FRESH_FOR).contains(&now);
        held.confirmed.is_some_and(|confirmed| !self.in_fleet || recent(confirmed))
    }
}

/// Each pin has decisions of its own, so that a unit gets its old arm back afterwards.
pub fn pin_scope(live: &Live, arm: usize) -> u64 {
    let since = live.experiment.pin.as_ref().map_or(0, |(_, since)| since.0);
    live.experiment.arms()[arm].id.0 ^ since
}

/// One call's search for its unit's decision.
pub struct Lookup {
    search: Search,
    held: (Held, usize),
    answer: Option<oneshot::Receiver<Ticket>>,
    deadline: Instant,
}

struct Search {
    shared: Arc<Shared>,
    live: Arc<Live>,
    audience: Audience,
    pin: Option<usize>,
    unit: UnitKey,
    assignment: Assignment,
    now: Time,
}

pub(super) fn choose(
    shared: &Arc<Shared>,
    live: &Arc<Live>,
    audience: Audience,
    unit_id: &str,
    items: usize,
) -> Result<Choice, Error> {
    check_id("unit_id", unit_id)?;
    let pin = live.pin_for(&audience);
    let scope = pin.map_or(0, |arm| pin_scope(live, arm));
    let search = Search {
        unit: shared.secrets.unit_key(live.stream.experiment, scope, unit_id),
        assignment: Assignment::new(live.stream.experiment, unit_id),
        now: shared.clock.now(),
        shared: shared.clone(),
        live: live.clone(),
        audience,
        pin,
    };
    let cached = shared.units.cache.get(&search.unit);
    let (held, answer) = match cached.and_then(|held| Some((held, search.servable(&held.ticket)?)))
    {
        Some(held) if shared.units.is_fresh(&held.0, search.now) => {
            return Ok(Choice::Made(search.decision(held)));
        }
        Some(held) => (held, search.claim(held.0.ticket, search.lapsed(), false)),
        None => search.propose(cached.map(|held| held.ticket)),
    };
    let wait = if shared.units.in_fleet { WAIT_FOR_VALKEY } else { WAIT_FOR_DISK };
    let deadline = Instant::now() + wait + WAIT_PER_ITEM * items as u32;
    Ok(Choice::Pending(Box::new(Lookup { search, held, answer, deadline })))
}

impl Lookup {
    pub async fn finish(self) -> Decision {
        let Lookup { search, mut held, mut answer, deadline } = self;
        while let Some(receiver) = answer
            && let Ok(Ok(ticket)) = timeout_at(deadline, receiver).await
        {
            (held, answer) = match search.servable(&ticket) {
                Some(arm) => ((Held { ticket, confirmed: Some(search.now) }, arm), None),
                None => search.propose(Some(ticket)),
            };
        }
        search.decision(held)
    }
}

impl Search {
    /// The ticket's arm, if this call may be given it.
    fn servable(&self, ticket: &Ticket) -> Option<usize> {
        let current = self.live.owns(ticket) && ticket.issued > self.lapsed();
        self.live
            .position(ticket.arm)
            .filter(|&arm| current && self.live.admits(&self.audience, arm))
    }

    /// Decisions issued up to this time no longer hold.
    fn lapsed(&self) -> Time {
        let experiment = &self.live.experiment;
        Time(experiment.generation.0.saturating_sub(1))
            .max(self.now - experiment.settings().sticky_for)
    }

    /// Makes a decision to take the place of `before`, and claims it.
    fn propose(
        &self,
        before: Option<Ticket>,
    ) -> ((Held, usize), Option<oneshot::Receiver<Ticket>>) {
        let replaces = self.lapsed().max(before.map_or(Time(0), |ticket| ticket.issued));
        let arm = self.pin.unwrap_or_else(|| self.draw(before));
        let issued = self.now.max(Time(replaces.0 + 1));
        let ticket = self.live.issue(arm, 0, self.pin.is_some(), issued, self.shared.floor());
        let held = Held { ticket, confirmed: None };
        self.shared.units.cache.insert(self.unit, held);
        self.shared.counted(&self.live, self.now);
        ((held, arm), self.claim(ticket, replaces, true))
    }

    /// The chance comes from the unit, so that pods that cannot ask each other tend to agree.
    fn draw(&self, before: Option<Ticket>) -> usize {
        let Search { live, audience, .. } = self;
        let round = before.map_or(live.experiment.generation.0, |ticket| ticket.issued.0);
        let mut rng = Generator::seed_from_u64(self.assignment.seed(round));
        let (eligible, unit) = (audience.as_deref(), Some(&self.assignment));
        let request = bandit::Request { eligible, unit, ..bandit::Request::ONE };
        let arm = SCRATCH.with_borrow_mut(|scratch| live.decide(request, &mut rng, scratch)[0].arm);
        live.counters.count(Row::Proposed, arm);
        arm
    }

    fn claim(
        &self,
        ticket: Ticket,
        replaces: Time,
        counts: bool,
    ) -> Option<oneshot::Receiver<Ticket>> {
        let sticky_for = self.live.experiment.settings().sticky_for;
        let claim = Claim { counts, ..Claim::new(self.unit, ticket, sticky_for, replaces) };
        let (reply, answer) = oneshot::channel();
        let units = &self.shared.units;
        if units.reachable.load(Relaxed)
            && units.desk.try_send(Some(Request { claim, reply })).is_ok()
        {
            return Some(answer);
        }
        if counts {
            self.shared.inbox.post(Activity::Claimed(claim));
        }
        None
    }

    fn decision(&self, (held, arm): (Held, usize)) -> Decision {
        let ticket = if held.confirmed.is_some() {
            held.ticket
        } else {
            held.ticket.provisional_for(self.unit)
        };
        self.shared.decision(&self.live, arm, &ticket)
    }
}
