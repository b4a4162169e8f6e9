//! `Choose`, `ChooseTopK` and `ChooseBatch`.

use banditd::proto::{
    ChooseBatchRequest, ChooseRequest, ChooseTopKRequest, Decision, TopKMethod, choose_result,
};
use tonic::Code;

use crate::harness::*;

fn among(arms: &[&str]) -> ChooseRequest {
    ChooseRequest {
        eligible_arms: arms.iter().map(|arm| arm.to_string()).collect(),
        ..choose_request("button")
    }
}

fn served(decisions: &[Decision], arm: &str) -> usize {
    decisions.iter().filter(|decision| decision.arm == arm).count()
}

async fn ranking(
    sidecar: &Sidecar,
    experiment: &str,
    k: u32,
    method: TopKMethod,
) -> Result<Vec<String>, tonic::Status> {
    let request = ChooseTopKRequest {
        experiment: experiment.into(),
        k,
        method: method.into(),
        ..Default::default()
    };
    let decisions = sidecar.client().choose_top_k(request).await?.into_inner().decisions;
    Ok(decisions.into_iter().map(|decision| decision.arm).collect())
}

#[tokio::test]
async fn fresh_arms_share_traffic_evenly_under_every_policy() {
    let sidecar = Sidecar::start().await;
    for policy in ["auto", "thompson", "ucb", "epsilon-greedy", "greedy", "split"] {
        for reward in ["conversion", "revenue", "pass-fail", "score"] {
            let name = format!("{policy}-{reward}");
            sidecar
                .ctl(&format!("create {name} --arms a,b,c --policy {policy} --reward {reward}"))
                .await
                .ok();
            let mut decisions = Vec::new();
            for _ in 0..30 {
                decisions.extend(sidecar.choose_many(&name, 100).await);
                // This brings the counts into the snapshot, as 10 ms of real traffic would.
                sidecar.totals(&name).await;
            }
            // Five standard errors of a fair draw, since the server's chance is not seeded.
            for arm in ["a", "b", "c"] {
                assert!(
                    served(&decisions, arm).abs_diff(1000) <= 130,
                    "{name}: {}",
                    served(&decisions, arm)
                );
            }
            assert_eq!(sidecar.totals(&name).await, (3000, 0.0));
        }
    }
}

#[tokio::test]
async fn a_decision_has_a_short_url_safe_id_and_its_payload() {
    let sidecar = Sidecar::builder()
        .experiments("[experiments.e]\narms = ['파랑']\npayloads = { '파랑' = '#00f' }")
        .start()
        .await;
    let Decision { id, arm, payload } = sidecar.choose("e").await;
    assert_eq!((arm.as_str(), payload.as_str()), ("파랑", "#00f"));
    assert!(id.len() <= 80 && id.bytes().all(|c| c.is_ascii_alphanumeric() || b"-_".contains(&c)));
    assert_ne!(sidecar.choose("e").await.id, id);
}

#[tokio::test]
async fn an_ineligible_arm_is_never_served_even_if_best_or_pinned() {
    let sidecar = Sidecar::builder().experiments(BUTTON).start().await;
    sidecar.train("button", "green", 500, 450).await;
    let others = vec![among(&["blue", "red", "red", "purple"]); 500];
    assert_eq!(served(&sidecar.choose_each(others.clone()).await, "green"), 0);
    sidecar.ctl("pin button green").await.ok();
    assert_eq!(served(&sidecar.choose_each(others).await, "green"), 0);
    assert_eq!(served(&sidecar.choose_many("button", 100).await, "green"), 100);

    let refusal = sidecar.client().choose(among(&["purple"])).await.unwrap_err();
    assert_eq!(refusal.code(), Code::FailedPrecondition);
}

#[tokio::test]
async fn a_ranking_is_the_best_arms_in_order() {
    let sidecar = Sidecar::start().await;
    let rows: String = (1..=7).map(|arm| format!("a{arm},10000,{}\n", arm * 1200)).collect();
    std::fs::write(sidecar.path("past.csv"), format!("arm,trials,successes\n{rows}")).unwrap();
    for policy in ["thompson", "auto"] {
        sidecar
            .ctl(&format!("create {policy} --arms a3,a7,a1,a5,a2,a6,a4 --policy {policy}"))
            .await
            .ok();
        sidecar.ctl(&format!("warm-start {policy} past.csv")).await.ok();
        for method in [TopKMethod::Unspecified, TopKMethod::MpTs, TopKMethod::ImpTs] {
            assert_eq!(ranking(&sidecar, policy, 3, method).await.unwrap(), ["a7", "a6", "a5"]);
        }
    }
    assert_eq!(ranking(&sidecar, "auto", 100, TopKMethod::MpTs).await.unwrap().len(), 7);
    sidecar.ctl("pin auto a1").await.ok();
    assert_eq!(ranking(&sidecar, "auto", 3, TopKMethod::MpTs).await.unwrap(), ["a1", "a7", "a6"]);
}

#[tokio::test]
async fn a_batch_answers_in_order_and_one_bad_item_spoils_no_other() {
    let sidecar = Sidecar::builder().experiments(BUTTON).start().await;
    let requests =
        vec![among(&["red"]), choose_request("absent"), choose_request(""), among(&["blue"])];
    let response = sidecar.client().choose_batch(ChooseBatchRequest { requests }).await.unwrap();
    let answers =
        response.into_inner().results.into_iter().map(|item| match item.result.unwrap() {
            choose_result::Result::Decision(decision) => Ok(decision.arm),
            choose_result::Result::Error(error) => Err(Code::from(error.code)),
        });
    let expected =
        [Ok("red".into()), Err(Code::NotFound), Err(Code::InvalidArgument), Ok("blue".into())];
    assert_eq!(answers.collect::<Vec<_>>(), expected);
}

#[tokio::test]
async fn a_call_past_a_limit_is_refused_with_the_limit() {
    let sidecar = Sidecar::builder().experiments(BUTTON).start().await;
    let mut client = sidecar.client();
    let batch = |items| ChooseBatchRequest { requests: vec![choose_request("button"); items] };
    client.choose_batch(batch(1000)).await.unwrap();
    client.choose(among(&["red"; 10_000])).await.unwrap();
    client.choose(unit_request("button", &"u".repeat(1024))).await.unwrap();
    let refusals = [
        (client.choose_batch(batch(1001)).await.unwrap_err(), "1000"),
        (client.choose(among(&["red"; 10_001])).await.unwrap_err(), "10000"),
        (client.choose(unit_request("button", &"u".repeat(1025))).await.unwrap_err(), "1024"),
        (client.choose(choose_request(&"e".repeat(129))).await.unwrap_err(), "128"),
        (ranking(&sidecar, "button", 101, TopKMethod::MpTs).await.unwrap_err(), "100"),
        (ranking(&sidecar, "button", 0, TopKMethod::MpTs).await.unwrap_err(), "from 1"),
    ];
    for (refusal, limit) in refusals {
        assert_eq!(refusal.code(), Code::InvalidArgument);
        assert_contains(&refusal.message().replace(',', ""), limit);
    }
    assert_eq!(sidecar.totals("button").await.0, 1002);
}
