//! What the engine tells operators.

use std::path::PathBuf;
use std::sync::Arc;

use crate::bandit::{Evidence, Experiment, Notice, Tally, Time};
use crate::fleet::PodStatus;

/// Where an edit has taken effect.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Everywhere,
    /// It spreads once Valkey is back.
    ThisPodOnly,
}

pub struct Summary {
    pub experiment: Arc<Experiment>,
    /// False for an experiment that only some other experiments file defines.
    pub serving: bool,
    pub total: Tally,
}

pub struct Reading {
    pub experiment: Arc<Experiment>,
    pub serving: bool,
    /// Whether it is known that no live pod serves it.
    pub is_abandoned: bool,
    /// While the pods' files differ in its arms or weights: the pods that its units wait for.
    pub rollout_waits_for: Vec<String>,
    pub evidence: Evidence,
    /// A few of the names that calls to this pod got wrong, each with its notice.
    pub mistaken_names: Vec<(Notice, String)>,
}

pub struct Status {
    pub started: Time,
    pub experiments: usize,
    pub data_dir: PathBuf,
    pub disk_error: Option<String>,
    pub fleet: Option<FleetStatus>,
}

pub struct FleetStatus {
    /// Without its password.
    pub address: String,
    pub prefix: String,
    /// The cause of the outage, while there is one.
    pub error: Option<String>,
    pub backlog: u64,
    pub dropped: u64,
    pub unverified: u64,
    /// What is wrong with the server, though it works for now.
    pub warning: Option<String>,
    pub pods: Vec<PodStatus>,
}
