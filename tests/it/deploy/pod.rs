//! Does a kubelet's work for a rendered sidecar: lays out its volumes in a folder, starts the real
//! binary with its arguments and environment, and calls its probes.

use std::fs;
use std::process::Command;

use base64::prelude::*;
use serde_json::Value;
use tempfile::TempDir;

use crate::harness::*;

/// The elements of a list that may be absent.
fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

pub fn find<'a>(objects: &'a [Value], kind: &str, name: &str) -> &'a Value {
    let found = objects.iter().find(|o| o["kind"] == kind && o["metadata"]["name"] == name);
    found.unwrap_or_else(|| panic!("there is no {kind} named {name}"))
}

/// One container of a workload, moved into a folder and onto loopback.
pub struct Container {
    spec: Value,
    objects: Vec<Value>,
    root: TempDir,
    /// Stands in for the Service `shop-valkey`.
    valkey_port: u16,
}

impl Container {
    /// `place` is where the container is in the pod's spec, such as `/initContainers/0`.
    pub fn new(objects: &[Value], workload: &Value, place: &str, valkey_port: u16) -> Container {
        let pod = &workload["spec"]["template"]["spec"];
        let (spec, root) = (pod.pointer(place).unwrap().clone(), TempDir::new().unwrap());
        let container = Container { spec, objects: objects.into(), root, valkey_port };
        for mount in each(&container.spec["volumeMounts"]) {
            let folder = container.moved(text(&mount["mountPath"]));
            fs::create_dir_all(&folder).unwrap();
            for volume in each(&pod["volumes"]).filter(|volume| volume["name"] == mount["name"]) {
                let sources = each(&volume["projected"]["sources"]).chain([volume]);
                for (name, content) in sources.flat_map(|source| container.files(source)) {
                    fs::write(format!("{folder}/{name}"), content).unwrap();
                }
            }
        }
        container
    }

    /// The names and contents of the files that a volume's source gives.
    fn files(&self, source: &Value) -> Vec<(String, String)> {
        let (kind, source) = match (source.get("configMap"), source.get("secret")) {
            (Some(source), _) => ("ConfigMap", source),
            (_, Some(source)) => ("Secret", source),
            _ => return Vec::new(),
        };
        let name = text(source.get("secretName").unwrap_or(&source["name"]));
        let file = |path: &str, key: &str| (path.to_owned(), self.value(kind, name, key));
        match source.get("items") {
            Some(items) => {
                each(items).map(|item| file(text(&item["path"]), text(&item["key"]))).collect()
            }
            None => {
                let data = find(&self.objects, kind, name)["data"].as_object().unwrap();
                data.keys().map(|key| file(key, key)).collect()
            }
        }
    }

    fn value(&self, kind: &str, name: &str, key: &str) -> String {
        let value = text(&find(&self.objects, kind, name)["data"][key]);
        match kind {
            "Secret" => String::from_utf8(BASE64_STANDARD.decode(value).unwrap()).unwrap(),
            _ => value.into(),
        }
    }

    /// Moves a path under the root, and an address to loopback.
    fn moved(&self, value: &str) -> String {
        if let Some((flag, value)) = value.split_once('=') {
            return format!("{flag}={}", self.moved(value));
        }
        match value.split_once(':') {
            Some(("unix", path)) => format!("unix:{}", self.moved(path)),
            Some(("redis", "//shop-valkey:6379")) => {
                format!("redis://127.0.0.1:{}", self.valkey_port)
            }
            Some(("127.0.0.1" | "0.0.0.0", _)) => "127.0.0.1:0".into(),
            Some(("https", _)) => value.into(),
            Some(_) => panic!("{value} has no stand-in on loopback"),
            None if value.starts_with('/') => format!("{}{value}", self.root.path().display()),
            None => value.into(),
        }
    }

    fn environment(&self) -> Vec<(&str, String)> {
        let value = |variable: &Value| match variable.pointer("/valueFrom/secretKeyRef") {
            Some(from) => self.value("Secret", text(&from["name"]), text(&from["key"])),
            // The only other reference is to the pod's name.
            None => self.moved(variable["value"].as_str().unwrap_or("pod-0")),
        };
        each(&self.spec["env"]).map(|variable| (text(&variable["name"]), value(variable))).collect()
    }

    pub fn spawn(&self, command: &mut Command) -> Process {
        let environment = self.environment();
        let args = each(&self.spec["args"]).map(text).map(|arg| {
            let variable = environment.iter().find(|(name, _)| arg == format!("$({name})"));
            variable.map_or_else(|| self.moved(arg), |(_, value)| value.clone())
        });
        command.args(args).envs(environment.clone()).current_dir(&self.root);
        Process::spawn(command, &self.root.path().join("log"))
    }

    /// Runs it as the sidecar: it must pass its probes, serve an operator, and stop cleanly.
    pub async fn check_sidecar(&self) {
        assert_eq!(self.spec["restartPolicy"], "Always");
        let mut process = until_ready(self.spawn(&mut banditd())).await.unwrap();
        self.probe(&logged_address(&process.log(), "serving health")).await;

        let address = logged_address(&process.log(), "serving gRPC");
        let exec = async |args: &[&str]| {
            run(banditctl().env("BANDITCTL_ADDR", &address).envs(self.environment()).args(args))
                .await
        };
        let chosen = exec(&["choose", "checkout-button", "-o", "json"]).await.json();
        let id = text(&chosen["decision"]["id"]);
        assert_contains(&exec(&["report", id, "1"]).await.ok().to_lowercase(), "counted");
        assert_contains(&exec(&["inspect", "checkout-button"]).await.ok(), "green");
        // The application shares the pod's loopback, but not the admin token.
        assert_contains(
            &run(banditctl().args(["--addr", &address, "list"])).await.failed(1),
            "token",
        );
        assert_eq!(process.stop(Signal::TERM).await.code(), Some(0));
    }

    /// Runs it as the sidecar, and the dashboard's container beside it. The admin must get in.
    pub async fn check_dashboard(&self, spec: &Value) {
        let _sidecar = until_ready(self.spawn(&mut banditd())).await.unwrap();
        let address = format!("127.0.0.1:{}", free_port());
        let args =
            each(&spec["args"]).map(|it| self.moved(text(it)).replace("127.0.0.1:0", &address));
        let dashboard = Process::spawn(banditctl().args(args), &self.root.path().join("ui.log"));
        eventually("the dashboard is ready", async || dashboard.log().contains("is at")).await;
        assert_eq!(
            http_get(&address, text(&spec["livenessProbe"]["httpGet"]["path"])).await.0,
            200
        );
        assert_eq!(http_get(&address, "/").await.0, 401);

        let token = format!("token@{}", self.moved("/etc/banditd/secrets/admin-token"));
        let mut curl = Command::new("curl");
        curl.args([
            "-si",
            "--noproxy",
            "*",
            "--data-urlencode",
            &token,
            &format!("{address}/sign-in"),
        ]);
        assert_contains(&run(&mut curl).await.ok(), "set-cookie");
    }

    async fn probe(&self, moved_address: &str) {
        for probe in ["startupProbe", "readinessProbe", "livenessProbe"] {
            let get = &self.spec[probe]["httpGet"];
            let port = each(&self.spec["ports"]).find(|port| port["name"] == get["port"]).unwrap();
            let flag = format!("--ops-listen=0.0.0.0:{}", port["containerPort"]);
            assert!(each(&self.spec["args"]).any(|arg| *arg == *flag), "no {flag} for the {probe}");
            assert_eq!(http_get(moved_address, text(&get["path"])).await.0, 200);
        }
    }
}
