//! A map that is too large for memory, and whose entries expire.
//!
//! It is a small log-structured merge tree. New entries are in memory until there are enough of
//! them for a sorted table, and tables of a like size are merged in the background. The map has no
//! log of its own: a checkpoint names its tables, and replaying the write-ahead log adds the rest.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use bytes::Buf;
use parking_lot::Mutex;

use super::files::{self, Fingerprint};
use super::manifest::MapManifest;
use super::table::Table;
use crate::bandit::Time;

const ENTRIES_PER_NEW_TABLE: usize = 30_000;
/// Only a disk that cannot be written lets so many gather.
const MOST_IN_MEMORY: usize = 200_000;
const SWEEP_EVERY: Duration = Duration::from_hours(12);
/// A stored value starts with the time until which it is needed.
const EXPIRY_BYTES: usize = 6;

/// A clone is another handle on the same map.
#[derive(Clone)]
pub struct DiskMap {
    folder: Arc<Path>,
    kind: &'static str,
    contents: Arc<Mutex<Contents>>,
}

struct Contents {
    recent: BTreeMap<Arc<[u8]>, Arc<[u8]>>,
    /// Oldest first.
    tables: Vec<Table>,
    merge: Option<Merge>,
    swept: Time,
}

struct Merge {
    /// Which tables it replaces.
    sources: std::ops::Range<usize>,
    /// The table that it writes.
    name: String,
    is_sweep: bool,
    thread: JoinHandle<anyhow::Result<Table>>,
}

impl DiskMap {
    pub(super) fn open(
        folder: &Path,
        kind: &'static str,
        manifest: &MapManifest,
        files: &BTreeMap<PathBuf, Fingerprint>,
    ) -> anyhow::Result<DiskMap> {
        let open = |name: &String| {
            let fingerprint = files.get(Path::new(name)).context("a table has no checksum")?;
            Table::open(folder, name.clone(), *fingerprint)
        };
        let tables = manifest.tables.iter().map(open).collect::<anyhow::Result<_>>()?;
        let contents =
            Contents { recent: BTreeMap::new(), tables, merge: None, swept: manifest.swept };
        Ok(DiskMap { folder: folder.into(), kind, contents: Arc::new(Mutex::new(contents)) })
    }

    pub fn get(&self, key: &[u8]) -> anyhow::Result<Option<Vec<u8>>> {
        Ok(self.get_with_expiry(key)?.map(|(value, _)| value))
    }

    pub fn get_with_expiry(&self, key: &[u8]) -> anyhow::Result<Option<(Vec<u8>, Time)>> {
        self.contents.lock().get(key)
    }

    pub fn insert(&self, key: &[u8], value: &[u8], keep_until: Time) {
        self.contents.lock().insert(key, value, keep_until);
    }

    /// As [`DiskMap::insert`], but it fails once too much has gathered in memory.
    pub fn try_insert(&self, key: &[u8], value: &[u8], keep_until: Time) -> anyhow::Result<()> {
        let mut contents = self.contents.lock();
        ensure!(contents.recent.len() < MOST_IN_MEMORY, "the data folder cannot be written");
        contents.insert(key, value, keep_until);
        Ok(())
    }

    /// Moves the entries that are in memory to disk, if there are many.
    pub fn make_room(&self) -> anyhow::Result<()> {
        let is_full = self.contents.lock().recent.len() >= ENTRIES_PER_NEW_TABLE;
        if is_full { self.flush() } else { Ok(()) }
    }

    /// Makes room, and keeps the tables few. A merge drops the entries that were needed only until
    /// `expired`. A sweep, which comes twice a day, is a merge of all tables.
    ///
    /// Returns true when all tables have been swept. The old ones go with the next checkpoint.
    pub fn maintain(&self, now: Time, expired: Time) -> anyhow::Result<bool> {
        if self.contents.lock().is_sweep_due(now) {
            self.flush()?
        } else {
            self.make_room()?
        }
        let mut contents = self.contents.lock();
        let is_swept = contents.finish_merge()?;
        if contents.merge.is_none() {
            self.start_merge(&mut contents, now, expired)?;
        }
        Ok(is_swept)
    }

    /// Writes the entries that are in memory to a new table. Look-ups do not wait for that.
    pub(super) fn flush(&self) -> anyhow::Result<()> {
        let entries = self.contents.lock().recent.clone();
        if entries.is_empty() {
            return Ok(());
        }
        let sorted = entries.iter().map(|(key, value)| (&key[..], &value[..]));
        let table = Table::write(&self.folder, files::new_name(self.kind), sorted)?;
        let mut contents = self.contents.lock();
        contents.tables.push(table);
        contents.recent.retain(|key, value| entries.get(key) != Some(value));
        Ok(())
    }

    /// Adds the tables to `files`.
    pub(super) fn describe(&self, files: &mut BTreeMap<PathBuf, Fingerprint>) -> MapManifest {
        let contents = self.contents.lock();
        files.extend(contents.tables.iter().map(|it| (it.name.clone().into(), it.fingerprint)));
        let tables = contents.tables.iter().map(|table| table.name.clone()).collect();
        MapManifest { tables, swept: contents.swept }
    }

    /// Whether `name` is a table of this map that it no longer reads, and is not writing.
    pub(super) fn is_done_with(&self, name: &str) -> bool {
        let contents = self.contents.lock();
        let tables = contents.tables.iter().map(|table| &table.name);
        let mut in_use = tables.chain(contents.merge.iter().map(|merge| &merge.name));
        files::is_named(name, self.kind) && !in_use.any(|used| used == name)
    }

    fn start_merge(&self, contents: &mut Contents, now: Time, expired: Time) -> anyhow::Result<()> {
        if contents.tables.is_empty() && contents.recent.is_empty() {
            contents.swept = now;
        }
        let is_sweep = contents.is_sweep_due(now);
        let first = if is_sweep { 0 } else { contents.first_to_merge() };
        let sources = first..contents.tables.len();
        if sources.len() < 2 && !is_sweep {
            return Ok(());
        }
        if is_sweep {
            contents.swept = now;
        }
        let paths: Vec<_> =
            contents.tables[first..].iter().map(|table| self.folder.join(&table.name)).collect();
        let name = files::new_name(self.kind);
        let (folder, target) = (self.folder.clone(), name.clone());
        let keep = move |mut value: &[u8]| value.try_get_uint(EXPIRY_BYTES).ok() > Some(expired.0);
        let thread = thread::Builder::new()
            .name("merge".into())
            .spawn(move || Table::merge(&folder, target, &paths, keep))?;
        contents.merge = Some(Merge { sources, name, is_sweep, thread });
        Ok(())
    }
}

impl Contents {
    fn get(&mut self, key: &[u8]) -> anyhow::Result<Option<(Vec<u8>, Time)>> {
        let split = |mut value: &[u8]| {
            let keep_until = Time(value.try_get_uint(EXPIRY_BYTES).ok()?);
            Some((value.to_vec(), keep_until))
        };
        if let Some(value) = self.recent.get(key) {
            return Ok(split(value));
        }
        for table in self.tables.iter_mut().rev() {
            if let Some(value) = table.get(key)? {
                return Ok(split(value));
            }
        }
        Ok(None)
    }

    fn insert(&mut self, key: &[u8], value: &[u8], keep_until: Time) {
        let expiry = keep_until.0.to_be_bytes();
        self.recent.insert(key.into(), [&expiry[8 - EXPIRY_BYTES..], value].concat().into());
    }

    /// A clock that is set back counts too.
    fn is_sweep_due(&self, now: Time) -> bool {
        self.merge.is_none() && now.0.abs_diff(self.swept.0) >= SWEEP_EVERY.as_millis() as u64
    }

    /// A table is merged once the newer ones together are half its size. So their number grows
    /// with the logarithm of the entries, and so does the number of times that each is written.
    fn first_to_merge(&self) -> usize {
        let (mut first, mut newer_bytes) = (self.tables.len(), 0);
        for (index, table) in self.tables.iter().enumerate().rev() {
            if 2 * newer_bytes >= table.fingerprint.bytes {
                first = index;
            }
            newer_bytes += table.fingerprint.bytes;
        }
        first
    }

    /// True if it was a sweep.
    fn finish_merge(&mut self) -> anyhow::Result<bool> {
        let Some(merge) = self.merge.take_if(|merge| merge.thread.is_finished()) else {
            return Ok(false);
        };
        let table = merge.thread.join().map_err(|_| anyhow!("a merge has panicked"))??;
        self.tables.splice(merge.sources, Some(table).filter(|table| !table.is_empty()));
        Ok(merge.is_sweep)
    }
}

#[cfg(test)]
impl DiskMap {
    /// For tests that never call [`DiskMap::maintain`].
    pub(crate) fn in_memory() -> DiskMap {
        DiskMap::open(Path::new(""), "", &MapManifest::default(), &BTreeMap::new()).unwrap()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 16, ..crate::bandit::seeded() })]

        #[test]
        fn the_newest_value_is_found_and_a_sweep_forgets_only_the_expired(
            tables in prop::collection::vec(prop::collection::vec((0..50u8, 0..100u8), 1..40), 1..8),
            expired in 0..100u8,
        ) {
            let folder = tempfile::tempdir().unwrap();
            let map = DiskMap::open(folder.path(), "units", &Default::default(), &[].into()).unwrap();
            let mut newest = HashMap::new();
            for entries in tables {
                for (key, keep_until) in entries {
                    map.insert(&[key], &[keep_until], Time(u64::from(keep_until) + 1));
                    newest.insert(key, keep_until);
                }
                map.flush().unwrap();
                map.maintain(Time(0), Time(0)).unwrap();
                for (key, value) in &newest {
                    prop_assert_eq!(map.get(&[*key]).unwrap(), Some(vec![*value]));
                }
            }
            while !map.maintain(Time(0) + SWEEP_EVERY, Time(expired.into())).unwrap() {
                thread::yield_now();
            }
            for (key, value) in newest {
                prop_assert_eq!(map.get(&[key]).unwrap(), (value >= expired).then(|| vec![value]));
            }
        }
    }
}
