//! How long the slowest decisions take, as the caller sees them.

use std::time::{Duration, Instant};

use anyhow::Result;
use banditd::proto::Settings;

use super::choose::beside_peer;
use crate::load::{self, Callers, Round, beside, interleaved};
use crate::sidecar::{Mode, Sidecar};
use crate::table::{Figures, Tables, Target, Unit, whole};
use crate::workload::{self, NAME};

const DECISIONS_PER_SECOND: u32 = 20_000;
const REPORTS_PER_SECOND: u32 = 1_000;
const SECONDS: u32 = 4;

pub async fn targets(tables: &mut Tables) -> Result<()> {
    for arms in [10, 1000] {
        let measure = async {
            let [ours, peer] = beside_peer(Callers::ONE, arms).await?;
            Ok((ours.p99, Some(peer.p99)))
        };
        let work = format!("One caller, {} arms", whole(arms));
        tables.target(&work, Unit::P99, Target::Under(200.0), measure).await?;
    }
    tables.target("One caller, 10,000 arms", Unit::P99, Target::Under(1000.0), most_arms()).await?;
    for mode in [Mode::Alone, Mode::Fleet] {
        let work = format!(
            "20,000 `Choose`/s at a fixed rate, beside reports and `inspect`, {}",
            mode.label()
        );
        tables.target(&work, Unit::P99, Target::Under(1000.0), fixed_rate(mode)).await?;
    }
    Ok(())
}

/// The peer's script cannot unpack this many arms.
async fn most_arms() -> Result<Figures> {
    let (sidecar, request) =
        (Sidecar::with_arms(Mode::Alone, 10_000).await?, workload::choose(NAME));
    let [ours] =
        interleaved(async || Ok([sidecar.choose_round(Callers::ONE, &request).await?])).await?;
    Ok((ours.p99, None))
}

async fn fixed_rate(mode: Mode) -> Result<Figures> {
    let (sidecar, request) = (Sidecar::with_arms(mode, 10).await?, workload::choose(NAME));
    sidecar.create("catalogue", 10_000, Settings::default()).await?;
    let (caller, operator) = (sidecar.connect().await?, sidecar.connect().await?);
    let [ours] = interleaved(async || {
        let start = Instant::now();
        let choose = async || caller.choose(&request).await.map(drop);
        let decisions =
            load::open_loop(DECISIONS_PER_SECOND, SECONDS * DECISIONS_PER_SECOND, choose);
        let inspections = load::open_loop(1, SECONDS, async || operator.inspect("catalogue").await);
        let both = async { tokio::try_join!(decisions, inspections) };
        let (latencies, _) = beside(sidecar.keep_reporting(REPORTS_PER_SECOND), both).await?;
        Ok([Round::new(latencies, Duration::ZERO, start.elapsed())])
    })
    .await?;
    Ok((ours.p99, None))
}
