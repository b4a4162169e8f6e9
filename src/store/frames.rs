//! Records with checksums, one after another.
//!
//! A frame is a length, a checksum and a record. Each checksum also covers the one before, so a
//! frame is valid only in its place. An empty frame ends a group of records that belong together.

use std::io::{self, Read, Write};

const HEADER_BYTES: usize = 8;

/// The checksum of the last frame, or a seed before the first.
#[derive(Debug, Clone, Copy, Default)]
pub struct Chain(pub u32);

impl Chain {
    pub fn write(&mut self, out: &mut impl Write, record: &[u8]) -> io::Result<()> {
        let length = u32::try_from(record.len()).map_err(io::Error::other)?;
        self.0 = self.checksum(record);
        out.write_all([length, self.0].map(u32::to_le_bytes).as_flattened())?;
        out.write_all(record)
    }

    /// The next record. `None` at the end of the input, or where it holds no valid frame.
    pub fn read(&mut self, input: &mut impl Read) -> io::Result<Option<Vec<u8>>> {
        let mut header = [[0; 4]; 2];
        match input.read_exact(header.as_flattened_mut()) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
            result => result?,
        }
        let [length, checksum] = header.map(u32::from_le_bytes);
        // The length may be damaged, so it is not trusted with a large allocation.
        let mut record = Vec::with_capacity(length.min(1 << 20) as usize);
        input.take(length.into()).read_to_end(&mut record)?;
        if record.len() != length as usize || self.checksum(&record) != checksum {
            return Ok(None);
        }
        self.0 = checksum;
        Ok(Some(record))
    }

    fn checksum(self, record: &[u8]) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(&self.0.to_le_bytes());
        hasher.update(record);
        hasher.finalize()
    }
}

pub fn frame_bytes(record: &[u8]) -> u64 {
    (HEADER_BYTES + record.len()) as u64
}
