//! The holdout, metrics and guardrails, through the real programs.

use std::fs;

use banditd::proto::ReportOutcome::{self, Counted, Duplicate, UnknownUnit};
use banditd::proto::{Decision, ReportBatchRequest, ReportRequest, report_result};
use tonic::Code;

use crate::harness::*;

pub const HEADLINES: &str = "[experiments.news]\narms = ['plain', 'bait']\n\
    metric = ['complaint=conversion']\nguardrail = ['complaint<=+25%']\n";

pub fn metric_request(metric: &str, decision_id: &str, value: f64) -> ReportRequest {
    ReportRequest { metric: metric.into(), ..report_request(decision_id, value) }
}

impl Sidecar {
    pub async fn send(&self, requests: Vec<ReportRequest>) -> Vec<ReportOutcome> {
        let answer = self.client().report_batch(ReportBatchRequest { requests }).await;
        let outcome = |result| match result {
            Some(report_result::Result::Outcome(outcome)) => outcome.try_into().unwrap(),
            other => panic!("{other:?}"),
        };
        answer.unwrap().into_inner().results.into_iter().map(|item| outcome(item.result)).collect()
    }

    /// A metric's values and their sum, over all arms.
    pub async fn metric_totals(&self, experiment: &str, metric: &str) -> (u64, f64) {
        let arms = self.inspect(experiment).await.arms;
        let results = || arms.iter().map(|arm| &arm.metrics[metric]);
        (results().map(|it| it.rewards).sum(), results().map(|it| it.reward_sum).sum())
    }

    /// Serves 500 readers. The bait gets a click and a complaint from one in four, and the plain
    /// headline from one in fifty. Returns how many got the bait.
    pub async fn serve_headlines(&self) -> usize {
        let decisions = self.choose_many("news", 500).await;
        let hits = every(&decisions, "plain", 50).chain(every(&decisions, "bait", 4));
        let reports =
            hits.flat_map(|id| [report_request(id, 1.0), metric_request("complaint", id, 1.0)]);
        self.send(reports.collect()).await;
        decisions.iter().filter(|decision| decision.arm == "bait").count()
    }

    pub async fn until_the_bait_is_stopped(&self) {
        eventually("the bait is disabled", async || self.serve_headlines().await == 0).await;
    }
}

/// The id of every `nth` decision for an arm.
fn every<'a>(decisions: &'a [Decision], arm: &'a str, nth: usize) -> impl Iterator<Item = &'a str> {
    decisions.iter().filter(move |it| it.arm == arm).skip(nth / 2).step_by(nth).map(|it| &*it.id)
}

#[tokio::test]
async fn the_gain_is_what_the_policy_earned_beyond_the_first_arm() {
    for has_units in [false, true] {
        let mut sidecar = Sidecar::start().await;
        sidecar.ctl("create shop --arms old,new --reward revenue --holdout 20%").await.ok();
        assert_eq!(sidecar.inspect("shop").await.gain, None);
        let mut truth = 0.0;
        for round in 0..8 {
            if round == 4 {
                sidecar.ctl("update shop --holdout 0.5").await.ok();
            }
            let unit = |number| if has_units { format!("{round}-{number}") } else { String::new() };
            let requests = (0..500).map(|number| unit_request("shop", &unit(number)));
            let decisions = sidecar.choose_each(requests.collect()).await;
            assert!(decisions.iter().all(|decision| decision.id.len() <= 80));
            // A sale comes with the new share. Throughout, the new arm earns 2 more, in two orders.
            let old = if round < 4 { 10.0 } else { 15.0 };
            sidecar.send(decisions.iter().map(|it| report_request(&it.id, old)).collect()).await;
            let more = |id| ReportRequest { event_id: format!("{id}+"), ..report_request(id, 2.0) };
            truth += 2.0
                * sidecar.send(every(&decisions, "new", 1).map(more).collect()).await.len() as f64;
        }
        sidecar.kill().await;
        sidecar.restart().await;
        let shown = sidecar.inspect("shop").await;
        let gain = shown.gain.unwrap();
        assert!((gain.total - gain.pending - truth).abs() < 1e-6, "{gain:?} is not {truth}");
        assert!(gain.interval[0] < truth && truth < gain.interval[1], "{gain:?}");
        assert_eq!(gain.policy_trials + gain.holdout_trials, 4000);
        // Five standard errors.
        assert!(gain.holdout_trials.abs_diff(1400) < 145, "{gain:?}");
        assert_eq!(sidecar.totals("shop").await.0, 4000);
        assert_contains(&sidecar.ctl("inspect shop").await.ok(), "the policy has earned about");
    }
}

#[tokio::test]
async fn a_unit_stays_one_trial_of_its_cohort_when_its_arm_is_disabled_or_removed() {
    let sidecar = Sidecar::start().await;
    sidecar.ctl("create shop --arms old,a,b,c --reward revenue --holdout 30%").await.ok();
    let mut truth = 0.0;
    for (visit, edit) in
        ["arm disable shop a", "arm remove shop b -y", "unpin shop"].iter().enumerate()
    {
        let requests = (0..300).map(|unit| unit_request("shop", &unit.to_string()));
        let decisions = sidecar.choose_each(requests.collect()).await;
        let order = |it: &Decision| {
            let more = f64::from(it.arm != "old");
            truth += more;
            ReportRequest { event_id: visit.to_string(), ..report_request(&it.id, 10.0 + more) }
        };
        assert_eq!(sidecar.send(decisions.iter().map(order).collect()).await, [Counted; 300]);
        sidecar.ctl(edit).await.ok();
    }
    let gain = sidecar.inspect("shop").await.gain.unwrap();
    assert_eq!(gain.policy_trials + gain.holdout_trials, 300);
    assert!((gain.total - gain.pending - truth).abs() < 1e-6, "{gain:?} is not {truth}");
}

#[tokio::test]
async fn a_metric_counts_once_by_id_or_unit_apart_from_the_reward_and_is_exported() {
    let mut sidecar = Sidecar::start().await;
    let metrics = "--metric refund=conversion --metric spend=revenue --metric wait=score";
    sidecar.ctl(&format!("create shop --arms only {metrics}")).await.ok();
    let id = sidecar.choose_for("shop", "ann").await.id;
    let by_unit = |unit: &str, request| ReportRequest {
        decision_id: String::new(),
        experiment: "shop".into(),
        unit_id: unit.into(),
        ..request
    };
    let order = |event: &str, value| ReportRequest {
        event_id: event.into(),
        ..metric_request("spend", &id, value)
    };
    let reports = vec![
        metric_request("refund", &id, 1.0),
        by_unit("ann", metric_request("wait", "", -2.5)),
        order("1", 30.0),
        by_unit("ann", order("2", 12.0)),
        ReportRequest { event_id: "2".into(), ..report_request(&id, 1.0) },
    ];
    assert_eq!(sidecar.send(reports.clone()).await, [Counted; 5]);
    assert_eq!(sidecar.send(vec![by_unit("bob", order("3", 1.0))]).await, [UnknownUnit]);
    let series = r#"banditd_metric_value{experiment="shop",metric="spend"}"#;
    assert_eq!(sidecar.metric(series).await, Some(42.0));
    assert_eq!(sidecar.metric(r#"banditd_reward_value{experiment="shop"}"#).await, Some(1.0));

    sidecar.kill().await;
    sidecar.restart().await;
    assert_eq!(sidecar.send(reports).await, [Duplicate; 5]);
    let other_way = vec![by_unit("ann", metric_request("refund", "", 1.0)), order("2", 12.0)];
    assert_eq!(sidecar.send(other_way).await, [Duplicate; 2]);

    fs::write(sidecar.path("shop.json"), sidecar.ctl("export").await.ok()).unwrap();
    sidecar.ctl("import shop.json --replace --yes").await.ok();
    assert_eq!(sidecar.totals("shop").await, (1, 1.0));
    for (metric, sum) in [("refund", 1.0), ("spend", 42.0), ("wait", -2.5)] {
        assert_eq!(sidecar.metric_totals("shop", metric).await, (1, sum));
    }
    let csv = sidecar.ctl("export --format csv").await.ok();
    assert_contains(&csv, ",metric_spend_rewards,metric_spend_sum,");
    assert_contains(&csv, ",1,1,1,42,1,-2.5\n");
}

#[tokio::test]
async fn a_metric_that_is_not_declared_or_not_of_its_kind_is_refused() {
    let sidecar = Sidecar::builder().experiments(HEADLINES).start().await;
    let id = sidecar.choose("news").await.id;
    for (metric, value, cause) in
        [("complaints", 1.0, "its metrics are complaint"), ("complaint", 2.0, "is 0 or 1")]
    {
        let error = sidecar.client().report(metric_request(metric, &id, value)).await.unwrap_err();
        assert_eq!(error.code(), Code::InvalidArgument);
        assert_contains(error.message(), cause);
    }
}

#[tokio::test]
async fn a_guardrail_stops_the_bait_once_and_says_why() {
    let mut sidecar = Sidecar::builder().experiments(HEADLINES).start().await;
    sidecar.until_the_bait_is_stopped().await;
    sidecar.wait_for_log("a guardrail has disabled an arm").await;
    sidecar.restart().await;
    let shown = sidecar.ctl("inspect news -o json").await.json();
    assert_eq!(shown["arms"][1]["enabled"], false);
    assert_eq!(shown["arms"][1]["metrics"]["complaint"]["guardrail"], "breached");
    assert_eq!(shown["warnings"][0]["kind"], "guardrail");
    assert_eq!(shown["warnings"][0]["command"], "banditctl arm enable news bait");
    let series =
        r#"banditd_guardrail_breach{experiment="news",arm="bait",guardrail="complaint<=+25%"}"#;
    assert_eq!(sidecar.metric(series).await, Some(1.0));
    let narrow = run(sidecar.banditctl().env("COLUMNS", "40").args(["inspect", "news"])).await.ok();
    assert_contains(&narrow, "breached");
    assert!(narrow.lines().all(|line| line.chars().count() <= 40), "{narrow}");

    sidecar.ctl("arm enable news bait").await.ok();
    sidecar.restart().await;
    for _ in 0..4 {
        assert!(sidecar.serve_headlines().await > 400);
    }
    assert_eq!(sidecar.inspect("news").await.warnings, []);
    assert_eq!(sidecar.metric(series).await, None);
}

#[tokio::test]
async fn a_file_cannot_drop_the_first_arm_while_it_is_needed() {
    let mut sidecar = Sidecar::builder().experiments(HEADLINES).start().await;
    fs::write(sidecar.path("experiments.toml"), HEADLINES.replace("plain", "other")).unwrap();
    sidecar.wait_for_log(r#"is the first arm"#).await;
    assert_eq!(sidecar.inspect("news").await.arms[0].name, "plain");
    sidecar.terminate().await;
    assert_contains(&sidecar.builder.refusal().await, r#""plain" is the first arm"#);
}

#[tokio::test]
async fn what_was_measured_by_one_first_arm_is_never_put_down_to_another() {
    let mut sidecar = Sidecar::start().await;
    sidecar.ctl("create shop --arms old,new --holdout 50%").await.ok();
    let decisions = sidecar.choose_many("shop", 200).await;
    sidecar.send(every(&decisions, "new", 2).map(|id| report_request(id, 1.0)).collect()).await;
    for edit in ["update shop --holdout 0", "arm remove shop old -y", "arm add shop newer"] {
        sidecar.ctl(edit).await.ok();
    }
    sidecar.restart().await;
    assert_contains(&sidecar.inspect("shop").await.gain.unwrap().summary, "always serving old,");
    for again in ["--holdout 50%", "--metric m=score --guardrail m<=+1%"] {
        let refusal = sidecar.ctl(&format!("update shop {again}")).await.failed(1);
        assert_contains(&refusal, r#"measured by "old""#);
    }
    sidecar.ctl("reset shop --yes").await.ok();
    sidecar.ctl("update shop --holdout 50%").await.ok();
}

#[tokio::test]
async fn a_breach_gives_no_means_over_decisions_that_could_have_no_value() {
    for earlier in
        ["--metric m=score --guardrail m<=+1%", "--metric complaint=conversion --count-when seen"]
    {
        let sidecar = Sidecar::start().await;
        sidecar.ctl(&format!("create news --arms plain,bait --weights 1,1 {earlier}")).await.ok();
        sidecar.choose_many("news", 500).await;
        sidecar
            .ctl("update news --metric complaint=conversion --guardrail complaint<=+25%")
            .await
            .ok();
        sidecar.until_the_bait_is_stopped().await;
        assert_contains(
            &sidecar.inspect("news").await.warnings[0].message,
            "% from that of plain.",
        );
    }
}

#[tokio::test]
async fn a_removed_metric_is_freed_once_its_window_has_passed() {
    let sidecar = Sidecar::start().await;
    sidecar
        .ctl("create shop --arms a --window 2s --metric gone=score --metric kept=score")
        .await
        .ok();
    let id = sidecar.choose("shop").await.id;
    let reports = ["gone", "kept"].map(|metric| metric_request(metric, &id, 1.0));
    assert_eq!(sidecar.send(reports.into()).await, [Counted; 2]);
    sidecar.ctl("update shop --metric gone=off").await.ok();
    eventually("one metric is left", async || {
        let snapshot = sidecar.ctl("export").await.json();
        let metrics = snapshot["experiments"][0]["evidence"]["measures"]["metrics"].clone();
        metrics.as_array().unwrap().len() == 1 && metrics[0]["name"] == "kept"
    })
    .await;
}
