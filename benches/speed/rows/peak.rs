//! The most memory that the process takes at any moment, during its largest jobs.

use std::fs;

use anyhow::{Result, ensure};
use banditd::bandit::{Bucket, Time, limits};
use banditd::proto::{self, EditRequest, ReportRequest, Settings, edit_request::Edit};
use serde_json::{Value, json};

use crate::sidecar::{Mode, Sidecar};
use crate::table::{Figures, Tables, Target, Unit};
use crate::workload::{self, NAME};

/// 160 MiB, which leaves room within the chart's limit of 256.
const LIMIT: Target = Target::Under(167.0);

pub async fn targets(tables: &mut Tables) -> Result<()> {
    let work = "Peak memory, `export` of 1,000 experiments aged 30 days";
    tables.target(work, Unit::Megabytes, LIMIT, export()).await?;
    let work = "Peak memory, `import` of 67 MB, in a fleet";
    tables.target(work, Unit::Megabytes, LIMIT, import()).await?;
    let work = "Peak memory, 3 million orders in their window";
    tables.target(work, Unit::Megabytes, LIMIT, orders()).await?;
    let work = "Peak memory, six edits of 10,000 arms with 4 KiB payloads";
    tables.target(work, Unit::Megabytes, LIMIT, edits()).await
}

fn peak(sidecar: &Sidecar) -> Result<Figures> {
    Ok((sidecar.process.peak_megabytes()?, None))
}

async fn export() -> Result<Figures> {
    let mut sidecar = Sidecar::start(Mode::Alone).await?;
    import_aged(&sidecar, "conversion")?;
    sidecar.restart().await?;
    ensure!(sidecar.banditctl(&["export"])?.contains("experiment-999"), "the export is short");
    peak(&sidecar)
}

async fn import() -> Result<Figures> {
    let sidecar = Sidecar::start(Mode::Fleet).await?;
    let bytes = import_aged(&sidecar, "revenue")?;
    ensure!(bytes >= 67_000_000, "the snapshot has only {bytes} bytes");
    // The checkpoint and the base snapshot that an import leads to are part of its cost.
    tokio::time::sleep(std::time::Duration::from_secs(5)).await;
    sidecar.banditctl(&["list"])?;
    peak(&sidecar)
}

/// Imports 1,000 experiments of ten arms, each with traffic in every bucket of the last 30 days.
/// The snapshot has format 1, so that every release can read it. Returns its size.
fn import_aged(sidecar: &Sidecar, reward: &str) -> Result<usize> {
    let now = Time(std::time::UNIX_EPOCH.elapsed()?.as_millis() as u64);
    let started = now - std::time::Duration::from_hours(30 * 24);
    let starts = std::iter::successors(Some(started), |at| Some(Bucket::of(*at, now).end));
    let sums = (reward == "revenue").then_some([61_728.39, 0.0, 3_810_394.25, 0.0]);
    let cells = starts.take_while(|at| *at < now).map(|at| json!([at, 0, [24_000, 1200, sums]]));
    let cells: Value = cells.collect();
    let names = workload::arms(10).into_iter().map(|arm| arm.name);
    let arm = |name| {
        let evidence = json!({"arm": {"name": name}, "last_active": now, "pinned": [0, 0, null], "cells": cells});
        (json!({"name": name, "payload": "", "weight": 1}), evidence)
    };
    let (arms, evidence): (Vec<_>, Vec<_>) = names.map(arm).unzip();
    let entry = json!({
        "experiment": {
            "name": "NAME", "arms": arms, "policy": "auto", "reward": reward, "minimize": false,
            "window_ms": 86_400_000, "sticky_for_ms": 86_400_000, "half_life_ms": null,
            "prior": [1, 1], "epsilon": 0.1, "ucb_c": 1, "floor": 0, "from_file": false,
            "generation": started, "started": started, "pin": null, "disabled": [], "history": {},
        },
        "evidence": {
            "arms": evidence, "lags": [[0, 1200]], "notices": [],
            "pairs_since": 0, "pairs_closed": [], "pairs": [],
        },
    })
    .to_string();
    let entries: Vec<_> =
        (0..1000).map(|it| entry.replace("NAME", &format!("experiment-{it}"))).collect();
    let snapshot = format!(r#"{{"banditd_snapshot":1,"experiments":[{}]}}"#, entries.join(","));
    fs::write(sidecar.folder.path().join("snapshot.json"), &snapshot)?;
    sidecar.banditctl(&["import", "snapshot.json"])?;
    Ok(snapshot.len())
}

async fn orders() -> Result<Figures> {
    let sidecar = Sidecar::start(Mode::Alone).await?;
    sidecar
        .create(NAME, 10, Settings { reward: Some("revenue".into()), ..Default::default() })
        .await?;
    for batch in 0..3_000_000 / limits::BATCH {
        let order = |(index, decision_id)| ReportRequest {
            decision_id,
            reward: Some(20.0 + index as f64),
            event_id: format!("order-{batch}-{index}"),
            ..Default::default()
        };
        let ids = sidecar.ids(NAME, limits::BATCH).await?;
        sidecar.client.report_each(ids.into_iter().enumerate().map(order).collect()).await?;
    }
    peak(&sidecar)
}

async fn edits() -> Result<Figures> {
    let sidecar = Sidecar::start(Mode::Alone).await?;
    let payload = |arm: workload::Arm| {
        (arm.name.clone(), format!("{:.<1$}", arm.name, limits::PAYLOAD_BYTES))
    };
    let payloads = workload::arms(limits::ARMS).into_iter().map(payload).collect();
    sidecar.create(NAME, limits::ARMS, Settings { payloads, ..Default::default() }).await?;
    let arms = || vec!["arm-1".to_owned()];
    let edits = [
        Edit::Pin("arm-0".into()),
        Edit::Unpin(proto::Unpin {}),
        Edit::DisableArms(proto::ArmNames { arms: arms() }),
        Edit::RemoveArms(proto::ArmNames { arms: arms() }),
        Edit::AddArms(proto::NewArms { arms: arms(), payload: Some("new".into()) }),
        Edit::Update(Settings { window: Some("1h".into()), ..Default::default() }),
    ];
    for edit in edits {
        let request = EditRequest { name: NAME.into(), edit: Some(edit) };
        sidecar.client.call::<()>("http://localhost/bandit.v1.AdminService/Edit", &request).await?;
    }
    peak(&sidecar)
}
