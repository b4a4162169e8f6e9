//! The event log's files. Each holds only whole lines, and the oldest give way to the newest.
//!
//! A process holds a lock on the file that it writes, so several can share a folder.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant, SystemTime};

use super::Counts;

const FILES_IN_BOUND: u64 = 10;
const LARGEST_FILE: u64 = 64_000_000;
const OLDEST_FILE: Duration = Duration::from_hours(1);

pub struct Folder {
    path: PathBuf,
    most_bytes: u64,
    counts: Arc<Counts>,
    current: Option<Current>,
}

struct Current {
    file: File,
    bytes: u64,
    opened: Instant,
}

impl Folder {
    pub fn open(path: &Path, most_bytes: u64, counts: Arc<Counts>) -> io::Result<Folder> {
        let folder = Folder { path: path.into(), most_bytes, counts, current: None };
        folder.create()?;
        tempfile::tempfile_in(path)?;
        for (path, _) in folder.files()? {
            if let Some(file) = unless_in_use(&path) {
                cut_after_last_line(&file)?;
            }
        }
        Ok(folder)
    }

    /// Writes all of these lines or none.
    pub fn write(&mut self, lines: &[u8]) -> io::Result<()> {
        let (length, file_bytes) = (lines.len() as u64, self.file_bytes());
        let has_room = |current: &Current| {
            let is_full =
                current.bytes + length > file_bytes || current.opened.elapsed() > OLDEST_FILE;
            // Someone may have deleted it.
            (current.bytes == 0 || !is_full)
                && current.file.metadata().is_ok_and(|it| it.nlink() > 0)
        };
        let current = match self.current.take().filter(has_room) {
            Some(current) => current,
            None => self.next_file()?,
        };
        let current = self.current.insert(current);
        let written = current.file.write_all(lines);
        match written {
            Ok(()) => current.bytes += length,
            Err(_) => current.file.set_len(current.bytes)?,
        }
        written
    }

    pub fn close(self) -> io::Result<()> {
        self.current.map_or(Ok(()), |current| current.file.sync_all())
    }

    fn file_bytes(&self) -> u64 {
        LARGEST_FILE.min(self.most_bytes / FILES_IN_BOUND)
    }

    fn create(&self) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.path)
    }

    fn next_file(&self) -> io::Result<Current> {
        self.create()?;
        let files = self.files()?;
        let mut bytes = self.file_bytes() + files.iter().map(|(_, bytes)| bytes).sum::<u64>();
        for (path, length) in files {
            if bytes > self.most_bytes
                && unless_in_use(&path).is_some()
                && fs::remove_file(path).is_ok()
            {
                bytes -= length;
                self.counts.deleted_files.fetch_add(1, Relaxed);
            }
        }
        let time = humantime::format_rfc3339_micros(SystemTime::now()).to_string();
        let name =
            format!("events-{}-{:08x}.jsonl", time.replace(['-', ':'], ""), rand::random::<u32>());
        let file = OpenOptions::new()
            .append(true)
            .create_new(true)
            .mode(0o600)
            .open(self.path.join(name))?;
        // Some network file systems have no locks. The log works without, if it is alone there.
        file.try_lock().ok();
        Ok(Current { file, bytes: 0, opened: Instant::now() })
    }

    /// The log's own files with their sizes, oldest first.
    fn files(&self) -> io::Result<Vec<(PathBuf, u64)>> {
        let is_ours = |name: &str| {
            name.starts_with("events-2") && name.ends_with(".jsonl") && name.len() == 45
        };
        let entries = fs::read_dir(&self.path)?.flatten();
        let entries = entries.filter(|entry| entry.file_name().to_str().is_some_and(is_ours));
        let mut files: Vec<_> =
            entries.filter_map(|it| Some((it.path(), it.metadata().ok()?.len()))).collect();
        files.sort();
        Ok(files)
    }
}

fn unless_in_use(path: &Path) -> Option<File> {
    let file = OpenOptions::new().read(true).write(true).open(path).ok()?;
    (!matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock))).then_some(file)
}

/// A crash may leave half a line, which would stop whoever reads the file.
fn cut_after_last_line(file: &File) -> io::Result<()> {
    let (length, mut block) = (file.metadata()?.len(), [0; 4096]);
    let mut end = length;
    while end > 0 {
        let start = end.saturating_sub(block.len() as u64);
        let block = &mut block[..(end - start) as usize];
        file.read_exact_at(block, start)?;
        end = start;
        if let Some(last) = block.iter().rposition(|byte| *byte == b'\n') {
            end += last as u64 + 1;
            break;
        }
    }
    if end < length { file.set_len(end) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open(path: &Path) -> Folder {
        Folder::open(path, 1000, Arc::default()).unwrap()
    }

    fn text(folder: &Folder) -> String {
        folder.files().unwrap().iter().map(|(path, _)| fs::read_to_string(path).unwrap()).collect()
    }

    #[test]
    fn the_newest_lines_are_kept_within_the_bound_and_other_files_are_left_alone() {
        let path = tempfile::tempdir().unwrap();
        let notes = path.path().join("events-2026.jsonl");
        fs::write(&notes, "mine").unwrap();
        let (mut folder, mut all) = (open(path.path()), String::new());
        for line in (0..500).map(|number| format!("{number:9}\n")) {
            folder.write(line.as_bytes()).unwrap();
            all += &line;
            let kept = text(&folder);
            assert!(all.ends_with(&kept) && (all.len().min(900)..=1000).contains(&kept.len()));
        }
        assert_eq!(fs::read_to_string(notes).unwrap(), "mine");
    }

    #[test]
    fn half_a_line_is_cut_off_unless_its_writer_still_runs() {
        let path = tempfile::tempdir().unwrap();
        let mut first = open(path.path());
        first.write(b"whole\nha").unwrap();
        assert_eq!(text(&open(path.path())), "whole\nha");
        drop(first);
        assert_eq!(text(&open(path.path())), "whole\n");
    }

    #[test]
    fn a_folder_that_was_deleted_is_made_again() {
        let path = tempfile::tempdir().unwrap();
        let mut folder = open(path.path());
        folder.write(b"one\n").unwrap();
        fs::remove_dir_all(&path).unwrap();
        folder.write(b"two\n").unwrap();
        assert_eq!(text(&folder), "two\n");
    }
}
