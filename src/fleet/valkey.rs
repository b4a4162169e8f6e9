//! The operations of the fleet's script, with types.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, ensure};
use redis::{Connection, FromRedisValue, Script, ToRedisArgs};

use super::dial::TIMEOUT;
use super::{Joining, Judged, LONGEST_OUTAGE, Loaded, Mode, Place, PodStatus, Sent, Synced, pack};
use crate::record::{
    self, Base, Claim, Cursor, FORMAT, Keyring, Lineage, Page, Parcel, Receipts, Ticket, UnitKey,
};

static SCRIPT: LazyLock<Script> = LazyLock::new(|| {
    let constants =
        format!("local FORMAT, LONGEST_OUTAGE = {FORMAT}, {}", LONGEST_OUTAGE.as_millis());
    Script::new(
        &[
            &constants,
            include_str!("lua/shared.lua"),
            include_str!("lua/events.lua"),
            include_str!("lua/log.lua"),
            include_str!("lua/membership.lua"),
            "return run()",
        ]
        .join("\n"),
    )
});

/// Pods that have been silent for longer, and left nothing unsent, are not listed.
const GONE_AFTER: Duration = Duration::from_secs(300);

type Bytes = Vec<u8>;

pub struct Valkey {
    connection: Connection,
    meta_key: String,
}

impl Valkey {
    pub(super) fn new(connection: Connection, meta_key: String) -> Valkey {
        Valkey { connection, meta_key }
    }

    pub fn keyring(&mut self) -> anyhow::Result<Keyring> {
        let bytes: Option<Bytes> = self.run("keyring", "")?;
        Ok(bytes.as_deref().map(record::decode).transpose()?.unwrap_or_default())
    }

    pub fn set_keyring(&mut self, keyring: &Keyring) -> anyhow::Result<()> {
        self.run("set_keyring", record::encode(keyring))
    }

    /// `copy` is what the pod holds from before, if anything.
    pub fn join(&mut self, pod: u64, copy: Option<Place>) -> anyhow::Result<Joining> {
        let (founded, page) = copy.map_or((0, 0), |copy| (copy.lineage.founded, copy.cursor.page));
        let (status, founded, epoch, restored, receipts, parcel, page): (
            String,
            _,
            _,
            _,
            Bytes,
            _,
            _,
        ) = self.run("join", (pod_name(pod), founded, page))?;
        Ok(match status.as_str() {
            "joined" => Joining::Joined {
                lineage: Lineage { founded, epoch },
                sent: Sent { parcel, page },
                restored: Sent { parcel: last_parcel(&receipts, pod)?, page: restored },
            },
            "wait" => Joining::Wait,
            "restore" => Joining::Restore,
            _ => Joining::Foreign,
        })
    }

    pub fn restore(
        &mut self,
        place: Place,
        base: &[u8],
        receipts: &Receipts,
    ) -> anyhow::Result<()> {
        self.run_large("restore", (args(place), base, record::encode(receipts)))
    }

    pub fn leave(&mut self, place: Place) -> anyhow::Result<()> {
        self.run("leave", args(place))
    }

    /// Says that the pod lives, and frees some of what has expired. True if there is more.
    pub fn heartbeat(&mut self, place: Place, name: &str, backlog: usize) -> anyhow::Result<bool> {
        self.run("heartbeat", (args(place), name, backlog))
    }

    pub fn pods(&mut self, this: u64) -> anyhow::Result<Vec<PodStatus>> {
        let pods: HashMap<String, (u64, u64, String)> = self.run("pods", "")?;
        let pods = pods.into_iter().map(|(pod, (silent_ms, backlog, name))| PodStatus {
            name,
            this: pod == pod_name(this),
            silent_for: Duration::from_millis(silent_ms),
            backlog,
        });
        let mut pods: Vec<_> =
            pods.filter(|pod| pod.silent_for < GONE_AFTER || pod.backlog > 0).collect();
        pods.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(pods)
    }

    /// Whether there is nothing to fetch. It costs one plain command, so idle pods are cheap.
    pub fn is_quiet(&mut self, place: Place) -> anyhow::Result<bool> {
        let mut command = redis::cmd("HMGET");
        command.arg(&self.meta_key).arg(&["epoch", "token", "opened"]);
        let found: [Option<u64>; 3] = command.query(&mut self.connection)?;
        Ok(found == [place.lineage.epoch, place.cursor.token, 0].map(Some))
    }

    /// Sends the parcels that follow `sent`, and fetches the pages that follow the cursor.
    pub fn sync(
        &mut self,
        place: Place,
        sent: u64,
        parcels: &[&Parcel],
        mode: Mode,
    ) -> anyhow::Result<Synced> {
        let events = || parcels.iter().map(|parcel| &parcel.events);
        let packed = (
            pack::counts(events().flat_map(|events| &events.counts)),
            pack::claims(events().flat_map(|events| &events.claims)),
            pack::reports(events().flat_map(|events| &events.reports)),
        );
        let last = parcels.last().map_or(sent, |parcel| parcel.number);
        let mode = ["usual", "fresh", "mark"][mode as usize];
        let (status, parcel, page, judged, pages, is_whole, compact): (
            String,
            _,
            _,
            Bytes,
            Vec<Bytes>,
            _,
            _,
        ) = self.run("sync", (args(place), sent, last, mode, packed))?;
        let sent = Sent { parcel, page };
        let judged = judged.into_iter().map(|letter| match letter {
            b'n' => Judged::New,
            b'd' => Judged::Duplicate,
            _ => Judged::TooOld,
        });
        Ok(match status.as_str() {
            "done" => Synced::Done {
                sent,
                judged: judged.collect(),
                pages: numbered(place.cursor, pages)?,
                is_whole,
                compact,
            },
            "out of step" => Synced::OutOfStep(sent),
            _ => Synced::Lost,
        })
    }

    /// Adds an edit to the log. False if the log has an edit that the pod has not read.
    pub fn edit(&mut self, place: Place, edit: &Base) -> anyhow::Result<bool> {
        let args = (args(place), record::encode(edit));
        if args.1.len() > 1 << 20 { self.run_large("edit", args) } else { self.run("edit", args) }
    }

    /// Stores the totals as of the pod's cursor.
    pub fn compact(&mut self, place: Place, base: &[u8]) -> anyhow::Result<()> {
        self.run_large("compact", (args(place), base))
    }

    pub fn load(&mut self, place: Place) -> anyhow::Result<Loaded> {
        let (base, page, token, pages, parcel, sent_page): (Bytes, _, _, _, _, _) =
            self.run_large("load", args(place))?;
        let cursor = Cursor { page, token };
        Ok(Loaded {
            base: if base.is_empty() { Base::default() } else { record::decode(&base)? },
            cursor,
            pages: numbered(cursor, pages)?,
            sent: Sent { parcel, page: sent_page },
        })
    }

    /// Returns the decision that each unit has afterwards. It counts nothing.
    pub fn claim(&mut self, claims: &[Claim]) -> anyhow::Result<Vec<Ticket>> {
        let tickets: Vec<Bytes> = self.run("claim", pack::claims(claims.iter()))?;
        tickets
            .iter()
            .map(|bytes| Ticket::from_bytes(bytes).context("a unit's decision cannot be read"))
            .collect()
    }

    pub fn look_up(&mut self, units: &[UnitKey]) -> anyhow::Result<Vec<Option<Ticket>>> {
        let tickets: Vec<Bytes> =
            self.run("look_up", units.iter().flat_map(|unit| unit.0).collect::<Bytes>())?;
        ensure!(tickets.len() == units.len(), "a look-up got too few answers");
        Ok(tickets.iter().map(|bytes| Ticket::from_bytes(bytes)).collect())
    }

    /// For a call that may carry all that the fleet knows.
    fn run_large<T: FromRedisValue>(
        &mut self,
        operation: &str,
        args: impl ToRedisArgs,
    ) -> anyhow::Result<T> {
        self.connection.set_read_timeout(Some(10 * TIMEOUT))?;
        let reply = self.run(operation, args)?;
        self.connection.set_read_timeout(Some(TIMEOUT))?;
        Ok(reply)
    }

    fn run<T: FromRedisValue>(
        &mut self,
        operation: &str,
        args: impl ToRedisArgs,
    ) -> anyhow::Result<T> {
        let mut call = SCRIPT.key(&self.meta_key);
        // A key that never exists makes a Cluster refuse the call while the slot is half migrated.
        call.key(format!("{}:absent", self.meta_key));
        call.arg(operation).arg(args);
        call.invoke(&mut self.connection).map_err(|error| match (error.code(), error.detail()) {
            (Some("BANDITD"), Some(cause)) => anyhow::anyhow!("{cause}"),
            _ => anyhow::anyhow!("{error}"),
        })
    }
}

fn args(Place { pod, lineage, cursor }: Place) -> impl ToRedisArgs {
    (pod_name(pod), lineage.epoch, cursor.page, cursor.token)
}

fn last_parcel(receipts: &[u8], pod: u64) -> anyhow::Result<u64> {
    let receipts = record::decode_all::<Receipts>(receipts)?.pop().unwrap_or_default();
    Ok(receipts.get(&pod).map_or(0, |(parcel, _)| *parcel))
}

fn pod_name(pod: u64) -> String {
    format!("{pod:x}")
}

fn numbered(after: Cursor, pages: Vec<Bytes>) -> anyhow::Result<Vec<Page>> {
    (after.page + 1..)
        .zip(pages)
        .map(|(number, bytes)| Ok(Page::from_bytes(number, &bytes)?))
        .collect()
}
