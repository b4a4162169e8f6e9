//! Sorts more than fits in memory: in sorted runs in a temporary file, which are then merged.
//!
//! Its keys are numbers, which makes it several times as quick as the store's sorter of byte strings.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use super::record::temporary_file;

const RUN_BYTES: usize = 4 << 20;
const BUFFER_BYTES: usize = 4 << 10;
/// An entry is its key, the length of its value, and its value.
const HEAD_BYTES: usize = 12;

pub struct Sorter {
    file: BufWriter<File>,
    runs: Vec<Range<u64>>,
    /// The entries of the next run, and each one's key and place among them.
    entries: Vec<u8>,
    places: Vec<(u64, u32, u32)>,
}

impl Sorter {
    pub fn new() -> anyhow::Result<Sorter> {
        Ok(Sorter {
            file: temporary_file()?,
            runs: Vec::new(),
            entries: Vec::new(),
            places: Vec::new(),
        })
    }

    pub fn insert(&mut self, key: u64, value: &[u8]) -> io::Result<()> {
        if self.entries.len() + HEAD_BYTES + value.len() > RUN_BYTES {
            self.write_run()?;
        }
        let start = self.entries.len() as u32;
        self.entries.extend_from_slice(&key.to_le_bytes());
        self.entries.extend_from_slice(&(value.len() as u32).to_le_bytes());
        self.entries.extend_from_slice(value);
        self.places.push((key, start, self.entries.len() as u32));
        Ok(())
    }

    /// Hands each key and its value to `each`, in the order of the keys.
    pub fn drain(
        mut self,
        mut each: impl FnMut(u64, &[u8]) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        self.write_run()?;
        drop((self.entries, self.places));
        let file = self.file.get_ref();
        let open = |bytes| BufReader::with_capacity(BUFFER_BYTES, Run { file, bytes });
        let mut runs: Vec<_> = self.runs.into_iter().map(open).collect();
        let mut heads = BinaryHeap::new();
        for (index, run) in runs.iter_mut().enumerate() {
            heads.extend(next_head(run)?.map(|(key, length)| Reverse((key, index, length))));
        }
        let mut value = Vec::new();
        while let Some(mut least) = heads.peek_mut() {
            let Reverse((key, index, length)) = *least;
            value.resize(length, 0);
            runs[index].read_exact(&mut value)?;
            each(key, &value)?;
            match next_head(&mut runs[index])? {
                Some((key, length)) => *least = Reverse((key, index, length)),
                None => drop(PeekMut::pop(least)),
            }
        }
        Ok(())
    }

    fn write_run(&mut self) -> io::Result<()> {
        self.places.sort_unstable_by_key(|(key, ..)| *key);
        for (_, start, end) in self.places.drain(..) {
            self.file.write_all(&self.entries[start as usize..end as usize])?;
        }
        self.file.flush()?;
        let end = self.file.stream_position()?;
        self.runs.push(end - self.entries.len() as u64..end);
        self.entries.clear();
        Ok(())
    }
}

/// What is left of one run.
struct Run<'a> {
    file: &'a File,
    bytes: Range<u64>,
}

impl Read for Run<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let most = (self.bytes.end - self.bytes.start).min(buffer.len() as u64) as usize;
        let length = self.file.read_at(&mut buffer[..most], self.bytes.start)?;
        self.bytes.start += length as u64;
        Ok(length)
    }
}

fn next_head(run: &mut impl BufRead) -> io::Result<Option<(u64, usize)>> {
    if run.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let (mut key, mut length) = ([0; 8], [0; 4]);
    run.read_exact(&mut key)?;
    run.read_exact(&mut length)?;
    Ok(Some((u64::from_le_bytes(key), u32::from_le_bytes(length) as usize)))
}

#[test]
fn entries_come_back_whole_and_in_order_from_several_runs() {
    let entry = |number: u64| {
        (number.wrapping_mul(0x9e37_79b9) % 5000, vec![number as u8; number as usize % 2000])
    };
    let mut entries: Vec<_> = (0..10_000).map(entry).collect();
    let (mut sorter, mut sorted) = (Sorter::new().unwrap(), Vec::new());
    entries.iter().for_each(|(key, value)| sorter.insert(*key, value).unwrap());
    assert!(sorter.runs.len() > 1);
    let collect = |key, value: &[u8]| {
        sorted.push((key, value.to_vec()));
        Ok(())
    };
    sorter.drain(collect).unwrap();
    assert!(sorted.is_sorted_by_key(|(key, _)| *key));
    sorted.sort();
    entries.sort();
    assert!(sorted == entries);
}
