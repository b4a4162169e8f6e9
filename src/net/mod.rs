//! Everything between a socket and a face.
//!
//! A connection comes in through `listener`, `server` and `tls`, and `connection` serves it. For
//! each request, its `session` checks the token and has `body` receive it within the memory
//! `budget`. The `router` then hands it to the face of its `protocol`. Heavy batches take `turns`,
//! and admin calls run on `admin_threads`.

mod address;
mod admin_threads;
mod body;
mod budget;
mod connection;
mod listener;
mod protocol;
mod router;
mod server;
mod session;
mod tls;
mod turns;
mod unvectored;

pub use address::{Address, resolve};
pub use server::{Config, Server};
pub use tls::Tls;
