//! An attribute's value in 24 bits.

use siphasher::sip::SipHasher13;

use super::AttributeId;
use crate::bandit::ArmId;

/// A number smaller than this in size counts as 0, and a larger one than that as that.
const SMALLEST_NUMBER: f32 = 1.0 / 4096.0;
const LARGEST_NUMBER: f32 = (1u64 << 44) as f32;
const SIGN: u32 = 1 << 31;

/// For a category, a hash of its text. For a number, its first four or five digits, in an order
/// that is the numbers' own.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Code(pub u32);

impl Code {
    pub const BITS: u8 = 24;
    /// An id has room for only so many bits of an audience's code. They are its highest.
    pub const AUDIENCE_BITS: u8 = 12;
    pub const MISSING: Code = Code(0);

    /// `None` if the attribute is a number and the text is no finite one.
    pub fn of(attribute: AttributeId, text: &str) -> Option<Code> {
        if text.is_empty() {
            Some(Code::MISSING)
        } else if attribute.is_number() {
            text.trim().parse().ok().filter(|it: &f64| it.is_finite()).map(Code::of_number)
        } else {
            Some(Code::of_category(attribute, text.as_bytes()))
        }
    }

    pub fn of_category(attribute: AttributeId, text: &[u8]) -> Code {
        let hash = SipHasher13::new_with_keys(attribute.0.into(), 0).hash(text);
        Code(((hash >> (64 - Code::BITS)) as u32).max(1))
    }

    pub fn of_number(number: f64) -> Code {
        let number = (number as f32).clamp(-LARGEST_NUMBER, LARGEST_NUMBER);
        let bits = if number.abs() < SMALLEST_NUMBER { 0 } else { number.to_bits() };
        Code(if bits & SIGN == 0 { bits | SIGN } else { !bits } >> 8)
    }

    /// The number that a code stands for, rounded towards 0.
    pub fn number(self) -> f32 {
        let bits = self.0 << 8;
        f32::from_bits(if bits & SIGN == 0 { !bits & !0xff } else { bits & !SIGN })
    }

    /// For a set of arms, in any order.
    pub fn of_audience(arms: impl Iterator<Item = ArmId>) -> Code {
        let hash = arms.fold(0, |sum: u64, arm| sum.wrapping_add(arm.0));
        let bits = (hash >> (64 - Code::AUDIENCE_BITS)) as u32;
        Code(bits.max(1) << (Code::BITS - Code::AUDIENCE_BITS))
    }

    /// Without its lowest `shift` bits. Categories then share a code by chance, and numbers with
    /// their neighbours.
    pub fn folded(self, shift: u8) -> Code {
        Code(self.0 >> shift << shift)
    }
}
