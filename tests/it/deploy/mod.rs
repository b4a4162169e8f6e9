//! The Helm chart and the plain manifests, on a real API server and with the real binary.

mod cluster;
mod pod;

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use serde_json::Value;

use crate::harness::*;
use cluster::Cluster;
use pod::{Container, find};

const SECRET: &str = "create secret generic shop-banditd --from-literal=admin-token=a1b2c3 \
    --from-literal=secret=0123456789abcdef0123456789abcdef --from-literal=valkey-password=d4e5f6";

const OWN_SECRET: &str = "existingSecret=shop-banditd";
const DASHBOARD: &str = "dashboard.url=https://bandit.example";

/// One test, because the API server takes seconds to start.
#[tokio::test]
#[ignore = "needs kube-apiserver, etcd, kubectl, helm and valkey-server; run scripts/test"]
async fn the_manifests_and_the_chart_are_accepted_and_run() {
    let cluster = Cluster::start().await;
    symlink(repository("deploy"), cluster.path("deploy")).unwrap();
    symlink(repository("examples/experiments.toml"), cluster.path("e.toml")).unwrap();
    cluster.kubectl(SECRET).await.ok();

    let plain = accepted(&cluster, "deploy/kubernetes/shop.yaml").await;
    let port = free_port();
    let valkey =
        Container::new(&plain, find(&plain, "StatefulSet", "shop-valkey"), "/containers/0", port);
    let mut server = Command::new("valkey-server");
    let server = valkey.spawn(server.args(["--bind", "127.0.0.1", "--port", &port.to_string()]));
    eventually("Valkey is ready", async || server.log().contains("Ready to accept")).await;
    run_sidecar(&plain, "shop", port).await;

    the_cluster_would_refuse_a_lax_pod(&cluster).await;
    the_chart_runs_alone_and_in_a_fleet(&cluster, port).await;
    the_chart_refuses_to_lose_data_or_show_a_password(&cluster).await;
    another_chart_gets_the_sidecar_and_an_upgrade_keeps_its_secrets(&cluster).await;
}

/// The file's objects as the server would store them, and the Secrets that it already has.
async fn accepted(cluster: &Cluster, file: &str) -> Vec<Value> {
    let lists = [cluster.dry_run(file).await, cluster.kubectl("get secrets -o json").await];
    lists.into_iter().flat_map(|list| list.json()["items"].as_array().unwrap().clone()).collect()
}

async fn run_sidecar(objects: &[Value], deployment: &str, valkey_port: u16) {
    let deployment = find(objects, "Deployment", deployment);
    Container::new(objects, deployment, "/initContainers/0", valkey_port).check_sidecar().await;
}

async fn the_cluster_would_refuse_a_lax_pod(cluster: &Cluster) {
    let manifest = fs::read_to_string(cluster.path("deploy/kubernetes/shop.yaml")).unwrap();
    fs::write(cluster.path("lax.yaml"), manifest.replace("runAsNonRoot: true", "")).unwrap();
    assert_contains(&cluster.dry_run("lax.yaml").await.failed(1), "violate PodSecurity");
}

async fn the_chart_runs_alone_and_in_a_fleet(cluster: &Cluster, valkey_port: u16) {
    let alone = "dataVolume.persistentVolumeClaim.claimName=data";
    let fleet = "valkey.url=redis://shop-valkey:6379,valkey.prefix=chart,\
        valkey.passwordSecret=shop-banditd,valkey.passwordKey=valkey-password";
    let dashboards = [("web", "/containers/1"), ("web-banditd-dashboard", "/containers/0")];
    for (values, (workload, place)) in [alone, fleet].into_iter().zip(dashboards) {
        let chart = format!(
            "deploy/helm/banditd --set-file experiments=e.toml --set app.image=x,{values},{DASHBOARD},{OWN_SECRET}"
        );
        cluster.helm(&format!("lint --strict {chart}")).await.ok();
        let rendered = cluster.helm(&format!("template web {chart}")).await.ok();
        fs::write(cluster.path("web.yaml"), rendered).unwrap();
        let objects = accepted(cluster, "web.yaml").await;
        run_sidecar(&objects, "web", valkey_port).await;
        let pod = &find(&objects, "Deployment", "web")["spec"]["template"]["spec"];
        let listen =
            format!("--listen={}", pod["containers"][0]["env"][0]["value"].as_str().unwrap());
        assert!(listen.contains("=127.0.0.1:") && pod["initContainers"][0]["args"][0] == listen);

        let workload = find(&objects, "Deployment", workload);
        let selector = &find(&objects, "Service", "web-banditd-dashboard")["spec"]["selector"];
        for (label, value) in selector.as_object().unwrap() {
            assert_eq!(workload["spec"]["template"]["metadata"]["labels"][label], *value);
        }
        let sidecar = Container::new(&objects, workload, "/initContainers/0", valkey_port);
        sidecar.check_dashboard(workload["spec"]["template"]["spec"].pointer(place).unwrap()).await;
    }
}

async fn the_chart_refuses_to_lose_data_or_show_a_password(cluster: &Cluster) {
    let template = "template web deploy/helm/banditd --set app.image=x";
    let fleeting = cluster.helm(&format!("{template},valkey.url=redis://v")).await;
    assert_contains(&fleeting.failed(1), "set existingSecret");
    let template = &format!("{template},{OWN_SECRET}");
    let too_old =
        cluster.helm(&format!("{template},valkey.url=redis://v --kube-version 1.28.0")).await;
    assert_contains(&too_old.failed(1), "kubeVersion");
    assert_contains(&cluster.helm(template).await.failed(1), "set valkey.url, or dataVolume");
    let exposed = cluster.helm(&format!("{template},valkey.url=redis://:pw@v")).await;
    assert_contains(&exposed.failed(1), "use valkey.passwordSecret");
}

/// Makes the chart that `docs/kubernetes.md` describes, from that page's own YAML blocks.
async fn another_chart_gets_the_sidecar_and_an_upgrade_keeps_its_secrets(cluster: &Cluster) {
    let page = fs::read_to_string(repository("docs/kubernetes.md")).unwrap();
    fs::create_dir_all(cluster.path("store/templates")).unwrap();
    for block in page.split("```yaml\n# shop/").skip(1) {
        let (name, content) = block.split_once("```").unwrap().0.split_once('\n').unwrap();
        fs::write(cluster.path(&format!("store/{name}")), content).unwrap();
    }
    cluster.helm("dependency build store").await.ok();

    let mut secrets = Vec::new();
    for _ in 0..2 {
        assert_eq!(cluster.helm("upgrade --install store store").await.stderr, "");
        secrets
            .push(cluster.kubectl("get secret store-banditd -o json").await.json()["data"].clone());
    }
    assert_eq!(secrets[0], secrets[1]);
    let pod = cluster.kubectl("get deployment shop -o jsonpath={.spec.template.spec}").await.json();
    assert_eq!(pod["initContainers"][0]["name"], "banditd");
}
