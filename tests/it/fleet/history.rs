//! The history of changes is the fleet's.

use super::servers::Valkey;
use super::*;
use crate::history::told;

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn every_pod_tells_each_change_once_even_from_an_outage_that_empties_valkey() {
    let mut valkey = Valkey::start(&[]).await;
    let [one, mut other] = pods(&valkey.url(), BUTTON).await;
    one.ctl("arm disable button red").await.ok();
    other.ctl("arm disable button red").await.ok();

    valkey.process.stop(Signal::KILL).await;
    until_connected(&other, false).await;
    assert_contains(&other.ctl("pin button green").await.ok(), "this pod only");
    other.restart().await;
    std::fs::remove_file(valkey.dump()).ok();
    valkey.restart().await;
    other.wait_for_log("has reached the fleet").await;
    until_connected(&one, true).await;

    let [new] = pods(&valkey.url(), BUTTON).await;
    for pod in [one, other, new] {
        assert_eq!(
            told(&pod.ctl("history button -o json").await.json()),
            [
                "experiments file: created it with blue, green, red",
                "anonymous: disabled red",
                "anonymous: pinned green",
            ]
        );
    }
}
