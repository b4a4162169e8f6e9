//! What a pod asks of Valkey, and what it is answered.

use std::sync::Arc;
use std::time::Duration;

use crate::bandit::{ExperimentId, Generation, Time};
use crate::format1;
use crate::record::{Batch, Cursor, Keyring, Position, SealedSeed, UnitKey};

/// How long past its deadline Valkey can still tell a report from its retry.
pub const LONGEST_OUTAGE: Duration = Duration::from_hours(6);
/// Every live pod reconnects within this time. So a restore waits this long for the pods to offer
/// their copies, and again for them to mark their rewards.
pub const GATHER_FOR: Duration = Duration::from_millis(1500);

/// A part of Valkey's data that fails its checksum. The pods restore it.
#[derive(Debug, thiserror::Error)]
#[error("{0} is damaged or missing, and is restored as soon as a pod with a copy is running")]
pub struct Damaged(pub String);

/// Who is calling, and how far it has read.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Caller {
    pub pod: u64,
    /// The fleet that it has a copy of, or 0.
    pub founded: u64,
    pub cursor: Cursor,
    /// The time of the entry at the cursor.
    pub time: Time,
    /// The time now, by the pod's clock.
    pub clock: Time,
}

#[derive(Debug)]
pub enum Request {
    Keyring,
    Join {
        caller: Caller,
        /// The keyring that Valkey was seen to have, as it is stored.
        theirs: Vec<u8>,
        /// For a fleet that this pod founds or restores.
        ours: Keyring,
        has_found_damage: bool,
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
    /// Adds the sum of `pieces` to the log, as the entry after `position`. It is answered as a sync.
    Sum {
        caller: Caller,
        position: Position,
        pieces: Vec<u8>,
    },
    /// Makes keys that were guessed wrong name their units too.
    Rename(Vec<Renamed>),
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
    Heartbeat(Heartbeat),
    Leave {
        pod: u64,
    },
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Mode {
    Usual,
    /// Asks that all that Valkey has be summed at once.
    Fresh,
    /// Has the log acknowledge the batches that Valkey has from this pod, though it sends no more.
    Acknowledge,
    /// The totals hold these batches already, so their rewards are only remembered.
    Mark,
    /// Only fetches.
    Read,
}

/// A unit that a pod has hashed with another key than its fleet's.
#[derive(Debug, Clone, Copy)]
pub struct Renamed {
    pub wrong: UnitKey,
    pub right: UnitKey,
    pub seed: SealedSeed,
}

/// What is stored in parts.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Source {
    Base { version: u64 },
    Edit { entry: u64 },
}

/// What an upload is for.
#[derive(Debug, Clone, PartialEq)]
pub enum Purpose {
    Edit,
    /// A new base snapshot, so that Valkey can drop the entries that led to it.
    Compact,
    /// The first base snapshot of a server that was empty, stale or damaged. It stands at this position.
    Restore(Position),
    /// The base snapshot that takes the place of format 1's keys, and the keyring that goes with it.
    Migrate(Keyring),
}

/// The experiments of a pod's file, each with a hash of its definition there.
pub type FileSummary = Arc<[(ExperimentId, u64)]>;

#[derive(Debug)]
pub struct Heartbeat {
    pub caller: Caller,
    pub name: String,
    pub backlog: usize,
    /// Valkey has all that the pod took in until this long ago.
    pub behind: Duration,
    pub file: FileSummary,
    /// Otherwise only a hash of the file is sent.
    pub is_file_new: bool,
    /// Replaces the fleet's.
    pub keyring: Option<Keyring>,
    /// The experiments that this pod has just deleted, each with the generation that follows.
    pub deleted: Vec<(ExperimentId, Generation)>,
    pub lists_pods: bool,
}

#[derive(Debug)]
pub enum Reply {
    Keyring(StoredKeyring),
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
        position: Position,
        parts: u64,
        version: u64,
    },
    Part(Vec<u8>),
    Uploaded,
    /// So many keys.
    Renamed(usize),
    /// False if another pod got in first.
    Committed(bool),
    Heard(Heard),
    Left,
}

#[derive(Debug, Default)]
pub struct StoredKeyring {
    /// The fleet that Valkey holds. 0 if it holds none, or has format 1.
    pub founded: u64,
    /// `None` if it is missing or damaged.
    pub keyring: Option<Keyring>,
    pub bytes: Vec<u8>,
}

#[derive(Debug)]
pub enum Joined {
    /// `sent` is the last batch that Valkey has from this pod.
    Yes { founded: u64, sent: u64 },
    /// Something has just changed, and the pod must begin again.
    Again,
    /// Valkey may have lost data, and other pods may have a newer copy.
    Wait,
    /// This pod has the newest copy, and Valkey needs it.
    Restore,
    /// Valkey holds another fleet.
    Foreign,
    /// Valkey has format 1, and these pods may still be using it. `version` moves with its log.
    Format1 { founded: u64, version: u64, pods: Vec<String> },
}

#[derive(Debug, Default)]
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
    /// Whether new events must wait for a restore.
    pub is_restoring: bool,
    /// Set if it is this pod's turn to sum the next entry.
    pub pieces: Option<Vec<u8>>,
    /// How many entries have been summed.
    pub summed: u64,
    /// For a fresh sync: how many will have been, once all that Valkey now has is in the log.
    pub summed_with_all: u64,
    /// How long an entry stays open. It grows with the fleet's traffic.
    pub entry_length: Duration,
    /// Valkey has lost the record of some of the rewards that were counted up to this time.
    pub unmarked_until: Time,
    /// For a sum: the batches that it showed to be lost.
    pub lost_batches: u64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Verdict {
    New,
    Duplicate,
    /// Valkey has forgotten which rewards of that time it counted.
    TooOld,
}

/// The reply to a heartbeat.
#[derive(Debug, Default)]
pub struct Heard {
    /// Valkey's clock, and whether some pod's has lately agreed with it.
    pub clock: Time,
    pub is_clock_vouched_for: bool,
    pub has_more_to_free: bool,
    /// Valkey has all that any pod took in until this long ago.
    pub behind: Duration,
    pub pods: Vec<PodStatus>,
    /// What is wrong with the server, though it works for now.
    pub warning: Option<String>,
}

#[derive(Debug, Clone)]
pub struct PodStatus {
    pub name: String,
    pub this: bool,
    pub silent_for: Duration,
    pub backlog: u64,
    pub file: FileSummary,
}
