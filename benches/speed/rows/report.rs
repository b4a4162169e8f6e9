//! How many durable, deduplicated rewards are taken in a second.

use anyhow::Result;

use crate::load::{Callers, Round, Until, interleaved};
use crate::sidecar::{Mode, Sidecar};
use crate::table::{Figures, Tables, Target, Unit};
use crate::valkey::Valkey;
use crate::workload::NAME;

const SINGLES: usize = 64_000;
const BATCHES: usize = 5_000;
const BATCH: usize = 100;

pub async fn targets(tables: &mut Tables) -> Result<()> {
    let (single, batched) =
        ("`Report`, durable, 64 callers", "`ReportBatch` of 100, durable, rewards");
    tables.target(single, Unit::PerSecond, Target::Times(2.0), beside_peer(singles)).await?;
    tables.target(batched, Unit::PerSecond, Target::Times(10.0), beside_peer(batches)).await
}

pub async fn growth(tables: &mut Tables) -> Result<()> {
    for mode in [Mode::Alone, Mode::Fleet] {
        let work = format!("`Report` among N arms, 64 callers, {}", mode.label());
        let measure =
            async |arms| Ok(singles(&Sidecar::with_arms(mode, arms).await?).await?.per_second);
        tables.growth(&work, Unit::PerSecond, 1000, measure).await?;
    }
    Ok(())
}

async fn beside_peer(round: impl AsyncFn(&Sidecar) -> Result<Round>) -> Result<Figures> {
    let (sidecar, mut peer) =
        (Sidecar::with_arms(Mode::Alone, 10).await?, Valkey::durable().await?);
    let [ours, peer] = interleaved(async || {
        Ok([round(&sidecar).await?, peer.report_round(Callers(64, 1), SINGLES)?])
    })
    .await?;
    Ok((ours.per_second, Some(peer.per_second)))
}

async fn singles(sidecar: &Sidecar) -> Result<Round> {
    let ids = sidecar.ids(NAME, SINGLES).await?;
    sidecar
        .round(Callers::MANY, Until::Calls(SINGLES), async |client, call| {
            client.report(&ids[call]).await
        })
        .await
}

async fn batches(sidecar: &Sidecar) -> Result<Round> {
    let ids = sidecar.ids(NAME, BATCHES * BATCH).await?;
    let round = sidecar.round(Callers::MANY, Until::Calls(BATCHES), async |client, call| {
        client.report_batch(&ids[call * BATCH..][..BATCH]).await
    });
    round.await.map(|round| Round { per_second: round.per_second * BATCH as f64, ..round })
}
