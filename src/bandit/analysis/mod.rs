//! What an experiment's evidence says to an operator.

mod odds;

pub use odds::Odds;
