//! The thread that uses the map of units, so that nobody else waits for its disk or its socket.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use anyhow::ensure;
use tokio::sync::oneshot::Sender;

use super::unit_queue::{Held, Job};
use crate::engine::inbox::Activity;
use crate::engine::shared::Shared;
use crate::record::{Claim, DecisionToken, UnitReport};
use crate::units::{UnitMap, find_decisions};

/// So many claims and reports go to the map together, or one job if that has more.
const ITEMS_AT_ONCE: usize = 256;
/// Dialling takes longer than a decision will wait, so an idle resolver keeps its connection alive.
const KEEP_ALIVE_EVERY: Duration = Duration::from_secs(5);

type Find = (Vec<UnitReport>, Sender<Vec<Option<DecisionToken>>>);

pub struct Resolver {
    pub shared: Arc<Shared>,
    pub map: UnitMap,
}

impl Resolver {
    pub fn run(mut self, jobs: &Receiver<Job>) {
        self.with_map(|map| map.claim(&[])).ok();
        loop {
            let mut next = match jobs.recv_timeout(KEEP_ALIVE_EVERY) {
                Ok(job) => Some(job),
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => {
                    self.with_map(|map| map.claim(&[])).ok();
                    continue;
                }
            };
            // Dropping a drain's sender answers it, so these are kept until the work is done.
            let (mut claims, mut finds, mut drains, mut items) =
                (Vec::new(), Vec::new(), Vec::new(), 0);
            while let Some(job) = next {
                match job {
                    Job::Claim(claim, reply) => claims.push((claim, reply)),
                    Job::Find(reports, reply) => {
                        items += reports.len();
                        finds.push((reports, reply));
                    }
                    Job::Drain(reply) => drains.push(reply),
                    Job::Stop => return,
                }
                next =
                    jobs.try_iter().take(ITEMS_AT_ONCE.saturating_sub(items + claims.len())).next();
            }
            self.claim(claims);
            self.find(finds);
        }
    }

    fn claim(&mut self, jobs: Vec<(Claim, Sender<DecisionToken>)>) {
        if jobs.is_empty() {
            return;
        }
        let claims: Vec<Claim> = jobs.iter().map(|(claim, _)| *claim).collect();
        // The writer meets the same fault, and reports it.
        let mut winners = self.with_map(|map| map.claim(&claims)).unwrap_or_default().into_iter();
        let Shared { inbox, units, clock, .. } = &*self.shared;
        let confirmed = Some(clock.now());
        for (claim, reply) in jobs {
            let winner = winners.next();
            match winner {
                Some(token) if claim.counts && token == claim.token => {
                    inbox.post(Activity::Won(claim))
                }
                None if claim.counts => inbox.post(Activity::Unsettled(claim)),
                _ => {}
            }
            if let Some(token) = winner {
                units.cache.insert(claim.unit, Held { token, confirmed });
                reply.send(token).ok();
            }
        }
    }

    fn find(&mut self, jobs: Vec<Find>) {
        if jobs.is_empty() {
            return;
        }
        let reports: Vec<UnitReport> =
            jobs.iter().flat_map(|(reports, _)| reports).copied().collect();
        let directory = self.shared.directory.load_full();
        let experiment = |id| directory.by_id.get(&id).map(|live| live.experiment.clone());
        let Ok(findings) = self.with_map(|map| find_decisions(map, &reports, experiment)) else {
            return;
        };
        for claim in findings.won {
            self.shared.inbox.post(Activity::Won(Claim { counts: true, ..claim }));
        }
        let mut decisions = findings.decisions.into_iter();
        for (reports, reply) in jobs {
            reply.send(decisions.by_ref().take(reports.len()).collect()).ok();
        }
    }

    fn with_map<T>(
        &mut self,
        work: impl FnOnce(&mut UnitMap) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let is_reachable = self.shared.units.is_reachable();
        if !is_reachable {
            self.map.disconnect();
        }
        ensure!(is_reachable, "Valkey is out of reach");
        work(&mut self.map)
    }
}
