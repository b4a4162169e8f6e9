//! Plays policies against made-up arms on a virtual clock, with the server's own [`Learner`].
//!
//! [`Learner`]: crate::bandit::Learner

mod attribute;
mod plan;
mod run;
mod scenario;
mod standard;
mod summary;
mod visitors;
mod world;

pub use plan::Plan;
pub use run::Snapshot;
pub use scenario::Scenario;
pub use standard::{STANDARD, WITH_CONTEXT, standard};
pub use summary::Summary;

#[cfg(test)]
mod tests;
