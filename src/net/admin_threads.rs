//! Runs admin calls on threads of their own, so that no decision waits for one.

use std::sync::Arc;

use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use crate::api::Error;

/// Enough that a `pin` need not wait for an `export`.
const THREADS: usize = 4;
/// On a core that decisions have filled, an admin call still gets a tenth.
const NICENESS: i32 = 10;

pub struct AdminThreads {
    free: Arc<Semaphore>,
}

impl AdminThreads {
    pub fn new() -> AdminThreads {
        AdminThreads { free: Arc::new(Semaphore::new(THREADS)) }
    }

    /// Waits for a free thread, and runs the call there.
    pub async fn run<T: Send + 'static>(
        &self,
        call: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Result<T, Error> {
        let taken = self.free.clone().acquire_owned().await;
        let thread = tokio::task::spawn_blocking(move || {
            let _taken = taken;
            lower_priority();
            Handle::current().block_on(call)
        });
        thread.await.map_err(|_| Error::unavailable("the call was cut short"))?
    }
}

/// Lets a thread that serves decisions go first, when the two share a core.
fn lower_priority() {
    // Elsewhere a priority belongs to the whole process. Being refused costs only latency.
    if cfg!(target_os = "linux") {
        rustix::process::setpriority_process(None, NICENESS).ok();
    }
}
