//! The decision path. It takes no lock, and touches neither disk nor network.

use std::cell::RefCell;
use std::sync::Arc;

use rand::SeedableRng;

use super::attributes::{self, Sent};
use super::counters::Row;
use super::decision::Decision;
use super::identity::Unit;
use super::live::{Audience, Directory, Live};
use super::report::check_id;
use super::sticky::{Lookup, Search};
use crate::bandit::context::Context;
use crate::bandit::{Cohort, Experiment, Generator, Method, Pick, Request, Scratch, Time, limits};
use crate::engine::error::Error;
use crate::engine::shared::Shared;
use crate::event_log::{Decided, Draw, Event};
use crate::require;

thread_local! {
    static CHANCE: RefCell<(Generator, Scratch)> =
        RefCell::new((Generator::seed_from_u64(rand::random()), Scratch::default()));
}

#[cfg(test)]
pub fn seed_this_thread(seed: u64) {
    CHANCE.set((Generator::seed_from_u64(seed), Scratch::default()));
}

/// What every call for a decision says.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub experiment: &'a str,
    /// Empty for all the arms.
    pub eligible: &'a [String],
    pub attributes: &'a Sent,
}

/// A decision, or the look-up that a unit's decision waits for.
pub enum Choice {
    Made(Decision),
    Pending(Box<Lookup>),
}

impl Choice {
    pub async fn made(self) -> Decision {
        match self {
            Choice::Made(decision) => decision,
            Choice::Pending(lookup) => lookup.finish().await,
        }
    }
}

/// Makes the decisions of one call, which share one reading of the clock and of the experiments.
pub struct Decider<'a> {
    shared: &'a Arc<Shared>,
    directory: arc_swap::Guard<Arc<Directory>>,
    now: Time,
    /// How many decisions the call asks for.
    size: usize,
}

impl Decider<'_> {
    pub(in crate::engine) fn new(shared: &Arc<Shared>, size: usize) -> Decider<'_> {
        Decider { shared, directory: shared.directory.load(), now: shared.clock.now(), size }
    }

    pub fn choose(&self, call: Call, unit: Unit) -> Result<Choice, Error> {
        check_id("unit_id", unit.id)?;
        check_id("previous_unit_id", unit.previous)?;
        require!(
            !unit.id.is_empty() || unit.previous.is_empty(),
            "previous_unit_id needs a unit_id"
        );
        let (live, audience) = self.open(call)?;
        let context = &live.context(call.attributes, &audience);
        let choice = if unit.id.is_empty() {
            let request = Request { eligible: audience.as_deref(), context, ..Request::ONE };
            let (pick, draw) = CHANCE.with_borrow_mut(|(rng, scratch)| {
                let (picks, draw) = live.decide(request, self.is_logged(), rng, scratch);
                (picks[0], draw)
            });
            live.note_texts(context, call.attributes);
            Choice::Made(self.serve(live, (pick, 0), context, call, draw))
        } else {
            let search = Search::new(self.shared, live, audience, *context, unit, self.now);
            match search.in_cache() {
                Some(decision) => Choice::Made(decision),
                None => {
                    live.note_texts(context, call.attributes);
                    Choice::Pending(Box::new(search.look_up(self.size, call.attributes, unit.id)))
                }
            }
        };
        self.shared.counted(live, self.now);
        Ok(choice)
    }

    pub fn top_k(&self, call: Call, k: usize, method: Method) -> Result<Vec<Decision>, Error> {
        require!(
            (1..=limits::SLOTS).contains(&k),
            "k is {k}; it must be from 1 to {}",
            limits::SLOTS
        );
        let (live, audience) = self.open(call)?;
        let (eligible, context) = (audience.as_deref(), &live.context(call.attributes, &audience));
        live.note_texts(context, call.attributes);
        let request = Request { eligible, slots: k, method, unit: None, context };
        let decisions = CHANCE.with_borrow_mut(|(rng, scratch)| {
            let (picks, mut draw) = live.decide(request, self.is_logged(), rng, scratch);
            let slots = picks.iter().copied().zip(0..);
            slots.map(|slot| self.serve(live, slot, context, call, draw.take())).collect()
        });
        self.shared.counted(live, self.now);
        Ok(decisions)
    }

    /// The experiment, if this pod serves it.
    pub fn experiment(&self, name: &str) -> Result<&Arc<Experiment>, Error> {
        Ok(&self.directory.served(name)?.experiment)
    }

    /// The experiments that this pod serves, in no order.
    pub fn experiments(&self) -> impl Iterator<Item = &Arc<Experiment>> {
        self.directory.by_id.values().filter(|live| live.serving).map(|live| &live.experiment)
    }

    fn open(&self, call: Call) -> Result<(&Arc<Live>, Audience), Error> {
        let live = self.directory.served(call.experiment)?;
        // Even a call that fails may have counted unknown names.
        let audience =
            live.audience(call.eligible).inspect_err(|_| self.shared.counted(live, self.now))?;
        Ok((live, audience))
    }

    fn is_logged(&self) -> bool {
        self.shared.event_log.is_some()
    }

    fn serve(
        &self,
        live: &Live,
        (pick, slot): (Pick, u8),
        context: &Context,
        call: Call,
        draw: Option<Draw>,
    ) -> Decision {
        let token = live.issue(pick, slot, context, self.now, self.shared.watermark());
        match (pick.cohort, token.counts_when_seen) {
            (Cohort::Pinned, false) => live.counters.count(Row::Pinned, pick.arm),
            (Cohort::Pinned, true) => {}
            (_, false) => live.counters.count(Row::Slot(slot), pick.arm),
            (_, true) => live.counters.count(Row::Proposed, pick.arm),
        }
        if let Some(strata) = &live.counters.strata {
            strata.count(pick);
        }
        if !context.is_empty() && pick.cohort != Cohort::Pinned && !token.counts_when_seen {
            let (arm, serial) = (token.arm, token.serial.number);
            live.counters.contexts.update(|counts| counts.count(context, arm, slot, serial));
        }
        if let Some(log) = &self.shared.event_log {
            let attributes =
                attributes::texts(&live.experiment.settings().context, call.attributes);
            let decided = Decided::new(&live.experiment, token, Some(pick.arm));
            log.send(Event::Decided(Decided { draw, attributes, ..decided }));
        }
        Decision::new(live, pick.arm, &token, &self.shared.secrets)
    }
}
