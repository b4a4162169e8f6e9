//! Ties the write-ahead log, the checkpoints and the maps together.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use anyhow::{Context, ensure};

use super::checkpoint;
use super::files::{self, Fingerprint};
use super::folder::{Folder, Progress};
use super::log::Log;
use super::manifest::Manifest;
use super::map::DiskMap;

/// The log is replayed at each start, so this bounds the start-up time of a small state.
const LEAST_BYTES_BETWEEN_CHECKPOINTS: u64 = 2 << 20;
const SECRET: &str = "secret";

pub struct Store {
    folder: Folder,
    /// The last one that is known to be on disk.
    manifest: Manifest,
    /// False after a failed attempt to replace the manifest, when either one may be on disk.
    is_manifest_certain: bool,
    log: Log,
    /// A lone pod's units, and their decisions.
    pub units: DiskMap,
    /// The orders that have been counted under `revenue`.
    pub orders: DiskMap,
}

impl Store {
    /// Never opens on less than was acknowledged.
    pub fn open(folder: Folder) -> anyhow::Result<Store> {
        let progress = folder.progress()?;
        if progress.checkpoint == 0 {
            let mut store = Store::blank(folder)?;
            return store.checkpoint(std::iter::empty()).map(|()| store);
        }
        let manifest = Manifest::load(folder.path())?;
        let log = File::options().read(true).write(true).open(folder.path().join("log"));
        let store = Store::new(folder, manifest, log.context("cannot open `log`")?)?;
        ensure!(store.progress() >= progress, "`log` holds less than was written");
        // A process that was killed may not have synced its progress, or the name of its manifest.
        store.folder.sync()?;
        store.remove_garbage()?;
        Ok(store)
    }

    /// A store with nothing in it. The folder keeps its format until the first checkpoint.
    pub fn blank(folder: Folder) -> anyhow::Result<Store> {
        let log = files::open_private(&folder.path().join("log"))?;
        let mut manifest = Manifest { log_seed: rand::random(), ..Manifest::default() };
        if folder.path().join(SECRET).exists() {
            manifest.files.insert(SECRET.into(), Fingerprint::of(&folder.path().join(SECRET))?);
        }
        let store = Store::new(folder, manifest, log)?;
        store.remove_garbage()?;
        Ok(store)
    }

    fn new(folder: Folder, manifest: Manifest, log: File) -> anyhow::Result<Store> {
        Ok(Store {
            units: DiskMap::open(folder.path(), "units", &manifest.units, &manifest.files)?,
            orders: DiskMap::open(folder.path(), "orders", &manifest.orders, &manifest.files)?,
            log: Log::open(log, manifest.log_seed)?,
            is_manifest_certain: true,
            folder,
            manifest,
        })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// The records of the last checkpoint, then those of the commits since.
    pub fn records(&self) -> io::Result<impl Iterator<Item = anyhow::Result<Vec<u8>>> + use<>> {
        let folder = self.path().to_owned();
        let read = move |name: String| match checkpoint::read(&folder, &name) {
            Ok(records) => records.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        };
        Ok(self.manifest.databases.clone().into_iter().flat_map(read).chain(self.log.records()?))
    }

    /// Adds a record to the next commit. After any error, only a checkpoint may follow.
    pub fn append(&mut self, record: &[u8]) -> io::Result<()> {
        self.log.append(record)
    }

    pub fn has_uncommitted(&self) -> bool {
        self.log.has_uncommitted()
    }

    /// Returns once the appended records are safe from a power cut.
    pub fn commit(&mut self) -> io::Result<()> {
        self.log.commit()?;
        self.folder.mark(self.progress())
    }

    /// Waiting for as many bytes of log as a checkpoint takes keeps its cost per change constant.
    pub fn wants_checkpoint(&self) -> bool {
        self.log.bytes() > self.manifest.state_bytes.max(LEAST_BYTES_BETWEEN_CHECKPOINTS)
    }

    /// Stores the whole state, which replaces all earlier records.
    pub fn checkpoint(&mut self, records: impl Iterator<Item = Vec<u8>>) -> anyhow::Result<()> {
        let written = self.write_checkpoint(records);
        // After a failure too, so that a full disk gets back the room that the attempt took.
        if self.is_manifest_certain {
            self.remove_garbage().ok();
        }
        written
    }

    /// The secret that this folder made for itself, if it has. `make` makes one if it has not.
    pub fn secret(&mut self, make: bool) -> io::Result<Option<String>> {
        if !self.manifest.files.contains_key(Path::new(SECRET)) {
            if !make {
                return Ok(None);
            }
            self.make_secret()?;
        }
        fs::read_to_string(self.path().join(SECRET)).map(Some)
    }

    fn make_secret(&mut self) -> io::Result<()> {
        let secret = format!("{}\n", blake3::Hash::from_bytes(rand::random()));
        files::replace(self.path(), SECRET, secret.as_bytes())?;
        self.manifest.files.insert(SECRET.into(), Fingerprint::of(&self.path().join(SECRET))?);
        self.manifest.save(self.path())
    }

    fn write_checkpoint(&mut self, records: impl Iterator<Item = Vec<u8>>) -> anyhow::Result<()> {
        self.units.flush()?;
        self.orders.flush()?;
        let checkpoint::Written { databases, mut files, bytes } =
            checkpoint::write(self.path(), records)?;
        files.extend(self.manifest.files.get(Path::new(SECRET)).map(|it| (SECRET.into(), *it)));
        let manifest = Manifest {
            number: self.manifest.number + 1,
            log_seed: rand::random(),
            databases,
            state_bytes: bytes,
            units: self.units.describe(&mut files),
            orders: self.orders.describe(&mut files),
            files,
        };
        self.is_manifest_certain = false;
        manifest.save(self.path())?;
        let is_first = self.manifest.number == 0;
        (self.manifest, self.is_manifest_certain) = (manifest, true);
        self.log.restart(self.manifest.log_seed)?;
        self.folder.mark(self.progress())?;
        // Until this is safe, a restart takes the folder for a new one, or for one of format 1.
        if is_first {
            self.folder.sync()?;
        }
        Ok(())
    }

    /// Removes the files of earlier checkpoints, and of attempts that failed.
    fn remove_garbage(&self) -> io::Result<()> {
        for entry in fs::read_dir(self.path())? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            let is_database = [checkpoint::KIND, checkpoint::TEMPORARY_KIND]
                .iter()
                .any(|kind| files::is_named(&name, kind));
            let is_table = self.units.is_done_with(&name) || self.orders.is_done_with(&name);
            // sled may be removing a temporary database at the same time.
            if is_database && !self.manifest.databases.contains(&name) {
                fs::remove_dir_all(entry.path()).ok();
            } else if is_table && !self.manifest.files.contains_key(Path::new(&name)) {
                fs::remove_file(entry.path())?;
            }
        }
        Ok(())
    }

    fn progress(&self) -> Progress {
        Progress { checkpoint: self.manifest.number, bytes: self.log.bytes() }
    }
}
