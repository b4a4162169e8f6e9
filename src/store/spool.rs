//! A list of changes that may be too long to keep in memory, such as an import or a base snapshot.
//!
//! A short one stays in memory. A long one moves to a file that has no name, and so is gone when
//! the process is. Its bytes carry their own checksums, and are also what Valkey stores.

use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::iter;
use std::path::Path;

use anyhow::Context;
use tempfile::SpooledTempFile;

use super::frames::Chain;
use crate::record::{self, Change};

const MOST_IN_MEMORY: usize = 1 << 20;

#[derive(Debug)]
pub struct Spool(SpooledTempFile);

pub struct SpoolWriter {
    file: BufWriter<SpooledTempFile>,
    chain: Chain,
}

impl Spool {
    /// An empty spool, to be filled with the parts of another.
    pub fn for_parts(folder: &Path) -> Spool {
        Spool(tempfile::spooled_tempfile_in(MOST_IN_MEMORY, folder))
    }

    pub fn push_part(&mut self, part: &[u8]) -> io::Result<()> {
        self.0.write_all(part)
    }

    /// Part number `index`, of `bytes` bytes or fewer, and whether it is the last.
    pub fn part(&mut self, index: u64, bytes: u64) -> io::Result<(Vec<u8>, bool)> {
        let length = self.0.seek(SeekFrom::End(0))?;
        self.0.seek(SeekFrom::Start(index * bytes))?;
        let mut part = Vec::new();
        (&mut self.0).take(bytes).read_to_end(&mut part)?;
        Ok((part, (index + 1) * bytes >= length))
    }

    /// Reads it from the start.
    pub fn records(&mut self) -> impl Iterator<Item = anyhow::Result<Vec<u8>>> {
        let mut rewound = Some(self.0.rewind());
        let (mut input, mut chain) = (BufReader::new(&mut self.0), Chain::default());
        let mut next = move || {
            rewound.take().transpose()?;
            let record = chain.read(&mut input)?.context("a record is missing or damaged")?;
            Ok((!record.is_empty()).then_some(record))
        };
        iter::from_fn(move || next().transpose())
    }

    pub fn changes(&mut self) -> impl Iterator<Item = anyhow::Result<Change>> {
        record::changes(self.records())
    }
}

impl SpoolWriter {
    pub fn new(folder: &Path) -> SpoolWriter {
        SpoolWriter { file: BufWriter::new(Spool::for_parts(folder).0), chain: Chain::default() }
    }

    pub fn push(&mut self, change: &Change) -> io::Result<()> {
        change.records().try_for_each(|record| self.chain.write(&mut self.file, &record))
    }

    /// Fails if `other` is damaged.
    pub fn append(&mut self, other: &mut Spool) -> anyhow::Result<()> {
        other.records().try_for_each(|record| Ok(self.chain.write(&mut self.file, &record?)?))
    }

    pub fn finish(mut self) -> io::Result<Spool> {
        self.chain.write(&mut self.file, &[])?;
        Ok(Spool(self.file.into_inner()?))
    }
}
