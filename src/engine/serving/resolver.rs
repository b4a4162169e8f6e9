//! The thread that uses the map of units, so that nobody else waits for its disk or its socket.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use anyhow::ensure;
use tokio::sync::oneshot::Sender;

use super::unit_queue::{ClaimJob, Job};
use crate::engine::inbox::Activity;
use crate::engine::shared::Shared;
use crate::record::{Claim, UnitReport};
use crate::units::{Finding, UnitMap, find_decisions};

/// So many claims and reports go to the map together, or one job if that has more.
const ITEMS_AT_ONCE: usize = 256;
/// Dialling takes longer than a decision will wait, so an idle resolver keeps its connection alive.
const KEEP_ALIVE_EVERY: Duration = Duration::from_secs(5);

type Find = (Vec<UnitReport>, Sender<Vec<Option<Finding>>>);

pub struct Resolver {
    pub shared: Arc<Shared>,
    pub map: UnitMap,
}

impl Resolver {
    pub fn run(mut self, jobs: &Receiver<Job>) {
        self.with_map(|map| map.claim(&[])).ok();
        loop {
            match jobs.recv_timeout(KEEP_ALIVE_EVERY) {
                Ok(job) => {
                    if self.work(job, jobs).is_break() {
                        return;
                    }
                }
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => drop(self.with_map(|map| map.claim(&[]))),
            }
        }
    }

    /// Does `first`, and with it some of the jobs that are waiting.
    pub fn work(&mut self, first: Job, jobs: &Receiver<Job>) -> ControlFlow<()> {
        let (mut claims, mut finds, mut reads) = (Vec::new(), Vec::new(), Vec::new());
        // Dropping a drain's sender answers it, so these are kept until the work is done.
        let (mut drains, mut items, mut next) = (Vec::new(), 0, Some(first));
        while let Some(job) = next {
            items += if let Job::Find(reports, _) = &job { reports.len() } else { 1 };
            match job {
                Job::Claim(job) => claims.push(job),
                Job::Find(reports, reply) => finds.push((reports, reply)),
                Job::Read(units, reply) => reads.push((units, reply)),
                Job::Drain(reply) => drains.push(reply),
                Job::Stop => return ControlFlow::Break(()),
            }
            next = (items < ITEMS_AT_ONCE).then(|| jobs.try_recv().ok()).flatten();
        }
        self.claim(claims);
        self.find(finds);
        if !reads.is_empty() {
            let units: Vec<_> = reads.iter().flat_map(|(units, _)| units).copied().collect();
            self.with_map(|map| map.look_up(&units)).map(|entries| answer(reads, entries)).ok();
        }
        ControlFlow::Continue(())
    }

    fn claim(&mut self, jobs: Vec<ClaimJob>) {
        if jobs.is_empty() {
            return;
        }
        let claims: Vec<Claim> = jobs.iter().map(|job| Claim::clone(&job.claim)).collect();
        // The writer meets the same fault, and reports it.
        let mut answers = self.with_map(|map| map.claim(&claims)).unwrap_or_default().into_iter();
        let Shared { inbox, units, clock, .. } = &*self.shared;
        let now = clock.now();
        for ClaimJob { claim, is_news, reply } in jobs {
            let Some(settled) = answers.next() else {
                is_news.then(|| inbox.post(Activity::Unsettled(*claim)));
                continue;
            };
            units.remember(&claim, &settled, now);
            if claim.link.as_ref().is_some_and(|link| link.was_ignored(settled.previous)) {
                self.shared.count_ignored_link(claim.record.token.evidence.experiment);
            }
            claim.as_settled(&settled).into_iter().for_each(|it| inbox.post(Activity::Settled(it)));
            reply.send(settled).ok();
        }
    }

    fn find(&mut self, jobs: Vec<Find>) {
        if jobs.is_empty() {
            return;
        }
        let reports: Vec<UnitReport> =
            jobs.iter().flat_map(|(reports, _)| reports).copied().collect();
        let (directory, mut claims) = (self.shared.directory.load_full(), Vec::new());
        let experiment = |id| directory.by_id.get(&id).map(|live| live.experiment.clone());
        let findings = self.with_map(|map| find_decisions(map, &reports, experiment, &mut claims));
        claims.into_iter().for_each(|claim| self.shared.inbox.post(Activity::Settled(claim)));
        findings.map(|findings| answer(jobs, findings)).ok();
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

/// Gives each job as many of the answers as it had questions.
fn answer<Q, A>(jobs: Vec<(Vec<Q>, Sender<Vec<A>>)>, answers: Vec<A>) {
    let mut answers = answers.into_iter();
    for (questions, reply) in jobs {
        reply.send(answers.by_ref().take(questions.len()).collect()).ok();
    }
}
