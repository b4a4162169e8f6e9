//! Small helpers for files.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// Tells a file from a damaged copy of it.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Fingerprint {
    pub bytes: u64,
    pub crc32: u32,
}

impl Fingerprint {
    pub fn of(path: &Path) -> io::Result<Fingerprint> {
        Fingerprint::copying(File::open(path)?, &mut io::sink())
    }

    /// Copies `from` to `to`, and gives the fingerprint of what it copied.
    pub fn copying(from: File, to: &mut impl Write) -> io::Result<Fingerprint> {
        let mut from = BufReader::with_capacity(128 << 10, from);
        let (mut hasher, mut bytes) = (crc32fast::Hasher::new(), 0);
        loop {
            let piece = from.fill_buf()?;
            if piece.is_empty() {
                return Ok(Fingerprint { bytes, crc32: hasher.finalize() });
            }
            hasher.update(piece);
            to.write_all(piece)?;
            let length = piece.len();
            bytes += length as u64;
            from.consume(length);
        }
    }
}

/// Opens a file to read and write, or makes one that only its owner can read.
pub fn open_private(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)
}

/// Syncs a file, or the names in a folder. A new file is safe only once its folder is synced too.
pub fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// After a crash, the file has all of its old content or all of the new.
pub fn replace(folder: &Path, name: &str, content: &[u8]) -> io::Result<()> {
    let draft = folder.join(format!("{name}.new"));
    let mut file = open_private(&draft)?;
    file.set_len(0)?;
    file.write_all(content)?;
    file.sync_all()?;
    fs::rename(draft, folder.join(name))?;
    sync(folder)
}

/// A name that no file in the folder has had.
pub fn new_name(kind: &str) -> String {
    format!("{kind}-{:016x}", rand::random::<u64>())
}

/// Whether [`new_name`] could have made `name`.
pub fn is_named(name: &str, kind: &str) -> bool {
    let number = name.strip_prefix(kind).and_then(|rest| rest.strip_prefix('-'));
    number.is_some_and(|number| number.len() == 16 && u64::from_str_radix(number, 16).is_ok())
}
