//! The write-ahead log: the commits since the last checkpoint.
//!
//! A sync that has to grow a file also waits for the file system's own journal, and takes over
//! twice as long. So the file is filled with zeros ahead of time, and is used again after each
//! checkpoint. Each use has its own seed for the checksums, so frames from an earlier one never pass.

use std::fs::File;
use std::io::{self, BufReader, Seek};
use std::iter;
use std::os::unix::fs::FileExt;

use anyhow::Context;

use super::frames::{Chain, frame_bytes};

/// The file grows by this much at a time.
const STEP: u64 = 1 << 20;
/// Beyond this, the file is cut back after a checkpoint.
const KEPT_BYTES: u64 = 16 << 20;

pub struct Log {
    file: File,
    file_bytes: u64,
    seed: Chain,
    chain: Chain,
    /// Frames that are not yet in the file, and where they will go.
    buffer: Vec<u8>,
    written: u64,
    /// The end of the last commit.
    committed: u64,
}

impl Log {
    /// Finds the last whole commit. What follows it was never acknowledged, and is overwritten.
    pub fn open(file: File, seed: u32) -> io::Result<Log> {
        let seed = Chain(seed);
        let (mut input, mut chain) = (BufReader::new(&file), seed);
        let (mut read, mut last_commit) = (0, (0, seed));
        while let Some(record) = chain.read(&mut input)? {
            read += frame_bytes(&record);
            if record.is_empty() {
                last_commit = (read, chain);
            }
        }
        // A process that was killed may have left a commit that is whole but not yet synced.
        file.sync_data()?;
        let ((end, chain), file_bytes) = (last_commit, file.metadata()?.len());
        Ok(Log { file, file_bytes, seed, chain, buffer: Vec::new(), written: end, committed: end })
    }

    /// The records of all commits.
    pub fn records(&self) -> io::Result<impl Iterator<Item = anyhow::Result<Vec<u8>>> + use<>> {
        let (mut input, mut chain) = (BufReader::new(self.file.try_clone()?), self.seed);
        input.rewind()?;
        let mut left = self.committed;
        let mut next = move || {
            while left > 0 {
                let record = chain.read(&mut input)?.context("the log has changed")?;
                left -= frame_bytes(&record);
                if !record.is_empty() {
                    return Ok(Some(record));
                }
            }
            Ok(None)
        };
        Ok(iter::from_fn(move || next().transpose()))
    }

    /// The bytes of all commits.
    pub fn bytes(&self) -> u64 {
        self.committed
    }

    pub fn has_uncommitted(&self) -> bool {
        !self.buffer.is_empty() || self.written > self.committed
    }

    /// Adds a record to the next commit.
    pub fn append(&mut self, record: &[u8]) -> io::Result<()> {
        self.chain.write(&mut self.buffer, record)?;
        if self.buffer.len() as u64 >= STEP { self.write_buffer() } else { Ok(()) }
    }

    /// Once this returns, the records are safe from a power cut. A cut before then keeps all or none.
    pub fn commit(&mut self) -> io::Result<()> {
        self.chain.write(&mut self.buffer, &[])?;
        self.write_buffer()?;
        if self.written > self.file_bytes {
            let end = self.written.next_multiple_of(STEP);
            // Real zeros: a hole would be filled in, at the full cost, by the first write to it.
            self.file.write_all_at(&vec![0; (end - self.written) as usize], self.written)?;
            self.file_bytes = end;
        }
        self.file.sync_data()?;
        self.committed = self.written;
        Ok(())
    }

    /// Starts over, now that a checkpoint holds all that was here.
    pub fn restart(&mut self, seed: u32) -> io::Result<()> {
        (self.seed, self.chain) = (Chain(seed), Chain(seed));
        (self.buffer, self.written, self.committed) = (Vec::new(), 0, 0);
        if self.file_bytes > KEPT_BYTES {
            self.file_bytes = KEPT_BYTES;
            self.file.set_len(KEPT_BYTES)?;
        }
        Ok(())
    }

    fn write_buffer(&mut self) -> io::Result<()> {
        self.file.write_all_at(&self.buffer, self.written)?;
        self.written += self.buffer.len() as u64;
        self.buffer.clear();
        Ok(())
    }
}
