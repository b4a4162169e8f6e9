//! What a fleet shares, in Valkey or Redis. Only this module imports the `redis` crate.
//!
//! Valkey keeps a log of pages, a base that sums the pages up to some point, the bits that say
//! which rewards have been counted, and the units' decisions. The script in `lua/` makes every change.

mod dial;
mod pack;
mod valkey;

use std::path::PathBuf;
use std::time::Duration;

pub use dial::Dialer;
pub use valkey::Valkey;

use crate::record::{Base, Cursor, Lineage, Page, Parcel};

/// How long past its deadline Valkey can still tell a report from its retry.
pub const LONGEST_OUTAGE: Duration = Duration::from_secs(6 * 3600);

/// Valkey serves nobody else while a script runs.
const EVENTS_PER_CALL: usize = 2_000;

#[derive(Clone)]
pub struct Config {
    pub url: String,
    pub prefix: String,
    pub password_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    pub pod_name: String,
}

/// Who is calling, and how far it has read.
#[derive(Debug, Clone, Copy)]
pub struct Place {
    pub pod: u64,
    pub lineage: Lineage,
    pub cursor: Cursor,
}

/// A pod's last parcel in Valkey, and the page that took it.
#[derive(Debug, Clone, Copy)]
pub struct Sent {
    pub parcel: u64,
    pub page: u64,
}

pub enum Joining {
    /// `restored` is where the copy that Valkey was last restored from ended.
    Joined {
        lineage: Lineage,
        sent: Sent,
        restored: Sent,
    },
    /// Valkey is empty, and other pods may have a newer copy.
    Wait,
    /// Valkey is empty, and the caller has the newest copy.
    Restore,
    Foreign,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Mode {
    Usual,
    /// Closes the open page, so that the reply has all that the fleet knows.
    Fresh,
    /// The totals hold these parcels already; only remember them.
    Mark,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Judged {
    New,
    Duplicate,
    TooOld,
}

pub enum Synced {
    /// Nothing was done: Valkey's last parcel from this pod is not the one that the pod expected.
    OutOfStep(Sent),
    /// Nothing was done: the pod's cursor is not in the log.
    Lost,
    Done {
        sent: Sent,
        /// For each report sent.
        judged: Vec<Judged>,
        pages: Vec<Page>,
        /// Whether `pages` reaches the end of the log.
        is_whole: bool,
        /// Whether it is this pod's turn to write a new base.
        compact: bool,
    },
}

pub struct Loaded {
    pub base: Base<'static>,
    pub cursor: Cursor,
    pub pages: Vec<Page>,
    pub sent: Sent,
}

pub struct PodStatus {
    pub name: String,
    pub this: bool,
    pub silent_for: Duration,
    pub backlog: u64,
}

/// As many of `parcels` as one call should carry.
pub fn one_call<'a>(parcels: impl Iterator<Item = &'a Parcel>) -> Vec<&'a Parcel> {
    let mut events = 0;
    let fits = |parcel: &&Parcel| {
        let before = events;
        events += parcel.events.len() + 1;
        before < EVENTS_PER_CALL
    };
    parcels.take_while(fits).collect()
}
