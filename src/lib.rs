//! A sidecar that makes multi-armed-bandit decisions.

pub mod bandit;
pub mod experiments_file;
pub mod proto;
pub mod simulation;
pub mod words;
