//! `banditctl`, as an operator uses it.

mod changes;
mod files;
mod inspect;
mod replay;
mod snapshots;
mod usage;

use std::collections::BTreeMap;
use std::fs;

use banditd::proto::{ChooseBatchRequest, Decision, ReportBatchRequest, choose_result};

use crate::harness::*;

/// A sidecar on which this `create` has run.
async fn created(line: &str) -> Sidecar {
    let sidecar = Sidecar::start().await;
    sidecar.ctl(&format!("create {line}")).await.ok();
    sidecar
}

async fn decisions(sidecar: &Sidecar, experiment: &str, count: usize) -> Vec<Decision> {
    let requests = vec![choose_request(experiment); count];
    let batch = sidecar.client().choose_batch(ChooseBatchRequest { requests }).await.unwrap();
    let decision = |result| match result {
        Some(choose_result::Result::Decision(decision)) => decision,
        other => panic!("{other:?}"),
    };
    batch.into_inner().results.into_iter().map(|item| decision(item.result)).collect()
}

async fn reward(sidecar: &Sidecar, decisions: impl IntoIterator<Item = &Decision>) {
    let requests = decisions.into_iter().map(|it| report_request(&it.id, 1.0)).collect();
    sidecar.client().report_batch(ReportBatchRequest { requests }).await.unwrap();
}

/// Each arm's decisions and rewards.
async fn counts(sidecar: &Sidecar, experiment: &str) -> BTreeMap<String, (u64, u64)> {
    let arms = sidecar.inspect(experiment).await.arms;
    arms.into_iter().map(|arm| (arm.name, (arm.decisions, arm.rewards))).collect()
}

async fn warm_start(sidecar: &Sidecar, experiment: &str, csv: &str) -> Output {
    fs::write(sidecar.path("past.csv"), csv).unwrap();
    sidecar.ctl(&format!("warm-start {experiment} past.csv")).await
}
