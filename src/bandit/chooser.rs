//! A decision, and all that it reads. The server and the simulator both decide here.

mod probability;

use std::sync::Arc;

use rand::RngExt;

use super::context::Context;
use super::control::Controls;
use super::policy::{FittedModel, PersonalRule, Rule};
use super::sampling::{Among, Generator, Scores, position};
use super::{Assignment, Experiment, Strata};

/// How several slots are filled (Komiyama, Honda and Nakagawa 2015).
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    /// The k largest draws, in order
    #[default]
    MpTs,
    /// The k - 1 best means, then the largest draw among the rest
    ImpTs,
}

/// What one call asks for. An arm is a position in the experiment.
#[derive(Debug, Clone, Copy)]
pub struct Request<'a> {
    /// Enabled arms, sorted and distinct. `None` is all the enabled ones.
    pub eligible: Option<&'a [usize]>,
    /// How many arms to pick.
    pub slots: usize,
    pub method: Method,
    /// Under `split`, this alone decides the first slot.
    pub unit: Option<&'a Assignment>,
    /// With the audience's code, if `eligible` is given.
    pub context: &'a Context,
}

impl Request<'_> {
    /// One arm out of all, for no unit.
    pub const ONE: Request<'static> = Request {
        eligible: None,
        slots: 1,
        method: Method::MpTs,
        unit: None,
        context: &Context::NONE,
    };
}

/// Why an arm was served. A pinned decision is no trial.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cohort {
    Policy,
    Holdout,
    Pinned,
}

/// One slot of a decision.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Pick {
    pub arm: usize,
    pub cohort: Cohort,
    pub strata: Strata,
}

impl Pick {
    fn new(arm: usize, cohort: Cohort) -> Pick {
        Pick { arm, cohort, strata: Strata::default() }
    }
}

/// Memory that one decision leaves to the next, so that none allocates.
#[derive(Debug, Default)]
pub struct Scratch {
    pub(super) scores: Scores,
    /// The arms picked so far, as indices into the eligible ones.
    ranking: Vec<usize>,
    picks: Vec<Pick>,
    personal: PersonalRule,
}

/// The figures that one call is decided by.
struct Figures<'a> {
    rule: &'a Rule,
    means: &'a [f64],
    /// The eligible arms, as `rule` and `means` number them.
    among: Among<'a>,
    /// The position in the experiment of each arm that they have.
    positions: Among<'a>,
}

/// A policy with what it has learned so far.
#[derive(Debug, Clone)]
pub struct Chooser {
    rule: Rule,
    /// Each arm's expected score.
    means: Vec<f64>,
    /// `None` if all are.
    enabled: Option<Arc<[usize]>>,
    floor: f64,
    /// The pinned arm, unless it is disabled.
    pin: Option<usize>,
    pub(super) controls: Option<Box<Controls>>,
}

impl Chooser {
    pub(super) fn new(experiment: &Experiment) -> Chooser {
        let arms = experiment.arms();
        let enabled = (0..arms.len()).filter(|&arm| experiment.is_enabled(&arms[arm]));
        let pinned = experiment.pin.as_ref().map(|(name, _)| name);
        Chooser {
            pin: enabled.clone().find(|&arm| Some(&arms[arm].name) == pinned),
            rule: Rule::new(experiment),
            means: vec![0.0; arms.len()],
            enabled: (!experiment.disabled.is_empty()).then(|| enabled.collect()),
            floor: experiment.settings().floor,
            controls: Controls::new(experiment).map(Box::new),
        }
    }

    pub(super) fn learn(&mut self, arm: usize, fitted: &FittedModel) {
        self.means[arm] = self.rule.learn(arm, fitted);
    }

    /// The pinned arm, if a call with these eligible arms is given it.
    pub fn pin(&self, eligible: Among) -> Option<usize> {
        self.pin.filter(|pin| eligible.is_none_or(|arms| arms.binary_search(pin).is_ok()))
    }

    /// The chance that a call is held out, if it may have the first arm and no pin overrides that.
    fn holdout(&self) -> f64 {
        self.controls.as_ref().map_or(0.0, |controls| controls.holdout())
    }

    /// In the rest of those calls, the chance that a guardrail serves the first arm in the place of
    /// `arm`. In a ranking it does so in only one slot, which is drawn at random.
    pub(super) fn control_share(&self, arm: usize) -> f64 {
        self.controls.as_ref().map_or(0.0, |controls| controls.control_share(arm))
    }

    /// Picks distinct arms, best first: as many as there are slots, or all that are eligible.
    ///
    /// `waiting` counts an arm's decisions since this chooser was made.
    pub fn decide<'s>(
        &self,
        request: Request,
        waiting: impl Fn(usize) -> u64,
        rng: &mut Generator,
        scratch: &'s mut Scratch,
    ) -> &'s [Pick] {
        let among = request.eligible.or(self.enabled.as_deref());
        let pin = self.pin(request.eligible);
        scratch.picks.clear();
        let count = among.map_or(self.means.len(), <[_]>::len);
        let has_first_arm = || pin.is_none() && count > 0 && position(among, 0) == 0;
        let controls = self.controls.as_deref().filter(|_| has_first_arm());
        if let Some(controls) = controls.filter(|it| it.holds_out(request.unit, rng)) {
            let arms = (0..count.min(request.slots)).map(|index| position(among, index));
            scratch.picks.extend(arms.map(|arm| controls.held_out(arm)));
            return &scratch.picks;
        }
        if let Some(arm) = pin {
            scratch.picks.push(Pick::new(arm, Cohort::Pinned));
        } else if let (Rule::Split(split), Some(unit)) = (&self.rule, request.unit) {
            let arm = split.assign(unit, among, self.floor);
            scratch.picks.push(Pick::new(arm, Cohort::Policy));
        }
        if scratch.picks.len() < request.slots {
            self.rank(request, among, waiting, rng, scratch);
            let first = scratch.picks.first().map(|pick| pick.arm);
            let arms = scratch.ranking.iter().map(|&index| position(among, index));
            let rest = arms.filter(|arm| Some(*arm) != first);
            scratch.picks.extend(rest.map(|arm| Pick::new(arm, Cohort::Policy)));
            scratch.picks.truncate(request.slots);
        }
        if let Some(controls) = controls {
            controls.draw(&mut scratch.picks, among, count, rng);
        }
        &scratch.picks
    }

    fn figures<'a>(
        &'a self,
        context: &Context,
        among: Among<'a>,
        personal: &'a mut PersonalRule,
    ) -> Figures<'a> {
        match self.rule.for_visitor(context, among, personal) {
            Some((rule, means)) => Figures { rule, means, among: None, positions: among },
            None => Figures { rule: &self.rule, means: &self.means, among, positions: None },
        }
    }

    /// Leaves the policy's ranking in `scratch`.
    fn rank(
        &self,
        request: Request,
        among: Among,
        waiting: impl Fn(usize) -> u64,
        rng: &mut Generator,
        Scratch { scores, ranking, personal, .. }: &mut Scratch,
    ) {
        ranking.clear();
        let count = among.map_or(self.means.len(), <[_]>::len);
        let slots = request.slots.min(count);
        if slots == 0 {
            return;
        }
        let Figures { rule, means, among, positions } =
            self.figures(request.context, among, personal);
        let waiting = |arm| waiting(position(positions, arm));
        if self.floor > 0.0 && rng.random::<f64>() < self.floor * count as f64 {
            ranking.push(rng.random_range(0..count));
        }
        if request.method == Method::ImpTs && ranking.len() + 1 < slots {
            scores.set((0..count).map(|index| means[position(among, index)]));
            fill(ranking, slots - 1, rng, scores);
        }
        if ranking.len() < slots {
            rule.score(among, means, waiting, rng, scores);
            let taken = ranking.len();
            fill(ranking, slots, rng, scores);
            if let Rule::Auto(draws) = rule
                && draws.correct_for_batch(&ranking[taken..], among, means, waiting, scores)
            {
                ranking.truncate(taken);
                fill(ranking, slots, rng, scores);
            }
        }
    }
}

/// Brings `ranking` to `slots` entries with the largest scores that it lacks.
fn fill(ranking: &mut Vec<usize>, slots: usize, rng: &mut Generator, scores: &mut Scores) {
    if slots == 1 {
        return ranking.push(scores.best(rng));
    }
    let taken = ranking.len();
    for &index in scores.top(slots, rng) {
        if ranking.len() < slots && !ranking[..taken].contains(&index) {
            ranking.push(index);
        }
    }
}
