//! Exit codes, help, connections, and an application's calls by hand.

use std::process::Stdio;

use super::*;

#[tokio::test]
async fn the_exit_code_tells_the_kind_of_failure() {
    let sidecar = created("e --arms a,b").await;
    assert_contains(&sidecar.ctl("create e --arms a").await.failed(1), "\"e\"");
    sidecar.ctl("update e").await.failed(2);
    sidecar.ctl("list --addr 50051").await.failed(2);
    assert_contains(&run(banditctl().arg("list")).await.failed(3), "cannot reach banditd at unix:");
    for line in ["inspect f", "choose f", "pin f a", "export f", "delete f -y"] {
        assert_contains(&sidecar.ctl(line).await.failed(4), "\"f\"");
    }
}

#[tokio::test]
async fn a_frozen_sidecar_is_unreachable() {
    let mut sidecar = Sidecar::start().await;
    sidecar.process.signal(Signal::STOP);
    sidecar.ctl("status --timeout 200ms").await.failed(3);
}

#[tokio::test]
async fn a_closed_pipe_is_no_failure() {
    let sidecar = created("e --arms a,b").await;
    let mut watch = sidecar
        .banditctl()
        .args(["inspect", "e", "--watch"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    drop(watch.stdout.take());
    assert!(wait_for("it exits", async || watch.try_wait().unwrap()).await.success());
}

#[tokio::test]
async fn every_command_has_an_example() {
    let help = run(banditctl().arg("--help")).await.ok();
    let listed =
        help.split("Commands:\n").nth(1).unwrap().lines().take_while(|line| !line.is_empty());
    let commands = listed
        .filter(|line| !line.starts_with("   "))
        .filter_map(|line| line.split_whitespace().next());
    for command in commands.filter(|command| *command != "help") {
        let help = run(banditctl().args([command, "--help"])).await.ok();
        assert_contains(help.split_once("Example").unwrap().1, &format!("banditctl {command}"));
    }
    assert_contains(&run(banditctl().args(["completions", "bash"])).await.ok(), "warm-start");
}

#[tokio::test]
async fn validate_needs_no_server_and_names_the_line() {
    let folder = tempfile::tempdir().unwrap();
    let validate = async |text: String| {
        fs::write(folder.path().join("e.toml"), text).unwrap();
        run(banditctl().current_dir(&folder).args(["validate", "e.toml"])).await
    };
    assert_contains(&validate(BUTTON.into()).await.ok(), "button");
    assert_contains(&validate(format!("{BUTTON}polcy = 'ucb'")).await.failed(1), "e.toml: line 3");
}

#[tokio::test]
async fn an_operator_can_play_the_application() {
    let sidecar = created("e --arms a,b,c --reward revenue --payload a=\u{1b}[2J").await;
    let ranking = sidecar.ctl("choose e --top-k 2 -o json").await.json();
    let id = ranking["decisions"][1]["id"].as_str().unwrap();
    assert_contains(&sidecar.ctl("choose e --unit u --eligible a").await.ok(), r"\u{1b}[2J");
    for (line, outcome) in [
        (&*format!("{id} 2.5"), "counted"),
        (&*format!("{id} 2.5"), "duplicate"),
        ("e 5 --unit u --event-id 1", "counted"),
        ("e 500 --unit u --event-id 2", "counted"),
        ("e 5 --unit stranger", "unknown-unit"),
    ] {
        assert_eq!(sidecar.ctl(&format!("report {line} -o json")).await.json()["outcome"], outcome);
    }
    assert_contains(&sidecar.ctl(&format!("report {id} -1")).await.failed(1), "0 or more");
    assert_eq!(sidecar.totals("e").await, (3, 507.5));
}

#[tokio::test]
async fn it_speaks_tls_with_a_token() {
    let issued = rcgen::generate_simple_self_signed(["banditd.test".into()]).unwrap();
    let builder = Sidecar::builder()
        .file("--tls-cert-file", "cert.pem", issued.cert.pem())
        .file("--tls-key-file", "key.pem", issued.signing_key.serialize_pem())
        .file("--admin-token-file", "token", "open-sesame\r\n");
    let sidecar = builder.start().await;
    let tls = "status --ca-file cert.pem --tls-name banditd.test";
    assert_contains(&sidecar.ctl(&format!("{tls} --token-file token")).await.ok(), "0 experiments");
    assert_contains(&sidecar.ctl(tls).await.failed(1), "--token-file");
    assert_contains(&sidecar.ctl("status --ca-file cert.pem").await.failed(3), "certificate");
    assert_contains(&sidecar.ctl("status").await.failed(3), "TLS");
}
