//! Keeps the work that nobody waits for to a hundredth of the time, however many pages are open.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{Mutex, OwnedMutexGuard};

const REST_PER_WORK: u32 = 99;
/// A wait for a sidecar that does not answer is no work, and needs no long rest.
const LONGEST_REST: Duration = Duration::from_secs(20);

/// It holds the time at which the last rest ends.
#[derive(Clone, Default)]
pub struct Pace(Arc<Mutex<Option<Instant>>>);

/// The work lasts until this is dropped.
pub struct Turn {
    rests_until: OwnedMutexGuard<Option<Instant>>,
    began: Instant,
}

impl Pace {
    pub async fn turn(&self) -> Turn {
        let rests_until = self.0.clone().lock_owned().await;
        if let Some(end) = *rests_until {
            tokio::time::sleep_until(end.into()).await;
        }
        Turn { rests_until, began: Instant::now() }
    }

    pub fn turn_if_free(&self) -> Option<Turn> {
        let (rests_until, began) = (self.0.clone().try_lock_owned().ok()?, Instant::now());
        rests_until.is_none_or(|end| end <= began).then(|| Turn { rests_until, began })
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let rest = (REST_PER_WORK * self.began.elapsed()).min(LONGEST_REST);
        *self.rests_until = Some(Instant::now() + rest);
    }
}
