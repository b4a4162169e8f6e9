//! Keeps a pod's copy in step with the fleet. It has no socket and no clock.
//!
//! Its owner calls [`Replicator::poll`] for the next request, carries that to Valkey, and hands the
//! reply to [`Replicator::on_reply`]. One request is under way at a time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use rand::RngExt;

use super::diagnosis::Misconfigured;
use super::exchange::{EditState, Exchange, Ticket};
use super::handshake::{Handshake, Step, WrongSecret};
use super::outbox::Outbox;
use super::protocol::{Damaged, FileSummary, PodStatus, Renamed, Reply, Request, Verdict};
use super::replica::Replica;
use super::session::Session;
use crate::bandit::{ExperimentId, Generation, Generator};
use crate::record::{ReportId, Secrets};
use crate::store::Spool;

/// The pause before joining again doubles from the first to the second. With the time that a call
/// may take, that is less than a restore waits to hear from every pod.
const RETRY_AFTER: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(800)];
/// Its limit while the fault is one that a person must mend.
const RETRY_MISCONFIGURED_AFTER: Duration = Duration::from_secs(3);
/// A pod that has been silent for longer may have stopped.
const LIVE_WITHIN: Duration = Duration::from_secs(15);

pub struct Replicator {
    name: String,
    phase: Phase,
    handshake: Handshake,
    exchange: Exchange,
    is_awaiting_reply: bool,
    is_stopping: bool,
    /// From the first failure until Valkey takes events again.
    outage: Option<anyhow::Error>,
    retry_after: Duration,
    jitter: Generator,
    synced: Instant,
    back_at: Option<Instant>,
}

enum Phase {
    Offline {
        retry_at: Instant,
    },
    /// With the next request, until it is sent.
    Joining(Option<Request>),
    Joined(Box<Session>),
    Stopped,
}

/// How something stands that the writer is waiting for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Progress {
    Waiting,
    Done,
    /// It cannot be done now, and is not worth waiting for.
    Outage,
}

impl Replicator {
    pub fn new(name: String, secrets: Arc<Secrets>, jitter: Generator, now: Instant) -> Replicator {
        Replicator {
            name,
            phase: Phase::Offline { retry_at: now },
            handshake: Handshake::new(secrets),
            exchange: Exchange::default(),
            is_awaiting_reply: false,
            is_stopping: false,
            outage: None,
            retry_after: RETRY_AFTER[0],
            jitter,
            synced: now,
            back_at: None,
        }
    }

    /// The next request, if one is due and the last has been answered.
    pub fn poll(&mut self, replica: &mut impl Replica, now: Instant) -> Option<Request> {
        if self.is_awaiting_reply {
            return None;
        }
        self.handshake.poll(now);
        let request = match &mut self.phase {
            Phase::Offline { retry_at } if now >= *retry_at => {
                self.phase = Phase::Joining(None);
                Some(self.handshake.begin())
            }
            Phase::Offline { .. } | Phase::Stopped => None,
            Phase::Joining(request) => request.take(),
            Phase::Joined(session) => {
                session.next_request(&mut self.exchange, replica, now).unwrap_or_else(|error| {
                    self.fail(error, now);
                    None
                })
            }
        };
        self.is_awaiting_reply = request.is_some();
        request
    }

    pub fn on_reply(
        &mut self,
        reply: anyhow::Result<Reply>,
        replica: &mut impl Replica,
        now: Instant,
    ) {
        self.is_awaiting_reply = false;
        if let Err(error) = reply.and_then(|reply| self.advance(reply, replica, now)) {
            self.fail(error, now);
        }
    }

    /// When to poll again, if no reply comes first.
    pub fn next_due(&self) -> Option<Instant> {
        match &self.phase {
            _ if self.is_awaiting_reply => None,
            Phase::Offline { retry_at } => Some(*retry_at),
            Phase::Joined(session) => Some(session.next_due()),
            Phase::Joining(_) | Phase::Stopped => None,
        }
    }

    /// Asks to send all that the pod has, and to fetch all that the fleet knows.
    pub fn catch_up(&mut self, with_pods: bool) -> Ticket {
        self.exchange.wants_pods |= with_pods;
        self.exchange.asked.0 += 1;
        self.exchange.asked
    }

    pub fn catch_up_progress(&self, ticket: Ticket) -> Progress {
        self.progress(self.exchange.caught_up >= ticket, false)
    }

    /// Whether Valkey has the pod's batches up to this one.
    pub fn delivery(&self, batch: u64) -> Progress {
        let is_busy = matches!(&self.phase, Phase::Joined(session) if session.is_downloading());
        self.progress(self.exchange.sent >= batch, is_busy)
    }

    /// The reports that Valkey has not counted since the last call, and why.
    pub fn take_overruled(&mut self) -> HashMap<ReportId, Verdict> {
        std::mem::take(&mut self.exchange.overruled)
    }

    /// Offers an edit that was planned on the pod's copy as it is now. One is offered at a time.
    pub fn propose(&mut self, changes: Spool, outbox: &Outbox) {
        self.exchange.edit = EditState::Queued(outbox.position().cursor, changes);
    }

    /// What became of the edit, once that is known. `Ok(false)` if another got in first.
    pub fn take_edit_result(&mut self) -> Option<Result<bool, String>> {
        let EditState::Done(result) = &self.exchange.edit else { return None };
        let result = result.clone();
        self.exchange.edit = EditState::None;
        Some(result)
    }

    /// From now on a failure is final. If there is an outage, the last attempt is made at once.
    pub fn begin_stop(&mut self, now: Instant) {
        self.is_stopping = true;
        if let Phase::Offline { retry_at } = &mut self.phase {
            *retry_at = now;
        }
    }

    /// Sends what is left, and then takes the pod's name off the list.
    pub fn leave(&mut self) {
        if !std::mem::replace(&mut self.exchange.wants_to_leave, true) {
            self.catch_up(false);
        }
    }

    pub fn has_stopped(&self) -> bool {
        matches!(self.phase, Phase::Stopped)
    }

    /// The cause of the outage, while there is one.
    pub fn outage(&self) -> Option<String> {
        self.outage.as_ref().map(|error| format!("{error:#}"))
    }

    pub fn is_online(&self) -> bool {
        self.outage.is_none()
    }

    pub fn has_wrong_secret(&self) -> bool {
        self.outage.as_ref().is_some_and(anyhow::Error::is::<WrongSecret>)
    }

    /// When Valkey last showed that it takes events.
    pub fn synced(&self) -> Instant {
        self.synced
    }

    /// When the last outage ended.
    pub fn back_at(&self) -> Option<Instant> {
        self.back_at
    }

    /// The reports and claims that Valkey lacks.
    pub fn backlog(&self, outbox: &Outbox) -> usize {
        outbox.backlog(self.exchange.sent)
    }

    pub fn dropped(&self) -> u64 {
        self.exchange.dropped
    }

    /// As of the last catch-up that asked for them.
    pub fn pods(&self) -> &[PodStatus] {
        &self.exchange.pods
    }

    /// Of those, the live ones whose experiments file has this experiment, with its hash there.
    pub fn pods_serving(&self, id: ExperimentId) -> impl Iterator<Item = (&PodStatus, u64)> {
        let live = self.pods().iter().filter(|pod| pod.silent_for < LIVE_WITHIN);
        live.filter_map(move |pod| Some((pod, pod.file.iter().find(|(it, _)| *it == id)?.1)))
    }

    /// Has Valkey free the units of a deleted experiment: those from before the `next` generation.
    pub fn free_units(&mut self, experiment: ExperimentId, next: Generation) {
        self.exchange.deleted.push((experiment, next));
    }

    /// Tells the fleet what this pod's experiments file defines.
    pub fn set_file(&mut self, file: FileSummary) {
        (self.exchange.file, self.exchange.is_file_new) = (file, true);
    }

    /// Valkey has all that any pod took in before this time, and the slowest pod was so far behind
    /// when this one last asked.
    pub fn all_delivered(&self) -> Option<(Instant, Duration)> {
        let (heard, behind) = self.exchange.slowest?;
        Some((heard.checked_sub(behind)?, behind))
    }

    pub fn unverified(&self) -> u64 {
        self.exchange.unverified
    }

    /// What is wrong with the server, though it works for now.
    pub fn warning(&self) -> Option<String> {
        self.exchange.warning.clone()
    }

    fn progress(&self, is_done: bool, is_busy: bool) -> Progress {
        if is_done {
            Progress::Done
        } else if is_busy || self.outage.is_some() || self.has_stopped() {
            Progress::Outage
        } else {
            Progress::Waiting
        }
    }

    fn advance(
        &mut self,
        reply: Reply,
        replica: &mut impl Replica,
        now: Instant,
    ) -> anyhow::Result<()> {
        match (&mut self.phase, reply) {
            (_, Reply::Left) => self.phase = Phase::Stopped,
            (Phase::Joined(session), reply) => {
                if session.on_reply(reply, &mut self.exchange, replica, now)? {
                    self.succeed(now);
                }
            }
            (_, reply) => match self.handshake.on_reply(reply, replica, now)? {
                Step::Send(request) => self.phase = Phase::Joining(Some(request)),
                Step::Joined { founded, sent, keyring } => {
                    if let Some(renamed) = self.handshake.take_renamed() {
                        self.rename(renamed, replica);
                    }
                    let exchange = &mut self.exchange;
                    exchange.keyring = keyring.or(exchange.keyring.take());
                    let session = Session::new(&self.name, (founded, sent), exchange, replica, now);
                    self.phase = Phase::Joined(Box::new(session));
                }
            },
        }
        Ok(())
    }

    /// A unit whose id the pod no longer has, as after a restart, may now count a second time.
    fn rename(&mut self, renamed: Vec<Renamed>, replica: &mut impl Replica) {
        replica.seal();
        let (known, outbox) =
            (HashSet::from_iter(renamed.iter().map(|it| it.wrong)), replica.outbox());
        let claims = outbox.batches_after(0).flat_map(|batch| &batch.events.claims);
        let units = claims.filter(|claim| claim.counts).map(|claim| claim.unit);
        let units =
            units.chain(outbox.deferred.iter().filter(|it| it.shown.is_none()).map(|it| it.unit));
        self.exchange.unverified += units.filter(|unit| !known.contains(unit)).count() as u64;
        self.exchange.renamed.extend(renamed);
    }

    fn succeed(&mut self, now: Instant) {
        (self.synced, self.retry_after) = (now, RETRY_AFTER[0]);
        if self.outage.take().is_some() {
            tracing::info!("Valkey is back");
            self.back_at = Some(now);
        }
    }

    fn fail(&mut self, error: anyhow::Error, now: Instant) {
        let cause = format!("{error:#}");
        if self.outage().is_none_or(|before| before != cause) {
            tracing::warn!(error = cause, "Valkey cannot be used; reports are queued on disk");
        }
        if matches!(self.exchange.edit, EditState::Queued(..) | EditState::Uploading) {
            self.exchange.edit = EditState::Done(Err(cause));
        }
        if let Some(damaged) = error.downcast_ref::<Damaged>() {
            self.handshake.note_damage(damaged);
        }
        let limit =
            if error.is::<Misconfigured>() { RETRY_MISCONFIGURED_AFTER } else { RETRY_AFTER[1] };
        self.outage = Some(error);
        self.exchange.pods.clear();
        // Each pod waits a random part of the pause, so that they do not all come back at once.
        let retry_at =
            now + self.retry_after.min(limit).mul_f64(self.jitter.random_range(0.25..1.0));
        self.retry_after = limit.min(2 * self.retry_after);
        self.phase = if self.is_stopping { Phase::Stopped } else { Phase::Offline { retry_at } };
    }
}
