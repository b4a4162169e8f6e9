//! A sidecar that makes multi-armed-bandit decisions.
//!
//! Imports run down this list, never up.
//!
//! | Module | Its job |
//! |---|---|
//! | [`app`] | Wires the parts; owns every task, readiness and the drain |
//! | [`net`] | Listeners, TLS, limits on connections and memory; takes a request to its face |
//! | [`grpc`], [`http`] | The two faces: each decodes, calls [`api`] and encodes |
//! | [`api`] | What callers may ask and what they are told; knows no transport |
//! | [`ops`] | Probes and metrics over HTTP |
//! | [`experiments_file`] | Reads the TOML that defines experiments |
//! | [`snapshot`] | The JSON of `export` and `import` |
//! | [`engine`] | Live experiments: choose, report, commit |
//! | [`event_log`] | A line of JSON for each decision and reward |
//! | [`units`] | The map from a unit to its decision, local or shared |
//! | [`fleet`] | What pods share in Valkey; the only importer of `redis` |
//! | [`format1`] | Translates what banditd 0.1 stored |
//! | [`store`] | The data folder |
//! | [`record`] | Every stored form |
//! | [`text_file`] | Turns the files that people write into text |
//! | [`replay`] | Drives [`bandit`] over the rows of a past test |
//! | [`simulation`] | Drives [`bandit`] on a virtual clock |
//! | [`bandit`] | Evidence, posteriors and policies, as pure functions |
//!
//! The library serves the two binaries. It is not a stable interface: the protos are.

pub mod api;
pub mod app;
pub mod bandit;
pub mod engine;
pub mod event_log;
pub mod experiments_file;
pub mod fleet;
pub mod format1;
pub mod grpc;
pub mod http;
pub mod net;
pub mod ops;
pub mod proto;
pub mod record;
pub mod replay;
pub mod simulation;
pub mod snapshot;
pub mod store;
pub mod text_file;
pub mod units;
pub mod words;
