//! Runs the fleet's script on a connection, and gives its replies their types.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::Context;
use bytes::Buf;
use redis::{FromRedisValue, ToRedisArgs, Value};

use super::client::{Client, Dial, Script, TIMEOUT};
use super::pack::{self, pod_name};
use super::protocol::{
    Caller, GATHER_FOR, Heard, Heartbeat, Joined, LONGEST_OUTAGE, Mode, PodStatus, Purpose, Reply,
    Request, Source, StoredKeyring, Synced, Verdict,
};
use super::sum::{Summed, sum};
use super::units;
use crate::bandit::Time;
use crate::format1;
use crate::record::{Batch, Cursor, Keyring, Position};

/// The format of the keys.
const FORMAT: u32 = 2;
/// Pods that have been silent for longer, and left nothing unsent, are not listed.
const GONE_AFTER: Duration = Duration::from_secs(300);

static SCRIPT: LazyLock<Script> = LazyLock::new(|| {
    script(&[
        include_str!("lua/shared.lua"),
        include_str!("lua/open.lua"),
        include_str!("lua/units.lua"),
        include_str!("lua/orders.lua"),
        include_str!("lua/events.lua"),
        include_str!("lua/log.lua"),
        include_str!("lua/writing.lua"),
        include_str!("lua/freeing.lua"),
        include_str!("lua/pods.lua"),
        format1::valkey::LUA,
        include_str!("lua/restore.lua"),
    ])
});

/// Each call of a script defines all of its functions anew, which costs more than a small sync itself.
/// So a sync without units uses only these files.
static SHORT_SCRIPT: LazyLock<Script> = LazyLock::new(|| {
    script(&[
        include_str!("lua/shared.lua"),
        include_str!("lua/open.lua"),
        include_str!("lua/orders.lua"),
        include_str!("lua/events.lua"),
        include_str!("lua/log.lua"),
    ])
});

fn script(files: &[&str]) -> Script {
    let (outage, gather) = (LONGEST_OUTAGE.as_millis(), GATHER_FOR.as_millis());
    let constants =
        format!("local FORMAT, LONGEST_OUTAGE, GATHER_MS = {FORMAT}, {outage}, {gather}");
    Script::new(format!("{constants}\n{}\nreturn run()", files.join("\n")))
}

type Bytes = Vec<u8>;

/// A client of the fleet's script. It dials when it has no connection.
pub struct Valkey {
    client: Client,
}

impl Valkey {
    pub fn new(dialer: Arc<dyn Dial>) -> Valkey {
        Valkey { client: Client::new(dialer, &SCRIPT) }
    }

    pub fn call(&mut self, request: Request) -> anyhow::Result<Reply> {
        Ok(match request {
            Request::Keyring => Reply::Keyring(self.keyring()?),
            Request::Join { caller, theirs, ours, has_found_damage } => {
                let args = (pack::caller(caller), theirs, pack::keyring(&ours), has_found_damage);
                Reply::Joined(joined(self.run("join", args)?))
            }
            Request::ReadFormat1 => Reply::Format1(Box::new(self.read_format_1()?)),
            Request::Peek(cursor) => Reply::Peeked { has_news: self.has_news(cursor)? },
            Request::Sync { caller, mode, after, last, batches } => {
                self.sync(caller, mode, [after, last], &batches)?
            }
            Request::Sum { caller, position, pieces } => self.sum(caller, &position, &pieces)?,
            Request::Rename(renamed) => {
                let packed =
                    renamed.iter().flat_map(|it| [&it.wrong.0[..], &it.right.0, &it.seed].concat());
                self.run::<()>("rename", Bytes::from_iter(packed))?;
                Reply::Renamed(renamed.len())
            }
            Request::Base(caller) => {
                let (entry, hash, time, parts, version) = self.run("base", pack::caller(caller))?;
                let (cursor, time) = (Cursor { entry, hash }, Time(time));
                Reply::Base {
                    position: Position { cursor, time, ..Default::default() },
                    parts,
                    version,
                }
            }
            Request::Download { source, index } => {
                let source = match source {
                    Source::Base { version } => ("base", version),
                    Source::Edit { entry } => ("edit", entry),
                };
                self.run::<Option<_>>("download", (source, index))?.map_or(Reply::Lost, Reply::Part)
            }
            Request::Upload { pod, index, part } => {
                self.run::<()>("upload", (pod_name(pod), index, part))?;
                Reply::Uploaded
            }
            Request::Commit { caller, purpose, parts, last_part, bytes } => {
                let (operation, more) = match purpose {
                    Purpose::Edit => ("edit", Vec::new()),
                    Purpose::Compact => ("compact", Vec::new()),
                    Purpose::Restore(position) => ("restore", pack::acknowledgements(&position)),
                    Purpose::Migrate(keyring) => ("migrate", pack::keyring(&keyring)),
                };
                let args = (pack::caller(caller), parts, last_part, bytes, more);
                Reply::Committed(self.run(operation, args)?)
            }
            Request::Heartbeat(heartbeat) => Reply::Heard(self.heartbeat(heartbeat)?),
            Request::Leave { pod } => {
                self.run::<()>("leave", pod_name(pod))?;
                Reply::Left
            }
        })
    }

    pub fn disconnect(&mut self) {
        self.client.disconnect();
    }

    pub(super) fn run<T: FromRedisValue>(
        &mut self,
        operation: &str,
        args: impl ToRedisArgs,
    ) -> anyhow::Result<T> {
        self.client.run(&SCRIPT, operation, args, TIMEOUT)
    }

    fn keyring(&mut self) -> anyhow::Result<StoredKeyring> {
        let (has_format_1, founded, bytes): (bool, _, Bytes) = self.run("keyring", None::<u8>)?;
        let keyring = match bytes.split_last_chunk() {
            _ if has_format_1 => Some(format1::valkey::keyring(&bytes)?),
            Some((record, checksum)) if crc32fast::hash(record).to_le_bytes() == *checksum => {
                Some(Keyring::from_bytes(record)?)
            }
            _ => None,
        };
        Ok(StoredKeyring { founded, keyring, bytes })
    }

    /// This reply holds all that the fleet knows, so it gets more time.
    fn read_format_1(&mut self) -> anyhow::Result<format1::valkey::Keys> {
        let (is_final, last_page, now, base, pages, sent) =
            self.client.run(&SCRIPT, "read_format_1", None::<u8>, 20 * TIMEOUT)?;
        Ok(format1::valkey::Keys { is_final, last_page, now, base, pages, sent })
    }

    /// There is none if the log ends at the cursor, no entry is open, and no restore is under way.
    fn has_news(&mut self, cursor: Cursor) -> anyhow::Result<bool> {
        let [numbers, copy] = self.client.read_meta(["numbers", "copy"])?;
        let quiet = [cursor.hash as f64, 0.0, 0.0].map(f64::to_le_bytes);
        Ok(numbers != copy || !numbers.starts_with(quiet.as_flattened()))
    }

    fn sync(
        &mut self,
        caller: Caller,
        mode: Mode,
        [after, last]: [u64; 2],
        batches: &[Arc<Batch>],
    ) -> anyhow::Result<Reply> {
        let (name, adds) = match mode {
            Mode::Usual => ("usual", last > after),
            Mode::Fresh => ("fresh", last > after),
            Mode::Acknowledge => ("usual", true),
            Mode::Mark => ("mark", false),
            Mode::Read => ("read", false),
        };
        let first = batches.first().map_or(0, |batch| batch.number);
        let span = [after, first, last].map(|number| (number as f64).to_le_bytes());
        let events = || batches.iter().map(|batch| &batch.events);
        let counts =
            adds.then(|| pack::counts(caller, after, last, events().flat_map(|it| &it.counts)));
        let packed = (
            counts.unwrap_or_default(),
            units::pack_claims(events().flat_map(|events| &events.claims)),
            pack::reports(events().flat_map(|events| &events.reports), caller.clock),
        );
        let has_units = events()
            .any(|it| !it.claims.is_empty() || it.reports.iter().any(|it| it.credit.is_some()));
        let script = if has_units { &SCRIPT } else { &SHORT_SCRIPT };
        let args = (pack::caller(caller), name, span.as_flattened(), packed);
        sync_reply(self.client.run(script, "sync", args, TIMEOUT)?)
    }

    fn sum(&mut self, caller: Caller, position: &Position, pieces: &[u8]) -> anyhow::Result<Reply> {
        let Summed { body, lost_batches } = sum(pieces, position);
        let (is_taken, reply) = self.run("sum", (pack::caller(caller), body, pieces.len()))?;
        Ok(match sync_reply(reply)? {
            Reply::Synced(synced) if is_taken => Reply::Synced(Synced { lost_batches, ..synced }),
            reply => reply,
        })
    }

    fn heartbeat(&mut self, heartbeat: Heartbeat) -> anyhow::Result<Heard> {
        let Heartbeat { caller, name, backlog, behind, lists_pods, .. } = heartbeat;
        let mut definitions = pack::file(&heartbeat.file);
        let hash = blake3::hash(&definitions).to_hex()[..16].to_owned();
        if !heartbeat.is_file_new {
            definitions.clear();
        }
        let keyring = heartbeat.keyring.as_ref().map(pack::keyring).unwrap_or_default();
        let deleted = pack::deleted(&heartbeat.deleted);
        let pod = (pack::caller(caller), name, backlog, behind.as_millis() as u64);
        let (clock, is_clock_vouched_for, has_more_to_free, behind, lines, files) =
            self.run("heartbeat", (pod, hash, definitions, keyring, deleted, lists_pods))?;
        Ok(Heard {
            clock: Time(clock),
            is_clock_vouched_for,
            has_more_to_free,
            behind: Duration::from_millis(behind),
            pods: pod_statuses(lines, files, caller.pod, Time(clock)),
            warning: self.client.warning(),
        })
    }
}

fn joined((status, founded, number, pods): (String, u64, u64, Vec<String>)) -> Joined {
    match status.as_str() {
        "joined" => Joined::Yes { founded, sent: number },
        "again" => Joined::Again,
        "wait" => Joined::Wait,
        "restore" => Joined::Restore,
        "format 1" => Joined::Format1 { founded, version: number, pods },
        _ => Joined::Foreign,
    }
}

fn sync_reply(reply: Value) -> anyhow::Result<Reply> {
    let (numbers, letters, entries, pieces): (Bytes, Bytes, _, _) = match reply {
        Value::Nil => return Ok(Reply::Lost),
        Value::Int(sent) => return Ok(Reply::OutOfStep { sent: sent as u64 }),
        reply => redis::from_redis_value(reply)?,
    };
    let numbers = numbers.as_chunks().0.iter().map(|bytes| f64::from_le_bytes(*bytes) as u64);
    let [sent, flags, summed, summed_with_all, unmarked_until, entry_ms] =
        Vec::from_iter(numbers).try_into().ok().context("it gave a malformed reply")?;
    let verdicts = letters.into_iter().map(|letter| match letter {
        b'n' => Verdict::New,
        b'd' => Verdict::Duplicate,
        _ => Verdict::TooOld,
    });
    Ok(Reply::Synced(Synced {
        sent,
        verdicts: verdicts.collect(),
        entries,
        is_whole: flags & 1 != 0,
        compacts: flags & 2 != 0,
        is_restoring: flags & 4 != 0,
        pieces,
        summed,
        summed_with_all,
        entry_length: Duration::from_millis(entry_ms),
        unmarked_until: Time(unmarked_until),
        lost_batches: 0,
    }))
}

/// A pod's line is when it was heard, its backlog, the hash of its file, and its name.
fn pod_statuses(
    lines: HashMap<Bytes, Bytes>,
    files: HashMap<Bytes, Bytes>,
    this: u64,
    now: Time,
) -> Vec<PodStatus> {
    let files: HashMap<_, _> =
        files.iter().map(|(hash, it)| (&hash[..], pack::read_file(it))).collect();
    let pods = lines.iter().filter_map(|(pod, line)| {
        let mut line = &line[..];
        let (heard, backlog) = (line.try_get_f64_le().ok()?, line.try_get_f64_le().ok()?);
        let (file, name) = line.split_at_checked(16)?;
        Some(PodStatus {
            name: String::from_utf8_lossy(name).into_owned(),
            this: *pod == pod_name(this).as_bytes(),
            silent_for: now.since(Time(heard as u64)),
            backlog: backlog as u64,
            file: files.get(file).cloned().unwrap_or_default(),
        })
    });
    let mut pods: Vec<_> =
        pods.filter(|pod| pod.silent_for < GONE_AFTER || pod.backlog > 0).collect();
    pods.sort_by(|a, b| a.name.cmp(&b.name));
    pods
}
