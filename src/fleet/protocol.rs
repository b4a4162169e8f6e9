//! What a pod asks of Valkey, and what it is answered.

use std::sync::Arc;
use std::time::Duration;

use crate::format1;
use crate::record::{Batch, Cursor, Keyring};

/// How long past its deadline Valkey can still tell a report from its retry.
pub const LONGEST_OUTAGE: Duration = Duration::from_hours(6);

/// Who is calling, and how far it has read.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Caller {
    pub pod: u64,
    /// The fleet that it has a copy of, or 0.
    pub founded: u64,
    pub cursor: Cursor,
}

#[derive(Debug)]
pub enum Request {
    Keyring,
    /// `keyring` replaces the fleet's.
    Join {
        caller: Caller,
        keyring: Option<Keyring>,
    },
    ReadFormat1,
    /// Asks whether there is anything to fetch. It costs one plain command, so idle pods are cheap.
    Peek(Cursor),
    /// Sends the batches after number `after`, up to `last`, and fetches entries.
    Sync {
        caller: Caller,
        mode: Mode,
        after: u64,
        last: u64,
        batches: Vec<Arc<Batch>>,
    },
    /// Asks where the base snapshot ends, and how many parts it has.
    Base(Caller),
    Download {
        source: Source,
        index: u64,
    },
    Upload {
        pod: u64,
        index: u64,
        part: Vec<u8>,
    },
    /// Puts in force so many uploaded `parts` and the last one, which have `bytes` in all.
    Commit {
        caller: Caller,
        purpose: Purpose,
        parts: u64,
        last_part: Vec<u8>,
        bytes: u64,
    },
    /// Says that the pod lives, and frees some of what has expired.
    Heartbeat {
        caller: Caller,
        name: String,
        backlog: usize,
        lists_pods: bool,
    },
    Leave {
        pod: u64,
    },
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Mode {
    Usual,
    /// Closes the open entry, so that the reply has all that the fleet knows.
    Fresh,
    /// The totals hold these batches already, so their rewards are only remembered.
    Mark,
    /// Only fetches.
    Read,
}

/// What is stored in parts.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Source {
    Base { entry: u64 },
    Edit { entry: u64 },
}

/// What an upload is for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Purpose {
    Edit,
    /// A new base snapshot, so that Valkey can drop the entries that led to it.
    Compact,
    /// The first base snapshot of a server that came back empty.
    Restore,
    /// The base snapshot that takes the place of format 1's keys.
    Migrate,
}

#[derive(Debug)]
pub enum Reply {
    Keyring(Keyring),
    Joined(Joined),
    Format1(Box<format1::valkey::Keys>),
    Peeked {
        has_news: bool,
    },
    Synced(Synced),
    /// Nothing was done: the last batch that Valkey has from this pod is this one.
    OutOfStep {
        sent: u64,
    },
    /// The pod has fallen behind the log, or the log has forked. It must start over from the base.
    Lost,
    Base {
        cursor: Cursor,
        parts: u64,
    },
    Part(Vec<u8>),
    Uploaded,
    /// False if another pod got in first.
    Committed(bool),
    Heartbeat {
        has_more_to_free: bool,
        pods: Vec<PodStatus>,
    },
    Left,
}

#[derive(Debug)]
pub enum Joined {
    /// `sent` is the last batch that Valkey has from this pod.
    Yes { founded: u64, sent: u64 },
    /// Valkey is empty, and other pods may have a newer copy.
    Wait,
    /// Valkey is empty, and this pod has the newest copy.
    Restore,
    /// Valkey holds another fleet.
    Foreign,
    /// Valkey has format 1, and these pods may still be using it. `version` moves with its log.
    Format1 { founded: u64, version: u64, pods: Vec<String> },
}

#[derive(Debug)]
pub struct Synced {
    /// The last batch that Valkey now has from this pod.
    pub sent: u64,
    /// For each report that was sent.
    pub verdicts: Vec<Verdict>,
    /// The entries that follow the caller's cursor.
    pub entries: Vec<Vec<u8>>,
    /// Whether they reach the end of the log.
    pub is_whole: bool,
    /// Whether it is this pod's turn to write a new base snapshot.
    pub compacts: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Verdict {
    New,
    Duplicate,
    /// Valkey has forgotten which rewards of that time it counted.
    TooOld,
}

#[derive(Debug, Clone)]
pub struct PodStatus {
    pub name: String,
    pub this: bool,
    pub silent_for: Duration,
    pub backlog: u64,
}
