//! The half of the engine that changes things. It is one thread, whose loop is in `writer`.
//!
//! | Part | It owns |
//! |---|---|
//! | `collector` | The decision counts that are on their way into the evidence |
//! | `queued_links` | The logins of an outage, until it is known which of them Valkey has ignored |
//! | `reports` | The callers that wait for an answer; `judge` says what their reports are worth |
//! | `deferred` | The look-ups for reports by unit that were queued during an outage |
//! | `refused` | The second look at reports whose unit was unknown |
//! | `editor` | The edits that wait for their turn; a `rollout` waits for the other pods' files |
//! | `queries` | The reads that wait for the fleet |
//! | `journal` | The state and the store. Every change goes through it; `recovery` fills it at the start |
//! | `backend` | All that differs between a lone pod and a `member` of a fleet |
//! | `publisher` | Nothing: it shows decisions what is in force |

pub mod backend;
mod collector;
mod deferred;
mod editor;
pub mod journal;
mod judge;
pub mod member;
mod publisher;
mod queries;
mod queued_links;
mod recovery;
mod refused;
mod reports;
mod rollout;
mod unlogged;
pub mod writer;
