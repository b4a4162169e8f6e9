//! Where the traffic goes.

use super::*;

#[tokio::test]
async fn one_huge_order_does_not_capture_the_traffic() {
    let sidecar = Sidecar::start().await;
    let mut shop =
        Player::create(&sidecar, "shop --arms a,b --reward revenue --policy split").await;
    let order = |arm: &str, luck: &mut Luck| {
        luck.hits(arm, of(arm, &[0.04, 0.03])).then(|| luck.lognormal(50.0, 0.3))
    };
    shop.batch = 1000;
    shop.play(40_000, order).await;
    sidecar.ctl("update shop --policy auto").await.ok();
    let before = shop.inspect().await.arm("b").reward_sum;
    shop.report_once("b", 250_000.0).await;

    let shown = shop.inspect().await;
    assert!((shown.arm("b").reward_sum - before - 250_000.0).abs() < 1e-6);
    assert_eq!((shown.warnings(), shown.status()), (vec!["outlier"], "collecting"));
    assert!(shown.arm("a").prob_best > 0.9, "{shown:?}");
    let served = shop.play(50_000, order).await;
    assert!(served.share("a") > 0.7, "{served:?}");
}

#[tokio::test]
async fn an_arm_that_really_earns_rare_large_orders_wins() {
    let sidecar = Sidecar::start().await;
    let mut wins = 0;
    for run in 0..10 {
        let mut shop =
            Player::create(&sidecar, &format!("shop{run} --arms a,b --reward revenue")).await;
        let order = |arm: &str, luck: &mut Luck| {
            let (rate, size) = of(arm, &[(0.05, 50.0), (0.004, 2000.0)]);
            luck.hits(arm, rate).then_some(size)
        };
        shop.batch = 500;
        shop.play(20_000, order).await;
        wins += usize::from(shop.play(2000, order).await.share("b") > 0.5);
    }
    assert!(wins >= 8, "{wins} of 10");
}

#[tokio::test]
async fn a_slow_first_call_does_not_condemn_a_backend() {
    let sidecar = Sidecar::start().await;
    for (policy, first_call) in [("auto", 3000.0), ("thompson", 30_000.0)] {
        let definition = format!("{policy} --arms a,b --reward score --minimize --policy {policy}");
        let mut router = Player::create(&sidecar, &definition).await;
        let latency =
            |arm: &str, luck: &mut Luck| Some(luck.lognormal(of(arm, &[300.0, 350.0, 200.0]), 0.1));
        router.play(3000, latency).await;
        sidecar.ctl(&format!("arm add {policy} c")).await.ok();
        router.report_once("c", first_call).await;
        assert_eq!(router.inspect().await.status(), "collecting");
        router.play(8000, latency).await;
        let served = router.play(1000, latency).await;
        assert!(served.share("c") > 0.9, "{policy}: {served:?}");
    }
}

#[tokio::test]
async fn an_arm_that_stops_answering_loses_its_traffic_until_it_is_back() {
    let sidecar = Sidecar::start().await;
    for reward in ["pass-fail", "score"] {
        let mut router =
            Player::create(&sidecar, &format!("{reward} --arms a,b,c --reward {reward}")).await;
        let healthy = |arm: &str, luck: &mut Luck| luck.passes(arm, of(arm, &[0.95, 0.8, 0.7]));
        let outage = |arm: &str, luck: &mut Luck| healthy(arm, luck).filter(|_| arm != "a");
        (router.batch, router.pause) = (20, Duration::from_millis(1));
        assert!(router.play(5000, healthy).await.share("a") > 0.8);
        // Silence shows only once a report is overdue, so the calls must not outrun a busy machine.
        router.pause = Duration::from_millis(20);
        router.play(2000, outage).await;
        router.pause = Duration::from_millis(1);
        let served = router.play(1000, outage).await;
        assert!(served.share("a") < 0.1, "{served:?}\n{}", router.screen().await);
        let shown = router.inspect().await;
        assert_eq!((shown.warnings(), shown.status()), (vec!["unreported"], "collecting"));
        assert_contains(&router.screen().await, "unreported");

        router.play(6000, healthy).await;
        assert!(router.play(1000, healthy).await.share("a") > 0.8, "{reward}");
        assert!(router.inspect().await.warnings().is_empty());
    }
}

#[tokio::test]
async fn an_arm_that_is_reported_half_as_often_gets_no_verdict() {
    let sidecar = Sidecar::start().await;
    for policy in ["auto", "split"] {
        let definition = format!("{policy} --arms a,b --reward score --minimize --policy {policy}");
        let mut router = Player::create(&sidecar, &definition).await;
        let latency = |arm: &str, luck: &mut Luck| {
            let (median, reported) = of(arm, &[(100.0, 1.0), (90.0, 0.5)]);
            luck.hits(arm, reported).then(|| luck.lognormal(median, 0.2))
        };
        router.play(10_000, latency).await;
        eventually("its reports are overdue", async || {
            router.inspect().await.warnings() == ["unreported"]
        })
        .await;
        assert_eq!(router.inspect().await.status(), "collecting");
    }
}

#[tokio::test]
async fn ratings_that_are_seldom_given_still_teach() {
    let sidecar = Sidecar::start().await;
    let mut site = Player::create(&sidecar, "stars --arms a,b,c --reward score").await;
    let stars = |arm: &str, luck: &mut Luck| {
        luck.hits(arm, 0.03)
            .then(|| of(arm, &[2.0, 4.0, 2.5]) + f64::from(luck.rng.random_range(-1..=1)))
    };
    for _ in 0..20 {
        site.play(1000, stars).await;
        assert!(!site.inspect().await.warnings().contains(&"unreported"));
    }
    assert!(site.play(2000, stars).await.share("b") > 0.6);
}

#[tokio::test]
async fn a_missing_reward_counts_once_the_window_has_closed() {
    let sidecar = Sidecar::start().await;
    let definition = "calls --arms a,b --reward pass-fail --policy split --window 2s";
    let mut router = Player::create(&sidecar, &format!("{definition} --missing-reward 0")).await;
    let served = router.play(1000, |arm, luck| luck.converts(arm, of(arm, &[0.5, 1.0]))).await;
    let decisions = served.0["a"] as f64;
    eventually("the window has closed", async || {
        router.inspect().await.arm("a").trials == decisions
    })
    .await;
    let shown = router.inspect().await;
    let a = shown.arm("a");
    assert!((a.mean() - a.rewards as f64 / decisions).abs() < 0.01, "{a:?}");
    assert_eq!((shown.warnings(), shown.status()), (vec![], "winner"));

    sidecar.ctl("update calls --missing-reward off").await.ok();
    assert_eq!(router.inspect().await.arm("a").trials, a.rewards as f64);
    let refusal = sidecar.ctl("create clicks --arms a,b --missing-reward 0").await.stderr;
    assert_contains(&refusal, "missing_reward is for score and pass-fail");
}

#[tokio::test]
async fn an_arm_that_recovers_from_an_outage_is_found_again() {
    let sidecar = Sidecar::start().await;
    let mut router = Player::create(&sidecar, "calls --arms a,b,c,d --reward pass-fail").await;
    router.pause = Duration::from_millis(2);
    let mut regret = 0.0;
    for (decisions, first) in [(20_000, 0.95), (10_000, 0.4), (70_000, 0.95)] {
        let rates = [first, 0.9, 0.85, 0.8];
        let served = router.play(decisions, |arm, luck| luck.passes(arm, of(arm, &rates))).await;
        let lost = |(arm, count): (&String, &usize)| {
            (f64::max(first, 0.9) - of(arm, &rates)) * *count as f64
        };
        regret += served.0.iter().map(lost).sum::<f64>();
    }
    assert!(regret < 700.0, "{regret}");
}

#[tokio::test]
async fn an_uncertain_arm_gets_a_part_of_a_batch() {
    let sidecar = Sidecar::start().await;
    let mut site = Player::create(&sidecar, "e --arms a,b").await;
    site.warm_start("a,100000,5000\nb,20,0").await;
    site.batch = 1000;
    let share = site.play(1000, |_, _| None).await.share("b");
    assert!((0.02..0.6).contains(&share), "{share}");
}

#[tokio::test]
async fn every_policy_can_minimize_a_rate() {
    let sidecar = Sidecar::start().await;
    for policy in ["auto", "thompson", "epsilon-greedy", "ucb"] {
        let definition =
            format!("{policy} --arms a,b --reward pass-fail --minimize --policy {policy}");
        let mut router = Player::create(&sidecar, &definition).await;
        let served = router.play(3000, |arm, luck| luck.passes(arm, of(arm, &[0.4, 0.05]))).await;
        assert!(served.share("b") > 0.8, "{policy}: {served:?}");
        assert!(router.inspect().await.arm("b").prob_best > 0.95, "{policy}");
    }
}
