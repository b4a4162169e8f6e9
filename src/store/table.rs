//! One sorted file of a [`DiskMap`](super::DiskMap). It is written once and never changed.

use std::borrow::Cow;
use std::convert::Infallible;
use std::fs::{self, File};
use std::io::{BufReader, BufWriter};
use std::path::{Path, PathBuf};

use grenad::{MergeFunction, Merger, Reader, ReaderCursor, Writer, WriterBuilder};

use super::files::{self, Fingerprint};

/// A look-up reads one block from each table, and the index has a key in memory for each block.
const BLOCK_BYTES: usize = 4096;

type Cursor = ReaderCursor<BufReader<File>>;

pub struct Table {
    pub name: String,
    pub fingerprint: Fingerprint,
    cursor: Cursor,
}

impl Table {
    pub fn open(folder: &Path, name: String, fingerprint: Fingerprint) -> anyhow::Result<Table> {
        let mut cursor = cursor(&folder.join(&name))?;
        // This loads the index, which the cursor then keeps.
        cursor.move_on_first()?;
        Ok(Table { name, fingerprint, cursor })
    }

    /// Writes and syncs a table. The entries are sorted by key.
    pub fn write<'a>(
        folder: &Path,
        name: String,
        entries: impl Iterator<Item = (&'a [u8], &'a [u8])>,
    ) -> anyhow::Result<Table> {
        Table::create(folder, name, |writer| {
            entries.into_iter().try_for_each(|(key, value)| Ok(writer.insert(key, value)?))
        })
    }

    /// Writes and syncs a table with the newest value of each key in `sources`, if `keep` wants it.
    /// The newest source comes last.
    pub fn merge(
        folder: &Path,
        name: String,
        sources: &[PathBuf],
        keep: impl Fn(&[u8]) -> bool,
    ) -> anyhow::Result<Table> {
        let mut merger = Merger::builder(Newest);
        for source in sources {
            merger.push(cursor(source)?);
        }
        let mut entries = merger.build().into_stream_merger_iter()?;
        Table::create(folder, name, |writer| {
            while let Some((key, value)) = entries.next()? {
                if keep(value) {
                    writer.insert(key, value)?;
                }
            }
            Ok(())
        })
    }

    pub fn get(&mut self, key: &[u8]) -> anyhow::Result<Option<&[u8]>> {
        Ok(self.cursor.move_on_key_equal_to(key)?.map(|(_, value)| value))
    }

    pub fn is_empty(&self) -> bool {
        self.cursor.is_empty()
    }

    fn create(
        folder: &Path,
        name: String,
        fill: impl FnOnce(&mut Writer<BufWriter<File>>) -> anyhow::Result<()>,
    ) -> anyhow::Result<Table> {
        let path = folder.join(&name);
        let file = BufWriter::with_capacity(256 << 10, files::open_private(&path)?);
        let mut writer = WriterBuilder::new().block_size(BLOCK_BYTES).build(file);
        let written = fill(&mut writer).and_then(|()| {
            writer.into_inner()?.into_inner()?.sync_all()?;
            Ok(Fingerprint::of(&path)?)
        });
        // On a full disk, half a table must not take the room that is left.
        let fingerprint = written.inspect_err(|_| drop(fs::remove_file(&path)))?;
        Table::open(folder, name, fingerprint)
    }
}

fn cursor(path: &Path) -> anyhow::Result<Cursor> {
    // A block ends with the entry that fills it, and has a short index of its own.
    let file = BufReader::with_capacity(BLOCK_BYTES + 512, File::open(path)?);
    Ok(Reader::new(file)?.into_cursor()?)
}

struct Newest;

impl MergeFunction for Newest {
    type Error = Infallible;

    fn merge<'a>(&self, _: &[u8], values: &[Cow<'a, [u8]>]) -> Result<Cow<'a, [u8]>, Infallible> {
        Ok(values.last().cloned().unwrap_or_default())
    }
}
