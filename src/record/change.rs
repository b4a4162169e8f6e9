//! The entries of a pod's journal.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Events, Page, StoredEvidence, Stream, UnitReport, experiment};
use crate::bandit::{Edit, Experiment, ExperimentId, Generation, Time};

/// One step of a pod's state. Replaying them from a checkpoint gives the same state again.
#[derive(Debug, Serialize, Deserialize)]
pub enum Change {
    Events(Events),
    /// A lone pod's edit. A fleet's edits come as pages.
    Edit(Base<'static>),
    /// Frees what has expired.
    Tidy,
    Keyring(Keyring),
    /// Puts the oldest unsent events into the next parcel.
    Seal,
    /// Valkey has the parcels up to this number, by this page.
    Sent {
        parcel: u64,
        page: u64,
    },
    Page(Page),
    /// Puts reports at the back of the queue for a look-up.
    Defer(Vec<UnitReport>),
    /// Takes so many from the front of that queue.
    Undefer(usize),
    /// The edits that hold at this pod until Valkey is back.
    Emergencies(Vec<(ExperimentId, Emergency)>),
}

/// The latest word on one experiment.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Revision {
    pub id: ExperimentId,
    /// Grows with each edit of this experiment.
    pub edited: Time,
    pub generation: Generation,
    /// `None` once deleted.
    #[serde(with = "experiment::optional")]
    pub experiment: Option<Arc<Experiment>>,
}

/// Experiments and evidence: all that there are, or those that an edit brings.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Base<'a> {
    pub revisions: Vec<Revision>,
    pub evidence: Vec<(Stream, StoredEvidence<'a>)>,
}

/// The key that units are hashed with, wrapped under each secret, by that secret's fingerprint.
pub type Keyring = BTreeMap<[u8; 16], [u8; 32]>;

/// For each pod that has lately added to the log: its last parcel there, and on which page.
pub type Receipts = BTreeMap<u64, (u64, u64)>;

/// Which fleet a pod's copy is of. Both are times on Valkey's clock, in microseconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lineage {
    pub founded: u64,
    /// When the fleet was founded or last restored from a pod's copy.
    pub epoch: u64,
}

/// A place in the fleet's log. The token tells a page from one that took its number after a failover.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    pub page: u64,
    pub token: u64,
}

/// An edit that cannot wait for Valkey.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Emergency {
    Pin(String),
    Disable(Vec<String>),
}

impl Emergency {
    pub fn of(edit: &Edit) -> Option<Emergency> {
        match edit {
            Edit::Pin(arm) => Some(Emergency::Pin(arm.clone())),
            Edit::DisableArms(arms) => Some(Emergency::Disable(arms.clone())),
            _ => None,
        }
    }

    pub fn edit(&self) -> Edit {
        match self {
            Emergency::Pin(arm) => Edit::Pin(arm.clone()),
            Emergency::Disable(arms) => Edit::DisableArms(arms.clone()),
        }
    }
}
