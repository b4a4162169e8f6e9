//! The calls of `BanditService`, which applications make.

use std::sync::Arc;

use super::error::Error;
use crate::bandit::{Invalid, Method, limits};
use crate::engine::{self, Call, Choice, Decider, Engine, Outcome, Target, Unit};
use crate::ops::{self, Metrics};
use crate::proto::{self, ReportOutcome, TopKMethod, choose_result, report_result};
use crate::require;

#[derive(Clone)]
pub struct Bandit {
    engine: Engine,
    metrics: Arc<Metrics>,
}

impl Bandit {
    pub fn new(engine: Engine, metrics: Arc<Metrics>) -> Bandit {
        Bandit { engine, metrics }
    }

    pub async fn choose(
        &self,
        request: &proto::ChooseRequest,
    ) -> Result<proto::ChooseResponse, Error> {
        let choice = choose(&self.engine.decider(1), request)?;
        Ok(proto::ChooseResponse { decision: Some(choice.made().await.into()) })
    }

    pub fn choose_top_k(
        &self,
        request: &proto::ChooseTopKRequest,
    ) -> Result<proto::ChooseTopKResponse, Error> {
        let proto::ChooseTopKRequest { experiment, k, method, eligible_arms, context } = request;
        let method = match TopKMethod::try_from(*method) {
            Ok(TopKMethod::Unspecified | TopKMethod::MpTs) => Method::MpTs,
            Ok(TopKMethod::ImpTs) => Method::ImpTs,
            Err(_) => return Err(Error::invalid(format!("there is no top-k method {method}"))),
        };
        let call = Call { experiment, eligible: eligible_arms, attributes: context };
        let decisions = self.engine.decider(1).top_k(call, *k as usize, method)?;
        Ok(proto::ChooseTopKResponse { decisions: decisions.into_iter().map(Into::into).collect() })
    }

    pub async fn report(
        &self,
        request: &proto::ReportRequest,
    ) -> Result<proto::ReportResponse, Error> {
        let mut results = self.engine.report([report(request)].into_iter()).await;
        Ok(proto::ReportResponse { outcome: outcome(results.swap_remove(0)?) })
    }

    pub async fn choose_batch(
        &self,
        batch: &proto::ChooseBatchRequest,
    ) -> Result<proto::ChooseBatchResponse, Error> {
        let requests = check_batch(&batch.requests)?;
        // All look-ups of units start before any is waited for.
        let choices: Vec<_> = {
            let decider = self.engine.decider(requests.len());
            requests.iter().map(|request| choose(&decider, request)).collect()
        };
        let mut results = Vec::with_capacity(choices.len());
        for choice in choices {
            let result = match choice {
                Ok(choice) => choose_result::Result::Decision(choice.made().await.into()),
                Err(error) => {
                    choose_result::Result::Error(self.failed(ops::Method::ChooseBatch, error))
                }
            };
            results.push(proto::ChooseResult { result: Some(result) });
        }
        Ok(proto::ChooseBatchResponse { results })
    }

    pub async fn report_batch(
        &self,
        batch: &proto::ReportBatchRequest,
    ) -> Result<proto::ReportBatchResponse, Error> {
        let requests = check_batch(&batch.requests)?;
        let results = self.engine.report(requests.iter().map(report)).await;
        Ok(proto::ReportBatchResponse { results: self.outcomes(ops::Method::ReportBatch, results) })
    }

    pub async fn seen(&self, request: &proto::SeenRequest) -> Result<proto::SeenResponse, Error> {
        let results = self.engine.seen(check_batch(&request.decision_ids)?).await;
        Ok(proto::SeenResponse { results: self.outcomes(ops::Method::Seen, results) })
    }

    pub async fn lookup(
        &self,
        request: &proto::LookupRequest,
    ) -> Result<proto::LookupResponse, Error> {
        let decision = self.engine.look_up(&request.experiment, &request.unit_id).await?;
        Ok(proto::LookupResponse { decision: decision.map(Into::into) })
    }

    fn outcomes(
        &self,
        batch: ops::Method,
        results: Vec<Result<Outcome, engine::Error>>,
    ) -> Vec<proto::ReportResult> {
        let results = results.into_iter().map(|result| match result {
            Ok(answer) => report_result::Result::Outcome(outcome(answer)),
            Err(error) => report_result::Result::Error(self.failed(batch, error)),
        });
        results.map(|result| proto::ReportResult { result: Some(result) }).collect()
    }

    /// Counts the failure of one item, since its batch as a whole succeeds.
    fn failed(&self, batch: ops::Method, error: engine::Error) -> proto::Error {
        let Error { code, message } = error.into();
        self.metrics.calls.count_error(batch, code);
        proto::Error { code: code.into(), message }
    }
}

fn choose(decider: &Decider, request: &proto::ChooseRequest) -> Result<Choice, engine::Error> {
    let proto::ChooseRequest { experiment, eligible_arms, unit_id, context, previous_unit_id } =
        request;
    let unit = Unit { id: unit_id, previous: previous_unit_id };
    decider.choose(Call { experiment, eligible: eligible_arms, attributes: context }, unit)
}

fn report(request: &proto::ReportRequest) -> Result<engine::ReportRequest<'_>, Invalid> {
    let proto::ReportRequest { decision_id, experiment, unit_id, reward, event_id, metric } =
        request;
    let target = match (decision_id.is_empty(), unit_id.is_empty()) {
        (false, true) => Target::Decision(decision_id),
        (true, false) if !experiment.is_empty() => Target::Unit { experiment, unit: unit_id },
        _ => return Err(Invalid("give either decision_id, or experiment and unit_id".into())),
    };
    let reward = reward.ok_or_else(|| Invalid("the report has no reward".into()))?;
    Ok(engine::ReportRequest { target, metric, reward, event_id })
}

fn check_batch<T>(requests: &[T]) -> Result<&[T], Invalid> {
    let (items, limit) = (requests.len(), limits::BATCH);
    require!(items <= limit, "the batch has {items} items; the limit is {limit}");
    Ok(requests)
}

fn outcome(outcome: Outcome) -> i32 {
    let outcome = match outcome {
        Outcome::Counted => ReportOutcome::Counted,
        Outcome::Duplicate => ReportOutcome::Duplicate,
        Outcome::Expired => ReportOutcome::Expired,
        Outcome::Queued => ReportOutcome::Queued,
        Outcome::UnknownUnit => ReportOutcome::UnknownUnit,
    };
    outcome.into()
}

impl From<engine::Decision> for proto::Decision {
    fn from(engine::Decision { id, arm, payload }: engine::Decision) -> proto::Decision {
        proto::Decision { id, arm, payload }
    }
}
