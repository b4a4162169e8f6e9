//! An experiment's sums by attribute. Like the rest of its evidence, they add in any order.

use std::collections::BTreeMap;

use super::folded::{Folded, Range, Room};
use super::series::Series;
use super::{AttributeId, Code, ContextKey, LabelPart, Outcomes, PairKey, ValueKey};
use crate::bandit::{ArmId, Bucket, Tally, Time};

/// Of all attributes together. Those that sort last give way.
const MOST_LABEL_PARTS: usize = 16_384;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct ContextEvidence {
    values: BTreeMap<Range, Folded<ValueKey, Series>>,
    pairs: BTreeMap<[AttributeId; 2], Folded<PairKey, i64>>,
    labels: BTreeMap<(AttributeId, Code, u8), [u8; LabelPart::BYTES]>,
}

/// One arm's outcomes for one value, in one run of slots.
pub struct ValueSeries<'a> {
    pub attribute: AttributeId,
    pub key: ValueKey,
    /// How many bits the code has lost.
    pub shift: u8,
    /// By the start of their bucket, oldest first.
    pub outcomes: &'a [(Time, Outcomes)],
}

/// How often the values of two attributes came together.
pub struct PairCounts {
    pub attributes: [AttributeId; 2],
    /// How many bits the codes have lost.
    pub shift: u8,
    pub counts: Vec<(PairKey, i64)>,
}

impl ContextEvidence {
    pub fn add(&mut self, key: ContextKey, tally: &Tally, now: Time) {
        match key {
            ContextKey::Value { attribute, key, shift, at } => {
                let outcomes = [(Bucket::of(at, now).start, tally.into())];
                self.add_series(ValueSeries { attribute, key, shift, outcomes: &outcomes });
            }
            ContextKey::Pair { attributes, key, shift } => {
                let add = |count: &mut i64| *count = count.saturating_add(tally.decisions);
                self.pairs.entry(attributes).or_default().update(key, shift, Room::PAIRS, add);
            }
            ContextKey::Label(part) => self.add_label(part),
        }
    }

    pub fn add_series(&mut self, ValueSeries { attribute, key, shift, outcomes }: ValueSeries) {
        let range = Range::of(attribute, key.code);
        let values = self.values.entry(range).or_default();
        let was_exact = values.shift() == 0;
        values.update(key, shift, range.room(), |series| {
            outcomes.iter().for_each(|&(start, outcomes)| series.add(start, outcomes));
        });
        // With so many values they may be ids, and no code stands for one of them any more.
        if was_exact && values.shift() > 0 {
            self.labels.retain(|(labelled, ..), _| *labelled != attribute);
        }
    }

    pub fn age(&mut self, now: Time) {
        for values in self.values.values_mut() {
            values.iter_mut().for_each(|(_, series)| series.age(now));
        }
    }

    pub fn retain_arms(&mut self, keep: impl Fn(ArmId) -> bool) {
        self.values.retain(|_, values| {
            values.retain(|key| keep(key.arm));
            !values.is_empty()
        });
    }

    /// The attributes that have sums, in order.
    pub fn attributes(&self) -> Vec<AttributeId> {
        let mut attributes: Vec<_> = self.values.keys().map(|range| range.attribute).collect();
        attributes.dedup();
        attributes
    }

    /// By code, and then by arm.
    pub fn series(&self, attribute: AttributeId) -> impl Iterator<Item = ValueSeries<'_>> {
        let ranges = Range { attribute, scale: 0 }..=Range { attribute, scale: u8::MAX };
        self.values.range(ranges).flat_map(move |(_, values)| {
            let shift = values.shift();
            let entries = values.sorted().into_iter();
            entries.map(move |(key, it)| ValueSeries { attribute, key, shift, outcomes: &it.0 })
        })
    }

    pub fn pairs(&self) -> impl Iterator<Item = PairCounts> {
        self.pairs.keys().filter_map(|&[a, b]| self.pair(a, b))
    }

    pub fn pair(&self, a: AttributeId, b: AttributeId) -> Option<PairCounts> {
        let attributes = [a.min(b), a.max(b)];
        let pairs = self.pairs.get(&attributes)?;
        let counts = pairs.sorted().into_iter().map(|(key, count)| (key, *count)).collect();
        Some(PairCounts { attributes, shift: pairs.shift(), counts })
    }

    /// How many sums it holds, by value, arm and bucket.
    pub fn size(&self) -> usize {
        self.values.values().flat_map(Folded::values).map(|series| series.0.len()).sum()
    }

    pub fn label_parts(&self) -> impl Iterator<Item = LabelPart> {
        let parts = self.labels.iter();
        parts.map(|(&(attribute, code, index), &text)| LabelPart { attribute, code, index, text })
    }

    /// A category's text, if it has been kept.
    pub fn label(&self, attribute: AttributeId, code: Code) -> Option<String> {
        let parts = self.labels.range((attribute, code, 0)..=(attribute, code, u8::MAX));
        let bytes: Vec<u8> = parts.flat_map(|(_, text)| *text).collect();
        let text = String::from_utf8_lossy(&bytes);
        (!bytes.is_empty()).then(|| text.trim_end_matches('\0').to_owned())
    }

    fn add_label(&mut self, LabelPart { attribute, code, index, text }: LabelPart) {
        if self.values.get(&Range::of(attribute, code)).is_none_or(|values| values.shift() == 0) {
            // Two texts can have one code. Every pod then keeps the same one.
            let kept = self.labels.entry((attribute, code, index)).or_default();
            *kept = text.max(*kept);
            if self.labels.len() > MOST_LABEL_PARTS {
                self.labels.pop_last();
            }
        }
    }
}
