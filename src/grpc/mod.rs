//! The gRPC face: convert, call the engine, convert back.

pub mod admin;
pub mod bandit;
mod status;
