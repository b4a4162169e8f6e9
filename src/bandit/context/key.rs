//! Where in the evidence a decision with a context is added.

use super::{AttributeId, Code, Context};
use crate::bandit::{ArmId, Time};

/// Pairs only describe the traffic, so after an issuer's first decisions a sample of them does.
const ALWAYS_SAMPLED: u64 = 2048;
const ONE_SAMPLED_IN: u64 = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ContextKey {
    /// Decisions made at `at` for one value of one attribute, and their rewards.
    Value { attribute: AttributeId, key: ValueKey, shift: u8, at: Time },
    /// Decisions, for any arm, that had both of two values. The attributes are in order.
    Pair { attributes: [AttributeId; 2], key: PairKey, shift: u8 },
    /// Some of the text of a category that many decisions have had. Its tally is of no account.
    Label(LabelPart),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ValueKey {
    pub code: Code,
    pub arm: ArmId,
    /// The first of a run of slots: 0, 1, 2 to 3, 4 to 7 and so on.
    pub slot: u8,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PairKey(pub [Code; 2]);

/// A label is cut into parts of a fixed size, so that it can travel as any other key does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LabelPart {
    pub attribute: AttributeId,
    pub code: Code,
    pub index: u8,
    /// Padded with zeros.
    pub text: [u8; LabelPart::BYTES],
}

impl ValueKey {
    pub fn new(code: Code, arm: ArmId, slot: u8) -> ValueKey {
        ValueKey { code, arm, slot: slot.checked_ilog2().map_or(0, |power| 1 << power) }
    }

    /// The slots that it covers.
    pub fn slots(&self) -> std::ops::Range<u8> {
        self.slot..self.slot.saturating_mul(2).max(1)
    }
}

impl LabelPart {
    pub const BYTES: usize = 16;
    /// Longer text is cut.
    pub const MOST: usize = 4;

    pub fn all(attribute: AttributeId, code: Code, text: &str) -> impl Iterator<Item = LabelPart> {
        let text = &text[..text.floor_char_boundary(Self::MOST * Self::BYTES)];
        text.as_bytes().chunks(Self::BYTES).zip(0..).map(move |(bytes, index)| {
            let text = std::array::from_fn(|i| bytes.get(i).copied().unwrap_or(0));
            LabelPart { attribute, code, index, text }
        })
    }
}

impl Context {
    /// Where a decision with this context, and its reward, are added beside their arm's own cell.
    pub fn value_keys(self, arm: ArmId, slot: u8, at: Time) -> impl Iterator<Item = ContextKey> {
        let mut index = 0;
        std::iter::from_fn(move || {
            let (attribute, code) = self.iter().nth(index)?;
            index += 1;
            let key = ValueKey::new(code, arm, slot);
            Some(ContextKey::Value { attribute, key, shift: 0, at })
        })
    }

    /// Where the decision with this serial number is counted among the pairs: mostly nowhere.
    pub fn pair_keys(&self, serial: u64) -> Vec<ContextKey> {
        // Fibonacci hashing, so that the sample is not in step with anything in the traffic.
        let is_drawn = serial.wrapping_mul(0x9e37_79b9_7f4a_7c15) < u64::MAX / ONE_SAMPLED_IN;
        if serial >= ALWAYS_SAMPLED && !is_drawn {
            return Vec::new();
        }
        let mut all = *self;
        if self.get(AttributeId::AUDIENCE).is_none() {
            all.push(AttributeId::AUDIENCE, Code::MISSING);
        }
        let pairs = all.iter().flat_map(|first| all.iter().map(move |second| (first, second)));
        let key = |((a, x), (b, y))| ContextKey::Pair {
            attributes: [a, b],
            key: PairKey([x, y]),
            shift: 0,
        };
        pairs.filter(|(first, second)| first.0 < second.0).map(key).collect()
    }
}
