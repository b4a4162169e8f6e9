//! What the replicator needs of the pod's copy of the fleet's state.

use std::path::Path;

use super::outbox::Outbox;
use super::protocol::Caller;
use crate::bandit::Time;
use crate::record::{Keyring, Membership};
use crate::store::Spool;

/// The engine's journal is one. Tests have another, in memory.
pub trait Replica {
    fn outbox(&self) -> &Outbox;

    /// Puts all unsealed events into batches, unless the disk is failing. A batch must be on disk
    /// before it is sent, or a restart would send its events again as new ones.
    fn seal(&mut self);

    fn store_keyring(&mut self, keyring: Keyring);

    /// Applies changes from the fleet's log.
    fn apply(&mut self, changes: Spool) -> anyhow::Result<()>;

    /// Replaces the copy with what `changes` build, plus the pod's own events that they lack.
    fn replace(&mut self, membership: Membership, changes: Spool) -> anyhow::Result<()>;

    /// The fleet's state as of the pod's cursor: its copy, without what it has only assumed.
    fn base(&self) -> anyhow::Result<Spool>;

    /// Where a spool goes that is too long for memory.
    fn folder(&self) -> &Path;

    fn now(&self) -> Time;

    /// Compares the pod's clock with Valkey's. Returns true if that has set it back a long way.
    fn check_clock(&mut self, valkey: Time, is_vouched_for: bool) -> bool;

    fn caller(&self) -> Caller {
        let (Membership { pod, founded, .. }, position) =
            (&self.outbox().membership, self.outbox().position());
        let (cursor, time) = (position.cursor, position.time);
        Caller { pod: *pod, founded: founded.unwrap_or(0), cursor, time, clock: self.now() }
    }
}
