//! Writes fixtures of format 1 with the released binary. `tests/it/formats.rs` says what they hold.
//!
//! The binary runs under libfaketime, a hundred years ahead, so that nothing in them ever expires.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use banditd::proto::ReportOutcome::{Counted, Queued};
use serde_json::json;
use tempfile::TempDir;

use crate::harness::*;
use crate::released;
use crate::servers::{SECRET, Valkey};

fn builder() -> Builder {
    let library =
        format!("/usr/lib/{}-linux-gnu/faketime/libfaketimeMT.so.1", std::env::consts::ARCH);
    assert!(Path::new(&library).exists(), "install libfaketime");
    let settings = [
        "env",
        "FAKETIME=+100y",
        "FAKETIME_DONT_FAKE_MONOTONIC=1",
        &format!("LD_PRELOAD={library}"),
    ];
    Sidecar::builder().program(settings.map(OsString::from).into_iter().chain([released().into()]))
}

/// Leaves orders and units both in a checkpoint and after it. Returns notes for the tests.
async fn play(pod: &Sidecar) -> serde_json::Value {
    pod.ctl("create button --arms blue,green --payload blue=#0057b8 --prior 2,3").await.ok();
    pod.ctl("create shop --arms a,b --reward revenue --weights 3,1").await.ok();
    let mut arms = serde_json::Map::new();
    let mut visit = async |customer: &str| {
        arms.insert(customer.into(), pod.choose_for("shop", customer).await.arm.into());
        pod.totals("shop").await;
    };
    visit("ann").await;
    for (value, order) in [(5.0, "first"), (500.0, "second"), (2.0, "")] {
        assert_eq!(pod.report_for("shop", "ann", value, order).await, Counted);
    }
    let first = pod.train("button", "blue", 40_000, 39_999).await;
    visit("bob").await;
    for (customer, value, order) in [("ann", 30.0, "third"), ("bob", 7.0, "first")] {
        assert_eq!(pod.report_for("shop", customer, value, order).await, Counted);
    }
    let last = pod.train("button", "green", 10, 5).await;
    pod.ctl("arm add button red").await.ok();
    pod.ctl("arm disable button red").await.ok();
    json!({
        "arms": arms,
        "reported": [first[0].id, last[0].id],
        "unreported": [first[39_999].id, last[9].id],
    })
}

async fn pack(name: &str, folders: &[(&str, PathBuf)], notes: serde_json::Value) {
    let staging = TempDir::new().unwrap();
    folders.iter().for_each(|(name, from)| copy_folder(from, &staging.path().join(name)));
    fs::write(staging.path().join("notes.json"), format!("{notes:#}\n")).unwrap();
    let archive = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}.tar.gz"));
    run(Command::new("tar").arg("-czf").arg(&archive).arg(".").current_dir(&staging)).await.ok();
}

#[tokio::test]
async fn make_a_lone_pod_that_was_killed() {
    let mut pod = builder().start().await;
    let notes = play(&pod).await;
    pod.kill().await;
    pack("lone-pod", &[("data", pod.path("data"))], notes).await;
}

#[tokio::test]
async fn make_a_fleet() {
    let mut valkey = Valkey::start(&[]).await;
    let member =
        || builder().args(["--valkey", &valkey.url()]).file("--secret-file", "secret", SECRET);
    let (mut stopped, mut killed) = (member().start().await, member().start().await);
    let mut notes = play(&stopped).await;
    // Enough for a base snapshot, and then some pages after it.
    let arms: Vec<String> = (0..3000).map(|arm| arm.to_string()).collect();
    stopped.ctl(&format!("create catalogue --policy split --arms {}", arms.join(","))).await.ok();
    stopped.reward(&ids(&stopped.choose_many("catalogue", 5000).await)).await;
    eventually("there is a base", async || valkey.cli("EXISTS {banditd}:base").await.trim() == "1")
        .await;
    killed.totals("button").await;
    killed.train("button", "green", 100, 10).await;
    stopped.terminate().await;
    killed.totals("button").await;
    valkey.cli("SAVE").await;

    // What the second pod takes from here on is only on its disk.
    valkey.process.stop(Signal::KILL).await;
    let queued = killed.choose_many("button", 20).await;
    assert_eq!(killed.reward(&ids(&queued[..3])).await, [Queued; 3]);
    killed.choose_for("shop", "cy").await;
    for customer in ["bob", "cy"] {
        assert_eq!(killed.report_for("shop", customer, 100.0, "queued").await, Queued);
    }
    killed.ctl("pin button green").await.ok();
    killed.kill().await;
    notes["queued"] = queued[0].id.clone().into();
    let folders = [
        ("stopped", stopped.path("data")),
        ("killed", killed.path("data")),
        ("dump.rdb", valkey.dump()),
    ];
    pack("fleet", &folders, notes).await;
}
