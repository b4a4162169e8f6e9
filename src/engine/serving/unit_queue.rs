//! The way to the unit resolver, and a cache of its answers.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, SyncSender, TrySendError};
use std::time::Duration;

use quick_cache::sync::Cache;
use tokio::sync::oneshot;

use crate::bandit::Time;
use crate::record::{
    Alias, Claim, DecisionToken, Settled, UnitEntry, UnitKey, UnitRecord, UnitReport,
};
use crate::units::Finding;

const CACHED_UNITS: usize = 50_000;
const MOST_WAITING_JOBS: usize = 10_000;
/// In a fleet another pod may move a unit, so the cache is trusted only this long.
const FRESH_FOR: Duration = Duration::from_secs(1);
const WAIT_FOR_VALKEY: Duration = Duration::from_millis(5);
const WAIT_FOR_DISK: Duration = Duration::from_millis(250);
/// A batch waits this much longer for each of its items.
const WAIT_PER_ITEM: Duration = Duration::from_micros(50);

pub struct UnitQueue {
    /// By root.
    pub cache: Cache<UnitKey, Held>,
    /// Only what the map has confirmed.
    pub aliases: Cache<UnitKey, Alias>,
    /// Whether the map is a fleet's.
    pub is_shared: bool,
    jobs: SyncSender<Job>,
    /// False during an outage, when nobody waits for an answer.
    reachable: AtomicBool,
}

/// A unit's record, as far as this pod knows.
#[derive(Clone, Copy, PartialEq)]
pub struct Held {
    pub record: UnitRecord,
    /// When the map last confirmed it. `None` for a proposal.
    pub confirmed: Option<Time>,
    /// The previous id of the last link that is on its way, so that an outage queues it once.
    pub previous: Option<UnitKey>,
}

/// If the map cannot be used, the resolver drops the job's sender.
pub enum Job {
    Claim(ClaimJob),
    /// Answered with each report's decision, if its unit has one.
    Find(Vec<UnitReport>, oneshot::Sender<Vec<Option<Finding>>>),
    Read(Vec<UnitKey>, oneshot::Sender<Vec<UnitEntry>>),
    /// Answered once all earlier jobs are done.
    Drain(mpsc::Sender<()>),
    Stop,
}

pub struct ClaimJob {
    pub claim: Box<Claim>,
    /// Whether it must be kept for later if the map cannot be used.
    pub is_news: bool,
    pub reply: oneshot::Sender<Settled>,
}

impl Held {
    pub fn confirmed(record: UnitRecord, now: Time) -> Held {
        Held { record, confirmed: Some(now), previous: None }
    }

    /// The token for its id. A provisional one stands for `key`, and any other names `owner`.
    pub fn token(&self, key: UnitKey, owner: UnitKey) -> DecisionToken {
        let token = DecisionToken { deadline: self.record.closes, ..self.record.token };
        match self.confirmed {
            Some(_) => DecisionToken { owner: Some(owner), ..token },
            None => {
                DecisionToken { awaits_link: self.previous.is_some(), ..token.provisional_for(key) }
            }
        }
    }
}

impl UnitQueue {
    pub fn new(is_shared: bool) -> (UnitQueue, Receiver<Job>) {
        let (jobs, receiver) = mpsc::sync_channel(MOST_WAITING_JOBS);
        let (cache, aliases) = (Cache::new(CACHED_UNITS), Cache::new(CACHED_UNITS));
        (UnitQueue { cache, aliases, is_shared, jobs, reachable: true.into() }, receiver)
    }

    /// Gives the claim back if no answer will come.
    pub fn claim(
        &self,
        claim: Claim,
        is_news: bool,
    ) -> Result<oneshot::Receiver<Settled>, Box<Claim>> {
        let ((reply, answer), claim) = (oneshot::channel(), Box::new(claim));
        if !self.is_reachable() {
            return Err(claim);
        }
        match self.jobs.try_send(Job::Claim(ClaimJob { claim, is_news, reply })) {
            Err(
                TrySendError::Full(Job::Claim(job)) | TrySendError::Disconnected(Job::Claim(job)),
            ) => Err(job.claim),
            _ => Ok(answer),
        }
    }

    /// The receiver gives an error if the map cannot be used.
    pub fn find(&self, reports: Vec<UnitReport>) -> oneshot::Receiver<Vec<Option<Finding>>> {
        self.ask(|reply| Job::Find(reports, reply))
    }

    /// As [`UnitQueue::find`].
    pub fn read(&self, units: Vec<UnitKey>) -> oneshot::Receiver<Vec<UnitEntry>> {
        self.ask(|reply| Job::Read(units, reply))
    }

    /// Puts the map's answer to a claim in the caches.
    pub fn remember(&self, claim: &Claim, settled: &Settled, now: Time) {
        let Settled { entry, previous, .. } = *settled;
        let root = entry.root(claim.unit);
        if let Some(record) = entry.record {
            self.cache.insert(root, Held::confirmed(record, now));
        }
        if root != claim.unit || entry.record.is_none() {
            self.cache.remove(&claim.unit);
        }
        match entry.alias {
            Some(alias) => self.aliases.insert(claim.unit, alias),
            None if claim.root != claim.unit => drop(self.aliases.remove(&claim.unit)),
            None => {}
        }
        if let (Some(link), Some(alias)) = (&claim.link, previous) {
            self.aliases.insert(link.previous.0, alias);
            // Under a pin the claim was for another key, and says nothing of the account.
            if claim.unit != link.account.0 {
                self.aliases.remove(&link.account.0);
            }
        }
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

    fn ask<T>(&self, job: impl FnOnce(oneshot::Sender<T>) -> Job) -> oneshot::Receiver<T> {
        let (reply, answer) = oneshot::channel();
        if self.is_reachable() {
            self.jobs.try_send(job(reply)).ok();
        }
        answer
    }
}
