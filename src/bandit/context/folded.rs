//! A map by code that stays small whatever is put into it.
//!
//! When it has too many entries, it drops the codes' lowest bits and adds up the entries that then
//! share a key. It drops the fewest bits that will do. That number depends only on the set of keys
//! that it has been given, so pods agree on it without being told.

use std::collections::hash_map::Entry;
use std::hash::Hash;
use std::ops::AddAssign;

use foldhash::HashMap;

use super::{AttributeId, Code, PairKey, ValueKey};

/// How much a map may hold.
#[derive(Debug, Clone, Copy)]
pub struct Room {
    /// Entries, while no bit has been dropped.
    exact: usize,
    /// Entries, afterwards.
    folded: usize,
    /// So many codes always have room, however many arms there are.
    codes: usize,
}

impl Room {
    /// Categories that share a code have little left to say, so they get less room.
    const CATEGORIES: Room = Room { exact: 4096, folded: 512, codes: 8 };
    const NUMBERS: Room = Room { exact: 256, folded: 256, codes: 2 };
    pub const PAIRS: Room = Room { exact: 1024, folded: 1024, codes: 0 };
}

/// Names one map of values. A category has one. A number has one for each factor of four in its
/// size, so that wild numbers do not make the usual ones coarser.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Range {
    pub attribute: AttributeId,
    /// The highest byte of a number's code.
    pub scale: u8,
}

impl Range {
    pub fn of(attribute: AttributeId, code: Code) -> Range {
        Range { attribute, scale: if attribute.is_number() { (code.0 >> 16) as u8 } else { 0 } }
    }

    pub fn room(self) -> Room {
        if self.attribute.is_number() { Room::NUMBERS } else { Room::CATEGORIES }
    }
}

pub trait Key: Copy + Eq + Hash + Ord {
    fn folded(self, shift: u8) -> Self;
    fn code(self) -> Code;
}

impl Key for ValueKey {
    fn folded(self, shift: u8) -> ValueKey {
        ValueKey { code: self.code.folded(shift), ..self }
    }

    fn code(self) -> Code {
        self.code
    }
}

impl Key for PairKey {
    fn folded(self, shift: u8) -> PairKey {
        PairKey(self.0.map(|code| code.folded(shift)))
    }

    fn code(self) -> Code {
        self.0[0]
    }
}

/// An entry stays when its value is back at zero, so that the set of keys only grows.
#[derive(Debug, Clone, PartialEq)]
pub struct Folded<K: Key, V> {
    shift: u8,
    entries: HashMap<K, V>,
    /// Some of the entries' codes: all, or one more than always have room. Sorted.
    few_codes: Vec<Code>,
}

impl<K: Key, V> Default for Folded<K, V> {
    fn default() -> Self {
        Folded { shift: 0, entries: HashMap::default(), few_codes: Vec::new() }
    }
}

impl<K: Key, V: Default + AddAssign> Folded<K, V> {
    /// Changes the entry of a key that has lost `shift` bits already.
    pub fn update(&mut self, key: K, shift: u8, room: Room, change: impl FnOnce(&mut V)) {
        if shift > self.shift {
            self.fold(shift, room);
        }
        match self.entries.entry(key.folded(self.shift)) {
            Entry::Occupied(entry) => change(entry.into_mut()),
            Entry::Vacant(entry) => {
                note_code(&mut self.few_codes, entry.key().code(), room);
                change(entry.insert(V::default()));
            }
        }
        while self.entries.len() > if self.shift == 0 { room.exact } else { room.folded }
            && self.few_codes.len() > room.codes
            && self.shift < Code::BITS
        {
            self.fold(self.shift + 1, room);
        }
    }

    pub fn retain(&mut self, room: Room, keep: impl Fn(&K) -> bool) {
        self.entries.retain(|key, _| keep(key));
        self.fold(self.shift, room);
    }

    fn fold(&mut self, shift: u8, room: Room) {
        self.shift = shift;
        self.few_codes.clear();
        for (key, value) in std::mem::take(&mut self.entries) {
            note_code(&mut self.few_codes, key.folded(shift).code(), room);
            *self.entries.entry(key.folded(shift)).or_default() += value;
        }
    }
}

impl<K: Key, V> Folded<K, V> {
    /// How many bits its codes have lost.
    pub fn shift(&self) -> u8 {
        self.shift
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// By key, so that sums over them round alike everywhere.
    pub fn sorted(&self) -> Vec<(K, &V)> {
        let mut entries: Vec<_> = self.entries.iter().map(|(key, value)| (*key, value)).collect();
        entries.sort_unstable_by_key(|(key, _)| *key);
        entries
    }

    /// In no order.
    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.entries.values()
    }

    /// In no order.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&K, &mut V)> {
        self.entries.iter_mut()
    }
}

/// Keeps the smallest codes, which are the same in any order of arrival.
fn note_code(codes: &mut Vec<Code>, code: Code, room: Room) {
    if let Err(index) = codes.binary_search(&code) {
        codes.insert(index, code);
        codes.truncate(room.codes + 1);
    }
}
