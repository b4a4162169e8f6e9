//! The newest commits, in a file of fixed size, until there are enough of them to hand to sled.
//!
//! A sync that has to grow a file, as sled's does, also waits for the file system's own journal.
//! One that overwrites blocks in place takes less than half as long.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

use bytes::Buf;

use super::folder::private;

const CAPACITY: usize = 1 << 20;
/// A frame is its length, its checksum, then its bytes.
const HEADER: usize = 8;

pub struct Intake {
    file: File,
    /// The journal's record that the frames follow. It seeds their checksums, so that frames left
    /// from an earlier round do not pass.
    follows: u64,
    /// The bytes of all frames, without their headers.
    changes: Vec<u8>,
    end: usize,
}

impl Intake {
    pub fn open(path: &Path, follows: u64) -> io::Result<Intake> {
        let mut file = private().read(true).open(path)?;
        let mut content = Vec::with_capacity(CAPACITY);
        file.by_ref().take(CAPACITY as u64).read_to_end(&mut content)?;
        if content.len() < CAPACITY {
            // Real zeros: a hole would be filled in, at the full cost, by the first write to it.
            io::copy(&mut io::repeat(0).take((CAPACITY - content.len()) as u64), &mut file)?;
            file.sync_all()?;
        }
        let mut intake = Intake { file, follows, changes: Vec::new(), end: 0 };
        while let Some(bytes) = intake.frame(&content[intake.end..]) {
            intake.note(bytes);
        }
        Ok(intake)
    }

    pub fn changes(&self) -> &[u8] {
        &self.changes
    }

    pub fn has_room(&self, bytes: &[u8]) -> bool {
        self.end + HEADER + bytes.len() <= CAPACITY
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let header = [bytes.len() as u32, self.checksum(bytes)].map(u32::to_le_bytes);
        self.file.write_all_at(&[header.as_flattened(), bytes].concat(), self.end as u64)?;
        self.file.sync_data()?;
        self.note(bytes);
        Ok(())
    }

    /// Starts over, now that the journal's record `follows` holds all that was here.
    pub fn restart(&mut self, follows: u64) {
        (self.follows, self.end) = (follows, 0);
        self.changes.clear();
    }

    fn frame<'a>(&self, mut content: &'a [u8]) -> Option<&'a [u8]> {
        let (length, checksum) = (content.try_get_u32_le().ok()?, content.try_get_u32_le().ok()?);
        content
            .get(..length as usize)
            .filter(|bytes| length > 0 && self.checksum(bytes) == checksum)
    }

    fn checksum(&self, bytes: &[u8]) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(&self.follows.to_le_bytes());
        hasher.update(bytes);
        hasher.finalize()
    }

    fn note(&mut self, bytes: &[u8]) {
        self.end += HEADER + bytes.len();
        self.changes.extend_from_slice(bytes);
    }
}
