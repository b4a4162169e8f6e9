//! The thread that carries the replicator's requests, so that the writer never waits for Valkey.

use std::sync::mpsc::{self, Sender};
use std::{io, thread};

use super::protocol::{Reply, Request};
use super::script::Valkey;

/// The thread ends when this is dropped.
pub struct Connection {
    requests: Sender<Request>,
}

impl Connection {
    /// Each request leads to one call of `on_reply`, within a bounded time.
    pub fn start(
        mut valkey: Valkey,
        on_reply: impl Fn(anyhow::Result<Reply>) + Send + 'static,
    ) -> io::Result<Connection> {
        let (requests, queue) = mpsc::channel();
        let carry = move || queue.into_iter().for_each(|request| on_reply(valkey.call(request)));
        thread::Builder::new().name("valkey".into()).spawn(carry)?;
        Ok(Connection { requests })
    }

    pub fn send(&self, request: Request) {
        self.requests.send(request).expect("the connection's thread has panicked");
    }
}
