//! What the writer has asked of the fleet, and what has come of it. This outlives a connection.

use foldhash::HashMap;

use super::protocol::{PodStatus, Verdict};
use crate::record::{Cursor, ReportId};
use crate::store::Spool;

/// Stands for one request to catch up with the fleet. A later request has a larger one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(pub(super) u64);

#[derive(Default)]
pub struct Exchange {
    /// The last of the pod's batches that Valkey has.
    pub sent: u64,
    /// The reports that Valkey did not count, and why.
    pub overruled: HashMap<ReportId, Verdict>,
    /// What was given up on: reports too old for Valkey to judge, and batches that it lost.
    pub dropped: u64,

    /// The last request to catch up, and the last that has been met.
    pub asked: Ticket,
    pub caught_up: Ticket,
    pub wants_pods: bool,
    pub pods: Vec<PodStatus>,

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
