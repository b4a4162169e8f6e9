//! Wall time.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::{SystemTime, UNIX_EPOCH};

use crate::bandit::Time;

/// The system's clock, plus an offset through which tests make it jump.
#[derive(Debug, Clone, Default)]
pub struct Clock(Arc<AtomicI64>);

impl Clock {
    pub fn now(&self) -> Time {
        let since = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let millis = since.as_secs() * 1000 + u64::from(since.subsec_millis());
        Time(millis.saturating_add_signed(self.0.load(Relaxed)))
    }

    pub fn jump(&self, seconds: i64) {
        self.0.fetch_add(seconds * 1000, Relaxed);
    }
}
