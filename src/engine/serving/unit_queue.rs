//! The way to the unit resolver, and a cache of its answers.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Duration;

use quick_cache::sync::Cache;
use tokio::sync::oneshot;

use crate::bandit::Time;
use crate::record::{Claim, DecisionToken, UnitKey, UnitReport};

const CACHED_UNITS: usize = 50_000;
const MOST_WAITING_JOBS: usize = 10_000;
/// In a fleet another pod may move a unit, so the cache is trusted only this long.
const FRESH_FOR: Duration = Duration::from_secs(1);
const WAIT_FOR_VALKEY: Duration = Duration::from_millis(5);
const WAIT_FOR_DISK: Duration = Duration::from_millis(250);
/// A batch waits this much longer for each of its items.
const WAIT_PER_ITEM: Duration = Duration::from_micros(50);

pub struct UnitQueue {
    pub cache: Cache<UnitKey, Held>,
    /// Whether the map is a fleet's.
    pub is_shared: bool,
    jobs: SyncSender<Job>,
    /// False during an outage, when nobody waits for an answer.
    reachable: AtomicBool,
}

/// A unit's decision, as far as this pod knows.
#[derive(Clone, Copy)]
pub struct Held {
    pub token: DecisionToken,
    /// When the map last confirmed it. `None` for a proposal.
    pub confirmed: Option<Time>,
}

/// If the map cannot be used, the resolver drops the job's sender.
pub enum Job {
    /// Answered with the decision that the unit has afterwards.
    Claim(Claim, oneshot::Sender<DecisionToken>),
    /// Answered with each report's decision, if its unit has one.
    Find(Vec<UnitReport>, oneshot::Sender<Vec<Option<DecisionToken>>>),
    /// Answered once all earlier jobs are done.
    Drain(mpsc::Sender<()>),
    Stop,
}

impl UnitQueue {
    pub fn new(is_shared: bool) -> (UnitQueue, Receiver<Job>) {
        let (jobs, receiver) = mpsc::sync_channel(MOST_WAITING_JOBS);
        let cache = Cache::new(CACHED_UNITS);
        (UnitQueue { cache, is_shared, jobs, reachable: true.into() }, receiver)
    }

    /// `None` if no answer will come.
    pub fn claim(&self, claim: Claim) -> Option<oneshot::Receiver<DecisionToken>> {
        let (reply, answer) = oneshot::channel();
        (self.is_reachable() && self.jobs.try_send(Job::Claim(claim, reply)).is_ok())
            .then_some(answer)
    }

    /// The receiver gives an error if the map cannot be used.
    pub fn find(&self, reports: Vec<UnitReport>) -> oneshot::Receiver<Vec<Option<DecisionToken>>> {
        let (reply, answer) = oneshot::channel();
        if self.is_reachable() {
            self.jobs.try_send(Job::Find(reports, reply)).ok();
        }
        answer
    }

    /// Waits until the resolver has done all that it was asked.
    pub fn drain(&self) {
        let (reply, done) = mpsc::channel();
        self.jobs.send(Job::Drain(reply)).ok();
        done.recv().ok();
    }

    pub fn stop(&self) {
        self.jobs.send(Job::Stop).ok();
    }

    pub fn is_reachable(&self) -> bool {
        self.reachable.load(Relaxed)
    }

    pub fn set_reachable(&self, reachable: bool) {
        self.reachable.store(reachable, Relaxed);
    }

    pub fn is_fresh(&self, held: &Held, now: Time) -> bool {
        let is_recent = |confirmed| (confirmed..confirmed + FRESH_FOR).contains(&now);
        held.confirmed.is_some_and(|confirmed| !self.is_shared || is_recent(confirmed))
    }

    /// How long a call for so many decisions waits for the map.
    pub fn patience(&self, items: usize) -> Duration {
        WAIT_PER_ITEM * items as u32 + if self.is_shared { WAIT_FOR_VALKEY } else { WAIT_FOR_DISK }
    }
}
