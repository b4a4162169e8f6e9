//! What is known of a visitor, and the sums that are kept by it.
//!
//! An experiment declares its [`Attribute`]s. A call's values become a [`Context`] of short codes,
//! which travels in the decision's id. [`ContextEvidence`] sums decisions and rewards by code, and
//! `model::effects` learns from those sums.

mod attribute;
mod code;
mod evidence;
mod folded;
mod key;
mod series;
#[cfg(test)]
mod tests;
mod uncollected;
mod values;

pub use attribute::{Attribute, AttributeId, Attributes};
pub use code::Code;
pub use evidence::{ContextEvidence, PairCounts, ValueSeries};
pub use key::{ContextKey, LabelPart, PairKey, ValueKey};
pub use series::Outcomes;
pub use uncollected::UncollectedContexts;
pub use values::Context;
