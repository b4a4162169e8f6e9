//! Starting and stopping: flags, logs, listeners and the drain.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use banditd::proto::ReportOutcome;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::task::JoinSet;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;

use crate::harness::*;

#[tokio::test]
async fn sigterm_under_load_loses_no_acknowledged_report() {
    let mut sidecar = Sidecar::builder().experiments(BUTTON).start().await;
    let progress = Arc::new(AtomicUsize::new(0));
    let mut callers = JoinSet::new();
    for _ in 0..32 {
        let (mut client, progress) = (sidecar.client(), progress.clone());
        callers.spawn(async move {
            let mut acknowledged = Vec::new();
            while let Ok(chosen) = client.choose(choose_request("button")).await {
                let id = chosen.into_inner().decision.unwrap().id;
                let Ok(reported) = client.report(report_request(&id, 1.0)).await else { break };
                assert_eq!(reported.get_ref().outcome(), ReportOutcome::Counted);
                acknowledged.push(id);
                progress.fetch_add(1, Relaxed);
            }
            acknowledged
        });
    }
    eventually("the load is running", async || progress.load(Relaxed) > 500).await;
    assert_eq!(sidecar.terminate().await.code(), Some(0));
    let acknowledged = callers.join_all().await.concat();

    sidecar.restart().await;
    let (decisions, rewards) = sidecar.totals("button").await;
    assert!(rewards >= acknowledged.len() as f64 && decisions as f64 >= rewards);
    for id in &acknowledged {
        assert_eq!(sidecar.report(id, 1.0).await, ReportOutcome::Duplicate);
    }
}

#[tokio::test]
async fn a_health_watch_is_told_of_the_drain_and_does_not_hold_it_up() {
    let mut sidecar = Sidecar::start().await;
    let mut health = HealthClient::new(sidecar.channel());
    let mut watch = health.watch(HealthCheckRequest::default()).await.unwrap().into_inner();
    assert_eq!(watch.message().await.unwrap().unwrap().status(), ServingStatus::Serving);

    assert_eq!(sidecar.terminate().await.code(), Some(0));
    assert_eq!(watch.message().await.unwrap().unwrap().status(), ServingStatus::NotServing);
    assert_eq!(watch.message().await.unwrap(), None);
}

#[tokio::test]
async fn it_serves_whatever_the_log_level() {
    let folder = tempfile::TempDir::new().unwrap();
    let mut command = banditd();
    command.current_dir(&folder).args(["--listen", "unix:socket", "--log-level", "error"]);
    let _process = Process::spawn(&mut command, &folder.path().join("log"));
    eventually("it answers", async || {
        let mut list = banditctl();
        run(list.current_dir(&folder).args(["--addr", "unix:socket", "list"])).await.code == Some(0)
    })
    .await;
}

#[tokio::test]
async fn a_client_that_never_leaves_does_not_stop_the_exit() {
    let mut sidecar = Sidecar::start().await;
    let mut silent = tokio::net::TcpStream::connect(&sidecar.address).await.unwrap();
    // It opens HTTP/2, reads the start of the server's settings, and then answers nothing.
    silent.write_all(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").await.unwrap();
    silent.read_u8().await.unwrap();
    assert_eq!(sidecar.process.stop(Signal::INT).await.code(), Some(0));
    assert_contains(&sidecar.log(), "closing the connections that are still open");
}

#[tokio::test]
async fn any_user_may_connect_to_the_socket_and_a_stale_one_is_replaced() {
    let mut sidecar = Sidecar::builder().unix().experiments(BUTTON).start().await;
    let socket = sidecar.path("banditd.sock");
    assert_eq!(fs::metadata(&socket).unwrap().permissions().mode() & 0o777, 0o666);

    sidecar.kill().await;
    assert!(socket.exists());
    sidecar.restart().await;
    sidecar.choose("button").await;
    sidecar.terminate().await;
    assert!(!socket.exists());
}

#[tokio::test]
async fn an_address_in_use_is_refused_and_left_to_its_owner() {
    for first in [Sidecar::builder(), Sidecar::builder().unix()] {
        let first = first.experiments(BUTTON).start().await;
        let refusal = Sidecar::builder().args(["--listen", &first.address]).refusal().await;
        assert_contains(&refusal, &format!("cannot listen on {}", first.address));
        first.choose("button").await;
    }
}

#[tokio::test]
async fn a_file_at_the_sockets_path_is_not_removed() {
    let builder = Sidecar::builder().unix();
    fs::write(builder.path("banditd.sock"), "notes").unwrap();
    assert_contains(&builder.refusal().await, "not a socket");
    assert_eq!(fs::read_to_string(builder.path("banditd.sock")).unwrap(), "notes");
}

#[tokio::test]
async fn variables_set_several_listeners_threads_and_json_logs() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("e.toml"), BUTTON).unwrap();
    let mut command = banditd();
    command.current_dir(&folder).envs([
        ("BANDITD_LISTEN", format!("127.0.0.1:0,unix:{}/a.sock", folder.path().display())),
        ("BANDITD_EXPERIMENTS", "e.toml".into()),
        ("BANDITD_THREADS", "2".into()),
        ("BANDITD_LOG_FORMAT", "json".into()),
    ]);
    let process = Process::spawn(&mut command, &folder.path().join("log"));
    let mut process = until_ready(process).await.unwrap();

    let log = process.log();
    let lines = log.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let addresses: Vec<_> =
        lines.filter_map(|line| Some(line["address"].as_str()?.to_owned())).collect();
    assert_eq!(addresses.len(), 2);
    for address in addresses {
        run(banditctl().args(["--addr", &address, "choose", "button"])).await.ok();
    }
    assert!(folder.path().join("banditd-data").is_dir());
    assert_eq!(process.stop(Signal::TERM).await.code(), Some(0));
}

#[tokio::test]
async fn help_and_usage_errors_never_show_a_password() {
    let url = "redis://user:hun@ter2@127.0.0.1:1";
    let help = run(banditd().env("BANDITD_VALKEY", url).arg("--help")).await.ok();
    assert!(help.contains("BANDITD_VALKEY") && !help.contains("ter2"), "{help}");

    for args in [&[url][..], &["--listen", url], &["--threads", url], &["--valkey", url]] {
        let error = run(banditd().args(args)).await.failed(2);
        assert!(!error.contains("hun") && !error.contains("ter2"), "{error}");
    }
}
