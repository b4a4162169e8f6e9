//! A sidecar that makes multi-armed-bandit decisions.

pub mod app;
pub mod bandit;
mod codec;
pub mod engine;
pub mod experiments_file;
pub mod fleet;
pub mod grpc;
pub mod ops;
pub mod proto;
pub mod record;
pub mod simulation;
pub mod store;
pub mod words;
