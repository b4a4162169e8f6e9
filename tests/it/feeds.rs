//! Decisions that count only when seen, and arms that follow a list.

use std::fs;

use banditd::proto::ReportOutcome::{self, Counted, Duplicate, Expired};
use banditd::proto::{ChooseTopKRequest, InspectRequest, SeenRequest, report_result};
use tonic::Code;

use crate::harness::*;

impl Sidecar {
    pub async fn ranking(&self, experiment: &str, k: u32) -> Vec<String> {
        let request = ChooseTopKRequest { experiment: experiment.into(), k, ..Default::default() };
        let ranking = self.client().choose_top_k(request).await.unwrap().into_inner();
        ranking.decisions.into_iter().map(|decision| decision.id).collect()
    }

    pub async fn seen(&self, ids: &[&str]) -> Vec<ReportOutcome> {
        let request = SeenRequest { decision_ids: ids.iter().map(|id| id.to_string()).collect() };
        let results = self.client().seen(request).await.unwrap().into_inner().results;
        let outcome = |result| match result {
            Some(report_result::Result::Outcome(outcome)) => outcome.try_into().unwrap(),
            other => panic!("{other:?}"),
        };
        results.into_iter().map(|item| outcome(item.result)).collect()
    }

    /// Each arm as `name=payload`.
    async fn arms(&self, experiment: &str) -> Vec<String> {
        let request =
            InspectRequest { name: experiment.into(), payloads: true, ..Default::default() };
        let shown = self.admin().inspect(request).await.unwrap().into_inner();
        let mut payloads = shown.settings.unwrap().payloads;
        let names = shown.arms.into_iter().map(|arm| arm.name);
        names.map(|name| format!("{name}={}", payloads.remove(&name).unwrap_or_default())).collect()
    }

    async fn listed_totals(&self) -> (u64, u64) {
        let listed = self.ctl("list -o json").await.json();
        let total = |key| listed["experiments"][0][key].as_u64().unwrap();
        (total("decisions"), total("rewards"))
    }
}

#[tokio::test]
async fn only_what_was_seen_or_rewarded_is_a_trial_and_once_even_after_a_kill() {
    for reward in ["conversion", "revenue", "score"] {
        let mut sidecar = Sidecar::start().await;
        let create = format!("create feed --arms a,b,c,d,e --count-when seen --reward {reward}");
        sidecar.ctl(&create).await.ok();
        let ids = sidecar.ranking("feed", 5).await;
        assert_eq!(sidecar.totals("feed").await, (0, 0.0));

        assert_eq!(sidecar.seen(&[&ids[0], &ids[1], &ids[0]]).await, [Counted, Counted, Duplicate]);
        for (id, reward) in [(&ids[1], 1.0), (&ids[2], 1.0), (&ids[3], 0.0)] {
            assert_eq!(sidecar.report(id, reward).await, Counted);
        }
        assert_eq!(sidecar.totals("feed").await, (4, 2.0));
        let decisions = r#"banditd_decisions_total{experiment="feed"}"#;
        assert_eq!(sidecar.metric(decisions).await, Some(4.0));

        sidecar.kill().await;
        sidecar.restart().await;
        assert_eq!(sidecar.seen(&[&ids[0], &ids[2], &ids[3]]).await, [Duplicate; 3]);
        assert_eq!(sidecar.totals("feed").await, (4, 2.0));
    }
}

#[tokio::test]
async fn a_decision_keeps_the_rule_that_it_was_made_under() {
    let sidecar = Sidecar::start().await;
    sidecar.ctl("create feed --arms a").await.ok();
    let chosen = sidecar.choose("feed").await.id;
    sidecar.ctl("update feed --count-when seen").await.ok();
    let [seen, after_reset] = [sidecar.choose("feed").await.id, sidecar.choose("feed").await.id];
    sidecar.ctl("update feed --count-when chosen").await.ok();
    assert_eq!(sidecar.seen(&[&chosen, &seen]).await, [Duplicate, Counted]);
    assert_eq!(sidecar.totals("feed").await.0, 2);

    sidecar.ctl("reset feed --yes").await.ok();
    assert_eq!(sidecar.seen(&[&after_reset]).await, [Expired]);
}

#[tokio::test]
async fn a_unit_is_one_trial_from_its_first_sighting_or_reward() {
    let sidecar = Sidecar::start().await;
    sidecar.ctl("create feed --arms a,b --count-when seen").await.ok();
    for unit in ["ann", "bob", "eve"] {
        sidecar.choose_for("feed", unit).await;
    }
    assert_eq!(sidecar.totals("feed").await, (0, 0.0));
    for outcome in [Counted, Duplicate] {
        assert_eq!(sidecar.seen(&[&sidecar.choose_for("feed", "ann").await.id]).await, [outcome]);
    }
    for unit in ["ann", "bob"] {
        assert_eq!(sidecar.report_for("feed", unit, 1.0, "").await, Counted);
    }
    assert_eq!(sidecar.totals("feed").await, (2, 2.0));
}

#[tokio::test]
async fn a_forged_id_fails_alone_and_too_many_fail_together() {
    let sidecar = Sidecar::start().await;
    let seen = async |count| {
        sidecar.client().seen(SeenRequest { decision_ids: vec!["forged".into(); count] }).await
    };
    let result = seen(1).await.unwrap().into_inner().results.remove(0).result;
    assert!(matches!(result, Some(report_result::Result::Error(_))), "{result:?}");
    assert_eq!(seen(1001).await.unwrap_err().code(), Code::InvalidArgument);
}

#[tokio::test]
async fn arm_set_adds_removes_and_keeps_in_one_edit() {
    let mut sidecar = Sidecar::builder().experiments(BUTTON).start().await;
    sidecar.ctl("create feed --arms a,b,c --payload b=old --payload c=old").await.ok();
    sidecar.train("feed", "c", 10, 4).await;
    sidecar.ctl("pin feed a").await.ok();

    for note in ["", " Nothing changed."] {
        let printed = sidecar.ctl("arm set feed d c b").await.ok();
        assert_eq!(printed, format!("feed has 3 arms: d, c, b.{note}\n"));
        assert_eq!(sidecar.arms("feed").await, ["b=old", "c=old", "d="]);
    }
    assert_eq!(sidecar.inspect("feed").await.pin, None);

    fs::write(sidecar.path("arms.csv"), "arm,payload\ne,/e\nc,/c\n").unwrap();
    sidecar.ctl("arm set feed --file arms.csv").await.ok();
    assert_contains(&sidecar.ctl("arm set feed f f").await.failed(1), "\"f\" is listed twice");
    assert_contains(&sidecar.ctl("arm set button f").await.failed(1), "defined by the file");
    sidecar.kill().await;
    sidecar.restart().await;
    assert_eq!(sidecar.arms("feed").await, ["c=/c", "e=/e"]);
    assert_eq!(sidecar.totals("feed").await, (10, 4.0));
}

#[tokio::test]
async fn a_list_that_changes_nothing_writes_nothing() {
    let sidecar = Sidecar::start().await;
    sidecar.ctl("create feed --arms a,b").await.ok();
    // A query is answered only after the edit before it has been counted.
    let commits = async || {
        sidecar.inspect("feed").await;
        sidecar.metric("banditd_commits_total").await.unwrap()
    };
    let before = commits().await;
    for _ in 0..20 {
        sidecar.ctl("arm set feed b a").await.ok();
    }
    // Garbage collection commits now and then.
    assert!(commits().await < before + 10.0);
}

#[tokio::test]
async fn totals_keep_removed_arms_after_their_evidence_is_freed() {
    let mut sidecar = Sidecar::start().await;
    sidecar.ctl("create feed --arms a,b --window 1m").await.ok();
    sidecar.train("feed", "a", 10, 4).await;
    sidecar.train("feed", "b", 5, 1).await;
    sidecar.ctl("arm set feed b").await.ok();
    let rows = "feed,b,5,1,1,0,0\nfeed,(removed arms),10,4,4,0,0\n";
    assert_contains(&sidecar.ctl("export --format csv").await.ok(), rows);

    sidecar.ctl("update feed --window 1s").await.ok();
    let is_freed = async || sidecar.ctl("export").await.ok().contains("freed");
    eventually("the removed arm is freed", is_freed).await;
    fs::write(sidecar.path("snapshot"), sidecar.ctl("export").await.ok()).unwrap();
    sidecar.ctl("import snapshot --replace --yes").await.ok();
    sidecar.restart().await;
    assert_eq!(sidecar.listed_totals().await, (15, 5));
    assert_contains(&sidecar.ctl("export --format csv").await.ok(), rows);
}
