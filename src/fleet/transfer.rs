//! Base snapshots and edits travel a part at a time, so that no call holds Valkey up for long, and
//! nobody holds a whole one in memory.

use std::io;
use std::path::Path;

use anyhow::Context;

use super::entry::{Content, Entry};
use super::protocol::{Caller, Damaged, Purpose, Request, Source};
use crate::bandit::Time;
use crate::record::{Change, Cursor, Position};
use crate::store::{Spool, SpoolWriter};

const PART_BYTES: u64 = 256 << 10;

/// Changes on their way to Valkey.
pub struct Upload {
    pub purpose: Purpose,
    /// The cursor is that of the state which the changes were made from.
    caller: Caller,
    changes: Spool,
    parts_sent: u64,
}

impl Upload {
    pub fn new(purpose: Purpose, caller: Caller, changes: Spool) -> Upload {
        Upload { purpose, caller, changes, parts_sent: 0 }
    }

    pub fn next_request(&mut self) -> io::Result<Request> {
        let (caller, index) = (self.caller, self.parts_sent);
        let (part, is_last) = self.changes.part(index, PART_BYTES)?;
        self.parts_sent += 1;
        if !is_last {
            return Ok(Request::Upload { pod: caller.pod, index, part });
        }
        let bytes = index * PART_BYTES + part.len() as u64;
        let purpose = self.purpose.clone();
        Ok(Request::Commit { caller, purpose, parts: index, last_part: part, bytes })
    }
}

/// Changes on their way from Valkey. They are put in force together.
pub struct Download {
    /// Whether they start from a base snapshot, and so replace the pod's copy.
    pub starts_over: bool,
    /// How far they reach.
    pub cursor: Cursor,
    pub time: Time,
    /// Whether it took all of the entries that it was last given.
    pub has_all: bool,
    changes: SpoolWriter,
    awaited: Option<Parts>,
}

/// A base snapshot or an edit, of which some parts have come.
struct Parts {
    source: Source,
    fetched: u64,
    stored: u64,
    bytes: Spool,
    /// An edit's last part and its position come with its entry.
    end: Option<(Vec<u8>, Position)>,
}

impl Download {
    pub fn after(&Position { cursor, time, .. }: &Position, folder: &Path) -> Download {
        let changes = SpoolWriter::new(folder);
        Download { starts_over: false, cursor, time, has_all: true, changes, awaited: None }
    }

    /// `parts` is 0 in a fleet that has no base snapshot yet.
    pub fn from_base(
        position: Position,
        parts: u64,
        version: u64,
        folder: &Path,
    ) -> io::Result<Download> {
        let mut download = Download { starts_over: true, ..Download::after(&position, folder) };
        download.changes.push(&Change::Position(position))?;
        let source = Source::Base { version };
        download.awaited = (parts > 0).then(|| Parts::new(source, parts, None, folder));
        Ok(download)
    }

    /// The request for the next part, while one is awaited.
    pub fn next_request(&self) -> Option<Request> {
        let parts = self.awaited.as_ref()?;
        Some(Request::Download { source: parts.source, index: parts.fetched })
    }

    pub fn add_part(&mut self, part: &[u8]) -> anyhow::Result<()> {
        let parts = self.awaited.as_mut().context("it sent a part that was not asked for")?;
        parts.bytes.push_part(part)?;
        parts.fetched += 1;
        self.take_whole_parts()
    }

    /// Stops at an edit whose other parts must be fetched first.
    pub fn add_entries(&mut self, entries: &[Vec<u8>], folder: &Path) -> anyhow::Result<()> {
        self.has_all = true;
        for bytes in entries {
            let Entry { position, content } = Entry::read(self.cursor, bytes)?;
            (self.cursor, self.time) = (position.cursor, position.time);
            match content {
                Content::Sums(sums) => {
                    self.changes.push(&Change::Sums(sums))?;
                    self.changes.push(&Change::Position(position))?;
                }
                Content::Edit { parts, last_part } => {
                    let source = Source::Edit { entry: self.cursor.entry };
                    self.awaited =
                        Some(Parts::new(source, parts, Some((last_part, position)), folder));
                    self.take_whole_parts()?;
                }
            }
            if self.awaited.is_some() {
                self.has_all = false;
                break;
            }
        }
        Ok(())
    }

    pub fn finish(self) -> io::Result<Spool> {
        self.changes.finish()
    }

    fn take_whole_parts(&mut self) -> anyhow::Result<()> {
        let Some(mut parts) = self.awaited.take_if(|parts| parts.fetched == parts.stored) else {
            return Ok(());
        };
        let (last_part, position) = parts.end.unzip();
        parts.bytes.push_part(&last_part.unwrap_or_default())?;
        let name = match parts.source {
            Source::Base { .. } => "its base snapshot",
            Source::Edit { .. } => "an edit in its log",
        };
        let appended = self.changes.append(&mut parts.bytes);
        appended
            .map_err(|it| if it.is::<io::Error>() { it } else { Damaged(name.into()).into() })?;
        Ok(position.into_iter().try_for_each(|it| self.changes.push(&Change::Position(it)))?)
    }
}

impl Parts {
    fn new(source: Source, stored: u64, end: Option<(Vec<u8>, Position)>, folder: &Path) -> Parts {
        Parts { source, fetched: 0, stored, bytes: Spool::for_parts(folder), end }
    }
}
