//! A disk that keeps what was synced, and after a power cut any part of what was not.
//!
//! A file's content is safe once the file is synced, and its name once its folder is. A sector is
//! written whole or not at all.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use rand::RngExt;

use super::trace::{Action, Call};
use crate::harness::files_in;

const SECTOR: usize = 512;

#[derive(Default)]
pub struct Disk<'a> {
    files: Vec<File<'a>>,
    /// The names as the process sees them, and as they are safe. `None` is a folder.
    names: Names,
    synced_names: Names,
    unsynced_names: Vec<NameChange>,
}

type Names = BTreeMap<PathBuf, Option<usize>>;

#[derive(Default)]
struct File<'a> {
    synced: Vec<u8>,
    unsynced: Vec<&'a Call>,
}

/// Both halves of a rename happen together.
struct NameChange {
    ended: f64,
    removed: Option<PathBuf>,
    added: Option<(PathBuf, Option<usize>)>,
}

/// Which of the unsynced changes a cut keeps.
#[derive(Debug, Clone, Copy)]
pub enum Luck {
    /// Each sector and each name with this chance. At 1, the cut is only a kill.
    Share(f64),
    /// What overwrites a file in place, and nothing that grows it.
    Overwrites,
}

impl<'a> Disk<'a> {
    /// Holds what `folder/data` does now, all of it synced.
    pub fn with_data_of(folder: &Path) -> Disk<'a> {
        let mut disk = Disk::default();
        let data = folder.join("data");
        for file in if data.exists() { files_in(&data) } else { Vec::new() } {
            let name = file.strip_prefix(folder).unwrap();
            disk.names.extend(name.ancestors().skip(1).map(|folder| (folder.to_owned(), None)));
            disk.names.insert(name.to_owned(), Some(disk.files.len()));
            disk.files.push(File { synced: fs::read(&file).unwrap(), unsynced: Vec::new() });
        }
        disk.synced_names = disk.names.clone();
        disk
    }

    pub fn apply(&mut self, call: &'a Call) {
        let (path, found) = (call.path.clone(), self.names.get(&call.path).copied());
        let (removed, added) = match (&call.action, found) {
            (Action::Create, None) => {
                self.files.push(File::default());
                (None, Some((path, Some(self.files.len() - 1))))
            }
            (Action::MakeFolder, _) => (None, Some((path, None))),
            (Action::Remove, _) => (Some(path), None),
            (Action::RenameTo(new), Some(file)) => (Some(path), Some((new.clone(), file))),
            (Action::Write { .. } | Action::Truncate(_), Some(Some(file))) => {
                return self.files[file].unsynced.push(call);
            }
            (Action::Sync, Some(Some(file))) => {
                let File { synced, unsynced } = &mut self.files[file];
                let covered = unsynced.extract_if(.., |earlier| earlier.ended <= call.began);
                return covered.for_each(|earlier| write(synced, earlier, |_| true));
            }
            (Action::Sync, _) => {
                let is_covered =
                    |it: &mut NameChange| it.ended <= call.began && it.folder() == path;
                let covered = self.unsynced_names.extract_if(.., is_covered);
                return covered.for_each(|change| change.apply(&mut self.synced_names));
            }
            _ => return,
        };
        let change = NameChange { ended: call.ended, removed, added };
        change.apply(&mut self.names);
        self.unsynced_names.push(change);
    }

    /// Writes into `folder` what a power cut would leave.
    pub fn cut(&self, luck: Luck, rng: &mut impl RngExt, folder: &Path) {
        let mut names = self.synced_names.clone();
        for change in &self.unsynced_names {
            if matches!(luck, Luck::Share(share) if rng.random_bool(share)) {
                change.apply(&mut names);
            }
        }
        for (name, file) in names {
            let path = folder.join(name);
            match file {
                _ if !path.parent().unwrap().exists() => {}
                None => fs::create_dir_all(path).unwrap(),
                Some(file) => fs::write(path, self.files[file].after_cut(luck, rng)).unwrap(),
            }
        }
    }
}

impl File<'_> {
    fn after_cut(&self, luck: Luck, rng: &mut impl RngExt) -> Vec<u8> {
        let mut content = self.synced.clone();
        for call in &self.unsynced {
            write(&mut content, call, |end| match luck {
                Luck::Share(share) => rng.random_bool(share),
                Luck::Overwrites => end <= self.synced.len(),
            });
        }
        content
    }
}

/// `keeps` is asked about each sector, and is told where that ends.
fn write(content: &mut Vec<u8>, call: &Call, mut keeps: impl FnMut(usize) -> bool) {
    match &call.action {
        Action::Truncate(length) if keeps(*length) => content.resize(*length, 0),
        Action::Write { at, bytes } => {
            let mut start = *at;
            while start < at + bytes.len() {
                let end = (start + 1).next_multiple_of(SECTOR).min(at + bytes.len());
                if keeps(end) {
                    content.resize(content.len().max(end), 0);
                    content[start..end].copy_from_slice(&bytes[start - at..end - at]);
                }
                start = end;
            }
        }
        _ => {}
    }
}

impl NameChange {
    fn folder(&self) -> &Path {
        let name = self.removed.as_ref().or(self.added.as_ref().map(|(name, _)| name));
        name.unwrap().parent().unwrap()
    }

    fn apply(&self, names: &mut Names) {
        self.removed.as_ref().map(|name| names.remove(name));
        names.extend(self.added.clone());
    }
}
