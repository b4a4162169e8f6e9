//! The gRPC face: convert, call the engine, convert back.
//!
//! A call comes in through `listener`, `server` and `connection`; `routes` checks its token and
//! its size; `bandit`, `admin` or `standard` answers it.

mod address;
mod admin;
mod bandit;
mod body;
mod budget;
mod connection;
mod listener;
mod routes;
mod server;
mod standard;
mod status;
mod tls;
mod tokens;
mod turns;
mod unvectored;

pub use address::{Address, resolve};
pub use server::{Config, Server};
pub use tls::Tls;
pub use tokens::Tokens;
