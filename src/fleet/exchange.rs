//! What the writer has asked of the fleet, and what has come of it. This outlives a connection.

use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::protocol::{FileSummary, PodStatus, Renamed, Verdict};
use crate::bandit::{ExperimentId, Generation};
use crate::record::{Cursor, Keyring, ReportId};
use crate::store::Spool;

/// Stands for one request to catch up with the fleet. A later request has a larger one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(pub(super) u64);

#[derive(Default)]
pub struct Exchange {
    /// The last of the pod's batches that Valkey has.
    pub sent: u64,
    /// When Valkey last had all that the pod had taken in.
    pub delivered: Option<Instant>,
    /// The reports that Valkey did not count, and why.
    pub overruled: HashMap<ReportId, Verdict>,
    /// What was given up on: reports too old for Valkey to judge, and batches that it lost.
    pub dropped: u64,
    /// Rewards and units that were counted though Valkey could not rule out that they had been before.
    pub unverified: u64,

    /// The last request to catch up, and the last that has been met.
    pub asked: Ticket,
    pub caught_up: Ticket,
    pub wants_pods: bool,
    pub pods: Vec<PodStatus>,
    /// When the last heartbeat was answered, and how far behind the slowest pod was then.
    pub slowest: Option<(Instant, Duration)>,
    pub warning: Option<String>,

    pub file: FileSummary,
    /// Whether Valkey has yet to be told of it.
    pub is_file_new: bool,
    /// The one that is to replace the fleet's.
    pub keyring: Option<Keyring>,
    /// Valkey must have these before any of the pod's claims.
    pub renamed: Vec<Renamed>,
    /// Experiments whose units Valkey has yet to be told to free.
    pub deleted: Vec<(ExperimentId, Generation)>,

    pub edit: EditState,
    pub wants_to_leave: bool,
}

#[derive(Default)]
pub enum EditState {
    #[default]
    None,
    /// Planned at this cursor, and not yet on its way.
    Queued(Cursor, Spool),
    Uploading,
    /// `Ok(false)` if another edit got in first.
    Done(Result<bool, String>),
}
