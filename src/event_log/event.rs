//! What waits in the event log's queue.

use std::sync::Arc;

use crate::bandit::sampling::positions;
use crate::bandit::{Chooser, Experiment, Generator, Memo, Method, Pick, Request, Scratch};
use crate::record::{DecisionToken, Report};

/// About what a chooser holds for each arm.
const CHOOSER_BYTES_PER_ARM: usize = 150;

pub enum Event {
    Decided(Decided),
    /// A decision for a unit. It is one only if no other came first, and is kept until that is known.
    Proposed(Decided),
    /// A unit's decision counts. What was proposed has more to say of it, if that is still at hand.
    Won(Decided),
    Reported(Reported),
}

pub struct Decided {
    pub experiment: Arc<Experiment>,
    pub token: DecisionToken,
    /// Its arm's position in the experiment, unless it has been removed.
    pub arm: Option<usize>,
    /// Only the first slot has one.
    pub draw: Option<Draw>,
    /// The text of each of the experiment's attributes, if it was sent.
    pub attributes: Vec<Option<Box<str>>>,
    pub unit_id: Option<Box<str>>,
    /// Valkey has yet to say whether it counts.
    pub is_queued: bool,
}

/// A reward or a sighting that has counted.
pub struct Reported {
    /// `None` if this pod has yet to hear of it.
    pub experiment: Option<Arc<Experiment>>,
    pub report: Report,
    pub arm: Option<usize>,
    pub names: Names,
    /// Valkey has yet to say whether it counts.
    pub is_queued: bool,
}

/// The texts of a request, of which a [`Report`] keeps only hashes.
#[derive(Debug, Clone, Default)]
pub struct Names {
    /// `None` if it is not known, as after a restart.
    pub event_id: Option<Box<str>>,
    pub unit_id: Option<Box<str>>,
}

/// All that one call's chances depend on. The call decides through it, so the two cannot differ.
pub struct Draw {
    chooser: Arc<Chooser>,
    /// The arms that have any decisions waiting, in order, and how many.
    waiting: Vec<(usize, u64)>,
    eligible: Option<Box<[usize]>>,
    slots: usize,
    method: Method,
    arms: usize,
    /// What the call was given in its first slot.
    first: usize,
}

impl Draw {
    pub fn decide<'s>(
        chooser: Arc<Chooser>,
        arms: usize,
        request: Request,
        waiting: impl Fn(usize) -> u64,
        rng: &mut Generator,
        scratch: &'s mut Scratch,
    ) -> (Draw, &'s [Pick]) {
        let Request { eligible, slots, method, .. } = request;
        let counts = positions(eligible, arms).map(|it| (it, waiting(it)));
        let waiting = counts.filter(|(_, count)| *count > 0).collect();
        let eligible = eligible.map(Box::from);
        let mut draw = Draw { chooser, waiting, eligible, slots, method, arms, first: 0 };
        let picks = draw.chooser.decide(request, |arm| draw.waiting(arm), rng, scratch);
        draw.first = picks[0].arm;
        (draw, picks)
    }

    /// The chance that the call had of its first arm.
    pub(super) fn probability(&self, token: &DecisionToken, memo: &mut Memo) -> f64 {
        let Draw { slots, method, .. } = *self;
        let (eligible, context) = (self.eligible.as_deref(), &token.context);
        let request = Request { eligible, slots, method, context, unit: None };
        self.chooser.probability(self.first, request, |arm| self.waiting(arm), memo)
    }

    fn bytes(&self) -> usize {
        let lists =
            size_of_val(&self.waiting[..]) + self.eligible.as_deref().map_or(0, size_of_val);
        // Calls share a chooser, so only one that alone holds it, beside its publisher, pays for it.
        let is_alone = Arc::strong_count(&self.chooser) <= 2;
        lists + if is_alone { self.arms * CHOOSER_BYTES_PER_ARM } else { 0 }
    }

    fn waiting(&self, arm: usize) -> u64 {
        let found = self.waiting.binary_search_by_key(&arm, |(arm, _)| *arm);
        found.map_or(0, |index| self.waiting[index].1)
    }
}

impl Decided {
    /// With nothing but what its token says.
    pub fn new(experiment: &Arc<Experiment>, token: DecisionToken, arm: Option<usize>) -> Decided {
        let (experiment, attributes) = (experiment.clone(), Vec::new());
        Decided { experiment, token, arm, draw: None, attributes, unit_id: None, is_queued: false }
    }
}

impl Event {
    /// About the memory that it holds.
    pub(super) fn bytes(&self) -> usize {
        let text = |text: &Option<Box<str>>| 16 + text.as_deref().map_or(0, str::len);
        let held = match self {
            Event::Decided(it) | Event::Proposed(it) | Event::Won(it) => {
                let texts: usize = it.attributes.iter().chain([&it.unit_id]).map(text).sum();
                texts + it.draw.as_ref().map_or(0, Draw::bytes)
            }
            Event::Reported(it) => text(&it.names.event_id) + text(&it.names.unit_id),
        };
        size_of::<Event>() + held
    }
}
