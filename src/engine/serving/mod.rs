//! The half of the engine that runs on the callers' threads, which never wait for a disk or a socket.
//!
//! | File | Its job |
//! |---|---|
//! | `choose` | Makes a `decision` from a `live` experiment, and adds one to its `counters` |
//! | `attributes` | Reads a call's context, and counts decisions by it |
//! | `sticky` | Keeps the decision of a unit's `identity` the same, among the `fleet_arms` |
//! | `lookup` | Tells a unit's decision |
//! | `report` | Checks rewards and sightings, and hands them to the writer |
//! | `resolver` | Uses the map of units, on a thread of its own, for the jobs in the `unit_queue` |

pub mod attributes;
pub mod choose;
pub mod counters;
pub mod decision;
mod fleet_arms;
pub mod identity;
pub mod live;
pub mod lookup;
pub mod report;
pub mod resolver;
mod sticky;
mod strata;
pub mod unit_queue;
