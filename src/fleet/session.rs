//! A pod that has joined: what it sends next, and what each reply means.
//!
//! A session ends at the first failure, and so does all that it had under way.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::bail;

use super::exchange::{EditState, Exchange, Ticket};
use super::outbox::BATCH_EVENTS;
use super::protocol::{Caller, Mode, Purpose, Reply, Request, Synced, Verdict};
use super::replica::Replica;
use super::transfer::{Download, Upload};
use crate::record::{Batch, Cursor, Membership};

const SYNC_EVERY: Duration = Duration::from_millis(200);
/// While neither this pod nor any other has news.
const IDLE_SYNC_EVERY: Duration = Duration::from_millis(500);
const HEARTBEAT_EVERY: Duration = Duration::from_secs(4);

pub struct Session {
    pod: u64,
    name: String,
    founded: u64,
    /// Whether the pod's copy must be replaced, and the base snapshot has not yet been asked for.
    must_start_over: bool,
    /// Whether Valkey is known to have entries that the pod has not read.
    is_behind: bool,
    download: Option<Download>,
    upload: Option<Upload>,
    /// Syncs and the parts of an upload take turns.
    is_uploads_turn: bool,
    last_sync: Option<SyncCall>,
    sync_at: Instant,
    heartbeat_at: Instant,
}

/// What the sync that is under way carries.
struct SyncCall {
    mode: Mode,
    batches: Vec<Arc<Batch>>,
    /// For a fresh sync: the requests to catch up that it meets, if it reaches the end of the log.
    meets: Ticket,
}

impl Session {
    pub fn new(name: &str, founded: u64, membership: &Membership, now: Instant) -> Session {
        Session {
            pod: membership.pod,
            name: name.to_owned(),
            founded,
            must_start_over: membership.founded != Some(founded),
            is_behind: true,
            download: None,
            upload: None,
            is_uploads_turn: false,
            last_sync: None,
            sync_at: now,
            heartbeat_at: now,
        }
    }

    pub fn next_due(&self) -> Instant {
        self.sync_at.min(self.heartbeat_at)
    }

    /// While it is, no events are sent.
    pub fn is_downloading(&self) -> bool {
        self.must_start_over || self.download.is_some()
    }

    /// The most urgent request, if any is due.
    pub fn next_request(
        &mut self,
        exchange: &mut Exchange,
        replica: &mut impl Replica,
        now: Instant,
    ) -> anyhow::Result<Option<Request>> {
        let caller = self.caller(replica.outbox().position().cursor);
        if self.must_start_over {
            return Ok(Some(Request::Base(caller)));
        }
        if let Some(download) = &self.download {
            let (part, caller) = (download.next_request(), self.caller(download.cursor));
            return Ok(
                part.or_else(|| Some(self.sync(caller, Mode::Read, exchange, Vec::new(), 0)))
            );
        }
        if now >= self.heartbeat_at || exchange.wants_pods {
            let (name, backlog) = (self.name.clone(), replica.outbox().backlog(exchange.sent));
            let lists_pods = std::mem::take(&mut exchange.wants_pods);
            return Ok(Some(Request::Heartbeat { caller, name, backlog, lists_pods }));
        }
        self.start_edit(exchange);
        let sync = match self.upload.is_some() && self.is_uploads_turn {
            true => None,
            false => self.next_sync(caller, exchange, replica, now),
        };
        self.is_uploads_turn = sync.is_some();
        Ok(match (sync, &mut self.upload) {
            (Some(request), _) => Some(request),
            (None, _) if exchange.wants_to_leave => Some(Request::Leave { pod: self.pod }),
            (None, Some(upload)) => Some(upload.next_request()?),
            (None, None) => None,
        })
    }

    /// Returns true if Valkey has just shown that it takes events.
    pub fn on_reply(
        &mut self,
        reply: Reply,
        exchange: &mut Exchange,
        replica: &mut impl Replica,
        now: Instant,
    ) -> anyhow::Result<bool> {
        match (reply, self.last_sync.take(), &mut self.download) {
            (Reply::Synced(synced), Some(call), _) => {
                let takes_events = matches!(call.mode, Mode::Usual | Mode::Fresh);
                self.on_synced(synced, call, exchange, replica, now)?;
                return Ok(takes_events);
            }
            (Reply::Peeked { has_news }, ..) => {
                (self.is_behind, self.sync_at) = (has_news, now + IDLE_SYNC_EVERY);
                return Ok(true);
            }
            (Reply::OutOfStep { sent }, ..) => self.agree_on(sent, exchange, replica),
            (Reply::Lost, ..) => (self.must_start_over, self.download) = (true, None),
            (Reply::Base { cursor, parts }, ..) => {
                self.download = Some(Download::from_base(cursor, parts, replica.folder())?);
                self.must_start_over = false;
            }
            (Reply::Part(part), _, Some(download)) => download.add_part(&part)?,
            (Reply::Uploaded, ..) => {}
            (Reply::Committed(is_ours), ..) => {
                if self.upload.take().is_some_and(|upload| upload.purpose == Purpose::Edit) {
                    exchange.edit = EditState::Done(Ok(is_ours));
                }
            }
            (Reply::Heartbeat { has_more_to_free, pods }, ..) => {
                // Freeing goes on soon, but leaves room for syncs in between.
                let pause =
                    if has_more_to_free { Duration::from_millis(5) } else { HEARTBEAT_EVERY };
                self.heartbeat_at = now + pause;
                if !pods.is_empty() {
                    exchange.pods = pods;
                }
            }
            _ => bail!("it gave a reply that was not asked for"),
        }
        Ok(false)
    }

    /// Takes Valkey's word on which batches it has: more than the pod knew if a reply was lost,
    /// fewer after a failover.
    pub fn agree_on(&mut self, sent: u64, exchange: &mut Exchange, replica: &impl Replica) {
        let outbox = replica.outbox();
        if sent > outbox.membership.last_batch {
            tracing::warn!(
                "this data folder is a copy of another pod's, or older than it was; it now counts as a new pod"
            );
            (self.pod, self.must_start_over, exchange.sent) = (rand::random(), true, 0);
            return;
        }
        if sent < exchange.sent {
            let batches = exchange.sent - sent;
            tracing::warn!(batches, "Valkey has lost events of this pod's; sending them again");
        }
        exchange.sent = sent;
    }

    fn caller(&self, cursor: Cursor) -> Caller {
        Caller { pod: self.pod, founded: self.founded, cursor }
    }

    fn start_edit(&mut self, exchange: &mut Exchange) {
        if self.upload.is_none()
            && matches!(exchange.edit, EditState::Queued(..))
            && let EditState::Queued(cursor, changes) =
                std::mem::replace(&mut exchange.edit, EditState::Uploading)
        {
            self.upload = Some(Upload::new(Purpose::Edit, self.caller(cursor), changes));
        }
    }

    fn next_sync(
        &mut self,
        caller: Caller,
        exchange: &Exchange,
        replica: &mut impl Replica,
        now: Instant,
    ) -> Option<Request> {
        // The log holds batches that Valkey does not know of: it has been restored from a copy.
        let acknowledged = replica.outbox().acknowledgement().batch;
        if acknowledged > exchange.sent {
            let unmarked = replica.outbox().batches_after(exchange.sent);
            let batches = one_call(unmarked.take_while(|batch| batch.number <= acknowledged));
            let last = batches.last().map_or(acknowledged, |batch| batch.number);
            return Some(self.sync(caller, Mode::Mark, exchange, batches, last));
        }

        let (is_asked, is_due) = (exchange.asked > exchange.caught_up, now >= self.sync_at);
        if is_asked || is_due {
            replica.seal();
        }
        let outbox = replica.outbox();
        let batches = one_call(outbox.batches_after(exchange.sent));
        if batches.is_empty() && !is_asked && !self.is_behind {
            if !is_due {
                return None;
            } else if outbox.is_settled() {
                return Some(Request::Peek(caller.cursor));
            }
        }
        let last = batches.last().map_or(exchange.sent, |batch| batch.number);
        let is_fresh = is_asked && outbox.batches_after(last).next().is_none();
        Some(self.sync(
            caller,
            if is_fresh { Mode::Fresh } else { Mode::Usual },
            exchange,
            batches,
            last,
        ))
    }

    fn sync(
        &mut self,
        caller: Caller,
        mode: Mode,
        exchange: &Exchange,
        batches: Vec<Arc<Batch>>,
        last: u64,
    ) -> Request {
        self.last_sync = Some(SyncCall { mode, batches: batches.clone(), meets: exchange.asked });
        Request::Sync { caller, mode, after: exchange.sent, last, batches }
    }

    fn on_synced(
        &mut self,
        synced: Synced,
        call: SyncCall,
        exchange: &mut Exchange,
        replica: &mut impl Replica,
        now: Instant,
    ) -> anyhow::Result<()> {
        exchange.sent = synced.sent;
        let reports = call.batches.iter().flat_map(|batch| &batch.events.reports);
        for (report, &verdict) in reports.zip(&synced.verdicts) {
            exchange.dropped += u64::from(verdict == Verdict::TooOld);
            exchange.overruled.extend((verdict != Verdict::New).then(|| (report.id(), verdict)));
        }

        let is_whole = self.take_entries(&synced, exchange, replica)?;
        self.is_behind = !is_whole || call.mode == Mode::Read;
        if now >= self.sync_at || !call.batches.is_empty() || !synced.entries.is_empty() {
            self.sync_at = now + SYNC_EVERY;
        }
        if is_whole && call.mode == Mode::Fresh {
            exchange.caught_up = call.meets;
        }
        // If this pod cannot write the base snapshot, another gets its turn.
        if is_whole
            && synced.compacts
            && self.upload.is_none()
            && let Ok(base) = replica.base()
        {
            let caller = self.caller(replica.outbox().position().cursor);
            self.upload = Some(Upload::new(Purpose::Compact, caller, base));
        }
        Ok(())
    }

    /// Returns true if the pod's copy now reaches the end of the log.
    fn take_entries(
        &mut self,
        synced: &Synced,
        exchange: &mut Exchange,
        replica: &mut impl Replica,
    ) -> anyhow::Result<bool> {
        let mut download = match self.download.take() {
            Some(download) => download,
            None if synced.entries.is_empty() => return Ok(synced.is_whole),
            None => Download::after(replica.outbox().position().cursor, replica.folder()),
        };
        download.add_entries(&synced.entries, replica.folder())?;
        if download.next_request().is_some() || (download.starts_over && !synced.is_whole) {
            self.download = Some(download);
            return Ok(false);
        }
        if !download.starts_over {
            return replica.apply(download.finish()?).map(|()| synced.is_whole);
        }

        let (old, before) =
            (replica.outbox().membership.clone(), replica.outbox().acknowledgement());
        let membership = Membership { pod: self.pod, founded: Some(self.founded), ..old };
        replica.replace(membership, download.finish()?)?;
        let batches = replica.outbox().lost_batches(before, synced.sent);
        if batches > 0 && old.pod == self.pod {
            exchange.dropped += batches;
            tracing::error!(
                batches,
                "Valkey went back further than this pod can replay; those events are lost"
            );
        }
        Ok(true)
    }
}

/// As many of `batches` as one call should carry. Valkey serves nobody else while a script runs.
fn one_call<'a>(batches: impl Iterator<Item = &'a Arc<Batch>>) -> Vec<Arc<Batch>> {
    let mut events = 0;
    let fits = |batch: &&Arc<Batch>| {
        let before = events;
        events += batch.events.len() + 1;
        before < BATCH_EVENTS
    };
    batches.take_while(fits).cloned().collect()
}
