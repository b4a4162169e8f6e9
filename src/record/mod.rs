//! The versioned forms in which things are stored: on disk, in Valkey, in snapshots and in
//! decision ids.
//!
//! A change to any type here is a change of format. Whatever is read back is checked, so that a
//! damaged record is an error and never a wrong number.

mod change;
mod event;
mod evidence;
mod experiment;
mod page;
pub mod snapshot;
mod ticket;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::bandit::Invalid;

pub use change::{Base, Change, Cursor, Emergency, Keyring, Lineage, Receipts, Revision};
pub use event::{Addend, Claim, Count, Events, Field, Parcel, Report, UnitKey, UnitReport};
pub use evidence::StoredEvidence;
pub use page::{Content, Page};
pub use ticket::{Serial, Stream, Ticket};

/// The version of the data folder, of the Valkey keys and of snapshots.
pub const FORMAT: u32 = 1;

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_into(value, &mut bytes);
    bytes
}

pub fn encode_into(value: &impl Serialize, bytes: &mut Vec<u8>) {
    *bytes = postcard::to_extend(value, std::mem::take(bytes))
        .expect("records hold only plain data of known length");
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Invalid> {
    postcard::from_bytes(bytes).map_err(unreadable)
}

/// Reads values that were written one after another.
pub fn decode_all<T: DeserializeOwned>(mut bytes: &[u8]) -> Result<Vec<T>, Invalid> {
    let mut values = Vec::new();
    while !bytes.is_empty() {
        let (value, rest) = postcard::take_from_bytes(bytes).map_err(unreadable)?;
        values.push(value);
        bytes = rest;
    }
    Ok(values)
}

fn unreadable(cause: postcard::Error) -> Invalid {
    Invalid(format!("a stored record cannot be read: {cause}"))
}
