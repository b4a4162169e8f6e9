//! The data folder: a journal and the units' decisions, in sled.
//!
//! It stores bytes that [`crate::record`] gives meaning to. Only this module imports sled.

mod database;
mod folder;
mod journal;
mod units;

use std::path::Path;

use anyhow::Context;

use database::Database;
use folder::Folder;
use journal::{Journal, Kind};
pub use units::Units;

pub struct Store {
    folder: Folder,
    database: Database,
    journal: Journal,
}

/// The last checkpoint, and the changes written after it.
#[derive(Default)]
pub struct Contents {
    pub checkpoint: Option<Vec<u8>>,
    pub changes: Vec<Vec<u8>>,
}

impl Store {
    /// Opens the folder or makes it. It never opens on less than was acknowledged.
    pub fn open(path: &Path) -> anyhow::Result<(Store, Contents)> {
        let folder = Folder::open(path)?;
        let database = Database::open(&folder.sled()).with_context(|| damaged(path))?;
        let (journal, contents) = Journal::read(&database).with_context(|| damaged(path))?;
        let (found, written) = (journal.last(), folder.progress());
        if found < written {
            let cause =
                anyhow::anyhow!("it holds {found} of the {written} records that were written");
            return Err(cause.context(damaged(path)));
        }
        Ok((Store { folder, database, journal }, contents))
    }

    /// Returns once the changes are safe from a power cut.
    pub fn append(&mut self, changes: &[u8]) -> anyhow::Result<()> {
        self.write(Kind::Changes, changes)
    }

    /// Stores the whole state, after which all earlier records are freed.
    pub fn checkpoint(&mut self, state: &[u8]) -> anyhow::Result<()> {
        self.write(Kind::Checkpoint, state)
    }

    pub fn wants_checkpoint(&self) -> bool {
        self.journal.wants_checkpoint()
    }

    /// After one failed write sled refuses all others, even once there is space, until reopened.
    pub fn reopen(&mut self, room: usize) -> anyhow::Result<()> {
        self.folder.check_room(room)?;
        self.database.reopen(&self.folder.sled())?;
        self.journal = Journal::read(&self.database)?.0;
        Ok(())
    }

    pub fn units(&self) -> Units {
        Units::new(self.database.clone())
    }

    /// The secret that this folder made for itself, if it has; `make` makes one if it has not.
    pub fn secret(&self, make: bool) -> anyhow::Result<Option<String>> {
        self.folder.secret(make)
    }

    fn write(&mut self, kind: Kind, bytes: &[u8]) -> anyhow::Result<()> {
        self.journal.write(&self.database, kind, bytes)?;
        Ok(self.folder.mark_progress(self.journal.last())?)
    }
}

/// Says that the folder is damaged, and what to do.
pub fn damaged(path: &Path) -> String {
    format!(
        "the data folder {} is damaged; put back a copy of it, or move it away to start empty \
         (then `banditctl import` a snapshot; a pod in a fleet gets its evidence from Valkey)",
        path.display()
    )
}
