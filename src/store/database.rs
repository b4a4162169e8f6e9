//! A sled database that syncs for real, and can be reopened under those who share it.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use anyhow::Context;
use parking_lot::RwLock;

use super::folder::lock_soon;

/// sled counts its cache in bytes on disk, and takes several times that.
const CACHE_BYTES: u64 = 2 << 20;

#[derive(Clone)]
pub struct Database(Arc<RwLock<Option<Trees>>>);

pub struct Trees {
    pub journal: sled::Tree,
    pub units: sled::Tree,
    /// Whether `units` has changed since the last sync.
    pub has_new_units: AtomicBool,
    file: File,
    db: sled::Db,
}

impl Database {
    pub fn open(path: &Path) -> anyhow::Result<Database> {
        Ok(Database(Arc::new(RwLock::new(Some(Trees::open(path)?)))))
    }

    pub fn reopen(&self, path: &Path) -> anyhow::Result<()> {
        drop(self.0.write().take());
        let trees = Trees::open(path)?;
        *self.0.write() = Some(trees);
        Ok(())
    }

    pub fn with<T>(&self, work: impl FnOnce(&Trees) -> anyhow::Result<T>) -> anyhow::Result<T> {
        work(self.0.read().as_ref().context("the store is being reopened")?)
    }
}

impl Trees {
    fn open(path: &Path) -> anyhow::Result<Trees> {
        // sled's own threads keep its file locked for a moment after it has been dropped.
        if let Ok(file) = File::open(path.join("db")) {
            lock_soon(&file).context("its file is still locked")?;
            file.unlock()?;
        }
        let config =
            sled::Config::new().path(path).cache_capacity(CACHE_BYTES).flush_every_ms(None);
        let db = config.open()?;
        let (journal, units) = (db.open_tree("journal")?, db.open_tree("units")?);
        // A new file is safe only once the folder that names it is.
        File::open(path)?.sync_all()?;
        Ok(Trees {
            journal,
            units,
            has_new_units: false.into(),
            file: File::open(path.join("db"))?,
            db,
        })
    }

    pub fn sync_units(&self) -> anyhow::Result<()> {
        if self.has_new_units.swap(false, SeqCst) { self.sync() } else { Ok(()) }
    }

    /// sled's own flush calls `sync_file_range`, which survives `kill -9` but not a power cut.
    pub fn sync(&self) -> anyhow::Result<()> {
        self.db.flush()?;
        Ok(self.file.sync_data()?)
    }
}
