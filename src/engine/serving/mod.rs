//! The half of the engine that runs on the callers' threads. It never waits for a disk or a socket.

pub mod choose;
pub mod counters;
pub mod decision;
pub mod live;
pub mod report;
pub mod resolver;
mod sticky;
pub mod unit_queue;
