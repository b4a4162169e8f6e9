//! The file `progress`: the folder's lock, its format, and how much has been written.
//!
//! A log that has been cut short looks like one whose last commit was torn by a crash. This file
//! tells them apart. It is not synced with each commit, so it may lag behind the log, but it never
//! leads it.

use std::fs::{DirBuilder, File, TryLockError};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use rustix::io::Errno;

use super::files;

const FORMAT: u32 = 2;

pub struct Folder {
    path: PathBuf,
    /// Locked for as long as this process uses the folder.
    file: File,
    /// What the file held when it was locked.
    found: String,
}

/// So many bytes in the log that follows this checkpoint. Checkpoints count from 1.
#[derive(Debug, Clone, Copy, Default, PartialEq, PartialOrd)]
pub struct Progress {
    pub checkpoint: u64,
    pub bytes: u64,
}

impl Folder {
    /// Makes the folder if need be.
    pub fn lock(path: &Path) -> anyhow::Result<Folder> {
        let shown = path.display();
        let unusable =
            || format!("cannot write to the data folder {shown}; name another with --data-dir");
        create(path).with_context(unusable)?;
        let mut file = files::open_private(&path.join("progress")).with_context(unusable)?;
        match lock_soon(&file) {
            Err(TryLockError::WouldBlock) => bail!(
                "another banditd is using the data folder {shown}; stop it, or give this one its \
                 own with --data-dir"
            ),
            locked => locked.with_context(unusable)?,
        }
        let mut found = Vec::new();
        file.read_to_end(&mut found).with_context(unusable)?;
        let found = String::from_utf8_lossy(&found).into_owned();

        let format = found.split(' ').nth(1).and_then(|number| number.parse::<u32>().ok());
        match format.filter(|format| *format > FORMAT) {
            // If the rest is a valid line of this format, it is the number that is damaged.
            Some(format) if Progress::parse(&found).is_none() => bail!(
                "the data folder {shown} has format {format}, but this banditd reads {FORMAT}; run \
                 the newer banditd that wrote it"
            ),
            _ => Ok(Folder { path: path.to_owned(), file, found }),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The content of `progress` when the folder was locked.
    pub fn found(&self) -> &str {
        &self.found
    }

    /// What is known to have been written. In a new folder that is nothing.
    pub(super) fn progress(&self) -> anyhow::Result<Progress> {
        let is_blank = self.found.trim_matches('\0').is_empty();
        if is_blank && !["log", "manifest", "sled"].iter().any(|it| self.path.join(it).exists()) {
            self.mark(Progress::default()).and_then(|()| self.sync())?;
            return Ok(Progress::default());
        }
        let progress = Progress::parse(&self.found);
        progress.filter(|it| it.line() == self.found).ok_or(anyhow!("`progress` cannot be read"))
    }

    pub(super) fn mark(&self, progress: Progress) -> io::Result<()> {
        self.file.write_all_at(progress.line().as_bytes(), 0)
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        self.file.sync_all().and_then(|()| files::sync(&self.path))
    }
}

impl Progress {
    /// It always has the same length, that of format 1's line, and lies within one sector. So a
    /// power cut leaves the old line or the new.
    fn line(self) -> String {
        let numbers = format!("{:012} {:013}", self.checkpoint, self.bytes);
        format!("format {FORMAT} log {numbers} crc {:08x}\n", crc32fast::hash(numbers.as_bytes()))
    }

    /// Does not look at the format's number.
    fn parse(line: &str) -> Option<Progress> {
        let (_, rest) = line.split_once(" log ")?;
        let mut numbers = rest.split(' ').map(|number| number.parse().ok());
        let progress = Progress { checkpoint: numbers.next()??, bytes: numbers.next()?? };
        progress.line().ends_with(rest).then_some(progress)
    }
}

fn create(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let missing = path.ancestors().take_while(|folder| !folder.exists()).count();
    DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
    path.ancestors().skip(1).take(missing).try_for_each(files::sync)
}

/// Takes the lock, giving a holder that is on its way out a second to go.
fn lock_soon(file: &File) -> Result<(), TryLockError> {
    for _ in 0..100 {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => thread::sleep(Duration::from_millis(10)),
            result => return result,
        }
    }
    file.try_lock()
}

/// Adds the way out to an error that kept a data folder from opening.
pub fn explain(error: anyhow::Error, folder: &Path) -> anyhow::Error {
    use io::ErrorKind::{
        FileTooLarge, PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull,
    };
    let folder = folder.display();
    let cause = error.chain().find_map(|cause| match cause.downcast_ref() {
        Some(sled::Error::Io(error)) => Some(error),
        _ => cause.downcast_ref::<io::Error>(),
    });
    let (kind, errno) = (cause.map(io::Error::kind), cause.and_then(Errno::from_io_error));
    error.context(match kind {
        _ if matches!(errno, Some(Errno::MFILE | Errno::NFILE | Errno::NOMEM)) => {
            format!("cannot open the data folder {folder}; allow more open files, or more memory")
        }
        Some(
            StorageFull | QuotaExceeded | FileTooLarge | PermissionDenied | ReadOnlyFilesystem,
        ) => {
            format!("cannot write to the data folder {folder}; make room, or mend its permissions")
        }
        _ => format!(
            "the data folder {folder} is damaged; put back a copy of it, or move it away to start \
             empty (then `banditctl import` a snapshot; a pod in a fleet gets its evidence from \
             Valkey)"
        ),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lack_of_resources_is_not_called_damage() {
        let advice = |errno: Errno| explain(io::Error::from(errno).into(), Path::new("data"));
        assert!(advice(Errno::MFILE).to_string().contains("allow more open files"));
        assert!(advice(Errno::NOSPC).to_string().contains("make room"));
        assert!(advice(Errno::NOENT).to_string().contains("is damaged"));
    }
}
