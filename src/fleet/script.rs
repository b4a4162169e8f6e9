//! Runs the fleet's script on a connection, and gives its replies their types.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::anyhow;
use redis::{FromRedisValue, Script, ToRedisArgs};

use super::dial::{Dialer, TIMEOUT};
use super::pack::{self, pod_name};
use super::protocol::{
    Caller, Joined, LONGEST_OUTAGE, Mode, PodStatus, Purpose, Reply, Request, Source, Synced,
    Verdict,
};
use super::units;
use crate::format1;
use crate::record::{Cursor, Events, Keyring};

/// The format of the keys.
const FORMAT: u32 = 2;
/// Pods that have been silent for longer, and left nothing unsent, are not listed.
const GONE_AFTER: Duration = Duration::from_secs(300);

static SCRIPT: LazyLock<Script> = LazyLock::new(|| {
    let outage = LONGEST_OUTAGE.as_millis();
    let parts = [
        &format!("local FORMAT, LONGEST_OUTAGE = {FORMAT}, {outage}"),
        include_str!("lua/shared.lua"),
        include_str!("lua/sums.lua"),
        include_str!("lua/units.lua"),
        include_str!("lua/orders.lua"),
        include_str!("lua/events.lua"),
        include_str!("lua/log.lua"),
        format1::valkey::LUA,
        include_str!("lua/membership.lua"),
        "return run()",
    ];
    Script::new(&parts.join("\n"))
});

type Bytes = Vec<u8>;

/// A client of the fleet's script. It dials when it has no connection.
pub struct Valkey {
    dialer: Dialer,
    connection: Option<redis::Connection>,
}

impl Valkey {
    pub fn new(dialer: Dialer) -> Valkey {
        Valkey { dialer, connection: None }
    }

    pub fn call(&mut self, request: Request) -> anyhow::Result<Reply> {
        Ok(match request {
            Request::Keyring => Reply::Keyring(self.keyring()?),
            Request::Join { caller, keyring } => Reply::Joined(self.join(caller, keyring)?),
            Request::ReadFormat1 => Reply::Format1(Box::new(self.read_format_1()?)),
            Request::Peek(cursor) => Reply::Peeked { has_news: self.has_news(cursor)? },
            Request::Sync { caller, mode, after, last, batches } => {
                let events: Vec<_> = batches.iter().map(|batch| &batch.events).collect();
                self.sync(caller, mode, [after, last], &events)?
            }
            Request::Base(caller) => {
                let (entry, hash, parts) = self.run("base", pack::caller(caller))?;
                Reply::Base { cursor: Cursor { entry, hash }, parts }
            }
            Request::Download { source, index } => {
                let source = match source {
                    Source::Base { entry } => ("base", entry),
                    Source::Edit { entry } => ("edit", entry),
                };
                self.run::<Option<_>>("download", (source, index))?.map_or(Reply::Lost, Reply::Part)
            }
            Request::Upload { pod, index, part } => {
                self.run::<()>("upload", (pod_name(pod), index, part))?;
                Reply::Uploaded
            }
            Request::Commit { caller, purpose, parts, last_part, bytes } => {
                let operation = match purpose {
                    Purpose::Edit => "edit",
                    Purpose::Compact => "compact",
                    Purpose::Restore => "restore",
                    Purpose::Migrate => "migrate",
                };
                Reply::Committed(
                    self.run(operation, (pack::caller(caller), parts, last_part, bytes))?,
                )
            }
            Request::Heartbeat { caller, name, backlog, lists_pods } => {
                let args = (pack::caller(caller), name, backlog, lists_pods);
                let (has_more_to_free, pods) = self.run("heartbeat", args)?;
                Reply::Heartbeat { has_more_to_free, pods: pod_statuses(pods, caller.pod) }
            }
            Request::Leave { pod } => {
                self.run::<()>("leave", pod_name(pod))?;
                Reply::Left
            }
        })
    }

    pub fn disconnect(&mut self) {
        self.connection = None;
    }

    fn keyring(&mut self) -> anyhow::Result<Keyring> {
        let (has_format_1, bytes): (bool, Bytes) = self.run("keyring", None::<u8>)?;
        if has_format_1 {
            format1::valkey::keyring(&bytes)
        } else {
            Ok(Keyring::from_bytes(&bytes)?)
        }
    }

    fn join(&mut self, caller: Caller, keyring: Option<Keyring>) -> anyhow::Result<Joined> {
        let keyring = keyring.unwrap_or_default().to_bytes();
        let (status, founded, number, pods): (String, _, _, _) =
            self.run("join", (pack::caller(caller), keyring))?;
        Ok(match status.as_str() {
            "joined" => Joined::Yes { founded, sent: number },
            "wait" => Joined::Wait,
            "restore" => Joined::Restore,
            "format 1" => Joined::Format1 { founded, version: number, pods },
            _ => Joined::Foreign,
        })
    }

    /// This reply holds all that the fleet knows, so it gets more time.
    fn read_format_1(&mut self) -> anyhow::Result<format1::valkey::Keys> {
        self.with_connection(|connection| connection.set_read_timeout(Some(20 * TIMEOUT)))?;
        let (is_final, last_page, now, base, pages, sent) =
            self.run("read_format_1", None::<u8>)?;
        self.with_connection(|connection| connection.set_read_timeout(Some(TIMEOUT)))?;
        Ok(format1::valkey::Keys { is_final, last_page, now, base, pages, sent })
    }

    fn has_news(&mut self, cursor: Cursor) -> anyhow::Result<bool> {
        let mut command = redis::cmd("HMGET");
        command.arg(self.dialer.meta_key()).arg(&["hash", "opened"]);
        let found: [Option<u64>; 2] = self.with_connection(|it| command.query(it))?;
        Ok(found != [Some(cursor.hash), Some(0)])
    }

    fn sync(
        &mut self,
        caller: Caller,
        mode: Mode,
        numbers: [u64; 2],
        events: &[&Events],
    ) -> anyhow::Result<Reply> {
        let mode = match mode {
            Mode::Usual => "usual",
            Mode::Fresh => "fresh",
            Mode::Mark => "mark",
            Mode::Read => "read",
        };
        let packed = (
            pack::counts(events.iter().flat_map(|events| &events.counts)),
            units::pack_claims(events.iter().flat_map(|events| &events.claims)),
            pack::reports(events.iter().flat_map(|events| &events.reports)),
        );
        let (status, sent, letters, entries, is_whole, compacts): (String, _, Bytes, _, _, _) =
            self.run("sync", (pack::caller(caller), mode, &numbers, packed))?;
        let verdicts = letters.into_iter().map(|letter| match letter {
            b'n' => Verdict::New,
            b'd' => Verdict::Duplicate,
            _ => Verdict::TooOld,
        });
        let verdicts = verdicts.collect();
        Ok(match status.as_str() {
            "done" => Reply::Synced(Synced { sent, verdicts, entries, is_whole, compacts }),
            "out of step" => Reply::OutOfStep { sent },
            _ => Reply::Lost,
        })
    }

    pub(super) fn run<T: FromRedisValue>(
        &mut self,
        operation: &str,
        args: impl ToRedisArgs,
    ) -> anyhow::Result<T> {
        let mut call = SCRIPT.key(self.dialer.meta_key());
        // A key that never exists makes a Cluster refuse the call while the slot is half migrated.
        call.key(format!("{}:absent", self.dialer.meta_key()));
        call.arg(operation).arg(args);
        self.with_connection(|connection| call.invoke(connection))
    }

    /// After any failure the connection is dropped: a late reply would answer the wrong call.
    fn with_connection<T>(
        &mut self,
        work: impl FnOnce(&mut redis::Connection) -> redis::RedisResult<T>,
    ) -> anyhow::Result<T> {
        let mut connection = self.connection.take().map_or_else(|| self.dialer.dial(), Ok)?;
        let reply =
            work(&mut connection).map_err(|error| match (error.code(), error.detail()) {
                (Some("BANDITD"), Some(cause)) => anyhow!("{cause}"),
                _ => anyhow!("{error}"),
            })?;
        self.connection = Some(connection);
        Ok(reply)
    }
}

fn pod_statuses(lines: HashMap<String, (u64, u64, String)>, this: u64) -> Vec<PodStatus> {
    let pods = lines.into_iter().map(|(pod, (silent_ms, backlog, name))| PodStatus {
        name,
        this: pod == pod_name(this),
        silent_for: Duration::from_millis(silent_ms),
        backlog,
    });
    let mut pods: Vec<_> =
        pods.filter(|pod| pod.silent_for < GONE_AFTER || pod.backlog > 0).collect();
    pods.sort_by(|a, b| a.name.cmp(&b.name));
    pods
}
