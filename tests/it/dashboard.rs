//! `banditctl ui`: who may reach it. What it shows and does is tested in `tests/browser`.

use std::fs;
use std::process::Command;

use crate::harness::*;

async fn dashboard(sidecar: &Sidecar, flags: &str) -> (Process, String) {
    let port = free_port();
    let line = format!("ui --listen 127.0.0.1:{port} {flags}");
    let process =
        Process::spawn(sidecar.banditctl().args(line.split_whitespace()), &sidecar.path("ui.log"));
    eventually("the dashboard is ready", async || process.log().contains("is at")).await;
    (process, format!("localhost:{port}"))
}

/// The response, with its head.
async fn fetch(sidecar: &Sidecar, url: &str, flags: &[&str]) -> String {
    let mut curl = Command::new("curl");
    curl.current_dir(sidecar.path("")).args(["--silent", "--include", "--noproxy", "*", url]);
    run(curl.args(flags)).await.ok()
}

async fn with_operator() -> Sidecar {
    Sidecar::builder().file("--admin-token-file", "admin", "t0ken ann admin").start().await
}

#[tokio::test]
#[ignore = "needs Chromium and Node; run scripts/test"]
async fn its_pages_pass_their_tests_in_chromium() {
    let mut node = Command::new("node");
    node.current_dir(repository("tests/browser")).args(["--test", "dashboard.test.js"]);
    run(node.env("BANDITD", BANDITD).env("BANDITCTL", env!("CARGO_BIN_EXE_banditctl"))).await.ok();
}

#[tokio::test]
#[ignore = "needs curl; run scripts/test"]
async fn another_site_can_neither_read_it_nor_post_to_it() {
    let sidecar = Sidecar::builder().experiments(BUTTON).start().await;
    let (_process, host) = dashboard(&sidecar, "").await;
    let page = fetch(&sidecar, &host, &[]).await;
    assert_contains(&page, "button");
    assert_contains(&page, "frame-ancestors 'none'");

    let pin = format!("{host}/experiment/change?name=button&action=ship&arm=red&step=apply");
    for header in [
        "Host: shop.example",
        "Origin: http://localhost:1",
        "Origin: null",
        "Sec-Fetch-Site: same-site",
    ] {
        assert_contains(&fetch(&sidecar, &host, &["-H", header]).await, "403 Forbidden");
        assert_contains(&fetch(&sidecar, &pin, &["-H", header, "-d", ""]).await, "403 Forbidden");
    }
    // Another site may link to a page, and a link changes nothing.
    let link = ["-H", "Sec-Fetch-Site: cross-site", "-H", "Sec-Fetch-Dest: document"];
    assert_contains(&fetch(&sidecar, &pin, &link).await, "Ship red?");
    assert_eq!(sidecar.inspect("button").await.pin, None);
}

#[tokio::test]
async fn beyond_loopback_it_needs_tls_and_tokens() {
    let sidecar = Sidecar::start().await;
    assert_contains(&sidecar.ctl("ui --listen 0.0.0.0:0").await.failed(2), "needs TLS");
    assert_contains(&sidecar.ctl("demo --listen 0.0.0.0:0").await.failed(2), "only on loopback");
    let behind = "ui --listen 127.0.0.1:0 --behind-proxy";
    assert_contains(
        &sidecar.ctl(&format!("{behind} http://a.example")).await.failed(2),
        "https://",
    );
    let open = sidecar.ctl(&format!("{behind} https://a.example")).await.failed(1);
    assert_contains(&open, "--admin-token-file");
}

#[tokio::test]
#[ignore = "needs curl; run scripts/test"]
async fn behind_a_proxy_it_takes_posts_from_that_address_and_stays_shut_without_tokens() {
    let mut sidecar = Sidecar::builder().unix().experiments(BUTTON).start().await;
    sidecar.terminate().await;
    let (_process, host) = dashboard(&sidecar, "--behind-proxy https://Bandit.example:443/").await;
    sidecar.restart().await;
    assert_contains(&fetch(&sidecar, &host, &[]).await, "people must sign in");

    let sidecar = with_operator().await;
    let flags = "--behind-proxy https://Bandit.example:443/ --token-file admin";
    let (_process, host) = dashboard(&sidecar, flags).await;
    assert_contains(&fetch(&sidecar, &host, &[]).await, "401 Unauthorized");
    let sign_in = async |origin| {
        fetch(&sidecar, &format!("{host}/sign-in"), &["-d", "token=t0ken", "-H", origin]).await
    };
    assert_contains(&sign_in("Origin: https://bandit.example").await, "; Secure");
    assert_contains(&sign_in("Origin: https://shop.example").await, "403 Forbidden");
}

#[tokio::test]
#[ignore = "needs curl; run scripts/test"]
async fn it_serves_tls() {
    let sidecar = with_operator().await;
    let pair = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    fs::write(sidecar.path("cert"), pair.cert.pem()).unwrap();
    fs::write(sidecar.path("key"), pair.signing_key.serialize_pem()).unwrap();
    let (_process, host) = dashboard(&sidecar, "--tls-cert-file cert --tls-key-file key").await;
    let origin = format!("Origin: https://{host}");
    let flags =
        ["--cacert", "cert", "--cookie-jar", "jar", "-L", "-d", "token=t0ken", "-H", &origin];
    let page = fetch(&sidecar, &format!("https://{host}/sign-in"), &flags).await;
    assert_contains(&page, "No experiments yet");
}
