//! The decision path. It takes no lock, and touches neither disk nor network.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rand::SeedableRng;

use super::counters::Row;
use super::inbox::Activity;
use super::live::{Audience, Directory, Live};
use super::units::{self, Lookup};
use super::{Engine, Error, Shared};
use crate::bandit::{Cohort, Generator, Method, Notice, Pick, Request, Scratch, Time, limits};
use crate::record::Ticket;
use crate::require;

thread_local! {
    static SCRATCH: RefCell<(Generator, Scratch)> = RefCell::new((Generator::seed_from_u64(rand::random()), Scratch::default()));
}

#[derive(Debug, Clone, PartialEq)]
pub struct Decision {
    pub id: String,
    pub arm: String,
    pub payload: String,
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

impl Engine {
    pub fn decider(&self, size: usize) -> Decider<'_> {
        Decider { shared: &self.0, directory: self.0.directory.load(), now: self.now(), size }
    }
}

impl Decider<'_> {
    /// An experiment that this pod serves.
    pub fn experiment(&self, name: &str) -> Result<&Arc<crate::bandit::Experiment>, Error> {
        Ok(&self.open(name, &[])?.0.experiment)
    }

    /// An empty `unit` is none.
    pub fn choose(
        &self,
        experiment: &str,
        eligible: &[String],
        unit: &str,
    ) -> Result<Choice, Error> {
        let (live, audience) = self.open(experiment, eligible)?;
        let choice = if !unit.is_empty() {
            units::choose(self.shared, live, audience, unit, self.size)
        } else {
            let request = Request { eligible: audience.as_deref(), ..Request::ONE };
            let pick =
                SCRATCH.with_borrow_mut(|(rng, scratch)| live.decide(request, rng, scratch)[0]);
            Ok(Choice::Made(self.serve(live, pick, 0)))
        };
        self.shared.counted(live, self.now);
        choice
    }

    pub fn top_k(
        &self,
        experiment: &str,
        eligible: &[String],
        k: usize,
        method: Method,
    ) -> Result<Vec<Decision>, Error> {
        require!(
            (1..=limits::SLOTS).contains(&k),
            "k is {k}; it must be from 1 to {}",
            limits::SLOTS
        );
        let (live, audience) = self.open(experiment, eligible)?;
        let request = Request { eligible: audience.as_deref(), slots: k, method, unit: None };
        let decisions = SCRATCH.with_borrow_mut(|(rng, scratch)| {
            let picks = live.decide(request, rng, scratch).iter();
            picks.zip(0..).map(|(&pick, slot)| self.serve(live, pick, slot)).collect()
        });
        self.shared.counted(live, self.now);
        Ok(decisions)
    }

    fn open(&self, name: &str, eligible: &[String]) -> Result<(&Arc<Live>, Audience), Error> {
        let live = self.directory.named(name)?;
        if !live.serving {
            return Err(Error::NotFound(format!(
                "experiment {name:?} is not in this pod's experiments file"
            )));
        }
        // Even a call that fails may have counted unknown names.
        let audience =
            live.audience(eligible).inspect_err(|_| self.shared.counted(live, self.now))?;
        Ok((live, audience))
    }

    fn serve(&self, live: &Live, Pick { arm, cohort }: Pick, slot: u8) -> Decision {
        let row = if cohort == Cohort::Pinned { Row::Pinned } else { Row::Slot(slot) };
        live.counters.count(row, arm);
        let ticket = live.issue(arm, slot, row == Row::Pinned, self.now, self.shared.floor());
        self.shared.decision(live, arm, &ticket)
    }
}

impl Live {
    /// An audience is never empty, so neither is the answer.
    pub fn decide<'s>(
        &self,
        request: Request,
        rng: &mut Generator,
        scratch: &'s mut Scratch,
    ) -> &'s [Pick] {
        let waiting = |arm| self.counters.waiting(arm);
        let picks = self.chooser.load().decide(request, waiting, rng, scratch);
        if request.eligible.is_some() && picks.iter().any(|pick| pick.cohort == Cohort::Policy) {
            self.counters.notice(Notice::Restricted, 1);
        }
        picks
    }
}

impl Shared {
    pub(super) fn decision(&self, live: &Live, arm: usize, ticket: &Ticket) -> Decision {
        let arm = &live.experiment.arms()[arm];
        Decision {
            id: self.secrets.sign(ticket),
            arm: arm.name.clone(),
            payload: arm.payload.clone(),
        }
    }

    /// Tells the writer, unless it knows, that an experiment's counters have moved.
    pub(super) fn counted(&self, live: &Arc<Live>, now: Time) {
        if live.counters.mark(now) {
            self.inbox.post(Activity::Counted(live.clone()));
        }
    }

    pub(super) fn floor(&self) -> Time {
        Time(self.floor.load(Relaxed))
    }
}
