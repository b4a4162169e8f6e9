//! The servers that a fleet may be given, and the pods that must not join it.

use banditd::proto::ReportOutcome::{Counted, Duplicate};

use super::servers::Valkey;
use super::*;

/// Touches every kind of key.
pub async fn assert_shared(one: Builder, two: Builder) -> [Sidecar; 2] {
    let file = format!("{BUTTON}[experiments.shop]\narms = ['a']\nreward = 'revenue'");
    let pods = [one.experiments(&file).start().await, two.experiments(&file).start().await];
    assert_totals(&pods, "button", (0, 0.0)).await;
    let id = pods[0].choose("button").await.id;
    assert_eq!(
        [pods[1].report(&id, 1.0).await, pods[0].report(&id, 1.0).await],
        [Counted, Duplicate]
    );
    pods[0].choose_for("shop", "ann").await;
    assert_totals(&pods, "shop", (1, 0.0)).await;
    assert_eq!(pods[1].report_for("shop", "ann", 2.5, "order").await, Counted);
    assert_totals(&pods, "shop", (1, 2.5)).await;
    pods
}

#[tokio::test]
#[ignore = "needs Redis 7; run scripts/test"]
async fn redis_7_serves_too() {
    let redis = Valkey::start_program("redis7-server", &[]).await;
    assert_shared(pod(&redis.url()), pod(&redis.url())).await;
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn a_cluster_serves_through_any_node_and_outlives_the_one_in_the_url() {
    let mut nodes = Vec::new();
    for _ in 0..2 {
        let bus = free_port().to_string();
        let args = [
            "--cluster-enabled",
            "yes",
            "--cluster-port",
            &bus,
            "--cluster-require-full-coverage",
            "no",
        ];
        nodes.push((Valkey::start(&args).await, bus));
    }
    let [(mut seed, _), (owner, bus)] = nodes.try_into().ok().unwrap();
    owner.cli("CLUSTER ADDSLOTSRANGE 0 16383").await;
    seed.cli(&format!("CLUSTER MEET 127.0.0.1 {} {bus}", owner.port)).await;
    for node in [&seed, &owner] {
        eventually("the cluster forms", async || {
            node.cli("CLUSTER INFO").await.contains("state:ok")
        })
        .await;
    }
    let pods = assert_shared(pod(&seed.url()), pod(&owner.url())).await;

    seed.process.stop(Signal::KILL).await;
    owner.cli("CLIENT KILL TYPE normal").await;
    pods[0].train("button", "red", 1, 1).await;
    assert_totals(&pods, "button", (2, 2.0)).await;
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn tls_and_a_password_work_and_the_password_is_never_shown() {
    let folder = tempfile::TempDir::new().unwrap();
    let identity = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    let [cert, key] =
        [("cert", identity.cert.pem()), ("key", identity.signing_key.serialize_pem())].map(
            |(name, pem)| {
                std::fs::write(folder.path().join(name), pem).unwrap();
                folder.path().join(name).display().to_string()
            },
        );
    let port = free_port().to_string();
    let tls = [
        "--tls-port",
        &port,
        "--tls-cert-file",
        &cert,
        "--tls-key-file",
        &key,
        "--tls-auth-clients",
        "no",
    ];
    let _valkey = Valkey::start(&[&tls[..], &["--requirepass", "hunter2"]].concat()).await;

    let with_login = |login: &str| {
        pod(&format!("rediss://{login}localhost:{port}")).args(["--valkey-ca-file", &cert])
    };
    let from_file = with_login("").file("--valkey-password-file", "password", "hunter2\n");
    let [right, _] = assert_shared(with_login(":hunter2@"), from_file).await;
    let wrong = with_login(":hunter3@").start().await;
    until_connected(&wrong, false).await;
    for pod in [right, wrong] {
        let said = pod.log() + &pod.ctl("status").await.stdout + &pod.metrics().await;
        assert!(!said.contains("hunter"), "{said}");
    }
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn a_new_password_is_in_force_without_a_restart() {
    let valkey = Valkey::start(&[]).await;
    valkey.cli("ACL SETUSER pod on >first ~* +@all").await;
    let url = valkey.url().replace("//", "//pod@");
    let member = pod(&url).file("--valkey-password-file", "password", "first");
    let member = member.experiments(BUTTON).start().await;
    valkey.cli("ACL SETUSER pod resetpass >second").await;
    valkey.cli("CLIENT KILL USER pod").await;
    member.train("button", "red", 1, 1).await;
    member.wait_for_log("assword").await;
    std::fs::write(member.path("password"), "second").unwrap();
    assert_totals(&[member], "button", (1, 1.0)).await;
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn prefixes_keep_fleets_apart() {
    let valkey = Valkey::start(&[]).await;
    for prefix in ["one", "two"] {
        let member = || pod(&valkey.url()).args(["--valkey-prefix", prefix]);
        assert_shared(member(), member()).await;
    }
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn a_pod_with_the_wrong_secret_or_a_past_of_its_own_is_told_so() {
    let valkey = Valkey::start(&[]).await;
    let _fleet: [_; 1] = pods(&valkey.url(), BUTTON).await;
    let stranger = pod(&valkey.url());
    std::fs::write(stranger.path("secret"), "the secret of some other fleet").unwrap();
    assert_contains(&stranger.refusal().await, "none of the secrets");

    let mut loner = Sidecar::builder().experiments(BUTTON).start().await;
    loner.train("button", "red", 1, 1).await;
    loner.terminate().await;
    let joining =
        loner.builder.args(["--valkey", &valkey.url()]).file("--secret-file", "secret", SECRET);
    assert_contains(&joining.refusal().await, "from its time alone");
}
