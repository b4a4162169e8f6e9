//! Keeps one connection's heavy batches from holding up everything else.
//!
//! A full batch over a large catalogue takes tens of milliseconds, and a connection may send
//! hundreds at once. So they wait in line, and the sockets are served between any two of them.
//! A batch whose client has given up leaves the line without being run.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tokio::sync::Mutex;

/// Waiting in line costs a few microseconds, which is too much for a lighter batch.
const HEAVY: Duration = Duration::from_micros(250);

#[derive(Default)]
pub struct Turns {
    last_was_heavy: AtomicBool,
    line: Mutex<()>,
}

impl Turns {
    pub async fn run<T>(&self, batch: impl Future<Output = T>) -> T {
        if self.last_was_heavy.load(Relaxed) {
            let _first_in_line = self.line.lock().await;
            tokio::task::yield_now().await;
        }
        let began = Instant::now();
        let answer = batch.await;
        self.last_was_heavy.store(began.elapsed() > HEAVY, Relaxed);
        answer
    }
}
