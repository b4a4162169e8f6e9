//! What context costs.

use anyhow::Result;
use banditd::bandit::{Generator, limits};
use banditd::proto::{ChooseBatchRequest, ChooseRequest, Settings};
use rand::{RngExt, SeedableRng};

use crate::load::{Callers, interleaved};
use crate::sidecar::{Mode, Sidecar};
use crate::table::{Figures, Tables, Target, Unit};
use crate::valkey::Valkey;
use crate::workload::{self, NAME};

/// How many values each attribute has.
const VALUES: [u32; 8] = [2, 3, 4, 5, 7, 8, 12, 24];
/// The calls of a round are this many, in turn.
const VISITORS: usize = 10_000;

pub async fn targets(tables: &mut Tables) -> Result<()> {
    let work = "`Choose` with 8 attributes, 10 arms, beside the peer's plain call";
    tables.target(work, Unit::Cpu, Target::Times(1.4), single()).await?;
    // Vowpal Wabbit takes 7 us at its quickest, and the target is a fifth of that.
    let work = "`ChooseBatch` of 100 with 8 attributes, per decision";
    tables.target(work, Unit::Cpu, Target::Under(1.4), batch()).await?;
    let work = "Memory, 16 attributes of unique values, 100 arms, a million decisions";
    tables.target(work, Unit::Megabytes, Target::Under(128.0), unique_values()).await
}

async fn single() -> Result<Figures> {
    let ((sidecar, visitors), mut peer) = (with_visitors().await?, Valkey::with_arms(10).await?);
    let [ours, peer] = interleaved(async || {
        let ours = sidecar.busy_round(Callers::MANY, async |client, call| {
            client.choose(&visitors[call % VISITORS]).await.map(drop)
        });
        Ok([ours.await?, peer.choose_round(Callers::MANY, 10)?])
    })
    .await?;
    Ok((ours.cpu, Some(peer.cpu)))
}

async fn batch() -> Result<Figures> {
    let (sidecar, visitors) = with_visitors().await?;
    let batches: Vec<_> =
        visitors.chunks(100).map(|it| ChooseBatchRequest { requests: it.into() }).collect();
    let [ours] = interleaved(async || {
        let round = sidecar.busy_round(Callers::MANY, async |client, call| {
            client.choose_batch(&batches[call % batches.len()]).await.map(drop)
        });
        Ok([round.await?])
    })
    .await?;
    Ok((ours.cpu / 100.0, None))
}

async fn unique_values() -> Result<Figures> {
    let (sidecar, mut rng) = (with_attributes(16, 100).await?, Generator::seed_from_u64(1));
    for _ in 0..1_000_000 / limits::BATCH {
        let mut unique = || visitor((0..16).map(|_| rng.random::<u64>()));
        play(&sidecar, (0..limits::BATCH).map(|_| unique()).collect()).await?;
    }
    sidecar.client.inspect(NAME).await?;
    Ok((sidecar.process.peak_megabytes()?, None))
}

/// A sidecar that has had the visitors ten times over.
async fn with_visitors() -> Result<(Sidecar, Vec<ChooseRequest>)> {
    let (sidecar, mut rng) =
        (with_attributes(VALUES.len(), 10).await?, Generator::seed_from_u64(1));
    let mut draw = || visitor(VALUES.into_iter().map(|values| rng.random_range(0..values).into()));
    let visitors: Vec<_> = (0..VISITORS).map(|_| draw()).collect();
    for requests in visitors.chunks(limits::BATCH).cycle().take(10 * VISITORS / limits::BATCH) {
        play(&sidecar, requests.into()).await?;
    }
    Ok((sidecar, visitors))
}

async fn with_attributes(count: usize, arms: usize) -> Result<Sidecar> {
    let sidecar = Sidecar::start(Mode::Alone).await?;
    let context = (0..count).map(attribute).collect();
    sidecar.create(NAME, arms, Settings { context, ..Default::default() }).await?;
    Ok(sidecar)
}

/// Rewards one decision in twenty.
async fn play(sidecar: &Sidecar, requests: Vec<ChooseRequest>) -> Result<()> {
    let decisions = sidecar.client.choose_batch(&ChooseBatchRequest { requests }).await?;
    let ids: Vec<_> = decisions.into_iter().step_by(20).map(|decision| decision.id).collect();
    sidecar.client.report_batch(&ids).await
}

fn visitor(values: impl Iterator<Item = u64>) -> ChooseRequest {
    let context =
        values.enumerate().map(|(index, value)| (attribute(index), format!("value-{value}")));
    ChooseRequest { context: context.collect(), ..workload::choose(NAME) }
}

fn attribute(index: usize) -> String {
    format!("attribute-{index}")
}
