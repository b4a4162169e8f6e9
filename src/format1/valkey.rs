//! A fleet's keys in format 1: a base snapshot in one string, and a log of pages.
//!
//! While pods of format 1 are alive, a new pod only reads these. Once they are gone, the script
//! locks format 1 out, so that the keys change no more, and any new pod may turn them into the first
//! base snapshot of format 2. The old keys are deleted by the call that stores it.

use std::path::Path;

use anyhow::Context;

use super::records::take;
use super::translate;
use crate::bandit::Time;
use crate::record::{Acknowledgement, Change, Cursor, Keyring, Position};
use crate::store::{Spool, SpoolWriter};

/// The part of the fleet's script that knows format 1.
pub const LUA: &str = include_str!("valkey.lua");

/// A page starts with two tokens, and then a letter for its kind.
const PAGE_KIND_AT: usize = 16;

#[derive(Debug)]
pub struct Keys {
    /// Whether they can change no more.
    pub is_final: bool,
    pub last_page: u64,
    /// On Valkey's clock.
    pub now: u64,
    pub base: Vec<u8>,
    /// Those after the base, the open one included.
    pub pages: Vec<Vec<u8>>,
    /// Each pod's name, and its last parcel.
    pub sent: Vec<(Vec<u8>, Vec<u8>)>,
}

impl Keys {
    /// The changes that build the fleet's state, and the cursor that they lead to.
    pub fn translate(&self, folder: &Path) -> anyhow::Result<(Cursor, Spool)> {
        self.changes(folder).context("its keys of format 1 cannot be read")
    }

    fn changes(&self, folder: &Path) -> anyhow::Result<(Cursor, Spool)> {
        let (time, mut changes) = (Time(self.now), SpoolWriter::new(folder));
        let mut emit = |change| Ok(changes.push(&change)?);
        if !self.base.is_empty() {
            translate::base(&mut &self.base[..], time, &mut emit)?;
        }
        for page in &self.pages {
            let page = page.get(PAGE_KIND_AT..).and_then(<[u8]>::split_first);
            let (kind, body) = page.context("a page is cut short")?;
            translate::page(*kind == b'e', body, time, &mut emit)?;
        }
        // A copy that was made while the keys could still change must not pass for the final one.
        let cursor = Cursor { entry: self.last_page, hash: self.is_final.into() };
        let mut position = Position { cursor, time, ..Position::default() };
        for (pod, value) in &self.sent {
            let (pod, batch) = translate::receipt(pod, value)?;
            position.acknowledgements.insert(pod, Acknowledgement { batch, time });
        }
        changes.push(&Change::Position(position))?;
        Ok((cursor, changes.finish()?))
    }
}

pub fn keyring(mut bytes: &[u8]) -> anyhow::Result<Keyring> {
    Ok(if bytes.is_empty() { Keyring::default() } else { Keyring(take(&mut bytes)?) })
}
