//! Metrics and guardrails, whichever pods hear of them.

use banditd::proto::ReportOutcome::{Counted, Duplicate, Queued};
use banditd::proto::ReportRequest;

use super::servers::{Fault, Proxy, Route, Valkey};
use super::*;
use crate::history::told;
use crate::measuring::{HEADLINES, metric_request};

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn metrics_and_the_gain_are_exact_through_retries_and_an_outage() {
    let valkey = Valkey::start(&[]).await;
    let proxy = Proxy::to(&valkey).await;
    let file = "[experiments.shop]\narms = ['old', 'new']\nreward = 'revenue'\nholdout = '50%'\n\
        metrics = { refund = 'conversion', spend = 'revenue' }\nguardrails = 'spend>=-5%'";
    let pods: [_; 2] = pods(&proxy.url, file).await;
    let decisions = pods[0].choose_many("shop", 60).await;
    let reports = |event: &str| -> Vec<ReportRequest> {
        let of = |it: &banditd::proto::Decision| {
            let reward = report_request(&it.id, if it.arm == "new" { 3.0 } else { 2.0 });
            [reward, metric_request("spend", &it.id, 5.0)]
                .map(|order| ReportRequest { event_id: format!("{event}{}", it.id), ..order })
        };
        decisions.iter().flat_map(of).collect()
    };
    assert_eq!(pods[0].send(reports("first")).await, [Counted; 120]);
    assert_eq!(pods[1].send(reports("first")).await, [Duplicate; 120]);

    proxy.reroute(Route { port: free_port(), fault: Fault::None });
    for pod in &pods {
        until_connected(pod, false).await;
        assert_eq!(pod.send(reports("second")).await, [Queued; 120]);
        assert_eq!(pod.send(vec![metric_request("refund", &decisions[0].id, 1.0)]).await, [Queued]);
    }
    proxy.reroute(Route { port: valkey.port, fault: Fault::None });
    let new = decisions.iter().filter(|decision| decision.arm == "new").count() as f64;
    assert_totals(&pods, "shop", (60, 240.0 + 2.0 * new)).await;
    for pod in &pods {
        assert_eq!(pod.metric_totals("shop", "spend").await, (60, 600.0));
        assert_eq!(pod.metric_totals("shop", "refund").await, (1, 1.0));
        let shown = pod.inspect("shop").await;
        let gain = shown.gain.unwrap();
        assert!((gain.total - gain.pending - 2.0 * new).abs() < 1e-6, "{gain:?} for {new}");
        assert!(shown.arms[1].metrics["spend"].change.is_none_or(|change| change.abs() < 1e-9));
    }
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn a_guardrail_stops_an_arm_at_every_pod_with_one_change() {
    let valkey = Valkey::start(&[]).await;
    let pods: [_; 3] = pods(&valkey.url(), HEADLINES).await;
    let [a, b, c] = pods.each_ref().map(Sidecar::until_the_bait_is_stopped);
    tokio::join!(a, b, c);
    let logged = || pods.iter().map(|pod| pod.log().matches("a guardrail has disabled").count());
    eventually("a pod has logged it", async || logged().sum::<usize>() > 0).await;

    pods[1].ctl("arm enable news bait").await.ok();
    for pod in &pods {
        assert!(pod.inspect("news").await.arms[1].enabled);
        assert!(pod.serve_headlines().await > 400);
    }
    assert!(pods[0].inspect("news").await.arms[1].enabled);
    assert_eq!(logged().sum::<usize>(), 1);
    let history = told(&pods[2].ctl("history news -o json").await.json());
    let stopped = "guardrail: disabled bait; proven past complaint<=+25%";
    assert_eq!(history[1..], [stopped, "anonymous: enabled bait"]);
}
