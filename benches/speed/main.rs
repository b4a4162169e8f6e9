//! Measures the release binaries beside the Valkey peer, and prints the tables of
//! `docs/performance.md`, which also gives the method. It needs Linux, two cores, and
//! `valkey-server` and `valkey-benchmark` on the `PATH`.

mod client;
mod load;
mod process;
mod rows;
mod sidecar;
mod table;
mod valkey;
mod workload;

use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::Result;
use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

static OPTIONS: LazyLock<Options> = LazyLock::new(Options::parse);

/// Measures banditd beside Thompson sampling in Valkey.
#[derive(Parser)]
#[command(bin_name = "cargo bench --bench speed --")]
struct Options {
    /// Run only the rows whose names contain one of these
    filters: Vec<String>,
    /// How many units the `unit_id` rows start with
    #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(u32).range(1000..))]
    units: u32,
    /// Measure the banditd and banditctl in this folder instead of this build's
    #[arg(long, value_name = "DIR", value_parser = |path: &str| std::fs::canonicalize(path))]
    binaries: Option<PathBuf>,
    /// `cargo bench` passes this and `cargo test` does not
    #[arg(long, hide = true)]
    bench: bool,
}

impl Options {
    fn wants(&self, row: &str) -> bool {
        let plain = |text: &str| text.replace('`', "").to_lowercase();
        self.filters.is_empty()
            || self.filters.iter().any(|filter| plain(row).contains(&plain(filter)))
    }

    fn binaries(&self) -> PathBuf {
        let built = || PathBuf::from(env!("CARGO_BIN_EXE_banditd")).with_file_name("");
        self.binaries.clone().unwrap_or_else(built)
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    if !OPTIONS.bench {
        return Ok(());
    }
    process::Core::Load.enter()?;
    // By default a sleep may last 50 µs longer, which would count as latency.
    nix::sys::prctl::set_timerslack(1)?;

    let tables = &mut table::Tables::default();
    rows::choose::targets(tables).await?;
    rows::event_log::targets(tables).await?;
    rows::context::targets(tables).await?;
    rows::callers::targets(tables).await?;
    rows::report::targets(tables).await?;
    rows::latency::targets(tables).await?;
    rows::units::targets(tables).await?;
    rows::footprint::targets(tables).await?;
    rows::peak::targets(tables).await?;
    rows::dashboard::targets(tables).await?;
    rows::choose::growth(tables).await?;
    rows::report::growth(tables).await?;
    rows::admin::growth(tables).await
}
