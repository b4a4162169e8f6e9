//! Three pods' logs against `inspect`, by the guide's own queries.

use std::time::Duration;

use super::*;
use crate::fleet::servers::{Fault, Proxy, Route, Valkey};
use crate::fleet::{pod, until_connected};

/// Runs each block of SQL in the guide, and prints the rows of all as JSON.
const RUN_THE_GUIDE: &str = r#"
import duckdb, json, re, sys
blocks = re.findall(r"```sql\n(.*?)```", open(sys.argv[1]).read(), re.S)
print(json.dumps([duckdb.execute(block).fetchall() for block in blocks]))
"#;

async fn three_pods(url: &str, experiments: &str) -> Vec<Sidecar> {
    let mut pods = Vec::new();
    for _ in 0..3 {
        pods.push(pod(url).experiments(experiments).args(LOG).start().await);
    }
    settle(&pods).await;
    pods
}

async fn settle(pods: &[Sidecar]) {
    for pod in pods {
        until_connected(pod, true).await;
    }
}

#[tokio::test]
#[ignore = "needs valkey-server and duckdb; run scripts/test"]
async fn the_guides_queries_give_inspects_totals_and_join_the_orders() {
    let valkey = Valkey::start(&[]).await;
    let feed = "[experiments.feed]\narms = ['a', 'b']\ncount_when = 'seen'\nreward = 'score'\n";
    let mut pods = three_pods(&valkey.url(), &format!("{BUTTON}{PRICE}{feed}")).await;
    let addresses: Vec<String> = pods.iter().map(|pod| pod.address.clone()).collect();
    let load = Load::start(&addresses, "button", 10, Duration::from_millis(5));
    let mut orders = String::from("order_id,margin\n");
    for customer in 0..60 {
        let (unit, order) = (format!("customer-{customer}"), customer.to_string());
        let shown = pods[customer % 3].choose("feed").await;
        // Each visit and each report reaches every pod.
        for pod in pods.iter().cycle().skip(customer).take(3) {
            pod.choose_for("price", &unit).await;
            settle(&pods).await;
            if customer % 2 == 0 {
                pod.report_for("price", &unit, 80.0, &order).await;
                pod.report(&shown.id, customer as f64 - 20.0).await;
            }
            if customer % 4 == 0 {
                pod.report_for("price", &unit, -5.0 * (customer + 4) as f64, &order).await;
            }
        }
        orders += &format!("{order},10\n");
    }
    load.wait_for_more(500).await;
    load.stop().await;
    settle(&pods).await;

    let mut totals = Vec::new();
    for name in ["button", "feed", "price"] {
        let mut arms = pods[0].inspect(name).await.arms;
        arms.sort_by(|a, b| a.name.cmp(&b.name));
        totals.extend(
            arms.iter().map(|it| json!([name, it.name, it.decisions, it.rewards, it.reward_sum])),
        );
    }
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("events")).unwrap();
    fs::write(folder.path().join("orders.csv"), orders).unwrap();
    let mut all = Vec::new();
    for (number, pod) in pods.iter_mut().enumerate() {
        all.extend(events(pod).await);
        copy_folder(&pod.path("events"), &folder.path().join(format!("events/{number}")));
    }
    let mut python = Command::new("python");
    python.args(["-c", RUN_THE_GUIDE]).arg(repository("docs/event-log.md")).current_dir(&folder);
    let answers = run(&mut python).await.json();
    assert_eq!(answers[1], json!(totals));

    // The queries would hide a line that is there twice.
    let lines = |kind| of_kind(&all, kind).into_iter().filter(|it| it["experiment"] == "price");
    assert_eq!((lines("decision").count(), lines("reward").count()), (60, 45));
    for answer in answers[2].as_array().unwrap() {
        let count = |kind, least| {
            lines(kind)
                .filter(|it| it["arm"] == answer[0] && it["reward"].as_f64() >= least)
                .count() as f64
        };
        let margin = 10.0 * count("reward", Some(0.0)) / count("decision", None);
        assert!((answer[1].as_f64().unwrap() - margin).abs() < 1e-9, "{answer}");
    }
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn a_retry_at_another_pod_is_one_line_even_through_an_outage() {
    let valkey = Valkey::start(&[]).await;
    let proxy = Proxy::to(&valkey).await;
    let mut pods = three_pods(&proxy.url, BUTTON).await;
    let addresses: Vec<String> = pods.iter().map(|pod| pod.address.clone()).collect();
    let load = Load::start(&addresses, "button", 10, Duration::from_millis(5));
    load.wait_for_more(500).await;
    // The pods are cut off between two of their calls to Valkey, so that no verdict is lost.
    let mut sent = load.stop().await.ids;
    settle(&pods).await;
    proxy.reroute(Route { port: free_port(), fault: Fault::None });
    for pod in &pods {
        until_connected(pod, false).await;
    }
    let load = Load::start(&addresses, "button", 10, Duration::from_millis(5));
    load.wait_for_more(500).await;
    proxy.reroute(Route { port: valkey.port, fault: Fault::None });
    load.wait_for_more(500).await;
    sent.extend(load.stop().await.ids);
    settle(&pods).await;
    assert_eq!(pods[0].totals("button").await, (sent.len() as u64, sent.len() as f64));

    let mut all = Vec::new();
    for pod in &mut pods {
        all.extend(events(pod).await);
    }
    sent.sort();
    for kind in ["decision", "reward"] {
        let mut ids: Vec<_> =
            of_kind(&all, kind).iter().map(|it| it["decision_id"].as_str().unwrap()).collect();
        ids.sort();
        assert!(ids == sent, "{} {kind} lines for {}", ids.len(), sent.len());
    }
}
