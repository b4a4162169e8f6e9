//! What `inspect` says.

use banditd::proto::{ChooseRequest, ReportOutcome};

use super::*;

/// The screen without its heading, which holds the experiment's age.
async fn screen(sidecar: &Sidecar, experiment: &str) -> String {
    let text = sidecar.ctl(&format!("inspect {experiment}")).await.ok();
    text.split_once("\n\n").unwrap().1.into()
}

#[tokio::test]
async fn the_figures_are_right_at_two_hundred_million_trials() {
    let sidecar = created("e --arms a,b").await;
    warm_start(&sidecar, "e", "arm,trials,successes\na,2e8,1e8\nb,2e8,1e8").await.ok();
    let shown = sidecar.ctl("inspect e -o json").await.json();
    for arm in shown["arms"].as_array().unwrap() {
        let off =
            |value: &serde_json::Value, expected: f64| (value.as_f64().unwrap() - expected).abs();
        assert!(off(&arm["prob_best"], 0.5) < 1e-6, "{arm}");
        assert!(off(&arm["interval"][0], 0.5 - 6.93e-5) < 1e-8, "{arm}");
        assert!(off(&arm["interval"][1], 0.5 + 6.93e-5) < 1e-8, "{arm}");
    }
    assert_eq!(shown, sidecar.ctl("inspect e -o json").await.json());
}

#[tokio::test]
async fn each_verdict_has_its_screen() {
    let sidecar = created("e --arms old,new").await;
    insta::assert_snapshot!("fresh", screen(&sidecar, "e").await);
    for (status, successes) in [("collecting", 410), ("settled", 450), ("winner", 560)] {
        let csv = format!("arm,trials,successes\nold,10000,400\nnew,10000,{successes}");
        warm_start(&sidecar, "e", &csv).await.ok();
        let verdict = &sidecar.ctl("inspect e -o json").await.json()["verdict"];
        let arm = (status != "collecting").then_some("new");
        assert_eq!((verdict["status"].as_str(), verdict["arm"].as_str()), (Some(status), arm));
        insta::assert_snapshot!(status, screen(&sidecar, "e").await);
    }

    sidecar.ctl("create latency --arms old,new --reward score --minimize").await.ok();
    let csv = "arm,trials,mean,variance\nold,900,1250,40000\nnew,800,1190,50000";
    warm_start(&sidecar, "latency", csv).await.ok();
    insta::assert_snapshot!("minimize", screen(&sidecar, "latency").await);
    insta::assert_snapshot!("list", sidecar.ctl("list").await.ok());
}

#[tokio::test]
async fn among_many_arms_one_that_is_unlikely_to_be_best_does_not_lead() {
    let others: Vec<String> = (1..200).map(|index| format!("b{index}")).collect();
    let sidecar = created(&format!("e --arms a,{}", others.join(","))).await;
    let rows = others.join(",1000,50\n") + ",1000,50";
    for (successes, summary, leader) in [(60, "No arm leads", None), (90, "a leads", Some("a"))] {
        let csv = format!("arm,trials,successes\na,1000,{successes}\n{rows}");
        warm_start(&sidecar, "e", &csv).await.ok();
        let verdict = sidecar.inspect("e").await.verdict.unwrap();
        assert_contains(&verdict.summary, summary);
        assert_eq!(verdict.leader.as_deref(), leader);
    }
}

#[tokio::test]
async fn live_traffic_proves_a_winner_unless_the_audiences_differ() {
    let sidecar = created("e --arms a,b --policy split").await;
    let served = decisions(&sidecar, "e", 1000).await;
    reward(&sidecar, served.iter().filter(|decision| decision.arm == "b").step_by(2)).await;
    assert_eq!(sidecar.inspect("e").await.verdict.unwrap().status, "winner");
    for _ in 0..20 {
        let request = ChooseRequest { eligible_arms: vec!["a".into()], ..choose_request("e") };
        sidecar.client().choose(request).await.unwrap();
    }
    assert_eq!(sidecar.inspect("e").await.verdict.unwrap().status, "settled");
    assert_contains(&screen(&sidecar, "e").await, "audiences");
}

#[tokio::test]
async fn each_warning_goes_once_its_command_has_run() {
    let sidecar = created("e --arms a,b --window 1s").await;
    let served = decisions(&sidecar, "e", 1000).await;
    let kinds = async || -> Vec<String> {
        sidecar.inspect("e").await.warnings.into_iter().map(|warning| warning.kind).collect()
    };
    assert_eq!(kinds().await, ["no-rewards"]);
    sidecar.report(&sidecar.choose("e").await.id, 1.0).await;
    let mut served = served.iter();
    eventually("the window has closed", async || {
        sidecar.report(&served.next().unwrap().id, 1.0).await == ReportOutcome::Expired
    })
    .await;
    run(sidecar.banditctl().args(["choose", "e", "--eligible", "a,it's $new"])).await.ok();
    sidecar.ctl("pin e a").await.ok();
    assert_eq!(kinds().await, ["pinned", "late-rewards", "unknown-arms"]);

    for warning in sidecar.inspect("e").await.warnings {
        let words = shlex::split(&warning.command.unwrap()).unwrap();
        run(sidecar.banditctl().args(&words[1..])).await.ok();
    }
    assert!(kinds().await.is_empty());
    assert!(counts(&sidecar, "e").await.contains_key("it's $new"));
}

#[tokio::test]
async fn a_warning_about_a_files_experiment_points_to_the_file() {
    let sidecar = Sidecar::builder().experiments(BUTTON).start().await;
    sidecar.ctl("choose button --eligible blue,teal").await.ok();
    assert_contains(&screen(&sidecar, "button").await, "add it to arms in the experiments file");
}

#[tokio::test]
async fn the_plot_is_drawn_with_or_without_traffic() {
    let sidecar = created("e --arms a,<b>").await;
    for title in ["no live traffic", "Share of decisions"] {
        sidecar.ctl("inspect e --plot e.svg").await.ok();
        let svg = fs::read_to_string(sidecar.path("e.svg")).unwrap();
        assert!(svg.contains(title) && svg.contains("&lt;b&gt;") && !svg.contains("NaN"), "{svg}");
        reward(&sidecar, decisions(&sidecar, "e", 500).await.iter().step_by(3)).await;
    }
}
