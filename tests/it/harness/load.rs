//! Callers that choose and report without pause, and retry as real ones do.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use banditd::proto::bandit_service_client::BanditServiceClient;
use banditd::proto::{
    ChooseBatchRequest, ReportBatchRequest, ReportOutcome, choose_result, report_result,
};
use tokio::task::JoinSet;
use tonic::transport::Channel;

use super::{choose_request, endpoint, eventually, report_request};

type Client = BanditServiceClient<Channel>;

/// Each decision is rewarded with 1, at another sidecar if there are several, and then sent again.
pub struct Load {
    shared: Arc<Shared>,
    callers: JoinSet<()>,
}

#[derive(Default)]
struct Shared {
    stop: AtomicBool,
    failed_choices: AtomicU64,
    acknowledged: Mutex<Vec<String>>,
}

pub struct Sent {
    /// Every decision that a caller got. Each one's report was acknowledged.
    pub ids: Vec<String>,
    pub failed_choices: u64,
}

impl Load {
    /// The addresses must survive a restart. A caller rests for `pause` between batches.
    pub fn start(addresses: &[String], experiment: &str, batch: usize, pause: Duration) -> Load {
        let (shared, mut callers) = (Arc::new(Shared::default()), JoinSet::new());
        for caller in 0..4 {
            let mut clients: Vec<Client> =
                addresses.iter().map(|a| Client::new(endpoint(a).connect_lazy())).collect();
            clients.rotate_left(caller % addresses.len());
            let request = ChooseBatchRequest { requests: vec![choose_request(experiment); batch] };
            let shared = shared.clone();
            callers.spawn(async move {
                while !shared.stop.load(SeqCst) {
                    shared.play(&mut clients, request.clone()).await;
                    tokio::time::sleep(pause).await;
                }
            });
        }
        Load { shared, callers }
    }

    pub fn acknowledged(&self) -> usize {
        self.shared.acknowledged.lock().unwrap().len()
    }

    pub async fn wait_for_more(&self, reports: usize) {
        let goal = self.acknowledged() + reports;
        eventually("more reports are acknowledged", async || self.acknowledged() >= goal).await;
    }

    pub async fn stop(self) -> Sent {
        self.shared.stop.store(true, SeqCst);
        self.callers.join_all().await;
        let ids = self.shared.acknowledged.lock().unwrap().clone();
        Sent { ids, failed_choices: self.shared.failed_choices.load(SeqCst) }
    }
}

impl Shared {
    async fn play(&self, clients: &mut [Client], request: ChooseBatchRequest) {
        let Ok(response) = clients[0].choose_batch(request).await else {
            self.failed_choices.fetch_add(1, SeqCst);
            return clients.rotate_left(1);
        };
        let ids = response.into_inner().results.into_iter().map(|item| match item.result {
            Some(choose_result::Result::Decision(decision)) => decision.id,
            other => panic!("no decision: {other:?}"),
        });
        let ids: Vec<String> = ids.collect();
        for is_first in [true, false] {
            clients.rotate_left(1);
            let outcomes = loop {
                match report_all(&mut clients[0], &ids).await {
                    Some(outcomes) => break outcomes,
                    None => clients.rotate_left(1),
                }
                tokio::time::sleep(Duration::from_millis(5)).await;
            };
            assert!(!outcomes.contains(&ReportOutcome::Expired));
            if is_first {
                self.acknowledged.lock().unwrap().extend_from_slice(&ids);
            }
        }
    }
}

/// Reports a 1 for each id. `None` if any of that failed.
pub async fn report_all(client: &mut Client, ids: &[String]) -> Option<Vec<ReportOutcome>> {
    let mut outcomes = Vec::new();
    for ids in ids.chunks(1000) {
        let requests = ids.iter().map(|id| report_request(id, 1.0)).collect();
        let response = client.report_batch(ReportBatchRequest { requests }).await.ok()?;
        for item in response.into_inner().results {
            let report_result::Result::Outcome(outcome) = item.result? else { return None };
            outcomes.push(outcome.try_into().unwrap());
        }
    }
    Some(outcomes)
}
