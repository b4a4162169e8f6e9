//! Starts the real programs in temporary folders, and talks to them as their users do.
//!
//! ```ignore
//! let mut sidecar = Sidecar::builder().experiments(BUTTON).start().await;
//! let decision = sidecar.choose("button").await;
//! sidecar.kill().await;
//! sidecar.restart().await;
//! assert_eq!(sidecar.report(&decision.id, 1.0).await, ReportOutcome::Counted);
//! ```

mod calls;
mod curl;
mod load;
mod ops;
mod process;
mod sidecar;
mod traffic;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use calls::*;
pub use curl::*;
pub use load::*;
pub use ops::*;
pub use process::*;
pub use sidecar::*;
pub use traffic::*;

/// An experiments file with one experiment, `button`, of three arms.
pub const BUTTON: &str = "[experiments.button]\narms = ['blue', 'green', 'red']\n";

/// Long enough for a busy machine. Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// Polls until `check` gives a value. Fails the test, naming `what`, if it never does.
pub async fn wait_for<T>(what: &str, mut check: impl AsyncFnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(value) = check().await {
            return value;
        }
        assert!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        let pause =
            (began.elapsed() / 10).clamp(Duration::from_millis(2), Duration::from_millis(100));
        tokio::time::sleep(pause).await;
    }
}

/// Polls until `check` holds. Fails the test, naming `what`, if it never does.
pub async fn eventually(what: &str, mut check: impl AsyncFnMut() -> bool) {
    wait_for(what, async || check().await.then_some(())).await;
}

/// A path in this repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn copy_folder(from: &Path, to: &Path) {
    assert!(
        std::process::Command::new("cp").arg("-R").args([from, to]).status().unwrap().success()
    );
}

/// All files in a folder and below it, sorted.
pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> =
        paths.flat_map(|it| if it.is_dir() { files_in(&it) } else { vec![it] }).collect();
    files.sort();
    files
}

/// Asserts that a text contains a part, and shows both if not.
#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
