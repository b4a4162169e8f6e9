//! The longest that one call keeps Valkey from all others, during the largest jobs.

use std::fs;

use serde_json::json;

use crate::harness::{eventually, unit_request};
use crate::{Valkey, experiments, pods};

pub async fn measure() {
    let valkey =
        Valkey::start(&["--slowlog-log-slower-than", "500", "--slowlog-max-len", "100000"]).await;
    let mut fleet = pods(2, Some(&valkey), &experiments(1, 10, "reward = 'revenue'")).await;
    let snapshot = snapshot();
    fs::write(fleet[0].path("snapshot.json"), &snapshot).unwrap();
    fleet[0].ctl("import snapshot.json").await.ok();
    eventually("it is in the base snapshot, and gone from the log", async || {
        fleet[1].ctl("status").await;
        valkey.cli("KEYS *:edit:*").await.trim().is_empty()
    })
    .await;
    fleet.extend(pods(1, Some(&valkey), "").await);
    report(
        &valkey,
        &format!("an import of {} MB, a compaction and a new pod", snapshot.len() / 1_000_000),
    )
    .await;

    valkey.cli("CLIENT PAUSE 3000").await;
    for thousand in 0..30 {
        let units = (0..1000).map(|unit| unit_request("e0", &format!("{thousand}-{unit}")));
        let decisions = fleet[0].choose_each(units.collect()).await;
        fleet[0].reward(&crate::harness::ids(&decisions)).await;
    }
    eventually("the backlog is sent", async || fleet[1].totals("e0").await.1 == 30_000.0).await;
    report(&valkey, "30,000 units and their orders, queued in an outage").await;
}

async fn report(valkey: &Valkey, job: &str) {
    let log = redis::cmd("SLOWLOG").arg("GET").arg(-1).clone();
    let mut connection = redis::Client::open(valkey.url()).unwrap().get_connection().unwrap();
    type SlowCall = (u64, u64, u64, Vec<Vec<u8>>, String, String);
    let calls: Vec<SlowCall> = log.query(&mut connection).unwrap();
    let slowest = calls.iter().max_by_key(|call| call.2).map_or(0, |call| call.2);
    println!("{job}: the longest call took {:.1} ms", slowest as f64 / 1e3);
    valkey.cli("SLOWLOG RESET").await;
}

/// 1,000 experiments of 10 arms, each arm with 140 cells.
fn snapshot() -> String {
    let now = banditd::engine::Clock::default().now().0;
    let started = now - 30 * 86_400_000;
    let cell = |index: u64| {
        json!([
            now - 1.16f64.powi(140 - index as i32) as u64 - 1000 * (140 - index),
            0,
            [1200, 36, [1807.123456 + index as f64, 0, 99000.654321, 0]]
        ])
    };
    let cells = Vec::from_iter((0..140).map(cell));
    let names = (0..10).map(|arm| format!("arm-{arm}"));
    let arms =
        Vec::from_iter(names.clone().map(|name| json!({"name": name, "payload": "", "weight": 1})));
    let evidence = names.map(|name| json!({"arm": {"name": name}, "last_active": now, "pinned": [0, 0, null], "cells": cells}));
    let entry = json!({
        "experiment": {
            "name": "NAME", "arms": arms, "policy": "auto", "reward": "revenue", "minimize": false,
            "window_ms": 86_400_000, "sticky_for_ms": 86_400_000, "half_life_ms": null,
            "prior": [1, 1], "epsilon": 0.1, "ucb_c": 1, "floor": 0, "from_file": false,
            "generation": started, "started": started, "pin": null, "disabled": [], "history": {},
        },
        "evidence": {
            "arms": Vec::from_iter(evidence), "lags": [[0, 1200]], "notices": [],
            "pairs_since": 0, "pairs_closed": [], "pairs": [],
        },
    })
    .to_string();
    let entries =
        Vec::from_iter((0..1000).map(|it| entry.replace("NAME", &format!("experiment-{it}"))));
    format!(r#"{{"banditd_snapshot":1,"experiments":[{}]}}"#, entries.join(","))
}
