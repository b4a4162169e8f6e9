//! The decision path. It takes no lock, and touches neither disk nor network.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::counters::Row;
use super::inbox::Activity;
use super::live::{Audience, Directory, Live};
use super::units::{self, Lookup};
use super::{Engine, Error, Shared};
use crate::bandit::{Chance, Method, Notice, Time, limits};
use crate::record::Ticket;
use crate::require;

thread_local! {
    static SCRATCH: RefCell<(Chance, Vec<usize>)> = RefCell::new((Chance::seeded(rand::random()), Vec::new()));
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
        } else if let Some(arm) = live.pin_for(&audience) {
            Ok(Choice::Made(self.serve(live, arm, Row::Pinned)))
        } else {
            let arm = SCRATCH.with_borrow_mut(|(chance, arms)| {
                live.draw(&audience, 1, Method::MpTs, chance, arms);
                arms[0]
            });
            Ok(Choice::Made(self.serve(live, arm, Row::Slot(0))))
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
        let pin = live.pin_for(&audience);
        let decisions = SCRATCH.with_borrow_mut(|(chance, arms)| {
            live.draw(&audience, k, method, chance, arms);
            if let Some(pin) = pin {
                arms.retain(|&arm| arm != pin);
                arms.insert(0, pin);
                arms.truncate(k);
            }
            let row = |arm, slot| if Some(arm) == pin { Row::Pinned } else { Row::Slot(slot) };
            arms.iter().zip(0..).map(|(&arm, slot)| self.serve(live, arm, row(arm, slot))).collect()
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

    fn serve(&self, live: &Live, arm: usize, row: Row) -> Decision {
        live.counters.count(row, arm);
        let slot = if let Row::Slot(slot) = row { slot } else { 0 };
        let ticket = live.issue(arm, slot, row == Row::Pinned, self.now, self.shared.floor());
        self.shared.decision(live, arm, &ticket)
    }
}

impl Live {
    /// Asks the policy. An audience is never empty, so neither is `arms`.
    pub fn draw(
        &self,
        audience: &Audience,
        k: usize,
        method: Method,
        chance: &mut Chance,
        arms: &mut Vec<usize>,
    ) {
        let waiting = |arm| self.counters.waiting(arm);
        self.chooser.load().choose(audience.as_deref(), k, method, waiting, chance, arms);
        if audience.is_some() {
            self.counters.notice(Notice::Restricted, 1);
        }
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
