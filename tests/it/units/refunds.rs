//! Revenue is orders less refunds.

use banditd::bandit::Generator;
use banditd::proto::ReportBatchRequest;
use banditd::proto::ReportOutcome::{Counted, Duplicate, Expired};
use rand::{RngExt, SeedableRng};

use super::*;

alone_and_in_a_fleet!(
    a_refund_takes_back_its_order_once,
    an_early_refund_waits_for_its_order,
    a_refund_counts_after_the_window,
    the_price_that_earns_more_net_wins,
);

async fn a_refund_takes_back_its_order_once(pods: &[Sidecar]) {
    let (shop, payments) = shop_and_payments(pods);
    edit(pods, "create e --arms a --reward revenue").await;
    let id = shop.choose("e").await.id;
    assert_eq!(shop.order(&id, 0.0, "order-1").await, Counted);
    assert_eq!(shop.order(&id, 80.0, "order-1").await, Counted);
    assert_eq!(payments.order(&id, 0.0, "order-1").await, Duplicate);
    assert_eq!(totals(pods, "e").await, (1, 80.0));

    assert_eq!(payments.order(&id, -80.0, "order-1").await, Counted);
    assert_eq!(shop.order(&id, -80.0, "order-1").await, Duplicate);
    assert_eq!(totals(pods, "e").await, (1, 0.0));
    assert_eq!(shop.inspect("e").await.arms[0].rewards, 0);
    assert_contains(&payments.metrics().await, "banditd_refunds_total{experiment=\"e\"} 1");

    let refused = shop.client().report(order(&id, -80.0, "")).await.unwrap_err();
    assert_contains(refused.message(), "a refund with an event_id");
}

async fn an_early_refund_waits_for_its_order(pods: &[Sidecar]) {
    let (shop, payments) = shop_and_payments(pods);
    edit(pods, "create e --arms a --reward revenue").await;
    shop.choose_for("e", "ann").await;
    assert_eq!(totals(pods, "e").await, (1, 0.0));
    assert_eq!(payments.report_for("e", "ann", -30.0, "refund-1").await, Counted);
    assert_eq!(totals(pods, "e").await, (1, 0.0));
    assert_eq!(shop.report_for("e", "ann", 80.0, "order-1").await, Counted);
    assert_eq!(totals(pods, "e").await, (1, 50.0));
    assert_eq!(payments.inspect("e").await.arms[0].rewards, 1);
}

async fn a_refund_counts_after_the_window(pods: &[Sidecar]) {
    let (shop, payments) = shop_and_payments(pods);
    edit(pods, "create e --arms a --reward revenue --window 3s").await;
    let id = shop.choose("e").await.id;
    assert_eq!(shop.order(&id, 80.0, "order-1").await, Counted);
    eventually("the window closes", async || shop.report(&id, 0.0).await == Expired).await;
    assert_eq!(payments.order(&id, 5.0, "order-2").await, Expired);
    assert_eq!(payments.order(&id, -30.0, "order-1").await, Counted);
    assert_eq!(totals(pods, "e").await, (1, 50.0));
}

/// A visitor pays 12 at the high price and keeps 7.8 of it, or pays and keeps 10 at the low one.
/// Refunds that take days are tested on a virtual clock, in `bandit/tests/refunding.rs`.
async fn the_price_that_earns_more_net_wins(pods: &[Sidecar]) {
    let (shop, payments) = shop_and_payments(pods);
    edit(pods, "create e --arms high,low --reward revenue").await;
    let (mut rng, mut low_of_late) = (Generator::seed_from_u64(1), 0);
    for round in 0..40 {
        let mut requests = Vec::new();
        for decision in shop.choose_many("e", 500).await {
            let is_low = decision.arm == "low";
            low_of_late += usize::from(is_low && round >= 30);
            let price = if is_low { 50.0 } else { 60.0 };
            if rng.random_bool(0.2) {
                requests.push(order(&decision.id, price, "order"));
                let is_refunded = !is_low && rng.random_bool(0.35);
                requests.extend(is_refunded.then(|| order(&decision.id, -price, "order")));
            }
        }
        payments.client().report_batch(ReportBatchRequest { requests }).await.unwrap();
        shop.totals("e").await;
    }
    let arms = shop.inspect("e").await.arms;
    assert!(arms[1].prob_best > 0.9 && low_of_late > 2_500, "{low_of_late} {arms:?}");
}
