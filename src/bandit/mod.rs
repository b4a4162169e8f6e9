//! What a bandit knows and how it decides, as pure functions.
//!
//! Nothing here reads a clock, takes a lock or does I/O: time and chance are handed in. The
//! server, the fleet and the simulator all run this code.

mod allocation;
pub mod analysis;
mod assignment;
mod boundary;
mod cells;
mod chooser;
mod comparison;
pub mod context;
mod control;
mod definition;
mod distribution;
mod edit;
mod estimate;
mod evidence;
mod experiment;
mod fit;
mod guardrail;
mod history;
mod invalid;
mod learner;
pub mod limits;
mod magnitude;
mod measures;
pub mod metric;
mod model;
mod pace;
mod policy;
mod posterior;
mod refunds;
mod reward;
pub mod sampling;
mod settings;
pub mod share;
mod tally;
#[cfg(test)]
mod tests;
mod time;

pub use allocation::{allocation_hash, moved_share, starts_period};
pub use assignment::Assignment;
pub use cells::{ArmEvidence, Cell};
pub use chooser::{Chooser, Cohort, Method, Pick, Request, Scratch};
pub use comparison::{Comparison, MergeCorrection};
pub use control::{ArmTag, ControlShare, HoldoutShare, Strata};
pub use definition::{Arm, ArmId, Definition, ListedArm};
pub use distribution::Distribution;
pub use edit::Edit;
pub use estimate::{Estimate, estimate};
pub use evidence::{CellKey, Evidence, Notice, Notices, reward_deltas};
pub use experiment::{Experiment, ExperimentId, Generation, Source};
pub use guardrail::{Breach, Finding, Guardrails, Status};
pub use history::History;
pub use invalid::Invalid;
pub use learner::Learner;
pub use magnitude::Magnitude;
pub use measures::{MeasureKey, Measures, Side};
pub use metric::{Guardrail, Metric, MetricId};
pub use model::{Change, FEWEST_POOLED_ARMS, Shortfall};
pub use policy::Memo;
pub use posterior::Posterior;
pub use refunds::Refunds;
pub use reward::{Reward, RewardKind};
pub use sampling::Generator;
pub use settings::{CountWhen, MissingReward, Options, Policy, Settings, Span};
pub use tally::Tally;
pub use time::{Bucket, LagBin, Time};

/// Property tests draw the same cases on every run.
#[cfg(test)]
pub(crate) fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
