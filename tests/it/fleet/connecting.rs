//! Each way to reach a server works, or `status` and the log name the cause and the cure.

use std::fs;
use std::process::Command;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use tempfile::TempDir;

use super::servers::Valkey;
use super::setups::assert_shared;
use super::*;

/// A CA, and one certificate for `localhost` that servers and clients both show.
struct Pki(TempDir);

impl Pki {
    fn new() -> Pki {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(rcgen::DnType::CommonName, "the CA");
        let ca = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let (key, folder) = (KeyPair::generate().unwrap(), TempDir::new().unwrap());
        let cert =
            CertificateParams::new(["localhost".into()]).unwrap().signed_by(&key, &ca).unwrap();
        for (name, pem) in [("ca", ca.pem()), ("cert", cert.pem()), ("key", key.serialize_pem())] {
            fs::write(folder.path().join(name), pem).unwrap();
        }
        Pki(folder)
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    /// It wants a client certificate. Returns its port for TLS too.
    async fn server(&self, more: &str) -> (Valkey, u16) {
        let ([ca, cert, key], port) = (["ca", "cert", "key"].map(|it| self.path(it)), free_port());
        let line = format!(
            "--tls-port {port} --tls-ca-cert-file {ca} --tls-cert-file {cert} --tls-key-file {key} {more}"
        );
        (Valkey::start(&Vec::from_iter(line.split_whitespace())).await, port)
    }

    fn pod(&self, port: u16) -> Builder {
        let copy = |name| fs::read(self.path(name)).unwrap();
        pod(&format!("rediss://localhost:{port}"))
            .file("--valkey-ca-file", "ca", copy("ca"))
            .file("--valkey-cert-file", "cert", copy("cert"))
            .file("--valkey-key-file", "key", copy("key"))
    }
}

async fn assert_told(pod: &Sidecar, advice: &str) {
    let says = async || fleet_status(pod).await.error.is_some_and(|it| it.contains(advice));
    eventually(&format!("status says {advice:?}"), says).await;
    assert_contains(&pod.log(), advice);
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn a_missing_client_certificate_is_named_and_new_ones_are_in_force_without_a_restart() {
    let (old, new) = (Pki::new(), Pki::new());
    let (valkey, port) = old.server("").await;
    let without =
        pod(&format!("rediss://localhost:{port}")).args(["--valkey-ca-file", &old.path("ca")]);
    assert_told(&without.start().await, "give --valkey-cert-file").await;

    let member = old.pod(port).experiments(BUTTON).start().await;
    until_connected(&member, true).await;
    let [ca, cert, key] = ["ca", "cert", "key"].map(|it| new.path(it));
    valkey
        .cli(&format!("CONFIG SET tls-ca-cert-file {ca} tls-cert-file {cert} tls-key-file {key}"))
        .await;
    valkey.cli("CLIENT KILL TYPE normal").await;
    member.train("button", "red", 1, 1).await;
    assert_told(&member, "as --valkey-ca-file").await;
    fs::copy(ca, member.path("ca")).unwrap();
    assert_told(&member, "it refuses the certificate").await;
    fs::copy(cert, member.path("cert")).and_then(|_| fs::copy(key, member.path("key"))).unwrap();
    assert_totals(&[member], "button", (1, 1.0)).await;
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn a_cluster_under_tls_is_followed_to_an_address_that_its_certificate_lacks() {
    let (pki, bus) = (Pki::new(), free_port());
    let flags = |bus| format!("--cluster-enabled yes --tls-cluster yes --cluster-port {bus}");
    let ((seed, seed_port), (owner, port)) =
        (pki.server(&flags(free_port())).await, pki.server(&flags(bus)).await);
    owner.cli("CLUSTER ADDSLOTSRANGE 0 16383").await;
    seed.cli(&format!("CLUSTER MEET 127.0.0.1 {port} {bus}")).await;
    for node in [&seed, &owner] {
        eventually("the cluster forms", async || {
            node.cli("CLUSTER INFO").await.contains("state:ok")
        })
        .await;
    }
    assert_contains(&seed.cli("GET key").await, "127.0.0.1");
    assert_shared(pki.pod(seed_port), pki.pod(port)).await;
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn sentinel_leads_to_the_primary_before_and_after_a_failover() {
    let mut primary = Valkey::start(&[]).await;
    let replica = Valkey::start(&["--replicaof", "127.0.0.1", &primary.port.to_string()]).await;
    eventually("the replica follows", async || {
        replica.cli("INFO").await.contains("link_status:up")
    })
    .await;
    let (folder, port) = (TempDir::new().unwrap(), free_port());
    let watch = format!(
        "sentinel monitor main 127.0.0.1 {} 1\nsentinel down-after-milliseconds main 2000",
        primary.port
    );
    fs::write(folder.path().join("conf"), format!("bind 127.0.0.1\nport {port}\n{watch}")).unwrap();
    let mut command = Command::new("valkey-server");
    let sentinel = Process::spawn(
        command.args(["conf", "--sentinel"]).current_dir(&folder),
        &folder.path().join("log"),
    );
    eventually("the Sentinel knows the replica", async || sentinel.log().contains("+slave")).await;

    let url = format!("redis://127.0.0.1:{},127.0.0.1:{port}", free_port());
    let member = |name| pod(&url).args(["--valkey-sentinel", name]);
    let pods = assert_shared(member("main"), member("main")).await;
    assert_told(&member("mian").start().await, "correct --valkey-sentinel").await;
    primary.process.stop(Signal::KILL).await;
    pods[0].train("button", "red", 1, 1).await;
    assert_totals(&pods, "button", (2, 2.0)).await;
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn a_password_needs_no_colon_and_a_missing_or_wrong_one_is_named() {
    let valkey = Valkey::start(&["--requirepass", "hunter2"]).await;
    let with_login = |login| pod(&valkey.url().replace("//", login));
    assert_shared(with_login("//hunter2@"), with_login("//default:hunter2@")).await;
    assert_told(&with_login("//").start().await, "--valkey-password-file").await;
    let wrong = with_login("//hunter3@").start().await;
    assert_told(&wrong, "correct the user").await;
    assert!(!wrong.log().contains("hunter"));
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn the_manuals_acl_is_enough_and_a_narrower_one_is_named() {
    let mut valkey = Valkey::start(&[]).await;
    let manual = fs::read_to_string(repository("docs/fleet.md")).unwrap();
    let acl = &manual[manual.find("ACL SETUSER").unwrap()..];
    let acl = Vec::from_iter(acl.split_once("```").unwrap().0.split_whitespace()).join(" ");
    assert_eq!(valkey.cli(&acl).await.trim(), "OK");
    let member = || pod(&valkey.url().replace("//", "//banditd:PASSWORD@"));
    let pods = assert_shared(member(), member()).await;
    // A restore uses most of the commands that nothing else does.
    valkey.restart().await;
    valkey.cli(&acl).await;
    pods[0].train("button", "red", 1, 1).await;
    assert_totals(&pods, "button", (2, 2.0)).await;
    assert!(!valkey.cli("ACL LOG").await.contains("command"));

    valkey.cli("ACL SETUSER banditd -append").await;
    pods[0].choose("button").await;
    assert_told(&pods[0], "ACL is too narrow").await;
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn a_server_that_may_evict_any_key_is_used_with_a_warning() {
    let valkey = Valkey::start(&["--maxmemory-policy", "allkeys-lru"]).await;
    let [member] = pods(&valkey.url(), BUTTON).await;
    for said in [member.log(), member.ctl("status").await.stdout] {
        assert!(said.contains("allkeys-lru") && said.contains("noeviction"), "{said}");
    }
}
