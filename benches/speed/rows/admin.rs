//! How long operators wait. Commands are timed whole, from the start of `banditctl` to its exit.

use std::fs;
use std::time::Instant;

use anyhow::{Result, ensure};

use super::footprint::with_traffic;
use super::units::with_units;
use crate::load::{ROUNDS, median};
use crate::sidecar::{Mode, Sidecar};
use crate::table::{Tables, Unit};
use crate::workload::{self, NAME};

/// Of each experiment in a big store.
const DECISIONS: usize = 1000;

pub async fn growth(tables: &mut Tables) -> Result<()> {
    let time = Unit::Milliseconds;
    tables.growth("`inspect`, N arms", time, 1000, inspect).await?;
    tables.growth("`export`, N experiments of 100 arms", time, 100, export).await?;
    tables.growth("`import`, N experiments of 100 arms", time, 100, import).await?;
    tables.growth("Metrics scrape, N experiments of 100 arms", time, 100, scrape).await?;
    let experiments =
        async |count| start_up(with_traffic(count, DECISIONS).await?, "experiment-0").await;
    tables
        .growth("Start-up after a kill, N experiments of 100 arms", time, 100, experiments)
        .await?;
    let units = async |count| start_up(with_units(Mode::Alone, count).await?, NAME).await;
    tables.growth("Start-up after a kill, N units", time, 100_000, units).await?;
    let memory = async |count| with_units(Mode::Alone, count).await?.process.resident_megabytes();
    tables.growth("Memory, N units", Unit::Megabytes, 100_000, memory).await?;
    tables.growth("`simulate`, 10 runs of N decisions, 10 arms", time, 10_000, simulate).await
}

async fn milliseconds<T>(mut work: impl AsyncFnMut() -> Result<T>) -> Result<f64> {
    let mut times = Vec::new();
    for _ in 0..ROUNDS {
        let start = Instant::now();
        work().await?;
        times.push(start.elapsed().as_secs_f64() * 1e3);
    }
    Ok(median(times))
}

async fn inspect(arms: usize) -> Result<f64> {
    let sidecar = Sidecar::with_arms(Mode::Alone, arms).await?;
    milliseconds(async || sidecar.banditctl(&["inspect", NAME])).await
}

async fn export(experiments: usize) -> Result<f64> {
    let sidecar = with_traffic(experiments, DECISIONS).await?;
    milliseconds(async || sidecar.banditctl(&["export"])).await
}

async fn import(experiments: usize) -> Result<f64> {
    let sidecar = with_traffic(experiments, DECISIONS).await?;
    fs::write(sidecar.folder.path().join("snapshot.json"), sidecar.banditctl(&["export"])?)?;
    milliseconds(async || sidecar.banditctl(&["import", "snapshot.json", "--replace", "--yes"]))
        .await
}

async fn scrape(experiments: usize) -> Result<f64> {
    let sidecar = with_traffic(experiments, DECISIONS).await?;
    milliseconds(async || {
        let page = sidecar.metrics()?;
        ensure!(page.contains("experiment-0"), "the metrics name no experiment");
        Ok(())
    })
    .await
}

/// Up to the first decision.
async fn start_up(mut sidecar: Sidecar, experiment: &str) -> Result<f64> {
    milliseconds(async || {
        sidecar.restart().await?;
        sidecar.client.choose(&workload::choose(experiment)).await
    })
    .await
}

async fn simulate(decisions: usize) -> Result<f64> {
    let sidecar = Sidecar::start(Mode::Alone).await?;
    let rates = "0.02,0.03,0.04,0.05,0.06,0.07,0.08,0.09,0.095,0.1";
    let command =
        format!("simulate --rates {rates} --decisions {decisions} --runs 10 --policy auto");
    let arguments: Vec<_> = command.split(' ').collect();
    milliseconds(async || sidecar.banditctl(&arguments)).await
}
