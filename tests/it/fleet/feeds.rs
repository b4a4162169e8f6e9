//! A decision that counts when seen is one trial, whichever pods hear of it.

use banditd::proto::ReportOutcome::{Counted, Duplicate, Queued};

use super::servers::{Fault, Proxy, Route, Valkey};
use super::*;

const FEED: &str = "[experiments.feed]\narms = ['a', 'b', 'c', 'd']\ncount_when = 'seen'";

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn sightings_and_rewards_at_any_pods_make_one_trial() {
    let valkey = Valkey::start(&[]).await;
    for reward in ["conversion", "revenue"] {
        let file = format!("{}\nreward = '{reward}'", FEED.replace("feed", reward));
        let pods: [_; 3] = pods(&valkey.url(), &file).await;
        let ids = pods[0].ranking(reward, 4).await;
        assert_eq!(pods[1].seen(&[&ids[0], &ids[1]]).await, [Counted; 2]);
        assert_eq!(pods[2].report(&ids[0], 1.0).await, Counted);
        assert_eq!(pods[2].report(&ids[2], 1.0).await, Counted);
        assert_eq!(pods[0].seen(&[&ids[0], &ids[1], &ids[2]]).await, [Duplicate; 3]);
        assert_totals(&pods, reward, (3, 2.0)).await;

        let series = format!(r#"banditd_decisions_total{{experiment="{reward}"}}"#);
        for (pod, decisions) in pods.iter().zip([0.0, 2.0, 1.0]) {
            assert_eq!(pod.metric(&series).await, Some(decisions));
        }
    }
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn what_two_pods_both_saw_during_an_outage_counts_once() {
    let valkey = Valkey::start(&[]).await;
    let proxy = Proxy::to(&valkey).await;
    let pods: [_; 2] = pods(&proxy.url, FEED).await;
    proxy.reroute(Route { port: free_port(), fault: Fault::None });
    for pod in &pods {
        until_connected(pod, false).await;
    }
    let ids = pods[0].ranking("feed", 4).await;
    for pod in &pods {
        let ann = pod.choose_for("feed", "ann").await;
        pod.choose_for("feed", "bob").await;
        assert_eq!(pod.seen(&[&ids[0], &ann.id]).await, [Queued; 2]);
    }
    proxy.reroute(Route { port: valkey.port, fault: Fault::None });
    assert_totals(&pods, "feed", (2, 0.0)).await;
}
