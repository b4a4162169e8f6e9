//! What the process holds, and what it uses when nobody calls.

use std::time::Duration;

use anyhow::Result;
use banditd::bandit::limits;
use banditd::proto::Settings;

use crate::load::Callers;
use crate::sidecar::{Mode, Sidecar};
use crate::table::{Figures, Tables, Target, Unit};
use crate::valkey::Valkey;
use crate::workload::{self, NAME};

pub async fn targets(tables: &mut Tables) -> Result<()> {
    let small = "Memory, 10 arms, after a round of load";
    tables.target(small, Unit::Megabytes, Target::Under(20.0), small_state()).await?;
    let large = "Memory, 100 experiments of 100 arms, after 10 million decisions";
    tables.target(large, Unit::Megabytes, Target::Under(64.0), large_state()).await?;
    for mode in [Mode::Alone, Mode::Fleet] {
        let work = format!("Idle, {}", mode.label());
        tables.target(&work, Unit::PercentOfCore, Target::Under(0.1), idle(mode)).await?;
    }
    Ok(())
}

async fn small_state() -> Result<Figures> {
    let (sidecar, mut peer) =
        (Sidecar::with_arms(Mode::Alone, 10).await?, Valkey::with_arms(10).await?);
    sidecar.choose_round(Callers::MANY, &workload::choose(NAME)).await?;
    let ours = sidecar.process.resident_megabytes()?;
    peer.choose_round(Callers::MANY, 10)?;
    Ok((ours, Some(peer.process.resident_megabytes()?)))
}

async fn large_state() -> Result<Figures> {
    Ok((with_traffic(100, 100_000).await?.process.resident_megabytes()?, None))
}

/// Experiments of 100 arms that have each made `decisions`, of which one in twenty was rewarded.
pub async fn with_traffic(experiments: usize, decisions: usize) -> Result<Sidecar> {
    let sidecar = Sidecar::start(Mode::Alone).await?;
    let names: Vec<_> = (0..experiments).map(|index| format!("experiment-{index}")).collect();
    for name in &names {
        sidecar.create(name, 100, Settings::default()).await?;
    }
    for name in names.iter().cycle().take(experiments * decisions / limits::BATCH) {
        sidecar.play_batch(name).await?;
    }
    Ok(sidecar)
}

async fn idle(mode: Mode) -> Result<Figures> {
    const WATCHED: Duration = Duration::from_secs(5);
    let sidecar = Sidecar::with_arms(mode, 10).await?;
    tokio::time::sleep(Duration::from_secs(2)).await;
    let before = sidecar.process.cpu()?;
    tokio::time::sleep(WATCHED).await;
    Ok((100.0 * (sidecar.process.cpu()? - before).div_duration_f64(WATCHED), None))
}
