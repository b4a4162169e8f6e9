//! JSON over HTTP, and the guards around it.

use std::fs;
use std::io::Write;

use banditd::proto::DESCRIPTORS;
use flate2::{Compression, write::GzEncoder};
use prost_reflect::DescriptorPool;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::harness::*;

const CHOOSE: &str = "/bandit.v1.BanditService/Choose";
const CHOOSE_BATCH: &str = "/bandit.v1.BanditService/ChooseBatch";
const REPORT: &str = "/bandit.v1.BanditService/Report";
const DELETE: &str = "/bandit.v1.AdminService/Delete";
const FLAG: &str = "/ofrep/v1/evaluate/flags/button";
const BUTTON_REQUEST: &str = r#"{"experiment": "button"}"#;
const DELIBERATE: &str = "Connect-Protocol-Version: 1";

fn button_sidecar() -> Builder {
    Sidecar::builder().experiments(BUTTON)
}

#[tokio::test]
#[ignore = "needs curl; run scripts/test"]
async fn curl_chooses_and_reports_and_is_counted_like_any_caller() {
    for builder in [button_sidecar(), button_sidecar().unix()] {
        let sidecar = builder.start().await;
        let request = json!({"experiment": "button", "eligibleArms": ["red"]});
        let decision = sidecar.post(CHOOSE, request).await.expect(200)["decision"].take();
        assert_eq!((&decision["arm"], &decision["payload"]), (&json!("red"), &json!("")));

        // A field may also have the name that the proto gives it.
        let report = json!({"decision_id": decision["id"], "reward": 1});
        for outcome in ["REPORT_OUTCOME_COUNTED", "REPORT_OUTCOME_DUPLICATE"] {
            assert_eq!(sidecar.post(REPORT, &report).await.expect(200)["outcome"], outcome);
        }
        assert_eq!(sidecar.totals("button").await, (1, 1.0));

        assert_eq!(
            sidecar.post(CHOOSE, json!({"experiment": "absent"})).await.expect(404),
            json!({"code": "not_found", "message": "there is no experiment \"absent\""})
        );
        let failed = r#"banditd_errors_total{method="Choose",code="NotFound"}"#;
        assert_eq!(sidecar.metric(failed).await, Some(1.0));
        assert_eq!(sidecar.metric(r#"banditd_calls_total{method="Report"}"#).await, Some(2.0));
    }
}

#[tokio::test]
#[ignore = "needs curl; run scripts/test"]
async fn every_unary_rpc_of_the_protos_is_served() {
    let sidecar = Sidecar::start().await;
    for service in DescriptorPool::decode(DESCRIPTORS).unwrap().services() {
        for method in service.methods() {
            let path = format!("/{}/{}", service.full_name(), method.name());
            let reply = sidecar.curl(&path, &["--json", "{}", "-H", DELIBERATE]).await;
            let streams = method.is_client_streaming() || method.is_server_streaming();
            let expected: &[u16] = if streams { &[501] } else { &[200, 400] };
            assert!(expected.contains(&reply.status), "{path}: {reply:?}");
        }
    }
}

#[tokio::test]
#[ignore = "needs curl; run scripts/test"]
async fn a_web_page_cannot_reach_an_open_port() {
    let sidecar = button_sidecar().start().await;
    for path in [CHOOSE, FLAG] {
        let status = async |headers: &[&str]| {
            let mut flags = vec!["-d", BUTTON_REQUEST];
            flags.extend(headers.iter().flat_map(|header| ["-H", header]));
            sidecar.curl(path, &flags).await.status
        };
        let json = "Content-Type: application/json; charset=utf-8";
        for other in ["", "text/plain", "text/plain; application/json", "application/grpc"] {
            assert_eq!(status(&[&format!("Content-Type: {other}")]).await, 415, "{other}");
        }
        for origin in ["https://shop.example", "null", "http://127.0.0.1:1"] {
            assert_eq!(status(&[json, &format!("Origin: {origin}")]).await, 403, "{origin}");
        }
        let rebound = [json, "Host: shop.example", "Origin: http://shop.example"];
        assert_eq!(status(&rebound).await, 403);
        assert_eq!(status(&[json, rebound[1], "Authorization: Bearer made-up"]).await, 403);
        assert_eq!(sidecar.curl(path, &["-X", "OPTIONS"]).await.status, 405);
        assert_eq!(sidecar.curl(path, &[]).await.status, 405);
    }
    assert_eq!(sidecar.totals("button").await.0, 0);
}

#[tokio::test]
#[ignore = "needs curl; run scripts/test"]
async fn a_token_or_a_unix_socket_allows_any_host() {
    let with_token = button_sidecar().file("--token-file", "token", "app-7c1f0e");
    for builder in [with_token, button_sidecar().unix()] {
        let headers = ["-H", "Host: bandit.example", "-H", "Authorization: Bearer app-7c1f0e"];
        let flags = [&headers[..], &["--json", BUTTON_REQUEST]].concat();
        builder.start().await.curl(CHOOSE, &flags).await.expect(200);
    }
}

#[tokio::test]
#[ignore = "needs curl; run scripts/test"]
async fn a_webhook_is_no_operator() {
    let sidecar = Sidecar::start().await;
    sidecar.ctl("create e --arms a").await.ok();
    let request = ["--json", r#"{"name": "e"}"#];
    for extra in ["X-Hook: 1", "Authorization: Bearer made-up"] {
        let refusal = sidecar.curl(DELETE, &[&request[..], &["-H", extra]].concat()).await;
        assert_contains(&refusal.expect(400).to_string(), DELIBERATE);
    }
    sidecar.choose("e").await;
    sidecar.curl(DELETE, &[&request[..], &["-H", DELIBERATE]].concat()).await.expect(200);
    sidecar.client().choose(choose_request("e")).await.unwrap_err();
}

#[tokio::test]
#[ignore = "needs curl; run scripts/test"]
async fn bad_json_is_refused_with_its_cause_in_little_memory() {
    let sidecar = button_sidecar().start().await;
    let list = |field: &str, item: &str, count| {
        format!(r#"{{"{field}": [{}]}}"#, vec![item; count].join(","))
    };
    for (path, body, cause) in [
        (CHOOSE, String::new(), "EOF"),
        (CHOOSE, r#"{"experiment": "button"} x"#.into(), "trailing characters"),
        (CHOOSE, r#"{"experiment": 1}"#.into(), "expected a string"),
        (CHOOSE, r#"{"experiment": "button", "unit": "ann"}"#.into(), "field name 'unit'"),
        (CHOOSE, format!(r#"{{"{}": 1}}"#, "x".repeat(4_000_000)), "field name 'xxx"),
        (CHOOSE, "[".repeat(4_000_000), "nested over 64 levels"),
        (FLAG, r#"{"context":"#.repeat(300_000), "nested over 64 levels"),
        (CHOOSE, list("eligibleArms", r#""""#, 1_300_000), "10000 for arms"),
        (CHOOSE_BATCH, list("requests", "{}", 1_300_000), "1000 for a batch"),
        (CHOOSE_BATCH, list("requests", r#"{"unitId":"a"}"#, 19_000), "the limit is 1000"),
        (CHOOSE, " ".repeat(50_000_000), "limit of 4 MiB"),
        (FLAG, " ".repeat(50_000_000), "limit of 4 MiB"),
    ] {
        fs::write(sidecar.path("body"), body).unwrap();
        let Reply { status, body } = sidecar.post(path, "@body").await;
        assert!(matches!(status, 400 | 429) && body.to_string().len() < 500, "{status} {cause}");
        assert_contains(&body.to_string(), cause);
    }

    let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
    packed.write_all(&vec![b' '; 200_000_000]).unwrap();
    fs::write(sidecar.path("body"), packed.finish().unwrap()).unwrap();
    let refusal = sidecar.curl(CHOOSE, &["--json", "@body", "-H", "Content-Encoding: gzip"]).await;
    assert_contains(&refusal.expect(429).to_string(), "limit of 4 MiB");

    let peak = sidecar.peak_megabytes();
    assert!(peak.is_none_or(|peak| peak < 100), "{peak:?} MB");
    sidecar.post(CHOOSE, BUTTON_REQUEST).await.expect(200);
}

/// Sends the head of a `Choose` whose body is to have this length.
async fn begin_request(sidecar: &Sidecar, length: usize) -> TcpStream {
    let mut stream = TcpStream::connect(&sidecar.address).await.unwrap();
    let head = format!(
        "POST {CHOOSE} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n\
         Content-Length: {length}\r\nConnection: close\r\n\r\n"
    );
    stream.write_all(head.as_bytes()).await.unwrap();
    stream
}

async fn response(mut stream: TcpStream) -> String {
    let mut response = String::new();
    stream.read_to_string(&mut response).await.unwrap();
    response
}

#[tokio::test]
async fn a_client_that_sends_all_before_it_reads_still_learns_the_limit() {
    let sidecar = Sidecar::start().await;
    let mut stream = begin_request(&sidecar, 16 << 20).await;
    stream.write_all(&vec![b' '; 16 << 20]).await.unwrap();
    assert_contains(&response(stream).await, "limit of 4 MiB");
}

#[tokio::test]
async fn a_request_that_stalls_is_cut_off() {
    let sidecar = Sidecar::start().await;
    assert_eq!(response(begin_request(&sidecar, 100).await).await, "");
    let stalled = r#"banditd_connections_dropped_total{reason="stalled"}"#;
    eventually(stalled, async || sidecar.metric(stalled).await == Some(1.0)).await;
}

#[tokio::test]
async fn a_request_in_flight_is_answered_during_the_drain() {
    let mut sidecar = button_sidecar().start().await;
    let mut stream = begin_request(&sidecar, BUTTON_REQUEST.len()).await;
    let begun = r#"banditd_calls_total{method="Choose"}"#;
    eventually(begun, async || sidecar.metric(begun).await == Some(1.0)).await;
    sidecar.process.signal(Signal::TERM);
    sidecar.wait_for_log("draining").await;
    stream.write_all(BUTTON_REQUEST.as_bytes()).await.unwrap();
    assert_contains(&response(stream).await, "200 OK");
}
