//! A pod in a fleet: its replicator, the connection that carries its requests, and the limits on
//! what may wait for Valkey.

use std::sync::mpsc::Sender;
use std::time::Instant;

use super::journal::Journal;
use crate::engine::error::Error;
use crate::engine::stats::FleetStats;
use crate::engine::views::FleetStatus;
use crate::fleet::{Outbox, Replicator, Request};
use crate::record::Claim;

/// Reports and claims that may wait on disk for Valkey.
const MOST_BACKLOG: usize = 500_000;

pub struct Member {
    pub replicator: Replicator,
    requests: Sender<Request>,
    address: String,
    dropped_claims: u64,
    is_stopping: bool,
}

impl Member {
    pub fn new(replicator: Replicator, requests: Sender<Request>, address: String) -> Member {
        Member { replicator, requests, address, dropped_claims: 0, is_stopping: false }
    }

    pub fn poll(&mut self, journal: &mut Journal, has_more: bool, now: Instant) {
        // The disk may not outlive the pod, so it stays for as long as that gets anywhere.
        if self.is_stopping && !has_more {
            self.replicator.leave();
        }
        if let Some(request) = self.replicator.poll(journal, now) {
            self.requests.send(request).expect("the connection's thread has panicked");
        }
    }

    pub fn begin_stop(&mut self, now: Instant) {
        self.is_stopping = true;
        self.replicator.begin_stop(now);
    }

    pub fn check_room(&self, outbox: &Outbox) -> Result<(), Error> {
        if self.replicator.backlog(outbox) >= MOST_BACKLOG {
            let cause = format!("{MOST_BACKLOG} reports are queued for Valkey, which is the limit");
            return Err(Error::Unavailable(cause));
        }
        Ok(())
    }

    /// Claims get half of the outbox, so that they never crowd out reports.
    pub fn admit_claims(&mut self, mut claims: Vec<Claim>, outbox: &Outbox) -> Vec<Claim> {
        let room = (MOST_BACKLOG / 2).saturating_sub(self.replicator.backlog(outbox));
        self.dropped_claims += claims.len().saturating_sub(room) as u64;
        claims.truncate(room);
        claims
    }

    pub fn stats(&self, outbox: &Outbox) -> FleetStats {
        FleetStats {
            connected: self.replicator.is_online(),
            synced: self.replicator.synced(),
            backlog: self.replicator.backlog(outbox) as u64,
            dropped: self.replicator.dropped() + self.dropped_claims,
            unverified: self.replicator.unverified(),
            id: outbox.membership.founded,
        }
    }

    pub fn status(&self, outbox: &Outbox) -> FleetStatus {
        let FleetStats { backlog, dropped, unverified, .. } = self.stats(outbox);
        FleetStatus {
            address: self.address.clone(),
            prefix: outbox.membership.prefix.clone(),
            error: self.replicator.outage(),
            backlog,
            dropped,
            unverified,
            warning: self.replicator.warning(),
            pods: self.replicator.pods().to_vec(),
        }
    }
}
