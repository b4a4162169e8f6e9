//! The files that lie beside sled: the lock, the format, the mark of progress and the secret.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use anyhow::{Context, bail, ensure};

use super::{Intake, damaged};
use crate::record::FORMAT;

pub struct Folder {
    path: PathBuf,
    /// Locked while we run. A truncated sled opens without complaint, so this says how much it held.
    mark: File,
    progress: Progress,
}

/// So many records in the journal, then so many bytes in the intake.
#[derive(Debug, Clone, Copy, Default, PartialEq, PartialOrd)]
pub struct Progress {
    pub records: u64,
    pub bytes: usize,
}

impl Folder {
    pub fn open(path: &Path) -> anyhow::Result<Folder> {
        let shown = path.display();
        let unusable =
            || format!("cannot write to the data folder {shown}; name another with --data-dir");
        DirBuilder::new().recursive(true).mode(0o700).create(path).with_context(unusable)?;
        let mut mark = private().read(true).open(path.join("progress")).with_context(unusable)?;
        match lock_soon(&mark) {
            Err(TryLockError::WouldBlock) => bail!(
                "another banditd is using the data folder {shown}; stop it, or give this one its \
                 own with --data-dir"
            ),
            locked => locked.with_context(unusable)?,
        }
        let mut text = String::new();
        mark.read_to_string(&mut text).with_context(|| damaged(path))?;
        let is_new = text.is_empty() && !path.join("sled").exists();
        let (format, progress) = if is_new {
            (FORMAT, Progress::default())
        } else {
            parse_mark(&text).with_context(|| damaged(path))?
        };
        ensure!(
            format == FORMAT,
            "the data folder {shown} has format {format}, but this banditd reads {FORMAT}; run the \
             newer banditd that wrote it"
        );
        let folder = Folder { path: path.to_owned(), mark, progress };
        if is_new {
            folder.mark(progress).and_then(|()| folder.mark.sync_all()).with_context(unusable)?;
        }
        Ok(folder)
    }

    pub fn sled(&self) -> PathBuf {
        self.path.join("sled")
    }

    pub fn intake(&self, follows: u64) -> anyhow::Result<Intake> {
        let path = self.path.join("intake");
        let intake = Intake::open(&path, follows);
        // A new file is safe only once the folder that names it is.
        let synced = intake.and_then(|intake| File::open(&self.path)?.sync_all().map(|()| intake));
        synced.with_context(|| format!("cannot write {}", path.display()))
    }

    /// What was known to have been written, when the folder was opened.
    pub fn progress(&self) -> Progress {
        self.progress
    }

    /// Not synced: the mark may lag behind what is stored, but can never lead it.
    pub fn mark(&self, Progress { records, bytes }: Progress) -> io::Result<()> {
        let line = format!("format {FORMAT} records {records:020} bytes {bytes:08}\n");
        self.mark.write_all_at(line.as_bytes(), 0)
    }

    /// Fails unless `bytes` could be written now, with some to spare.
    pub fn check_room(&self, bytes: usize) -> io::Result<()> {
        let path = self.path.join("probe");
        let written = File::create(&path).and_then(|mut file| {
            io::copy(&mut io::repeat(1).take(bytes as u64 + (2 << 20)), &mut file)?;
            file.sync_data()
        });
        written.and(fs::remove_file(path))
    }

    pub fn secret(&self, make: bool) -> anyhow::Result<Option<String>> {
        let path = self.path.join("secret");
        match fs::read_to_string(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => make
                .then(|| self.make_secret(&path))
                .transpose()
                .with_context(|| format!("cannot write {}", path.display())),
            read => read.map(Some).with_context(|| format!("cannot read {}", path.display())),
        }
    }

    fn make_secret(&self, path: &Path) -> io::Result<String> {
        let secret = format!("{}\n", blake3::Hash::from_bytes(rand::random()));
        let draft = path.with_extension("new");
        let mut file = private().truncate(true).open(&draft)?;
        file.write_all(secret.as_bytes())?;
        file.sync_all()?;
        fs::rename(draft, path)?;
        File::open(&self.path)?.sync_all()?;
        Ok(secret)
    }
}

/// Takes the lock, giving a holder that is on its way out a second to go.
pub fn lock_soon(file: &File) -> Result<(), TryLockError> {
    for _ in 0..100 {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => thread::sleep(Duration::from_millis(10)),
            result => return result,
        }
    }
    file.try_lock()
}

pub fn private() -> fs::OpenOptions {
    let mut options = File::options();
    options.write(true).create(true).truncate(false).mode(0o600);
    options
}

fn parse_mark(text: &str) -> Option<(u32, Progress)> {
    let mut numbers = text.split_whitespace().skip(1).step_by(2);
    let format = numbers.next()?.parse().ok()?;
    if format != FORMAT {
        return Some((format, Progress::default()));
    }
    let (records, bytes) = (numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?);
    text.ends_with('\n').then_some((format, Progress { records, bytes }))
}
