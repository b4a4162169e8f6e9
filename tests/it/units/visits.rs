//! Customers come back, and their orders come by any route.

use banditd::proto::ReportOutcome::{Counted, Duplicate, Expired};

use super::*;

alone_and_in_a_fleet!(
    an_order_counts_within_the_window_of_any_visit,
    an_event_counts_once_by_any_route_after_any_move,
    a_refund_finds_its_order_after_a_move,
    a_unit_that_cannot_have_its_arm_keeps_its_trial,
    a_look_up_makes_no_trial,
);

async fn an_order_counts_within_the_window_of_any_visit(pods: &[Sidecar]) {
    let (shop, payments) = shop_and_payments(pods);
    edit(pods, "create e --arms a,b --reward revenue --window 4s").await;
    let first = visit(shop, users("e", 100)).await;
    let ann = "user-0@example.com";
    assert_eq!(payments.report_for("e", ann, 5.0, "order-1").await, Counted);
    eventually("the window closes", async || payments.report(&first[99].id, 0.0).await == Expired)
        .await;
    assert_eq!(payments.report_for("e", ann, 7.0, "order-2").await, Expired);

    assert_eq!(visit(shop, users("e", 50)).await, first[..50]);
    assert_eq!(payments.report_for("e", ann, 7.0, "order-2").await, Counted);
    assert_eq!(payments.report_for("e", ann, 5.0, "order-1").await, Duplicate);
    assert_eq!(payments.reward(&ids(&first[1..50])).await, [Counted; 49]);
    assert_eq!(payments.reward(&ids(&first[50..])).await, [Expired; 50]);
    assert_eq!(totals(pods, "e").await, (100, 61.0));
    let rewarded = shop.inspect("e").await.arms.iter().map(|arm| arm.rewards).sum::<u64>();
    assert_eq!(rewarded, 50);
}

async fn an_event_counts_once_by_any_route_after_any_move(pods: &[Sidecar]) {
    let (shop, payments) = shop_and_payments(pods);
    let moves = ["pin {e} {other}", "arm disable {e} {own}", "arm remove {e} {own} --yes", "lapse"];
    let kinds = ["--reward revenue", "--reward conversion --policy split"];
    for (number, (change, kind)) in moves.iter().flat_map(|it| kinds.map(|k| (it, k))).enumerate() {
        let e = &format!("e{number}");
        edit(pods, &format!("create {e} --arms a,b {kind}")).await;
        let ann = || visit(shop, vec![unit_request(e, "ann")]);
        let first = ann().await.remove(0);
        assert_eq!(shop.order(&first.id, 1.0, "by-id").await, Counted);
        payments.report_for(e, "ann", 1.0, "by-unit").await;
        totals(pods, e).await;

        let other = if first.arm == "a" { "b" } else { "a" };
        let change = change.replace("lapse", "update {e} --sticky-for 1s").replace("{e}", e);
        edit(pods, &change.replace("{own}", &first.arm).replace("{other}", other)).await;
        let moved =
            wait_for("she moves", async || ann().await.pop().filter(|it| *it != first)).await;
        for event in ["by-id", "by-unit"] {
            assert_eq!(payments.report_for(e, "ann", 1.0, event).await, Duplicate, "{change}");
            assert_eq!(shop.order(&moved.id, 1.0, event).await, Duplicate, "{change}");
            assert_eq!(payments.order(&first.id, 1.0, event).await, Duplicate, "{change}");
        }
        totals(pods, e).await;
        let listed = shop.admin().list(ListRequest {}).await.unwrap().into_inner().experiments;
        assert_eq!(listed.iter().find(|it| it.name == *e).unwrap().rewards, 1, "{change}");
    }
}

async fn a_refund_finds_its_order_after_a_move(pods: &[Sidecar]) {
    let (shop, payments) = shop_and_payments(pods);
    edit(pods, "create e --arms a,b --reward revenue --weights 1,0").await;
    let ann = async || visit(shop, vec![unit_request("e", "ann")]).await.remove(0);
    let first = ann().await;
    assert_eq!(payments.report_for("e", "ann", 80.0, "order-1").await, Counted);
    edit(pods, "update e --weights 0,1").await;
    let second = ann().await;
    assert_eq!(payments.report_for("e", "ann", -10.0, "refund-1").await, Counted);
    assert_eq!(payments.report_for("e", "ann", 50.0, "order-2").await, Counted);
    assert_eq!(payments.order(&second.id, -20.0, "order-1").await, Counted);
    // The page that she had open is still of the first arm.
    assert_eq!(shop.order(&first.id, 1.0, "order-3").await, Counted);
    totals(pods, "e").await;
    let sums: Vec<f64> = shop.inspect("e").await.arms.iter().map(|arm| arm.reward_sum).collect();
    assert_eq!(sums, [51.0, 50.0]);
}

async fn a_unit_that_cannot_have_its_arm_keeps_its_trial(pods: &[Sidecar]) {
    let (shop, payments) = shop_and_payments(pods);
    edit(pods, "create e --arms a,b --weights 1,0").await;
    let ann = unit_request("e", "ann");
    assert_eq!(visit(shop, vec![ann.clone()]).await[0].arm, "a");
    let only_b = ChooseRequest { eligible_arms: vec!["b".into()], ..ann.clone() };
    assert_eq!(visit(shop, vec![only_b]).await[0].arm, "b");
    assert_eq!(visit(payments, vec![ann]).await[0].arm, "b");
    assert_eq!(payments.report_for("e", "ann", 1.0, "").await, Counted);
    assert_eq!(totals(pods, "e").await, (1, 1.0));
    let a = &shop.inspect("e").await.arms[0];
    assert_eq!((a.decisions, a.rewards), (1, 1));
}

async fn a_look_up_makes_no_trial(pods: &[Sidecar]) {
    let (shop, support) = shop_and_payments(pods);
    edit(pods, "create e --arms a,b").await;
    assert_eq!(support.look_up("e", "ann").await, None);
    assert_contains(&support.ctl("lookup e ann").await.ok(), "has no decision");
    let shown = visit(shop, vec![unit_request("e", "ann")]).await.remove(0);
    assert_eq!(support.look_up("e", "ann").await.as_ref(), Some(&shown));
    assert_eq!(support.ctl("lookup e ann -o json").await.json()["decision"]["arm"], shown.arm);
    assert_eq!(totals(pods, "e").await, (1, 0.0));
    edit(pods, "reset e --yes").await;
    assert_eq!(support.look_up("e", "ann").await, None);
}
