//! The service that applications call.

use std::sync::Arc;

use tonic::{Request, Response, Status};

use super::status;
use crate::bandit::{Invalid, Method, limits};
use crate::engine::{self, Choice, Decider, Engine, Error, Outcome, Target};
use crate::ops::{self, Metrics};
use crate::proto::bandit_service_server::BanditService;
use crate::proto::{self, ReportOutcome, TopKMethod, choose_result, report_result};
use crate::require;

type Reply<T> = Result<Response<T>, Status>;

pub struct Bandit {
    engine: Engine,
    metrics: Arc<Metrics>,
}

impl Bandit {
    pub fn new(engine: Engine, metrics: Arc<Metrics>) -> Bandit {
        Bandit { engine, metrics }
    }

    /// Counts the failure of one item, since its batch as a whole succeeds.
    fn failed(&self, batch: ops::Method, error: Error) -> proto::Error {
        let code = status::code(&error);
        self.metrics.calls.count_error(batch, code);
        proto::Error { code: code.into(), message: error.to_string() }
    }
}

#[tonic::async_trait]
impl BanditService for Bandit {
    async fn choose(&self, request: Request<proto::ChooseRequest>) -> Reply<proto::ChooseResponse> {
        let choice = choose(&self.engine.decider(1), request.get_ref())?;
        Ok(Response::new(proto::ChooseResponse { decision: Some(choice.made().await.into()) }))
    }

    async fn choose_top_k(
        &self,
        request: Request<proto::ChooseTopKRequest>,
    ) -> Reply<proto::ChooseTopKResponse> {
        let proto::ChooseTopKRequest { experiment, k, method, eligible_arms } = request.get_ref();
        let method = match TopKMethod::try_from(*method) {
            Ok(TopKMethod::Unspecified | TopKMethod::MpTs) => Method::MpTs,
            Ok(TopKMethod::ImpTs) => Method::ImpTs,
            Err(_) => {
                return Err(Status::invalid_argument(format!("there is no top-k method {method}")));
            }
        };
        let decisions =
            self.engine.decider(1).top_k(experiment, eligible_arms, *k as usize, method)?;
        let decisions = decisions.into_iter().map(Into::into).collect();
        Ok(Response::new(proto::ChooseTopKResponse { decisions }))
    }

    async fn report(&self, request: Request<proto::ReportRequest>) -> Reply<proto::ReportResponse> {
        let mut results = self.engine.report([report(request.get_ref())].into_iter()).await;
        Ok(Response::new(proto::ReportResponse { outcome: outcome(results.swap_remove(0)?) }))
    }

    async fn choose_batch(
        &self,
        request: Request<proto::ChooseBatchRequest>,
    ) -> Reply<proto::ChooseBatchResponse> {
        let requests = check_batch(&request.get_ref().requests)?;
        // All look-ups start before any is waited for.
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
        Ok(Response::new(proto::ChooseBatchResponse { results }))
    }

    async fn report_batch(
        &self,
        request: Request<proto::ReportBatchRequest>,
    ) -> Reply<proto::ReportBatchResponse> {
        let requests = check_batch(&request.get_ref().requests)?;
        let results =
            self.engine.report(requests.iter().map(report)).await.into_iter().map(|result| {
                let result = match result {
                    Ok(answer) => report_result::Result::Outcome(outcome(answer)),
                    Err(error) => {
                        report_result::Result::Error(self.failed(ops::Method::ReportBatch, error))
                    }
                };
                proto::ReportResult { result: Some(result) }
            });
        Ok(Response::new(proto::ReportBatchResponse { results: results.collect() }))
    }
}

fn choose(decider: &Decider, request: &proto::ChooseRequest) -> Result<Choice, Error> {
    decider.choose(&request.experiment, &request.eligible_arms, &request.unit_id)
}

fn report(request: &proto::ReportRequest) -> Result<engine::ReportRequest<'_>, Invalid> {
    let proto::ReportRequest { decision_id, experiment, unit_id, reward, event_id } = request;
    let target = match (decision_id.is_empty(), unit_id.is_empty()) {
        (false, true) => Target::Decision(decision_id),
        (true, false) if !experiment.is_empty() => Target::Unit { experiment, unit: unit_id },
        _ => return Err(Invalid("give either decision_id, or experiment and unit_id".into())),
    };
    let reward = reward.ok_or_else(|| Invalid("the report has no reward".into()))?;
    Ok(engine::ReportRequest { target, reward, event_id })
}

fn check_batch<T>(requests: &[T]) -> Result<&[T], Error> {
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
