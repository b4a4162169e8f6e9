//! Carries the replicator's requests, on a thread of its own so that the writer never waits for Valkey.

use std::sync::mpsc::{self, Receiver, Sender};

use super::protocol::{Reply, Request};
use super::script::Valkey;

pub struct Connection {
    pub valkey: Valkey,
    pub requests: Receiver<Request>,
}

impl Connection {
    pub fn new(valkey: Valkey) -> (Sender<Request>, Connection) {
        let (sender, requests) = mpsc::channel();
        (sender, Connection { valkey, requests })
    }

    /// Each request leads to one call of `on_reply`, within a bounded time. Ends with the sender.
    pub fn run(mut self, on_reply: impl Fn(anyhow::Result<Reply>)) {
        self.requests.into_iter().for_each(|request| on_reply(self.valkey.call(request)));
    }
}
