//! What is measured. Each row starts its own servers.

pub mod admin;
pub mod callers;
pub mod choose;
pub mod context;
pub mod dashboard;
pub mod event_log;
pub mod footprint;
pub mod latency;
pub mod peak;
pub mod report;
pub mod units;
