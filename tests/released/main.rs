//! What needs the binaries of release 0.1.0 as well as today's. Build them from commit 7b478c3, then:
//!
//! ```sh
//! source scripts/tools
//! RELEASED=path/to/target/release cargo test --test released -- --skip make_
//! ```
//!
//! Without `--skip`, it also writes the fixtures of `tests/fixtures/format-1` anew, into `target/tmp`.

// It uses only a part of the modules that it shares with `tests/it`.
#![allow(clippy::unwrap_used, dead_code, unused_imports)]

#[path = "../it/harness/mod.rs"]
mod harness;
#[path = "../it/power_cut/mod.rs"]
mod power_cut;
#[path = "../it/fleet/servers.rs"]
mod servers;

mod fixtures;
mod rollout;

use std::path::{Path, PathBuf};

fn released() -> PathBuf {
    let folder =
        std::env::var("RELEASED").expect("set RELEASED to the folder of the 0.1.0 binaries");
    Path::new(&folder).join("banditd").canonicalize().unwrap()
}

/// If this passed the released store too, it would show nothing about today's.
#[tokio::test]
async fn the_model_of_power_cuts_breaks_the_released_store() {
    let (failures, cuts) = power_cut::under_load(&released()).await;
    println!("{} of {cuts} cuts:\n{}", failures.len(), failures.join("\n"));
    assert!(!failures.is_empty());
}
