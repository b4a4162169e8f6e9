//! The data folder: a journal and the units' decisions in sled, and the newest commits beside it.
//!
//! It stores bytes that [`crate::record`] gives meaning to. Only this module imports sled.

mod database;
mod folder;
mod intake;
mod journal;
mod units;

use std::io::ErrorKind;
use std::path::Path;

use database::Database;
use folder::{Folder, Progress};
use intake::Intake;
use journal::{Journal, Kind};
pub use units::Units;

pub struct Store {
    folder: Folder,
    database: Database,
    journal: Journal,
    intake: Intake,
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
        let database = Database::open(&folder.sled()).map_err(|error| explain(error, path))?;
        let (journal, mut contents) =
            Journal::read(&database).map_err(|error| explain(error, path))?;
        let intake = folder.intake(journal.last())?;
        contents.changes.push(intake.changes().to_vec());
        let store = Store { folder, database, journal, intake };
        if store.progress() < store.folder.progress() {
            return Err(anyhow::anyhow!("it holds less than was written").context(damaged(path)));
        }
        Ok((store, contents))
    }

    /// Returns once the changes, and all units claimed before them, are safe from a power cut.
    pub fn append(&mut self, changes: &[u8]) -> anyhow::Result<()> {
        if !self.intake.has_room(changes) {
            return self.write(Kind::Changes, &[self.intake.changes(), changes].concat());
        }
        self.database.with(|trees| trees.sync_units())?;
        self.intake.append(changes)?;
        Ok(self.folder.mark(self.progress())?)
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
        self.intake.restart(self.journal.last());
        Ok(self.folder.mark(self.progress())?)
    }

    fn progress(&self) -> Progress {
        Progress { records: self.journal.last(), bytes: self.intake.changes().len() }
    }
}

/// A folder that only lacks room or rights must not be called damaged.
fn explain(error: anyhow::Error, path: &Path) -> anyhow::Error {
    use ErrorKind::{
        FileTooLarge, PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull,
    };
    let advice = match error.downcast_ref() {
        Some(sled::Error::Io(io))
            if matches!(
                io.kind(),
                StorageFull | QuotaExceeded | FileTooLarge | PermissionDenied | ReadOnlyFilesystem
            ) =>
        {
            format!(
                "cannot write to the data folder {}; make room, or mend its permissions",
                path.display()
            )
        }
        _ => damaged(path),
    };
    error.context(advice)
}

/// Says that the folder is damaged, and what to do.
pub fn damaged(path: &Path) -> String {
    format!(
        "the data folder {} is damaged; put back a copy of it, or move it away to start empty \
         (then `banditctl import` a snapshot; a pod in a fleet gets its evidence from Valkey)",
        path.display()
    )
}
