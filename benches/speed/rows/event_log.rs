//! What the event log adds to a decision, on all threads.

use anyhow::{Result, ensure};
use banditd::proto::Settings;

use crate::load::{Callers, interleaved};
use crate::sidecar::{Mode, Sidecar};
use crate::table::{Figures, Tables, Target, Unit};
use crate::workload::{self, NAME};

pub async fn targets(tables: &mut Tables) -> Result<()> {
    for policy in ["auto", "thompson"] {
        let work = format!("`Choose` with the event log, 10 arms, `{policy}`");
        tables.target(&work, Unit::Cpu, Target::Within(1.5), beside_none(policy)).await?;
    }
    Ok(())
}

async fn beside_none(policy: &str) -> Result<Figures> {
    let settings = Settings { policy: Some(policy.into()), ..Default::default() };
    let logging = Sidecar::with_settings(Mode::Logging, 10, settings.clone()).await?;
    let plain = Sidecar::with_settings(Mode::Alone, 10, settings).await?;
    let (request, lost_before) = (workload::choose(NAME), lost(&logging)?);
    let [with, without] = interleaved(async || {
        Ok([
            logging.choose_round(Callers::MANY, &request).await?,
            plain.choose_round(Callers::MANY, &request).await?,
        ])
    })
    .await?;
    ensure!(lost(&logging)? == lost_before, "the log did not keep up, and so did less work");
    Ok((with.cpu, Some(without.cpu)))
}

/// The metrics that count what the log has left out.
fn lost(sidecar: &Sidecar) -> Result<Vec<String>> {
    let names = ["banditd_event_log_dropped", "banditd_event_log_missing"];
    let page = sidecar.metrics()?;
    let lines = page.lines().filter(|line| names.iter().any(|name| line.starts_with(name)));
    Ok(lines.map(String::from).collect())
}
