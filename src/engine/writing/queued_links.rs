//! Counts the ignored links among those that were queued during an outage.
//!
//! Such a link reaches Valkey in a batch, whose answer says nothing of it. So its previous id is
//! looked up afterwards.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use tokio::sync::oneshot::{self, error::TryRecvError};

use crate::bandit::ExperimentId;
use crate::engine::shared::Shared;
use crate::fleet::Replicator;
use crate::record::{Claim, Link, UnitEntry};

/// Only a metric depends on them, so any further ones go unchecked.
const MOST_KEPT: usize = 20_000;
const LOOK_UPS_AT_ONCE: usize = 500;

#[derive(Default)]
pub struct QueuedLinks {
    /// With the time at which each was queued, oldest first.
    links: VecDeque<(Instant, ExperimentId, Arc<Link>)>,
    /// The answer for those at the front.
    lookup: Option<oneshot::Receiver<Vec<UnitEntry>>>,
}

impl QueuedLinks {
    pub fn note(&mut self, claims: &[Claim], now: Instant) {
        let queued = claims.iter().filter(|claim| !claim.is_settled).filter_map(|claim| {
            Some((now, claim.record.token.evidence.experiment, claim.link.clone()?))
        });
        self.links.extend(queued.take(MOST_KEPT - self.links.len()));
    }

    /// It needs no timer, since every heartbeat leads here.
    pub fn poll(&mut self, shared: &Shared, replicator: &Replicator) {
        match self.lookup.as_mut().map(oneshot::Receiver::try_recv) {
            Some(Err(TryRecvError::Empty)) => return,
            Some(Ok(entries)) => {
                for ((_, experiment, link), entry) in self.links.drain(..entries.len()).zip(entries)
                {
                    if link.was_ignored(entry.alias) {
                        shared.count_ignored_link(experiment);
                    }
                }
            }
            Some(Err(TryRecvError::Closed)) | None => {}
        }
        let delivered = replicator.all_delivered().filter(|_| replicator.is_online());
        let sent = self.links.iter().take_while(|(at, ..)| delivered.is_some_and(|it| *at < it.0));
        let units = Vec::from_iter(sent.take(LOOK_UPS_AT_ONCE).map(|(.., link)| link.previous.0));
        self.lookup = (!units.is_empty()).then(|| shared.units.read(units));
    }
}
