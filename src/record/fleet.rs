//! What a pod stores about its place in a fleet.

use std::collections::BTreeMap;
use std::time::Duration;

use super::wire;
use crate::bandit::{Edit, ExperimentId, Time};

/// Between two entries of the log. What goes beyond it is a silence.
const LONGEST_GAP: Duration = Duration::from_mins(1);

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Membership {
    /// Random for each data folder.
    pub pod: u64,
    /// Empty for a lone pod.
    pub prefix: String,
    /// When the fleet was founded, in microseconds on Valkey's clock. This is the fleet's identity.
    /// `None` until the pod has a copy of the fleet's state.
    pub founded: Option<u64>,
    pub last_batch: u64,
}

/// An entry of the fleet's log. Its hash covers all entries up to it, and so tells it from an entry
/// that took the same number after a failover.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Cursor {
    pub entry: u64,
    pub hash: u64,
}

/// How far a copy of the fleet's state has read the log.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Position {
    pub cursor: Cursor,
    /// When the entry was written, by both Valkey's clock and a pod's. It never falls.
    pub time: Time,
    /// For each pod, the last of its batches that the copy holds.
    pub acknowledgements: BTreeMap<u64, Acknowledgement>,
    /// For an entry: what it adds to the acknowledgements before it, in the order of their pods. A
    /// positive step is the next pod's new batches, and a negative one passes over so many pods.
    pub steps: Vec<i64>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Acknowledgement {
    pub batch: u64,
    /// The time of the entry that holds the batch, plus any long silences of the log since.
    pub time: Time,
}

/// An edit that cannot wait for Valkey. It holds at one pod until it can be spread.
#[derive(Debug, Clone, PartialEq)]
pub struct Override {
    pub experiment: ExperimentId,
    /// A pin, or arms to disable.
    edit: Edit,
    pub by: String,
}

impl Membership {
    pub(super) fn to_wire(&self) -> wire::Membership {
        let Membership { pod, prefix, founded, last_batch } = self.clone();
        wire::Membership { pod, prefix, founded, last_batch }
    }

    pub(super) fn from_wire(record: wire::Membership) -> Membership {
        let wire::Membership { pod, prefix, founded, last_batch } = record;
        Membership { pod, prefix, founded, last_batch }
    }
}

impl Acknowledgement {
    /// After the pod's last batch, by the log's own time.
    pub const KEPT_FOR: Duration = Duration::from_hours(6);
}

impl Position {
    /// Takes the next entry's cursor and time, and adds its acknowledgements.
    pub fn advance(&mut self, next: Position) {
        // A pod can read its acknowledgement only while the fleet runs, so a long silence does not age it.
        if let silence @ 1.. = next.time.since(self.time + LONGEST_GAP).as_millis() as u64 {
            self.acknowledgements.values_mut().for_each(|last| last.time.0 += silence);
        }
        (self.cursor, self.time) = (next.cursor, next.time);
        let mut known = self.acknowledgements.values_mut();
        for step in next.steps {
            if step < 0 {
                known.nth(step.unsigned_abs() as usize - 1);
            } else if let Some(last) = known.next() {
                *last = Acknowledgement { batch: last.batch + step as u64, time: next.time };
            }
        }
        self.acknowledgements.extend(next.acknowledgements);
        self.acknowledgements.retain(|_, last| last.time + Acknowledgement::KEPT_FOR >= next.time);
    }

    /// The steps that raise the acknowledgements to these pods' last `batches`.
    pub fn steps_to(&self, batches: &BTreeMap<u64, u64>) -> Vec<i64> {
        let mut steps = Vec::new();
        for (pod, last) in &self.acknowledgements {
            match (batches.get(pod), steps.last_mut()) {
                (Some(batch), _) => steps.push((batch - last.batch) as i64),
                (None, Some(step @ ..0)) => *step -= 1,
                (None, _) => steps.push(-1),
            }
        }
        steps.pop_if(|step| *step < 0);
        steps
    }

    pub(super) fn to_wire(&self) -> wire::Position {
        let acknowledgements = self.acknowledgements.iter().map(|(&pod, last)| {
            wire::Acknowledgement { pod, batch: last.batch, time: last.time.0 }
        });
        wire::Position {
            entry: self.cursor.entry,
            hash: self.cursor.hash,
            time: self.time.0,
            steps: self.steps.clone(),
            acknowledgements: acknowledgements.collect(),
        }
    }

    pub(super) fn from_wire(record: wire::Position) -> Position {
        let acknowledgements = record
            .acknowledgements
            .into_iter()
            .map(|last| (last.pod, Acknowledgement { batch: last.batch, time: Time(last.time) }));
        Position {
            cursor: Cursor { entry: record.entry, hash: record.hash },
            time: Time(record.time),
            steps: record.steps,
            acknowledgements: acknowledgements.collect(),
        }
    }
}

impl Override {
    /// `None` for an edit that can wait.
    pub fn new(experiment: ExperimentId, edit: &Edit, by: &str) -> Option<Override> {
        let is_urgent = matches!(edit, Edit::Pin(_) | Edit::DisableArms(_));
        is_urgent.then(|| Override { experiment, edit: edit.clone(), by: by.into() })
    }

    pub fn edit(&self) -> &Edit {
        &self.edit
    }

    pub(super) fn to_wire(&self) -> wire::Override {
        let (experiment, by) = (self.experiment.0, self.by.clone());
        let mut record = wire::Override { experiment, by, ..Default::default() };
        match &self.edit {
            Edit::Pin(arm) => record.pin = Some(arm.clone()),
            Edit::DisableArms(arms) => record.disable.clone_from(arms),
            _ => unreachable!("an override is a pin or a disable"),
        }
        record
    }

    pub(super) fn from_wire(record: wire::Override) -> Override {
        let edit = record.pin.map_or(Edit::DisableArms(record.disable), Edit::Pin);
        Override { experiment: ExperimentId(record.experiment), edit, by: record.by }
    }
}
