//! Units live through new weights and new experiments files.

use super::*;

alone_and_in_a_fleet!(units_follow_the_weights_and_as_few_move_as_must);

fn count(decisions: &[Decision], arm: &str) -> usize {
    decisions.iter().filter(|decision| decision.arm == arm).count()
}

async fn units_follow_the_weights_and_as_few_move_as_must(pods: &[Sidecar]) {
    let (shop, other) = shop_and_payments(pods);
    edit(pods, "create e --arms old,new --weights 95,5").await;
    let canary = visit(shop, users("e", 4_000)).await;
    // Four standard errors.
    assert!(count(&canary, "new").abs_diff(200) < 56);

    assert_contains(&edit(pods, "update e --weights 50,50").await, "45.0% of units");
    let half = visit(other, users("e", 4_000)).await;
    assert!(count(&half, "new").abs_diff(2_000) < 127);
    assert!(canary.iter().zip(&half).all(|(was, is)| was.arm == "old" || is.arm == "new"));

    assert!(!edit(pods, "update e --weights 1,1").await.contains("of units"));
    assert_eq!(visit(shop, users("e", 4_000)).await, half);

    assert_contains(&edit(pods, "update e --weights 100,0").await, "50.0% of units");
    assert_eq!(count(&visit(shop, users("e", 4_000)).await, "new"), 0);
    assert_eq!(totals(pods, "e").await.0, 12_000);
}

/// The second pod gets `new` while the first keeps `old`. Then the first gets it too.
async fn roll_out(old: &str, new: &str) -> [Vec<Decision>; 5] {
    let file = |arms| format!("[experiments.e]\narms = {arms}\npolicy = 'split'");
    let valkey = Valkey::start(&[]).await;
    let mut pods = vec![pod(&valkey.url()).experiments(&file(old)).start().await];
    let before = visit(&pods[0], users("e", 1_000)).await;
    let convert = async |pod: &Sidecar, decisions: &[Decision]| {
        pod.reward(&ids(decisions).into_iter().step_by(5).collect::<Vec<_>>()).await
    };
    convert(&pods[0], &before).await;

    pods.push(pod(&valkey.url()).experiments(&file(new)).start().await);
    let at_new = visit(&pods[1], users("e", 2_000)).await;
    let at_old = visit(&pods[0], users("e", 2_000)).await;
    convert(&pods[1], &at_old).await;
    // Each pod shows the arms of its own file.
    pods[1].totals("e").await;
    assert_eq!(pods[0].totals("e").await.0, 2_000);
    let is_waiting = async |pod: &Sidecar| {
        pod.inspect("e").await.warnings.iter().any(|warning| warning.kind == "rollout")
    };
    assert!(is_waiting(&pods[0]).await && is_waiting(&pods[1]).await);

    pods[0].terminate().await;
    pods[0] = pod(&valkey.url()).experiments(&file(new)).start().await;
    for pod in &pods {
        let has_moved = async || count(&visit(pod, users("e", 30)).await, "c") > 0;
        eventually("units follow the new file", has_moved).await;
    }
    let after = visit(&pods[0], users("e", 2_000)).await;
    convert(&pods[1], &after).await;
    let later = visit(&pods[1], users("e", 2_000)).await;
    totals(&pods, "e").await;
    let listed = pods[0].admin().list(ListRequest {}).await.unwrap().into_inner().experiments;
    assert_eq!((listed[0].decisions, listed[0].rewards), (4_000, 800));
    let results = pods[0].inspect("e").await;
    assert!(!is_waiting(&pods[0]).await && results.verdict.unwrap().status != "winner");
    // Four standard errors of 20% among 600.
    assert!(results.arms.iter().all(|arm| (arm.mean.unwrap() - 0.2).abs() < 0.065));
    [before, at_new, at_old, after, later]
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn a_new_arm_waits_until_every_pod_has_it() {
    let [before, at_new, at_old, after, later] = roll_out("['a', 'b']", "['a', 'b', 'c']").await;
    assert_eq!((&at_new[..1_000], &at_new, &after), (&before[..], &at_old, &later));
    assert_eq!(count(&at_new, "c"), 0);
    assert!(at_old.iter().zip(&after).all(|(was, is)| was.arm == is.arm || is.arm == "c"));
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn nobody_loses_an_arm_because_one_pod_lacks_it() {
    let [before, at_new, at_old, after, later] = roll_out("['a', 'b']", "['a', 'c']").await;
    assert_eq!((&at_old[..1_000], &after), (&before[..], &later));
    assert_eq!(count(&at_new, "a"), 2_000);
}
