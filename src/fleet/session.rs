//! A pod that has joined: what it sends next, and what each reply means.
//!
//! A session ends at the first failure, and so does all that it had under way.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{bail, ensure};

use super::exchange::{EditState, Exchange, Ticket};
use super::outbox::BATCH_EVENTS;
use super::protocol::{Caller, Heard, Heartbeat, Mode, Purpose, Reply, Request, Synced, Verdict};
use super::replica::Replica;
use super::transfer::{Download, Upload};
use crate::record::{Batch, Claim, Membership};

/// A busy pod syncs twice in the length of an entry, but no less often than an idle one.
const SYNC_EVERY: [Duration; 2] = [Duration::from_millis(200), Duration::from_millis(500)];
/// While another pod sums what this one is waiting for.
const ASK_AGAIN_AFTER: Duration = Duration::from_millis(5);
const HEARTBEAT_EVERY: Duration = Duration::from_secs(4);
/// While there is more to free.
const FREE_EVERY: Duration = Duration::from_millis(20);
const RENAMED_AT_ONCE: usize = 1_000;
/// What a pod says of a backlog from before it started.
const LONG_AGO: Duration = Duration::from_mins(30);

pub struct Session {
    pod: u64,
    name: String,
    founded: u64,
    /// Whether the pod's copy must be replaced, and the base snapshot has not yet been asked for.
    must_start_over: bool,
    /// Whether Valkey is known to have entries that the pod has not read.
    is_behind: bool,
    /// No batch is sent until this catch-up is met, and so the pod knows which of them the log holds.
    first_catch_up: Option<Ticket>,
    /// The catch-ups that are met once so many entries have been summed and read.
    awaited: Option<(Ticket, u64)>,
    /// Whether the log may have forgotten to acknowledge batches that Valkey has.
    checks_acknowledgement: bool,
    /// What it is this pod's turn to sum.
    pieces: Option<Vec<u8>>,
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
    /// For a fresh sync: the catch-ups that it is for.
    meets: Ticket,
    /// Set if it leaves nothing behind that the pod had taken in by then.
    delivers: Option<Instant>,
}

impl Session {
    /// Valkey has the pod's batches up to `sent`.
    pub fn new(
        name: &str,
        (founded, sent): (u64, u64),
        exchange: &mut Exchange,
        replica: &impl Replica,
        now: Instant,
    ) -> Session {
        let membership = &replica.outbox().membership;
        let mut session = Session {
            pod: membership.pod,
            name: name.to_owned(),
            founded,
            must_start_over: membership.founded != Some(founded),
            is_behind: true,
            first_catch_up: None,
            awaited: None,
            checks_acknowledgement: true,
            pieces: None,
            download: None,
            upload: None,
            is_uploads_turn: false,
            last_sync: None,
            sync_at: now,
            heartbeat_at: now,
        };
        exchange.is_file_new = true;
        session.agree_on(sent, exchange, replica);
        session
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
        let caller = Caller { pod: self.pod, founded: self.founded, ..replica.caller() };
        if !exchange.renamed.is_empty() {
            let renamed = exchange.renamed.iter().take(RENAMED_AT_ONCE);
            return Ok(Some(Request::Rename(renamed.copied().collect())));
        }
        if self.must_start_over {
            return Ok(Some(Request::Base(caller)));
        }
        if let Some(download) = &self.download {
            let caller = Caller { cursor: download.cursor, time: download.time, ..caller };
            let part = download.next_request();
            return Ok(part.or_else(|| Some(self.fetch(caller, Mode::Read, exchange))));
        }
        if let Some(pieces) = self.pieces.take() {
            self.fetch(caller, Mode::Read, exchange);
            let position = replica.outbox().position().clone();
            return Ok(Some(Request::Sum { caller, position, pieces }));
        }
        let has_news = exchange.is_file_new || !exchange.deleted.is_empty();
        if now >= self.heartbeat_at || exchange.wants_pods || has_news {
            return Ok(Some(self.heartbeat(caller, exchange, replica, now)));
        }
        self.start_edit(caller, exchange);
        let sync = match self.upload.is_some() && self.is_uploads_turn {
            true => None,
            false => self.next_sync(caller, exchange, replica, now),
        };
        self.is_uploads_turn = sync.is_some();
        let can_leave = exchange.wants_to_leave && exchange.caught_up == exchange.asked;
        Ok(match (sync, &mut self.upload) {
            (Some(request), _) => Some(request),
            (None, _) if can_leave => Some(Request::Leave { pod: self.pod }),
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
                let takes_events =
                    !matches!(call.mode, Mode::Mark | Mode::Read) && !synced.is_restoring;
                self.on_synced(synced, call, exchange, replica, now)?;
                return Ok(takes_events);
            }
            (Reply::Peeked { has_news }, ..) => {
                (self.is_behind, self.sync_at) = (has_news, now + SYNC_EVERY[1]);
                exchange.delivered = Some(now);
                return Ok(!has_news);
            }
            (Reply::OutOfStep { sent }, ..) => self.agree_on(sent, exchange, replica),
            (Reply::Lost, ..) => (self.must_start_over, self.download) = (true, None),
            (Reply::Base { position, parts, version }, ..) => {
                self.download =
                    Some(Download::from_base(position, parts, version, replica.folder())?);
                self.must_start_over = false;
            }
            (Reply::Part(part), _, Some(download)) => download.add_part(&part)?,
            (Reply::Uploaded, ..) => {}
            (Reply::Renamed(count), ..) => drop(exchange.renamed.drain(..count)),
            (Reply::Committed(is_ours), ..) => {
                if self.upload.take().is_some_and(|upload| upload.purpose == Purpose::Edit) {
                    exchange.edit = EditState::Done(Ok(is_ours));
                }
            }
            (Reply::Heard(heard), ..) => self.on_heard(heard, exchange, replica, now),
            _ => bail!("it gave a reply that was not asked for"),
        }
        Ok(false)
    }

    /// Takes Valkey's word on which batches it has: more than the pod knew if a reply was lost,
    /// fewer after a failover.
    fn agree_on(&mut self, sent: u64, exchange: &mut Exchange, replica: &impl Replica) {
        exchange.asked.0 += 1;
        (self.first_catch_up, self.awaited) = (Some(exchange.asked), None);
        if sent > replica.outbox().membership.last_batch {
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

    fn heartbeat(
        &mut self,
        caller: Caller,
        exchange: &mut Exchange,
        replica: &impl Replica,
        now: Instant,
    ) -> Request {
        let backlog = replica.outbox().backlog(exchange.sent);
        let behind = match exchange.delivered {
            _ if backlog == replica.outbox().deferred.len() => Duration::ZERO,
            Some(delivered) => now - delivered,
            None => LONG_AGO,
        };
        // Other pods hold back reports until they hear that this one has caught up.
        self.heartbeat_at =
            now + if behind > SYNC_EVERY[1] { SYNC_EVERY[1] } else { HEARTBEAT_EVERY };
        Request::Heartbeat(Heartbeat {
            caller,
            name: self.name.clone(),
            backlog,
            behind,
            file: exchange.file.clone(),
            is_file_new: std::mem::take(&mut exchange.is_file_new),
            keyring: exchange.keyring.clone(),
            deleted: std::mem::take(&mut exchange.deleted),
            lists_pods: std::mem::take(&mut exchange.wants_pods),
        })
    }

    fn on_heard(
        &mut self,
        heard: Heard,
        exchange: &mut Exchange,
        replica: &mut impl Replica,
        now: Instant,
    ) {
        if heard.has_more_to_free {
            self.heartbeat_at = now + FREE_EVERY;
        }
        if !heard.pods.is_empty() {
            exchange.pods = heard.pods;
        }
        if let Some(warning) = heard.warning.as_ref().filter(|_| heard.warning != exchange.warning)
        {
            tracing::warn!(warning, "Valkey is not set up safely");
        }
        (exchange.warning, exchange.keyring) = (heard.warning, None);
        exchange.slowest = Some((now, heard.behind));
        // A clock that was ahead has merged buckets that were not due.
        self.must_start_over |= replica.check_clock(heard.clock, heard.is_clock_vouched_for);
    }

    fn start_edit(&mut self, caller: Caller, exchange: &mut Exchange) {
        if self.upload.is_none()
            && matches!(exchange.edit, EditState::Queued(..))
            && let EditState::Queued(cursor, changes) =
                std::mem::replace(&mut exchange.edit, EditState::Uploading)
        {
            self.upload = Some(Upload::new(Purpose::Edit, Caller { cursor, ..caller }, changes));
        }
    }

    fn next_sync(
        &mut self,
        caller: Caller,
        exchange: &mut Exchange,
        replica: &mut impl Replica,
        now: Instant,
    ) -> Option<Request> {
        let is_due = now >= self.sync_at;
        if self.first_catch_up.is_some() {
            let is_due = is_due || self.is_behind || self.awaited.is_none();
            return is_due.then(|| self.fetch(caller, Mode::Fresh, exchange));
        }
        if let Some(request) = self.settle_acknowledgement(caller, exchange, replica) {
            return Some(request);
        }

        let is_asked = exchange.asked > exchange.caught_up && (is_due || self.awaited.is_none());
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
        let is_all = outbox.batches_after(last).next().is_none();
        let mode = if is_asked && is_all { Mode::Fresh } else { Mode::Usual };
        let delivers = (is_all && !outbox.has_unsealed()).then_some(now);
        Some(self.sync(
            caller,
            SyncCall { mode, batches, meets: exchange.asked, delivers },
            exchange,
            last,
        ))
    }

    /// The log and Valkey's own list may differ on which of this pod's batches have arrived.
    fn settle_acknowledgement(
        &mut self,
        caller: Caller,
        exchange: &Exchange,
        replica: &impl Replica,
    ) -> Option<Request> {
        let (outbox, sent) = (replica.outbox(), exchange.sent);
        let acknowledged = outbox.acknowledgement().batch;
        if acknowledged > sent {
            // It has been restored from a copy.
            let batches =
                one_call(outbox.batches_after(sent).take_while(|it| it.number <= acknowledged));
            let last = batches.last().map_or(acknowledged, |batch| batch.number);
            let call =
                SyncCall { mode: Mode::Mark, batches, meets: exchange.asked, delivers: None };
            return Some(self.sync(caller, call, exchange, last));
        }
        // The pod has been away for so long that the log has forgotten it.
        let is_forgotten = std::mem::take(&mut self.checks_acknowledgement) && outbox.awaits(sent);
        is_forgotten.then(|| self.fetch(caller, Mode::Acknowledge, exchange))
    }

    /// A sync without batches.
    fn fetch(&mut self, caller: Caller, mode: Mode, exchange: &Exchange) -> Request {
        let call = SyncCall { mode, batches: Vec::new(), meets: exchange.asked, delivers: None };
        self.sync(caller, call, exchange, exchange.sent)
    }

    fn sync(&mut self, caller: Caller, call: SyncCall, exchange: &Exchange, last: u64) -> Request {
        let (mode, batches) = (call.mode, call.batches.clone());
        self.last_sync = Some(call);
        Request::Sync { caller, mode, after: exchange.sent, last, batches }
    }

    fn on_synced(
        &mut self,
        mut synced: Synced,
        call: SyncCall,
        exchange: &mut Exchange,
        replica: &mut impl Replica,
        now: Instant,
    ) -> anyhow::Result<()> {
        if call.mode != Mode::Read {
            exchange.sent = synced.sent;
        }
        exchange.delivered = call.delivers.or(exchange.delivered);
        take_verdicts(&synced, &call, exchange);

        let is_whole = self.take_entries(&synced, exchange, replica)?;
        self.is_behind = !is_whole;
        if now >= self.sync_at || !call.batches.is_empty() || !synced.entries.is_empty() {
            self.sync_at = now + (2 * synced.entry_length).clamp(SYNC_EVERY[0], SYNC_EVERY[1]);
        }
        if call.mode == Mode::Fresh {
            self.awaited.get_or_insert((call.meets, synced.summed_with_all));
        }
        if let Some((ticket, _)) =
            self.awaited.take_if(|(_, all)| is_whole && synced.summed >= *all)
        {
            // The first catch-up sends nothing, so it meets no other.
            let is_first = self.first_catch_up.take().is_some();
            exchange.caught_up = if is_first { exchange.caught_up } else { ticket };
            let outbox = replica.outbox();
            let must_mark = outbox.acknowledgement().batch > exchange.sent;
            ensure!(!synced.is_restoring || must_mark, "it has lost data, and is being restored");
        }
        if self.awaited.is_some() {
            self.sync_at = now + ASK_AGAIN_AFTER;
        }

        // If this pod cannot take its turn, another soon gets one.
        self.pieces = synced.pieces.take().filter(|_| is_whole);
        if is_whole
            && synced.compacts
            && self.upload.is_none()
            && let Ok(base) = replica.base()
        {
            self.upload = Some(Upload::new(Purpose::Compact, replica.caller(), base));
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
            None => Download::after(replica.outbox().position(), replica.folder()),
        };
        download.add_entries(&synced.entries, replica.folder())?;
        let is_whole = synced.is_whole && download.has_all;
        if download.next_request().is_some() || (download.starts_over && !is_whole) {
            self.download = Some(download);
            return Ok(false);
        }
        if !download.starts_over {
            return replica.apply(download.finish()?).map(|()| is_whole);
        }

        let (old, before) =
            (replica.outbox().membership.clone(), replica.outbox().position().clone());
        let membership = Membership { pod: self.pod, founded: Some(self.founded), ..old };
        replica.replace(membership, download.finish()?)?;
        if let batches @ 1.. = replica.outbox().lost_batches(&before, synced.sent) {
            exchange.dropped += batches;
            tracing::error!(
                batches,
                "the fleet has gone on without events that this pod had seen; unless their pods send them again, they are lost"
            );
        }
        Ok(true)
    }
}

fn take_verdicts(synced: &Synced, call: &SyncCall, exchange: &mut Exchange) {
    let reports = call.batches.iter().flat_map(|batch| &batch.events.reports);
    for (report, &verdict) in reports.zip(&synced.verdicts) {
        let is_unverified = verdict == Verdict::New && report.token.issued <= synced.unmarked_until;
        exchange.unverified += u64::from(is_unverified);
        exchange.dropped += u64::from(verdict == Verdict::TooOld);
        exchange.overruled.extend((verdict != Verdict::New).then(|| (report.id(), verdict)));
    }
    // A new unit may be one that Valkey has forgotten, for as long as it would have been kept.
    let claims = call.batches.iter().flat_map(|batch| &batch.events.claims).filter(|it| it.counts);
    let may_be_old = |it: &&Claim| {
        let issued = it.record.token.issued;
        call.mode != Mode::Mark && issued <= synced.unmarked_until + it.keep_until.since(issued)
    };
    exchange.unverified += claims.filter(may_be_old).count() as u64;
    if let batches @ 1.. = synced.lost_batches {
        exchange.dropped += batches;
        tracing::error!(
            batches,
            "Valkey has lost events that it had taken, and no pod can send them again"
        );
    }
}

/// As many of `batches` as one call should carry. Valkey serves nobody else while a script runs.
fn one_call<'a>(batches: impl Iterator<Item = &'a Arc<Batch>>) -> Vec<Arc<Batch>> {
    let mut events = 0;
    let fits = |batch: &&Arc<Batch>| {
        let is_first = events == 0;
        events += batch.events.len() + 1;
        is_first || events <= BATCH_EVENTS
    };
    batches.take_while(fits).cloned().collect()
}
