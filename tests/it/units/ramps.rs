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
