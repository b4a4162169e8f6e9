//! What `inspect` says.

use super::*;

/// The lines of the screen's tables, after their headings.
fn rows(screen: &str) -> Vec<&str> {
    assert!(screen.lines().all(|line| line.chars().count() <= 80), "{screen}");
    assert_eq!(screen.matches("  ARM").count(), 1, "{screen}");
    let lines = screen.lines().skip_while(|line| !line.starts_with("  ARM")).skip(1);
    lines.take_while(|line| !line.is_empty()).collect()
}

#[tokio::test]
async fn the_best_of_two_hundred_arms_is_shown_first() {
    let sidecar = Sidecar::start().await;
    let arms: Vec<String> = (0..200).map(|arm| format!("item{arm}")).collect();
    let mut site = Player::create(&sidecar, &format!("e --arms {}", arms.join(","))).await;
    site.batch = 500;
    site.play(60_000, |arm, luck| luck.converts(arm, if arm == "item77" { 0.1 } else { 0.02 }))
        .await;
    let screen = site.screen().await;
    assert!(rows(&screen)[0].contains("item77"), "{screen}");
    let shown = site.inspect().await;
    assert!(shown.0.arms.iter().all(|arm| arm.rewards > 0 || arm.mean() < 0.03), "{screen}");

    sidecar.ctl("update e --prior 1,1").await.ok();
    // Under a uniform prior, one reward in some fifty trials makes a rate near 4%.
    let unpooled = site.inspect().await.arm("item0").mean();
    assert!(unpooled > 1.2 * shown.arm("item0").mean(), "{unpooled}");
}

#[tokio::test]
async fn a_ramp_during_a_sale_makes_no_leader() {
    let sidecar = Sidecar::start().await;
    let mut shop = Player::create(&sidecar, "e --arms a,b --weights 9,1").await;
    shop.batch = 500;
    shop.play(20_000, |arm, luck| luck.converts(arm, 0.04)).await;
    sidecar.ctl("update e --weights 1,1").await.ok();
    // Arms are compared within stretches of 64 ms or more, and this whole test takes only a few.
    tokio::time::sleep(Duration::from_millis(100)).await;
    shop.play(20_000, |arm, luck| luck.converts(arm, 0.12)).await;
    // Later looks see the two phases in fewer and fewer buckets.
    let mut looks = tokio::time::interval(Duration::from_secs(1));
    for _ in 0..6 {
        looks.tick().await;
        let shown = shop.inspect().await;
        let b = shown.arm("b");
        assert!(b.lift_interval[0] < 0.0 && 0.0 < b.lift_interval[1], "{b:?}");
        assert!((0.025..0.975).contains(&b.prob_best) && (0.07..0.09).contains(&b.mean()), "{b:?}");
        // Equal arms may settle, as the choice then hardly matters.
        assert!(shown.status() != "winner" && shown.warnings().is_empty(), "{shown:?}");
    }
}

#[tokio::test]
async fn the_lift_of_revenue_has_an_interval() {
    let sidecar = Sidecar::start().await;
    let mut shop = Player::create(&sidecar, "e --arms a,b --reward revenue").await;
    let order = |arm: &str, luck: &mut Luck| {
        let (rate, size) = of(arm, &[(0.05, 50.0), (0.06, 65.0)]);
        luck.hits(arm, rate).then(|| luck.lognormal(size, 0.5))
    };
    shop.play(20_000, order).await;
    let shown = shop.inspect().await;
    let (lift, interval) = (shown.arm("b").lift.unwrap(), &shown.arm("b").lift_interval);
    // How often it holds the truth is measured over many runs in `analysis::error_rates`.
    assert!(interval[0] < lift && lift < interval[1] && interval[1] > 0.3, "{shown:?}");
    assert_contains(&shop.screen().await, "Its lift over a is");
}

#[tokio::test]
async fn there_is_no_lift_over_an_arm_that_cannot_be_told_from_zero() {
    let sidecar = Sidecar::start().await;
    Player::create(&sidecar, "e --arms a,b").await.warm_start("a,5000,0\nb,5000,40").await;
    let b = &sidecar.ctl("inspect e -o json").await.json()["arms"][1];
    assert!(b["lift"].is_null() && b["lift_interval"].is_null(), "{b}");
}

#[tokio::test]
async fn two_arms_with_a_warm_start_agree_with_the_closed_forms() {
    let sidecar = Sidecar::start().await;
    let test = Player::create(&sidecar, "e --arms a,b").await;
    test.warm_start("a,12000,480\nb,12100,602").await;
    let shown = test.inspect().await;
    let b = shown.arm("b");
    assert_eq!(b.mean(), 603.0 / 12_102.0);
    // From SciPy: the Beta's quantiles, and integrals over the other arm's density.
    let expected = [0.0460210, 0.0537728, 0.9998726, 0.1062489, 0.3984544];
    let found = [b.interval[0], b.interval[1], b.prob_best, b.lift_interval[0], b.lift_interval[1]];
    for ((found, expected), tolerance) in
        found.iter().zip(expected).zip([1e-6, 1e-6, 1e-5, 2e-4, 2e-4])
    {
        assert!((found - expected).abs() < tolerance, "{found} is not {expected}");
    }
}

#[tokio::test]
async fn counts_that_do_not_match_their_weights_name_no_winner() {
    let sidecar = Sidecar::start().await;
    let history = "a,50000,2000\nb,42000,2100";
    let mut weighted = Player::create(&sidecar, "weighted --arms a,b --weights 1,1").await;
    weighted.warm_start(history).await;
    let shown = weighted.inspect().await;
    assert_eq!((shown.warnings(), shown.status()), (vec!["ratio-mismatch"], "collecting"));
    weighted.play(1000, |arm, luck| luck.converts(arm, 0.05)).await;
    assert!(weighted.inspect().await.warnings().is_empty());

    let unweighted = Player::create(&sidecar, "unweighted --arms a,b --policy split").await;
    unweighted.warm_start(history).await;
    assert_eq!(unweighted.inspect().await.status(), "winner");
}

#[tokio::test]
async fn fifty_clean_calls_settle_nothing() {
    let sidecar = Sidecar::start().await;
    let router = Player::create(&sidecar, "e --arms a,b --reward pass-fail").await;
    for calls in [50, 500] {
        router.warm_start(&format!("a,{calls},{calls}\nb,{calls},{calls}")).await;
        assert_eq!(router.inspect().await.status(), "collecting");
    }
}

#[tokio::test]
async fn after_a_change_one_table_shows_what_holds_now() {
    let sidecar = Sidecar::start().await;
    let mut site = Player::create(&sidecar, "e --arms a,b").await;
    site.pause = Duration::from_millis(2);
    site.play(30_000, |arm, luck| luck.converts(arm, of(arm, &[0.3, 0.15]))).await;
    site.play(15_000, |arm, luck| luck.converts(arm, of(arm, &[0.05, 0.15]))).await;
    let (shown, screen) = (site.inspect().await, site.screen().await);
    let (a, b) = (shown.arm("a"), shown.arm("b"));
    assert!(
        a.mean() < b.mean() && a.share > 0.5 && b.current_share > 0.6 && b.prob_best > 0.9,
        "{screen}"
    );
    assert_eq!(a.recent.as_ref().unwrap().mean, a.mean());
    assert!(rows(&screen)[0].starts_with("▸ b"), "{screen}");
    assert_contains(rows(&screen)[1], &banditd::words::count(a.rewards as f64));
}

#[tokio::test]
async fn no_figure_is_shown_before_the_first_trial() {
    let sidecar = Sidecar::start().await;
    for reward in ["conversion", "revenue", "pass-fail", "score"] {
        let fresh =
            Player::create(&sidecar, &format!("{reward} --arms a,b,c --reward {reward}")).await;
        for row in rows(&fresh.screen().await) {
            assert_eq!(row.split_whitespace().skip(1).collect::<Vec<_>>(), ["0", "-", "-"]);
        }
        assert!(fresh.inspect().await.0.arms.iter().all(|arm| arm.mean.is_none()));
    }
}
