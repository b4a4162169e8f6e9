//! Turns the files that people write into text. It is UTF-8, or UTF-16 with its byte order mark.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

/// The whole of a file.
pub fn read(path: &Path) -> io::Result<String> {
    io::read_to_string(decode(File::open(path)?))
}

/// UTF-8 without a mark. Reading fails at bytes in another encoding.
pub fn decode(bytes: impl Read) -> impl Read {
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
    Checked { text, unchecked: Vec::new() }
}

struct Checked<R> {
    text: R,
    /// Between reads, the first bytes of a character whose rest is yet to come.
    unchecked: Vec<u8>,
}

impl<R: Read> Read for Checked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.text.read(buffer)?;
        self.unchecked.extend(&buffer[..length]);
        let valid = match str::from_utf8(&self.unchecked) {
            Ok(text) if !text.contains('\0') => text.len(),
            Err(error) if error.error_len().is_none() && length > 0 => error.valid_up_to(),
            _ => return Err(io::Error::other("it is not UTF-8 text; save it as UTF-8")),
        };
        self.unchecked.drain(..valid);
        Ok(length)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn to_string(bytes: &[u8]) -> io::Result<String> {
        io::read_to_string(decode(bytes))
    }

    proptest! {
        #![proptest_config(crate::bandit::seeded())]

        #[test]
        fn a_marked_file_is_the_same_text(text in "[^\0\u{feff}]*") {
            let marked = format!("\u{feff}{text}");
            let utf16 = |order: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(order).collect();
            for bytes in [marked.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
                prop_assert_eq!(&to_string(&bytes).unwrap(), &text);
            }
        }
    }

    #[test]
    fn another_encoding_is_not_guessed() {
        for bytes in [&b"caf\xe9"[..], b"a\0r\0m\0"] {
            assert!(to_string(bytes).unwrap_err().to_string().contains("save it as UTF-8"));
        }
    }
}
