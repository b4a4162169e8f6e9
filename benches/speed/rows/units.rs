//! Decisions that are remembered for a `unit_id`.

use std::cell::{Cell, RefCell};

use anyhow::Result;
use banditd::bandit::{Generator, limits};
use banditd::proto::{ChooseBatchRequest, ChooseRequest};
use rand::RngExt;
use rand::SeedableRng;
use tokio::sync::OnceCell;

use crate::OPTIONS;
use crate::load::{Callers, Until, interleaved};
use crate::sidecar::{Mode, Sidecar};
use crate::table::{Figures, Tables, Target, Unit, whole};
use crate::workload::{self, NAME};

pub async fn targets(tables: &mut Tables) -> Result<()> {
    let units = OPTIONS.units as usize;
    for mode in [Mode::Alone, Mode::Fleet] {
        // Both rows are of one process, which takes minutes to fill.
        let filled = OnceCell::new();
        let sidecar = async || filled.get_or_try_init(|| with_units(mode, units)).await;
        let with = format!("with a `unit_id`, {} units, {}", whole(units), mode.label());
        let p99 = async { latency(sidecar().await?, units).await };
        tables.target(&format!("One caller {with}"), Unit::P99, Target::Under(1000.0), p99).await?;
        let peak = async { Ok((sidecar().await?.process.peak_megabytes()?, None)) };
        let work = format!("Peak memory {with}");
        tables.target(&work, Unit::Megabytes, Target::Under(128.0), peak).await?;
    }
    Ok(())
}

/// One call in five is a new unit. The others are drawn evenly, so a cache helps as little as it can.
async fn latency(sidecar: &Sidecar, units: usize) -> Result<Figures> {
    let (rng, unused) = (RefCell::new(Generator::seed_from_u64(1)), Cell::new(units));
    let next = |call: usize| match call % 5 {
        0 => unused.replace(unused.get() + 1),
        _ => rng.borrow_mut().random_range(0..units),
    };
    let [ours] = interleaved(async || {
        let round = sidecar.busy_round(Callers::ONE, async |client, call| {
            client.choose(&request(next(call))).await.map(drop)
        });
        Ok([round.await?])
    })
    .await?;
    Ok((ours.p99, None))
}

pub async fn with_units(mode: Mode, units: usize) -> Result<Sidecar> {
    let sidecar = Sidecar::with_arms(mode, 10).await?;
    let fill = sidecar.round(
        Callers::ONE,
        Until::Calls(units.div_ceil(limits::BATCH)),
        async |client, call| {
            let requests = (call * limits::BATCH..units).take(limits::BATCH).map(request).collect();
            client.choose_batch(&ChooseBatchRequest { requests }).await.map(drop)
        },
    );
    fill.await?;
    Ok(sidecar)
}

fn request(unit: usize) -> ChooseRequest {
    ChooseRequest { unit_id: format!("user-{unit}"), ..workload::choose(NAME) }
}
