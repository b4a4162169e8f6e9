//! Health and metrics over HTTP.

mod calls;
mod engine_metrics;
mod http;
mod metrics;

pub use calls::Method;
pub use http::{Server, listen};
pub use metrics::Metrics;
