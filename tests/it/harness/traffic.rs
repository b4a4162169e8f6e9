//! Short forms for batches and for units.

use banditd::proto::{
    ChooseBatchRequest, ChooseRequest, Decision, ReportOutcome, ReportRequest, choose_result,
};

use super::{Sidecar, choose_request, report_all};

pub fn unit_request(experiment: &str, unit: &str) -> ChooseRequest {
    ChooseRequest { unit_id: unit.into(), ..choose_request(experiment) }
}

pub fn ids(decisions: &[Decision]) -> Vec<String> {
    decisions.iter().map(|decision| decision.id.clone()).collect()
}

impl Sidecar {
    pub async fn choose_each(&self, requests: Vec<ChooseRequest>) -> Vec<Decision> {
        let mut decisions = Vec::new();
        for requests in requests.chunks(1000) {
            let response = self
                .client()
                .choose_batch(ChooseBatchRequest { requests: requests.to_vec() })
                .await;
            decisions.extend(response.unwrap().into_inner().results.into_iter().map(|item| {
                match item.result {
                    Some(choose_result::Result::Decision(decision)) => decision,
                    other => panic!("no decision: {other:?}"),
                }
            }));
        }
        decisions
    }

    pub async fn choose_many(&self, experiment: &str, count: usize) -> Vec<Decision> {
        self.choose_each(vec![choose_request(experiment); count]).await
    }

    /// Makes `count` decisions for one arm, and rewards the first `successes` of them.
    pub async fn train(
        &self,
        experiment: &str,
        arm: &str,
        count: usize,
        successes: usize,
    ) -> Vec<Decision> {
        let request =
            ChooseRequest { eligible_arms: vec![arm.into()], ..choose_request(experiment) };
        let decisions = self.choose_each(vec![request; count]).await;
        self.reward(&ids(&decisions[..successes])).await;
        decisions
    }

    pub async fn reward(&self, ids: &[String]) -> Vec<ReportOutcome> {
        report_all(&mut self.client(), ids).await.unwrap()
    }

    pub async fn choose_for(&self, experiment: &str, unit: &str) -> Decision {
        let response = self.client().choose(unit_request(experiment, unit)).await;
        response.unwrap().into_inner().decision.unwrap()
    }

    pub async fn report_for(
        &self,
        experiment: &str,
        unit: &str,
        reward: f64,
        event_id: &str,
    ) -> ReportOutcome {
        let request = ReportRequest {
            experiment: experiment.into(),
            unit_id: unit.into(),
            reward: Some(reward),
            event_id: event_id.into(),
            ..Default::default()
        };
        self.client().report(request).await.unwrap().get_ref().outcome()
    }
}
