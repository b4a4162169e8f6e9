//! Keeps one connection's heavy batches from holding up everything else.
//!
//! A full batch over a large catalogue takes tens of milliseconds, and a connection may send
//! hundreds at once. So they wait in line, and the sockets are served between any two of them.
//! A batch whose client has given up leaves the line without being run.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use crate::api::Error;

/// Waiting in line costs a few microseconds, which is too much for a lighter batch.
const HEAVY: Duration = Duration::from_micros(250);

#[derive(Default)]
pub struct Turns {
    last_was_heavy: AtomicBool,
    /// Fair, so batches run in the order in which they came.
    queue: Mutex<()>,
}

impl Turns {
    /// Refuses a batch that has spent half of its `timeout` in line. Otherwise, under overload,
    /// each would start just before its deadline and none would be answered in time.
    pub async fn run<T>(
        &self,
        timeout: Option<Duration>,
        batch: impl Future<Output = T>,
    ) -> Result<T, Error> {
        if self.last_was_heavy.load(Relaxed) {
            let arrived = Instant::now();
            let _first_in_line = self.queue.lock().await;
            if timeout.is_some_and(|timeout| arrived.elapsed() > timeout / 2) {
                return Err(Error::unavailable("overloaded: too many batches are waiting"));
            }
            tokio::task::yield_now().await;
        }
        let began = Instant::now();
        let answer = batch.await;
        self.last_was_heavy.store(began.elapsed() > HEAVY, Relaxed);
        Ok(answer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_batch_that_waits_half_of_its_timeout_is_refused_and_a_patient_one_is_run() {
        let turns = Turns { last_was_heavy: true.into(), ..Turns::default() };
        let ahead = turns.queue.lock().await;
        let (hasty, patient, ()) = tokio::join!(
            turns.run(Some(Duration::from_millis(4)), async {}),
            turns.run(None, async {}),
            async {
                tokio::time::sleep(Duration::from_millis(3)).await;
                drop(ahead);
            }
        );
        assert_eq!(hasty.unwrap_err().code, crate::api::Code::Unavailable);
        patient.unwrap();
    }
}
