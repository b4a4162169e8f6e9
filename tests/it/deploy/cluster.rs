//! A real Kubernetes API server on loopback. It validates and stores objects, and runs none.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::*;

pub struct Cluster {
    _api_server: Process,
    _etcd: Process,
    folder: TempDir,
}

impl Cluster {
    /// Its default namespace is held to the restricted Pod Security level.
    pub async fn start() -> Cluster {
        let folder = TempDir::new().unwrap();
        let path = |name| folder.path().join(name);
        let spawn = |program: &str, flags: String| {
            let mut command = Command::new(program);
            command.args(flags.split_whitespace()).current_dir(&folder);
            Process::spawn(&mut command, &folder.path().join(format!("{program}.log")))
        };
        let [etcd, peer] = [(); 2].map(|()| format!("http://127.0.0.1:{}", free_port()));
        let port = free_port();
        let key = rcgen::KeyPair::generate().unwrap();
        fs::write(path("accounts.key"), key.serialize_pem() + &key.public_key_pem()).unwrap();
        fs::write(path("tokens.csv"), "token,admin,1,system:masters\n").unwrap();
        fs::write(path("kubeconfig"), kubeconfig(port).to_string()).unwrap();

        let etcd_flags = format!(
            "--data-dir etcd --listen-client-urls {etcd} --advertise-client-urls {etcd} \
             --listen-peer-urls {peer} --initial-advertise-peer-urls {peer} \
             --initial-cluster default={peer}"
        );
        let api_flags = format!(
            "--etcd-servers {etcd} --bind-address 127.0.0.1 --secure-port {port} --cert-dir certs \
             --advertise-address 127.0.0.1 --endpoint-reconciler-type none \
             --token-auth-file tokens.csv --service-account-issuer test \
             --service-account-key-file accounts.key --service-account-signing-key-file accounts.key"
        );
        let (_etcd, _api_server) = (spawn("etcd", etcd_flags), spawn("kube-apiserver", api_flags));
        let cluster = Cluster { _api_server, _etcd, folder };

        let started = async || cluster._api_server.log().contains("Serving securely");
        eventually("the API server listens", started).await;
        let level = "pod-security.kubernetes.io";
        let label =
            format!("label namespace default {level}/enforce=restricted {level}/warn=restricted");
        eventually("the API server is ready", async || {
            cluster.kubectl(&label).await.code == Some(0)
        })
        .await;
        cluster
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub async fn kubectl(&self, line: &str) -> Output {
        self.run("kubectl", line).await
    }

    pub async fn helm(&self, line: &str) -> Output {
        self.run("helm", line).await
    }

    /// What the server would store for this file. A Pod Security warning is an error.
    pub async fn dry_run(&self, file: &str) -> Output {
        let strictly = "--dry-run=server --validate=strict --warnings-as-errors";
        self.kubectl(&format!("apply {strictly} -o json -f {file}")).await
    }

    /// Nothing of the developer's environment gets through, so no other cluster can be reached.
    async fn run(&self, program: &str, line: &str) -> Output {
        let mut command = Command::new(program);
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        command.env("HOME", self.path("")).env("KUBECONFIG", self.path("kubeconfig"));
        run(command.args(line.split_whitespace()).current_dir(&self.folder)).await
    }
}

fn kubeconfig(port: u16) -> Value {
    let server = format!("https://127.0.0.1:{port}");
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "c", "cluster": {"server": server, "certificate-authority": "certs/apiserver.crt"}}],
        "users": [{"name": "u", "user": {"token": "token"}}],
        "contexts": [{"name": "test", "context": {"cluster": "c", "user": "u"}}],
        "current-context": "test",
    })
}
