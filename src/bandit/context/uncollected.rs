//! Decisions by context that are not yet in the evidence.

use foldhash::HashMap;

use super::folded::{Folded, Range, Room};
use super::{AttributeId, Code, Context, ContextKey, LabelPart, PairKey, ValueKey};
use crate::bandit::{ArmId, Time};

/// A category's text is kept once one process has made this many decisions for it. So an id or an
/// address that is sent by mistake is not stored.
const DECISIONS_FOR_LABEL: u32 = 50;
/// When an attribute has had this many categories, the counts towards a label start again.
const MOST_CATEGORIES: usize = 4096;

/// It folds as the evidence does, and never sooner, so it changes no sum. And it keeps its keys when
/// it is emptied, so that an attribute with a new value in every call makes few keys from then on.
#[derive(Debug, Default)]
pub struct UncollectedContexts {
    values: HashMap<Range, Folded<ValueKey, u64>>,
    pairs: HashMap<[AttributeId; 2], Folded<PairKey, u64>>,
    categories: HashMap<AttributeId, HashMap<Code, u32>>,
    labels: Vec<LabelPart>,
}

impl UncollectedContexts {
    /// Counts the decision with this serial number.
    pub fn count(&mut self, context: &Context, arm: ArmId, slot: u8, serial: u64) {
        for (attribute, code) in context.iter() {
            let (range, key) = (Range::of(attribute, code), ValueKey::new(code, arm, slot));
            self.values.entry(range).or_default().update(key, 0, range.room(), |count| *count += 1);
        }
        for key in context.pair_keys(serial) {
            if let ContextKey::Pair { attributes, key, shift } = key {
                let pairs = self.pairs.entry(attributes).or_default();
                pairs.update(key, shift, Room::PAIRS, |count| *count += 1);
            }
        }
    }

    /// Counts one call towards the labels of its categories. `text` gives an attribute's.
    pub fn note_texts<'a>(&mut self, context: &Context, text: impl Fn(AttributeId) -> &'a str) {
        for (attribute, code) in context.iter().filter(|(id, _)| !id.is_number()) {
            let categories = self.categories.entry(attribute).or_default();
            if categories.len() >= MOST_CATEGORIES {
                categories.clear();
            }
            let decisions = categories.entry(code).or_default();
            *decisions = decisions.saturating_add(1);
            let is_folded = || self.values.get(&Range::of(attribute, code)).map(Folded::shift);
            if *decisions == DECISIONS_FOR_LABEL && is_folded().unwrap_or(0) == 0 {
                self.labels.extend(LabelPart::all(attribute, code, text(attribute)));
            }
        }
    }

    /// Takes out what has been counted, as decisions made at `at`.
    pub fn collect(&mut self, at: Time, mut each: impl FnMut(ContextKey, u64)) {
        for (&Range { attribute, .. }, values) in &mut self.values {
            let shift = values.shift();
            for (&key, count) in values.iter_mut().filter(|(_, count)| **count > 0) {
                each(ContextKey::Value { attribute, key, shift, at }, std::mem::take(count));
            }
        }
        for (&attributes, pairs) in &mut self.pairs {
            let shift = pairs.shift();
            for (&key, count) in pairs.iter_mut().filter(|(_, count)| **count > 0) {
                each(ContextKey::Pair { attributes, key, shift }, std::mem::take(count));
            }
        }
        self.labels.drain(..).for_each(|part| each(ContextKey::Label(part), 1));
    }
}
