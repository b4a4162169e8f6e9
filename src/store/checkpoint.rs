//! The whole state, in sled, with a key for each record. Only this file opens a sled database.
//!
//! sled 0.34 does not survive a power cut while it writes, it writes whenever it is opened, and it
//! aborts the process if a sync fails as it closes. So it only ever works on a temporary copy, which
//! it does not sync. The files of a checkpoint are copied from there once, and then never change.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::files::{self, Fingerprint};

pub(super) const KIND: &str = "sled";
pub(super) const TEMPORARY_KIND: &str = "temporary";

/// sled keeps in memory all that it has lately read or written, whatever the size of its cache. So
/// a large state is spread over several databases, which are open one at a time.
const BYTES_PER_DATABASE: usize = 4 << 20;

/// What [`write`] has added to the data folder.
#[derive(Default)]
pub(super) struct Written {
    pub databases: Vec<String>,
    pub files: BTreeMap<PathBuf, Fingerprint>,
    pub bytes: u64,
}

/// Stores and syncs the records.
pub(super) fn write(
    folder: &Path,
    records: impl Iterator<Item = Vec<u8>>,
) -> anyhow::Result<Written> {
    let (mut records, mut written) = (records.zip(0u64..).peekable(), Written::default());
    while records.peek().is_some() {
        let temporary = folder.join(files::new_name(TEMPORARY_KIND));
        let (database, mut bytes) = (open(&temporary)?, 0);
        while let Some((record, number)) = records.next_if(|_| bytes < BYTES_PER_DATABASE) {
            bytes += record.len();
            database.insert(number.to_be_bytes(), record)?;
        }
        database.flush()?;

        let name = files::new_name(KIND);
        for (file, fingerprint) in copy(&temporary, &folder.join(&name))? {
            let file = Path::new(&name).join(file);
            files::sync(&folder.join(&file))?;
            written.files.insert(file, fingerprint);
        }
        files::sync(&folder.join(&name).join("blobs"))?;
        files::sync(&folder.join(&name))?;
        written.databases.push(name);
        written.bytes += bytes as u64;
    }
    Ok(written)
}

/// The records of one database.
pub(super) fn read(folder: &Path, name: &str) -> anyhow::Result<Vec<Vec<u8>>> {
    let database = open_copy(folder, name)?;
    database.iter().values().map(|record| Ok(record?.to_vec())).collect()
}

/// Opens a copy of the database `name`, which is deleted when it is closed.
pub fn open_copy(folder: &Path, name: &str) -> anyhow::Result<sled::Db> {
    let temporary = folder.join(files::new_name(TEMPORARY_KIND));
    copy(&folder.join(name), &temporary)?;
    // With its index, if it has one, sled passes over damage to what it no longer needs.
    for file in fs::read_dir(folder.join(name))? {
        let file = file?;
        if file.file_name().to_string_lossy().starts_with("snap.") {
            fs::copy(file.path(), temporary.join(file.file_name()))?;
        }
    }
    Ok(open(&temporary)?)
}

fn open(path: &Path) -> sled::Result<sled::Db> {
    let config = sled::Config::new().path(path).temporary(true);
    config.cache_capacity(1 << 20).flush_every_ms(None).open()
}

/// Leaves out sled's index, `snap.*`, which it can rebuild from an undamaged `db`.
fn copy(from: &Path, to: &Path) -> io::Result<Vec<(PathBuf, Fingerprint)>> {
    fs::create_dir_all(to.join("blobs"))?;
    let mut names = vec![PathBuf::from("conf"), PathBuf::from("db")];
    if from.join("blobs").exists() {
        for blob in fs::read_dir(from.join("blobs"))? {
            names.push(Path::new("blobs").join(blob?.file_name()));
        }
    }
    let mut copied = Vec::new();
    for name in names {
        let source = match fs::File::open(from.join(&name)) {
            // sled deletes the blobs that it no longer needs in the background.
            Err(error) if error.kind() == io::ErrorKind::NotFound && name.starts_with("blobs") => {
                continue;
            }
            opened => opened?,
        };
        let fingerprint = Fingerprint::copying(source, &mut files::open_private(&to.join(&name))?)?;
        copied.push((name, fingerprint));
    }
    Ok(copied)
}
