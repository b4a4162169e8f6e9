//! Sorts more than fits in memory.

use std::borrow::Cow;
use std::fs::File;
use std::io;

use anyhow::Context;

const MEMORY_BYTES: usize = 10 << 20;
/// Each is an open file.
const MOST_RUNS: usize = 100;
const NO_ROOM: &str = "cannot write a temporary file; TMPDIR says where those go";

/// Values that have the same key are joined end to end.
pub struct Sorter(grenad::Sorter<Join, TemporaryFiles>);

impl Default for Sorter {
    fn default() -> Sorter {
        let mut sorter = grenad::SorterBuilder::new(Join);
        sorter.dump_threshold(MEMORY_BYTES).allow_realloc(false).max_nb_chunks(MOST_RUNS);
        sorter.sort_algorithm(grenad::SortAlgorithm::Unstable);
        Sorter(sorter.chunk_creator(TemporaryFiles).build())
    }
}

impl Sorter {
    pub fn insert(&mut self, key: &[u8], value: &[u8]) -> anyhow::Result<()> {
        self.0.insert(key, value).context(NO_ROOM)
    }

    /// Hands each key and its value to `each`, in order.
    pub fn drain(
        self,
        mut each: impl FnMut(&[u8], &[u8]) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let mut sorted = self.0.into_stream_merger_iter().context(NO_ROOM)?;
        while let Some((key, value)) = sorted.next()? {
            each(key, value)?;
        }
        Ok(())
    }
}

struct Join;

impl grenad::MergeFunction for Join {
    type Error = std::convert::Infallible;

    fn merge<'a>(&self, _: &[u8], values: &[Cow<'a, [u8]>]) -> Result<Cow<'a, [u8]>, Self::Error> {
        Ok(if let [only] = values { only.clone() } else { values.concat().into() })
    }
}

struct TemporaryFiles;

impl grenad::ChunkCreator for TemporaryFiles {
    type Chunk = File;
    type Error = io::Error;

    fn create(&self) -> io::Result<File> {
        tempfile::tempfile()
    }
}
