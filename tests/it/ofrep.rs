//! OpenFeature's remote evaluation protocol.

use std::process::Command;

use serde_json::json;

use crate::harness::*;

/// Each flag has one arm, or two of which only the first is served.
const FLAGS: &str = r#"
[experiments.name]
arms = ["blue"]
[experiments.text]
arms = ["a", "b"]
payloads = { a = "10", b = "ten" }
[experiments.switch]
arms = ["on"]
payloads = { on = "true" }
[experiments.count]
arms = ["a"]
payloads = { a = "3" }
[experiments.price]
arms = ["a", "b"]
payloads = { a = "10", b = "9.5" }
[experiments.layout]
arms = ["a"]
payloads = { a = '{"columns": 2}' }
"#;

fn path(flag: &str) -> String {
    format!("/ofrep/v1/evaluate/flags/{flag}")
}

async fn check_provider(program: &str, script: &str) {
    let sidecar = Sidecar::builder().experiments(FLAGS).start().await;
    for flag in ["text", "price"] {
        sidecar.ctl(&format!("arm disable {flag} b")).await.ok();
    }
    let url = format!("http://{}", sidecar.address);
    let id = run(Command::new(program).arg(repository(script)).arg(url)).await.ok();
    sidecar.report(id.trim(), 1.0).await;
    assert_eq!(sidecar.totals("name").await, (1, 1.0));
}

#[tokio::test]
#[ignore = "needs OpenFeature for Python; run scripts/test"]
async fn the_python_provider_reads_every_type() {
    check_provider("python", "tests/clients/ofrep.py").await;
}

#[tokio::test]
#[ignore = "needs Node and the packages of tests/clients; run scripts/test"]
async fn the_node_provider_reads_every_type() {
    check_provider("node", "tests/clients/ofrep.js").await;
}

#[tokio::test]
#[ignore = "needs curl; run scripts/test"]
async fn the_targeting_key_is_the_unit() {
    let sidecar = Sidecar::builder().experiments(BUTTON).start().await;
    let ann = json!({"context": {"targetingKey": "ann", "plan": {"tier": 2}}});
    let first = sidecar.post(&path("button"), &ann).await.expect(200);
    assert_eq!((&first["key"], &first["reason"]), (&json!("button"), &json!("SPLIT")));
    assert_eq!(first["value"], first["variant"]);
    for _ in 0..10 {
        assert_eq!(sidecar.post(&path("button"), &ann).await.body["variant"], first["variant"]);
    }
    assert_contains(&sidecar.ctl("report button 1 --unit ann").await.ok(), "counted");
    assert_eq!(sidecar.totals("button").await, (1, 1.0));
}

#[tokio::test]
#[ignore = "needs curl; run scripts/test"]
async fn a_bulk_evaluation_holds_only_what_counts_when_seen_and_counts_nothing() {
    let sidecar = Sidecar::builder().experiments(BUTTON).start().await;
    for line in ["create hero --arms a,b", "create off --arms a"] {
        sidecar.ctl(&format!("{line} --count-when seen")).await.ok();
    }
    sidecar.ctl("arm disable off a").await.ok();
    let ann = json!({"context": {"targetingKey": "ann"}});
    let all = sidecar.post("/ofrep/v1/evaluate/flags", &ann).await.expect(200);
    let [hero, off] = &all["flags"].as_array().unwrap()[..] else { panic!("{all}") };
    assert_eq!((&off["key"], &off["errorCode"]), (&json!("off"), &json!("GENERAL")));
    assert_eq!(sidecar.post(&path("hero"), &ann).await.body["variant"], hero["variant"]);
    assert_eq!((sidecar.totals("hero").await.0, sidecar.totals("button").await.0), (0, 0));

    let seen = json!({"decisionIds": [hero["metadata"]["decisionId"]]});
    sidecar.post("/bandit.v1.BanditService/Seen", seen).await.expect(200);
    assert_eq!(sidecar.totals("hero").await.0, 1);
}

#[tokio::test]
#[ignore = "needs curl; run scripts/test"]
async fn a_flag_follows_its_experiment_and_its_failures_have_ofreps_codes() {
    let sidecar = Sidecar::start().await;
    let flag = path("a%2Fb%3F%C3%A9");
    let evaluate = async || sidecar.post(&flag, "{}").await;
    assert_eq!(evaluate().await.expect(404)["errorCode"], "FLAG_NOT_FOUND");

    sidecar.ctl("create a/b?é --arms one --payload one=1").await.ok();
    assert_eq!(evaluate().await.expect(200)["value"], json!(1));
    sidecar.ctl("arm add a/b?é two --payload two").await.ok();
    sidecar.ctl("pin a/b?é one").await.ok();
    let pinned = evaluate().await.expect(200);
    assert_eq!((&pinned["value"], &pinned["reason"]), (&json!("1"), &json!("STATIC")));

    let refusal = sidecar.post(&flag, json!({"context": {"targetingKey": []}})).await.expect(400);
    assert_eq!(
        (&refusal["key"], &refusal["errorCode"]),
        (&json!("a/b?é"), &json!("INVALID_CONTEXT"))
    );
    sidecar.ctl("arm disable a/b?é one two").await.ok();
    assert_eq!(evaluate().await.expect(400)["errorCode"], "GENERAL");
}
