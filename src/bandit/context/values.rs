//! The context of one call.

use super::{Attribute, AttributeId, Code};
use crate::bandit::limits;

/// An attribute's id and then its code, both big-endian.
type Value = [u8; Context::VALUE_BYTES];

/// A code for each declared attribute, and one for the audience if the call was restricted to one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Context {
    len: u8,
    values: [Value; limits::ATTRIBUTES + 1],
}

impl Context {
    pub const NONE: Context = Context { len: 0, values: [[0; _]; _] };
    pub const VALUE_BYTES: usize = 5;

    /// Takes each attribute's text from `sent`. What is absent or empty is missing, and so is a
    /// number that cannot be read, which is passed to `on_bad_number` too.
    pub fn read<'a, 'b>(
        attributes: &'b [Attribute],
        mut sent: impl FnMut(&Attribute) -> Option<&'a str>,
        mut on_bad_number: impl FnMut(&'b Attribute),
    ) -> Context {
        let mut context = Context::NONE;
        for attribute in attributes {
            let code = Code::of(attribute.id, sent(attribute).unwrap_or_default());
            if code.is_none() {
                on_bad_number(attribute);
            }
            context.push(attribute.id, code.unwrap_or(Code::MISSING));
        }
        context
    }

    /// There is room for the most attributes and an audience. Any more are passed over.
    pub fn push(&mut self, attribute: AttributeId, code: Code) {
        if let Some(value) = self.values.get_mut(usize::from(self.len)) {
            let ([a, b], [_, c, d, e]) = (attribute.0.to_be_bytes(), code.0.to_be_bytes());
            *value = [a, b, c, d, e];
            self.len += 1;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (AttributeId, Code)> + Clone + '_ {
        self.values[..usize::from(self.len)].iter().map(|&[a, b, c, d, e]| {
            (AttributeId(u16::from_be_bytes([a, b])), Code(u32::from_be_bytes([0, c, d, e])))
        })
    }

    pub fn get(&self, attribute: AttributeId) -> Option<Code> {
        self.iter().find(|(id, _)| *id == attribute).map(|(_, code)| code)
    }
}

impl Default for Context {
    fn default() -> Context {
        Context::NONE
    }
}
