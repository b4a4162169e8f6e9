//! Bounds the memory that calls in flight hold.
//!
//! A call holds a [`Permit`] from its first byte until its answer has been written. Permits are
//! charged to their connection's [`Account`] and to a [`Budget`] for the whole process. When the
//! budget is spent, only connections that hold more than a small share are refused, so a stalled
//! client cannot take the service from the others.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Duration;

use tokio::sync::Notify;

use crate::api::Error;

/// What a connection may hold even when the budget is spent.
const RESERVED_BYTES: usize = 64 << 10;

pub struct Budget {
    bytes: usize,
    /// How long a connection may hold permits without making progress.
    stall_timeout: Duration,
    held: AtomicUsize,
}

impl Budget {
    pub fn new(bytes: usize, stall_timeout: Duration) -> Arc<Budget> {
        Arc::new(Budget { bytes, stall_timeout, held: AtomicUsize::new(0) })
    }

    pub fn account(self: &Arc<Self>) -> Arc<Account> {
        let (held, progress) = (0.into(), 0.into());
        Arc::new(Account { budget: self.clone(), held, progress, busy: Notify::new() })
    }

    fn overloaded(&self) -> Error {
        let limit = self.bytes >> 20;
        Error::unavailable(format!(
            "overloaded: calls in flight hold over {limit} MiB; retry shortly"
        ))
    }
}

/// What one connection holds of a budget.
pub struct Account {
    budget: Arc<Budget>,
    held: AtomicUsize,
    /// Rises whenever a call ends or a stream moves on.
    progress: AtomicU64,
    /// Signalled when `held` rises from zero, so that an idle connection needs no timer.
    busy: Notify,
}

impl Account {
    pub fn permit(self: &Arc<Self>) -> Permit {
        Permit { account: self.clone(), bytes: 0 }
    }

    /// Returns once the connection has held memory and made no progress for the stall timeout.
    pub async fn stalled(&self) {
        loop {
            // Read first: a call that ends in between must count as progress.
            let progress = self.progress.load(Relaxed);
            if self.held.load(Relaxed) == 0 {
                self.busy.notified().await;
                continue;
            }
            tokio::time::sleep(self.budget.stall_timeout).await;
            if self.progress.load(Relaxed) == progress {
                return;
            }
        }
    }
}

/// What one call holds. Dropping it gives that back.
pub struct Permit {
    account: Arc<Account>,
    bytes: usize,
}

impl Permit {
    /// Takes more, unless other calls have spent the budget. So a call that is alone always fits.
    pub fn grow(&mut self, bytes: usize) -> Result<(), Error> {
        let Account { budget, held, .. } = &*self.account;
        if held.load(Relaxed) + bytes > RESERVED_BYTES
            && budget.held.load(Relaxed) - self.bytes > budget.bytes
        {
            return Err(budget.overloaded());
        }
        self.resize(self.bytes + bytes);
        Ok(())
    }

    /// For a short request that can have a long answer. Many connections could each hold one such
    /// answer, so at twice the budget these are refused whoever sends them.
    pub fn check_room_for_long_answer(&self) -> Result<(), Error> {
        let budget = &self.account.budget;
        if budget.held.load(Relaxed) > 2 * budget.bytes { Err(budget.overloaded()) } else { Ok(()) }
    }

    /// Records what the call now holds, when it is too late to refuse.
    pub fn resize(&mut self, bytes: usize) {
        if bytes == self.bytes {
            return;
        }
        // Atomic addition wraps, so this subtracts too.
        let change = bytes.wrapping_sub(self.bytes);
        if self.account.held.fetch_add(change, Relaxed) == 0 {
            self.account.busy.notify_one();
        }
        self.account.budget.held.fetch_add(change, Relaxed);
        self.bytes = bytes;
    }

    /// Gives back what this permit holds, in exchange for a separate one of `bytes`.
    pub fn exchange(&mut self, bytes: usize) -> Permit {
        let mut new = self.account.permit();
        new.bytes = std::mem::take(&mut self.bytes);
        new.resize(bytes);
        new
    }

    /// Keeps a long call that is still moving from being taken for a stalled one.
    pub fn record_progress(&self) {
        self.account.progress.fetch_add(1, Relaxed);
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.resize(0);
        self.record_progress();
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures_util::FutureExt;

    use super::*;

    const STALL_TIMEOUT: Duration = Duration::from_millis(5);

    #[test]
    fn a_connection_that_spends_the_budget_leaves_the_others_their_share() {
        let budget = Budget::new(1 << 20, STALL_TIMEOUT);
        let (hog, other) = (budget.account(), budget.account());
        let mut large = hog.permit();
        large.grow(2 << 20).unwrap();
        large.grow(2 << 20).unwrap();

        assert_eq!(hog.permit().grow(1).unwrap_err().code, crate::api::Code::Unavailable);
        other.permit().grow(RESERVED_BYTES).unwrap();
        other.permit().grow(RESERVED_BYTES + 1).unwrap_err();

        drop(large);
        other.permit().grow(RESERVED_BYTES + 1).unwrap();
        assert_eq!(budget.held.load(Relaxed), 0);
    }

    #[tokio::test]
    async fn only_a_connection_that_holds_memory_and_makes_no_progress_is_stalled() {
        let account = Budget::new(1 << 20, STALL_TIMEOUT).account();
        let mut stalled = pin!(account.stalled());
        let mut stalls_after = async |wait| {
            tokio::time::sleep(wait).await;
            (&mut stalled).now_or_never().is_some()
        };
        assert!(!stalls_after(Duration::ZERO).await);
        assert!(!stalls_after(2 * STALL_TIMEOUT).await);

        let mut stuck = account.permit();
        stuck.grow(1).unwrap();
        assert!(!stalls_after(Duration::ZERO).await);
        drop(account.permit());
        assert!(!stalls_after(2 * STALL_TIMEOUT).await);
        assert!(stalls_after(2 * STALL_TIMEOUT).await);
    }
}
