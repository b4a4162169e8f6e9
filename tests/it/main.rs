//! Tests of the real binaries, one module for each subject.
//!
//! Those that need programs other than Rust's are ignored by default; `scripts/test` installs the
//! programs and runs them too.

// A failed step should fail its test, in helpers as well.
#![allow(clippy::unwrap_used)]

mod harness;

mod choosing;
mod clients;
mod clocks;
mod connect;
mod ctl;
mod dashboard;
mod deploy;
mod durability;
mod event_log;
mod feeds;
mod fleet;
mod formats;
mod fuzz;
mod grpc;
mod history;
mod lifecycle;
mod measuring;
mod metrics;
mod ofrep;
mod ordinary;
mod overload;
mod packages;
mod power_cut;
mod protection;
mod reload;
mod reporting;
mod simulation;
mod units;
