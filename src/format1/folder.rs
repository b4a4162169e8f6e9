//! A data folder of format 1: a journal and the units in `sled/`, and the newest commits in `intake`.
//!
//! Those are only read. The folder keeps format 1 until the first checkpoint of format 2 is safe, so
//! a migration that is cut short starts again from the beginning.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::{fs, io, panic, process};

use anyhow::{Context, anyhow, ensure};
use bytes::Buf;
use foldhash::HashMap;

use super::records::{self as old, take};
use super::translate;
use crate::bandit::{ExperimentId, RewardKind, Time};
use crate::record::{
    Acknowledgement, Batch, Change, Claim, Cursor, DecisionId, DedupChunk, Events, Keyring,
    Membership, Order, Position, Secrets, Serial, UnitKey, UnitRecord,
};
use crate::store::{self, Folder, checkpoint};

/// A unit's key, when it may be forgotten, and its decision.
const UNIT_BYTES: usize = 12 + 6 + 48;

/// What a folder holds, in the order in which to apply it.
pub enum Item {
    Change(Change),
    /// An order that the evidence has already.
    Order(Order),
}

/// How much the folder is known to hold: so many records in the journal, then bytes in the intake.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub struct Progress(u64, usize);

/// `None` unless the folder has format 1.
pub fn progress(folder: &Folder) -> Option<Progress> {
    let rest = folder.found().strip_prefix("format 1 records ")?.strip_suffix('\n')?;
    let (records, bytes) = rest.split_once(" bytes ")?;
    Some(Progress(records.parse().ok()?, bytes.parse().ok()?))
}

/// Hands all that the folder holds to `emit`.
///
/// Format 1 has no checksums of whole files, and sled panics on some damage. A release build cannot
/// catch that, so this function then logs the refusal itself and ends the process.
pub fn read(
    folder: &Path,
    progress: Progress,
    now: Time,
    emit: &mut dyn FnMut(Item) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let usual_hook = Arc::new(panic::take_hook());
    let (path, hook) = (folder.to_owned(), usual_hook.clone());
    panic::set_hook(Box::new(move |info| {
        if info.location().is_some_and(|place| place.file().contains("/sled-")) {
            tracing::error!("{:#}", store::explain(anyhow!("cannot read `sled`"), &path));
            process::exit(1);
        }
        hook(info);
    }));
    let result = read_files(folder, progress, now, emit);
    panic::set_hook(Box::new(move |info| usual_hook(info)));
    result
}

fn read_files(
    folder: &Path,
    progress: Progress,
    now: Time,
    emit: &mut dyn FnMut(Item) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let database = checkpoint::open_copy(folder, "sled").context("cannot read `sled`")?;
    let journal = read_journal(&database.open_tree("journal")?)?;
    let intake = read_intake(
        &fs::read(folder.join("intake")).context("cannot read `intake`")?,
        journal.last,
    );
    ensure!(Progress(journal.last, intake.len()) >= progress, "it holds less than was written");

    let mut translator = Translator { emit, now, earned: HashMap::default() };
    if let Some(checkpoint) = journal.checkpoint {
        translator.checkpoint(&checkpoint)?;
    }
    for changes in journal.changes.into_iter().chain([intake]) {
        translator.changes(&changes)?;
    }
    for shard in database.open_tree("units")?.iter().values() {
        let claims = shard?.chunks(UNIT_BYTES).map(unit).collect::<Option<_>>();
        let claims = claims.context("a unit is malformed")?;
        translator.change(Change::Events(Events { claims, ..Events::default() }))?;
    }
    Ok(())
}

/// Fails if a lone pod's own secret is not the one that it last ran with. Format 2 will have a
/// checksum of the file, so the right one could not be put back afterwards.
pub fn check_secret(folder: &Path, keyring: &Keyring) -> anyhow::Result<()> {
    // A pod that was always given `--secret-file` has none.
    if folder.join("secret").exists() {
        let text = fs::read_to_string(folder.join("secret")).context("cannot read `secret`")?;
        ensure!(Secrets::parse(&text).is_ok_and(|it| it.adopt(keyring)), "`secret` has changed");
    }
    Ok(())
}

/// Removes the files of format 1, if they are still there. The folder must have format 2 by now.
pub fn remove(folder: &Path) -> io::Result<()> {
    if folder.join("sled").exists() {
        fs::remove_file(folder.join("intake")).ok();
        fs::remove_dir_all(folder.join("sled"))?;
    }
    Ok(())
}

#[derive(Default)]
struct Journal {
    /// The number of the last whole record.
    last: u64,
    checkpoint: Option<Vec<u8>>,
    changes: Vec<Vec<u8>>,
}

/// A key is a record's number and a part's. A part's first byte says whether the record is a
/// checkpoint (1), and whether this is its last part (2).
fn read_journal(tree: &sled::Tree) -> anyhow::Result<Journal> {
    let (mut journal, mut record) = (Journal::default(), Vec::new());
    // The oldest records were freed a part at a time, so a gap matters only after a checkpoint.
    let (mut is_whole, mut expected) = (true, (1, 0));
    for item in tree {
        let (key, value) = item?;
        let (mut key, mut part) = (&key[..], &value[..]);
        let (number, index, flags) = (key.try_get_u64()?, key.try_get_u32()?, part.try_get_u8()?);
        let is_checkpoint = flags & 1 != 0;
        if index == 0 {
            record.clear();
        }
        is_whole = (is_whole && (number, index) == expected) || (is_checkpoint && index == 0);
        record.extend_from_slice(part);
        expected = (number, index.saturating_add(1));
        if flags & 2 != 0 {
            (journal.last, expected) = (number, (number.saturating_add(1), 0));
            match std::mem::take(&mut record) {
                record if is_checkpoint => {
                    (journal.checkpoint, journal.changes) = (Some(record), Vec::new())
                }
                record => journal.changes.push(record),
            }
        }
    }
    ensure!(is_whole, "records are missing from its journal");
    Ok(journal)
}

/// A frame is its length, a checksum that is seeded with the journal's last record, and changes.
fn read_intake(mut file: &[u8], last_record: u64) -> Vec<u8> {
    let mut next_frame = || {
        let (length, checksum) = (file.try_get_u32_le().ok()?, file.try_get_u32_le().ok()?);
        let changes = file.split_off(..length as usize)?;
        let found = crc32fast::hash(&[&last_record.to_le_bytes(), changes].concat());
        (length > 0 && found == checksum).then_some(changes)
    };
    std::iter::from_fn(&mut next_frame).flatten().copied().collect()
}

fn unit(mut entry: &[u8]) -> Option<Claim> {
    let unit = UnitKey(entry.split_off(..12)?.try_into().ok()?);
    let keep_until = Time(entry.try_get_uint(6).ok()?);
    Some(Claim::new(unit, UnitRecord::from_bytes(entry)?, keep_until, Time(0)))
}

struct Translator<'a> {
    emit: &'a mut dyn FnMut(Item) -> anyhow::Result<()>,
    now: Time,
    /// What each decision has earned under `revenue`. Format 1 worked that out as it replayed.
    earned: HashMap<DecisionId, f64>,
}

impl Translator<'_> {
    fn change(&mut self, change: Change) -> anyhow::Result<()> {
        (self.emit)(Item::Change(change))
    }

    fn checkpoint(&mut self, mut bytes: &[u8]) -> anyhow::Result<()> {
        translate::base(&mut bytes, self.now, &mut |change| self.change(change))?;
        let end: old::CheckpointEnd = take(&mut bytes)?;
        self.change(translate::overrides(end.emergencies))?;
        self.change(Change::Keyring(Keyring(end.keyring)))?;
        self.change(Change::DedupWatermark(Time(end.floor)))?;
        end.chunks.into_iter().try_for_each(|(key, chunk)| self.chunk(key, chunk))?;
        end.member.into_iter().try_for_each(|member| self.member(member))
    }

    fn chunk(&mut self, key: (u64, u64, u64), chunk: old::Chunk) -> anyhow::Result<()> {
        let (experiment, issuer, index) = (ExperimentId(key.0), key.1, key.2);
        let (deadline, mut reported) = (Time(chunk.deadline), chunk.reported);
        for (offset, total) in chunk.earned {
            let decision = (experiment, Serial { issuer, number: index << 16 | u64::from(offset) });
            self.earned.insert(decision, total);
            let named = chunk.orders.range((offset, 0)..=(offset, u64::MAX)).map(|order| order.1);
            // An order without an event id was a bit in the bitmap.
            let events = named.chain(reported.remove(offset).then_some(0));
            // Only their total is known, so the first order gets all of it.
            for (count, event) in events.enumerate() {
                let (value, earlier) = if count == 0 { (total, None) } else { (0.0, Some(total)) };
                (self.emit)(Item::Order(Order {
                    id: (decision, event),
                    deadline,
                    value,
                    earlier,
                }))?;
            }
        }
        self.change(Change::DedupChunk(DedupChunk {
            experiment,
            issuer,
            index,
            deadline,
            reported,
        }))
    }

    fn member(&mut self, member: old::Member) -> anyhow::Result<()> {
        let old::Member { pod, prefix, last_parcel: last_batch, .. } = member;
        let founded = member.lineage.map(|(founded, _)| founded);
        self.change(Change::Membership(Membership { pod, prefix, founded, last_batch }))?;
        // A parcel was dropped once the pod had read it back, and its receipt may be gone too.
        let read_back = member.parcels.first().map_or(last_batch, |(number, ..)| number - 1);
        let receipts = member.receipts.into_iter().map(|(pod, (parcel, _))| (pod, parcel));
        self.position(member.cursor.0, receipts.chain([(pod, read_back)]).collect())?;
        let parcels = member.parcels.into_iter().map(|(number, events, _)| (number, events));
        for (number, events) in parcels.chain([(0, member.unsealed)]) {
            self.change(Change::Batch(Arc::new(Batch {
                number,
                events: translate::events(events),
            })))?;
        }
        self.change(translate::deferred(member.deferred))
    }

    /// No entry of format 2 has the hash 0, so the pod starts over from what the fleet holds.
    fn position(&mut self, page: u64, receipts: BTreeMap<u64, u64>) -> anyhow::Result<()> {
        let acknowledgements = receipts.into_iter();
        let acknowledgements =
            acknowledgements.map(|(pod, batch)| (pod, Acknowledgement { batch, time: Time(0) }));
        self.change(Change::Position(Position {
            cursor: Cursor { entry: page, hash: 0 },
            time: Time(0),
            acknowledgements: acknowledgements.collect(),
            steps: Vec::new(),
        }))
    }

    fn changes(&mut self, mut bytes: &[u8]) -> anyhow::Result<()> {
        while !bytes.is_empty() {
            let (time, change): (u64, old::Change) = take(&mut bytes)?;
            self.change(Change::Time(Time(time)))?;
            self.one_change(change)?;
        }
        Ok(())
    }

    fn one_change(&mut self, change: old::Change) -> anyhow::Result<()> {
        let now = self.now;
        let change = match change {
            old::Change::Events(events) => Change::Events(self.events(events)),
            old::Change::Edit(revisions, evidence) => {
                revisions
                    .into_iter()
                    .try_for_each(|it| self.change(translate::revision(it, now)))?;
                return evidence
                    .into_iter()
                    .try_for_each(|it| self.change(translate::stored_evidence(it)?));
            }
            old::Change::Page { number, is_edit, body, .. } => {
                let receipts = translate::page(is_edit, &body, now, &mut |it| self.change(it))?;
                return self.position(number, receipts);
            }
            // The receipts in the pages say the same.
            old::Change::Sent { .. } => return Ok(()),
            old::Change::Tidy => Change::CollectGarbage,
            old::Change::Keyring(keyring) => Change::Keyring(Keyring(keyring)),
            old::Change::Seal => Change::Seal,
            old::Change::Defer(reports) => translate::deferred(reports),
            old::Change::Undefer(count) => Change::Undefer(count),
            old::Change::Emergencies(emergencies) => translate::overrides(emergencies),
        };
        self.change(change)
    }

    fn events(&mut self, events: old::Events) -> Events {
        let mut events = translate::events(events);
        for report in &mut events.reports {
            if report.token.evidence.reward == RewardKind::Revenue {
                report.earlier = self.earned.get(&report.token.id()).copied();
                self.earned.insert(report.token.id(), report.earlier.unwrap_or(0.0) + report.value);
            }
        }
        events
    }
}
