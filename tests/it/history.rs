//! Roles, and the history of changes.

use std::fs;

use serde_json::Value;

use crate::harness::*;

const OPERATORS: &str =
    "t-ann ann admin\nt-cms cms arms\r\n\nt-vic\tvic  Viewer\nt-bob bob\nt-old\n";

async fn with_operators() -> Sidecar {
    let builder = Sidecar::builder().file("--admin-token-file", "operators", OPERATORS);
    let sidecar = builder.file("--token-file", "app", "t-app").start().await;
    for name in ["ann", "cms", "vic", "bob", "old"] {
        fs::write(sidecar.path(name), format!("t-{name}")).unwrap();
    }
    sidecar.ctl("--token-file ann create e --arms a,b").await.ok();
    sidecar
}

/// Each change as `by: change`, oldest first.
pub fn told(history: &Value) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let changes = history["changes"].as_array().unwrap().iter();
    changes.map(|it| format!("{}: {}", text(&it["by"]), text(&it["change"]))).collect()
}

#[tokio::test]
async fn each_role_is_refused_what_it_may_not_do() {
    let sidecar = with_operators().await;
    let snapshot = sidecar.ctl("--token-file vic export").await.ok();
    fs::write(sidecar.path("snapshot.json"), snapshot).unwrap();
    fs::write(sidecar.path("past.csv"), "arm,trials,successes\na,10,1\n").unwrap();
    let reading = ["list", "status", "inspect e", "history e", "lookup e ann"];
    let arms = [
        "arm add e c",
        "arm disable e c",
        "arm enable e c",
        "update e --payload c=x",
        "arm remove e c",
        "arm set e a b d",
    ];
    let rest = [
        "choose e",
        "create f --arms a",
        "update e --payload a=x --window 1h",
        "pin e a",
        "unpin e",
        "warm-start e past.csv",
        "reset e",
        "import snapshot.json --replace",
        "delete e",
    ];
    let ctl = async |who, line| sidecar.ctl(&format!("--yes --token-file {who} {line}")).await;
    for line in reading {
        ctl("vic", line).await.ok();
    }
    for line in arms {
        assert_contains(&ctl("vic", line).await.failed(1), "vic has the role viewer");
        ctl("cms", line).await.ok();
    }
    for line in rest {
        assert_contains(&ctl("vic", line).await.failed(1), "needs the role admin");
        assert_contains(&ctl("cms", line).await.failed(1), "needs the role admin");
        ctl("bob", line).await.ok();
    }
}

#[tokio::test]
async fn a_line_that_would_give_away_too_much_is_refused() {
    for (text, cause) in [
        ("s3cret ann owner", "viewer, arms or admin"),
        ("s3cret viewer", "a name before the role"),
        ("Admin tokens\ns3cret", "a title"),
        ("s3cret guardrail admin", "reserved"),
        ("s3cret ann viewer\ns3cret bob admin", "line 2"),
    ] {
        let refusal = Sidecar::builder().file("--admin-token-file", "a", text).refusal().await;
        assert_contains(&refusal, cause);
        assert!(!refusal.contains("s3cret"), "{refusal}");
    }
}

#[tokio::test]
async fn every_change_is_told_once_and_outlives_a_kill_and_delete() {
    let mut sidecar = with_operators().await;
    for (who, line) in [
        ("ann", "update e --window 1h --half-life 2d"),
        ("cms", "arm set e a c"),
        ("cms", "arm disable e c"),
        ("old", "pin e a"),
        ("bob", "update e --payload a=hello"),
    ] {
        let line = format!("--token-file {who} {line}");
        sidecar.ctl(&line).await.ok();
        assert_contains(&sidecar.ctl(&line).await.ok(), "Nothing changed.");
    }
    assert_eq!(sidecar.log().matches(" edited ").count(), 5);
    sidecar.ctl("--token-file ann reset e --yes").await.ok();
    sidecar.ctl("--token-file ann delete e --yes").await.ok();
    sidecar.kill().await;
    sidecar.restart().await;
    // This one starts from a checkpoint.
    sidecar.restart().await;

    let history = sidecar.ctl("--token-file vic history e -o json").await.json();
    assert_eq!(
        told(&history),
        [
            "ann: created it with a, b",
            "ann: set half_life to 2d; changed window from 24h to 1h",
            "cms: added c; removed b",
            "cms: disabled c",
            "unnamed token: pinned a",
            "bob: changed the payload of a",
            "ann: reset its evidence",
            "ann: deleted it",
        ]
    );
    let window = serde_json::json!({"subject": "window", "before": "24h", "after": "1h"});
    assert_eq!(history["changes"][1]["differences"][1], window);
    humantime::parse_rfc3339(history["changes"][0]["time"].as_str().unwrap()).unwrap();
    sidecar.ctl("--token-file vic history never").await.failed(4);
}

#[tokio::test]
async fn the_file_and_an_import_leave_history_and_a_restart_leaves_none() {
    let mut sidecar = Sidecar::builder().experiments(BUTTON).start().await;
    sidecar.restart().await;
    fs::write(sidecar.path("experiments.toml"), format!("{BUTTON}floor = 0.1")).unwrap();
    sidecar.wait_for_log("reloaded").await;
    fs::write(sidecar.path("snapshot.json"), sidecar.ctl("export").await.ok()).unwrap();
    sidecar.ctl("import snapshot.json --replace --yes").await.ok();
    assert_eq!(
        told(&sidecar.ctl("history button -o json").await.json()),
        [
            "experiments file: created it with blue, green, red",
            "experiments file: changed floor from 0 to 0.1",
            "anonymous: imported it from a snapshot",
        ]
    );
}
