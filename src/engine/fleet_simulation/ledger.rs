//! A plain model of what must be counted, and of what the faults so far may cost.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::events::Message;
use crate::bandit::{ArmEvidence, Evidence, Measures, Tally};
use crate::engine::Reading;

/// A pod, and which of its disks.
pub type Disk = (usize, u32);

/// One number of an experiment's evidence.
#[derive(Clone, Copy)]
pub struct Figure {
    pub experiment: &'static str,
    pub name: &'static str,
    pub read: fn(&Evidence) -> f64,
}

/// Something that adds to some figures once, however often it is done.
pub struct Deed {
    pub adds: Vec<(Figure, f64)>,
    pub attempts: Vec<Attempt>,
    pub is_unit: bool,
}

pub struct Attempt {
    pub disk: Disk,
    /// How many faults had come before it.
    pub after: usize,
    pub promise: Promise,
    /// For a report by unit: the deed that gave the unit its decision.
    pub needs: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Promise {
    /// It was refused or never answered, and may count or not.
    None,
    /// Its unit was unknown, and it counts only if no process ends.
    Refused,
    /// As for a decision.
    InMemory,
    OnDisk,
    InValkey,
}

#[derive(Debug, PartialEq)]
enum Fault {
    Killed(Disk),
    DiskLost(Disk),
    /// With the pairs of a pod's disk and another whose batches it had all read.
    DataLost(Vec<(Disk, Disk)>),
}

#[derive(Default)]
pub struct Ledger {
    /// By any name that tells one from another.
    pub deeds: BTreeMap<String, Deed>,
    /// The reports so far, so that they can be sent again, and the decisions.
    pub messages: Vec<Rc<Message>>,
    pub decisions: Vec<(&'static str, String, String)>,
    pub has_one_fault: bool,
    /// Whether some pod was away, or Valkey's clock wrong, just after Valkey had lost data.
    pub was_restore_hindered: bool,
    /// Whether so much time has passed that pods have forgotten what they sent.
    pub has_time_skipped: bool,
    pub has_process_ended: bool,
    faults: Vec<Fault>,
    /// Each disk's name in the fleet, and its last batch.
    pub last_batches: BTreeMap<Disk, (u64, u64)>,
    /// What the pods have counted, in `status` and their metrics.
    pub dropped: u64,
    pub unverified: u64,
}

impl Ledger {
    /// Returns the attempt's number.
    pub fn attempt(
        &mut self,
        deed: &str,
        adds: &[(Figure, f64)],
        disk: Disk,
        promise: Promise,
    ) -> usize {
        let new = || Deed { adds: adds.to_vec(), attempts: Vec::new(), is_unit: false };
        let attempts = &mut self.deeds.entry(deed.to_owned()).or_insert_with(new).attempts;
        attempts.push(Attempt { disk, after: self.faults.len(), promise, needs: None });
        attempts.len() - 1
    }

    pub fn note_kill(&mut self, disk: Disk) {
        self.has_process_ended = true;
        self.faults.push(Fault::Killed(disk));
    }

    pub fn note_lost_disk(&mut self, disk: Disk) {
        self.faults.push(Fault::DiskLost(disk));
    }

    pub fn note_lost_data(&mut self, witnesses: Vec<(Disk, Disk)>) {
        self.faults.push(Fault::DataLost(witnesses));
    }

    pub fn check(&self, readings: &[BTreeMap<String, Reading>]) {
        let shown: Vec<_> =
            readings.iter().map(|all| Vec::from_iter(all.iter().map(figures))).collect();
        for (pod, figures) in shown.iter().enumerate() {
            assert_eq!(figures, &shown[0], "pod {pod} and the first show different figures");
        }

        let mut bounds = BTreeMap::new();
        for deed in self.deeds.values() {
            let (fewest, most) = self.times(deed);
            for (figure, amount) in &deed.adds {
                let key = (figure.experiment, figure.name);
                let (_, low, high) = bounds.entry(key).or_insert((figure.read, 0.0, 0.0));
                *low += f64::min(fewest * amount, most * amount);
                *high += f64::max(fewest * amount, most * amount);
            }
        }
        for ((experiment, name), (read, low, high)) in bounds {
            let shown = readings[0].get(experiment).map_or(0.0, |it| read(&it.evidence));
            let Ledger { dropped, unverified, faults, .. } = self;
            assert!(
                (low..=high).contains(&shown),
                "{experiment} has {shown} {name}, not {low} to {high}; {dropped} dropped, {unverified} unverified, after {faults:?}"
            );
        }
    }

    /// The fewest and the most times that a deed may have been counted.
    fn times(&self, deed: &Deed) -> (f64, f64) {
        // Only one of a unit's visits brings its trial, and that may be any of them.
        let is_visit = deed.attempts.iter().all(|it| it.promise == Promise::InMemory);
        let kept = deed.attempts.iter().filter(|attempt| self.is_kept(attempt)).count();
        let is_kept = if is_visit { kept == deed.attempts.len() } else { kept > 0 };
        let forgotten = deed.attempts.iter().filter(|it| self.may_be_forgotten(it)).count();
        // A report by a provisional id brings a forgotten unit back, without a visit.
        let limit = if deed.is_unit { usize::MAX } else { deed.attempts.len() };
        (f64::from(is_kept), (1 + forgotten).min(limit) as f64)
    }

    /// Whether the attempt must be in the totals. It need not be if every copy of it was destroyed,
    /// or if some pod was away when Valkey lost data, and the loss has been counted.
    fn is_kept(&self, &Attempt { disk, after, promise, ref needs }: &Attempt) -> bool {
        let later = &self.faults[after..];
        let (is_killed, is_lost) =
            (later.contains(&Fault::Killed(disk)), later.contains(&Fault::DiskLost(disk)));
        let survives = |reader: &Disk| {
            !later.iter().any(|it| [Fault::Killed(*reader), Fault::DiskLost(*reader)].contains(it))
        };
        let is_unwitnessed = |fault: &Fault| matches!(fault, Fault::DataLost(pairs) if !pairs.iter().any(|(reader, writer)| *writer == disk && survives(reader)));
        let is_destroyed = match promise {
            Promise::None => true,
            Promise::Refused => {
                self.has_process_ended || self.has_time_skipped || self.losses(0) > 0
            }
            Promise::InMemory => is_killed || is_lost,
            Promise::OnDisk => is_lost,
            Promise::InValkey => is_lost && later.iter().any(is_unwitnessed),
        };
        let is_orphan = promise != Promise::InValkey
            && needs.as_ref().is_some_and(|unit| {
                self.has_time_skipped || !self.is_kept(&self.deeds[unit].attempts[0])
            });
        let may_drop = !self.has_one_fault
            && (self.was_restore_hindered || self.has_time_skipped || self.losses(0) > 1);
        let is_dropped = may_drop && self.losses(after) > 0 && self.dropped > 0;
        !(is_destroyed || is_orphan || is_dropped)
    }

    /// Whether nobody can tell Valkey again that the attempt was counted, so that a retry counts too.
    /// The pods must have said that they could not rule that out.
    fn may_be_forgotten(&self, &Attempt { disk, after, .. }: &Attempt) -> bool {
        let later = &self.faults[after..];
        let is_gone =
            later.iter().any(|it| [Fault::Killed(disk), Fault::DiskLost(disk)].contains(it));
        self.losses(after) > 0 && (is_gone || self.has_time_skipped) && self.unverified > 0
    }

    /// How often Valkey has lost data since there had been so many faults.
    fn losses(&self, after: usize) -> usize {
        self.faults[after..].iter().filter(|it| matches!(it, Fault::DataLost(_))).count()
    }
}

/// All that pods must agree on. The buckets may differ, as each pod merges them in its own time.
fn figures((name, reading): (&String, &Reading)) -> String {
    let Reading { experiment, evidence, .. } = reading;
    let short = |it: Tally| (it.decisions, it.rewards, it.sum.hi(), it.squares.hi());
    let arms = evidence.arms.iter().filter(|(_, arm)| !arm.total().is_empty());
    let arms = Vec::from_iter(arms.map(|(id, arm)| (id.0 % 1000, short(arm.total()))));
    let lags = Vec::from_iter(
        evidence.lags.iter().filter(|(_, count)| **count > 0).map(|(bin, count)| (bin.0, count)),
    );
    let Measures { cohorts, metrics, compared } = &evidence.measures;
    let measures = (cohorts.values().map(ArmEvidence::total))
        .chain(metrics.values().map(Evidence::total))
        .chain(compared.values().copied());
    let measures = Vec::from_iter(measures.filter(|it| !it.is_empty()).map(short));
    let names = BTreeSet::from_iter(experiment.arms().iter().map(|arm| &arm.name));
    let state = (
        experiment.generation.0,
        &experiment.pin,
        &experiment.disabled,
        experiment.settings().window,
    );
    format!(
        "{name}: {names:?} {state:?} {arms:?} freed {:?} lags {lags:?} {measures:?}",
        short(evidence.freed)
    )
}
