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
    /// The same, while there are at most [`FEW_CODES`].
    exact_with_few_codes: usize,
    /// Entries, afterwards.
    folded: usize,
    /// So many codes always have room, however many arms there are.
    codes: usize,
}

/// As many as there are countries. A map with no more is no list of ids, but has many arms.
const FEW_CODES: usize = 256;

impl Room {
    /// Categories that share a code have little left to say, so they get less room.
    const CATEGORIES: Room =
        Room { exact: 4096, exact_with_few_codes: 16_384, folded: 512, codes: 8 };
    const NUMBERS: Room = Room::fixed(256, 2);
    pub const PAIRS: Room = Room::fixed(1024, 0);

    const fn fixed(entries: usize, codes: usize) -> Room {
        Room { exact: entries, exact_with_few_codes: entries, folded: entries, codes }
    }

    fn holds(self, entries: usize, codes: usize, shift: u8) -> bool {
        let most = match shift {
            0 if codes <= FEW_CODES => self.exact_with_few_codes,
            0 => self.exact,
            _ => self.folded,
        };
        entries <= most || codes <= self.codes
    }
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
    /// Some of the entries' codes: all, or one more than [`FEW_CODES`]. Sorted.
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
            self.fold(shift);
        }
        match self.entries.entry(key.folded(self.shift)) {
            Entry::Occupied(entry) => change(entry.into_mut()),
            Entry::Vacant(entry) => {
                note_code(&mut self.few_codes, entry.key().code());
                change(entry.insert(V::default()));
            }
        }
        while !room.holds(self.entries.len(), self.few_codes.len(), self.shift)
            && self.shift < Code::BITS
        {
            self.fold(self.shift + 1);
        }
    }

    pub fn retain(&mut self, keep: impl Fn(&K) -> bool) {
        self.entries.retain(|key, _| keep(key));
        self.fold(self.shift);
    }

    fn fold(&mut self, shift: u8) {
        self.shift = shift;
        self.few_codes.clear();
        for (key, value) in std::mem::take(&mut self.entries) {
            note_code(&mut self.few_codes, key.folded(shift).code());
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
fn note_code(codes: &mut Vec<Code>, code: Code) {
    if let Err(index) = codes.binary_search(&code) {
        codes.insert(index, code);
        codes.truncate(FEW_CODES + 1);
    }
}
