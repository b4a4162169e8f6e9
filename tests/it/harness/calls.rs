//! gRPC clients, and short forms of the calls that most tests make.

use banditd::proto::admin_service_client::AdminServiceClient;
use banditd::proto::bandit_service_client::BanditServiceClient;
use banditd::proto::{
    ADMIN_MESSAGE_BYTES, ChooseRequest, Decision, InspectRequest, InspectResponse, ReportOutcome,
    ReportRequest,
};
use tonic::transport::{Channel, Endpoint};

use super::Sidecar;

/// For an address as `--listen` spells it.
pub fn endpoint(address: &str) -> Endpoint {
    let scheme = if address.starts_with("unix:") { "" } else { "http://" };
    Endpoint::from_shared(format!("{scheme}{address}")).unwrap()
}

pub fn choose_request(experiment: &str) -> ChooseRequest {
    ChooseRequest { experiment: experiment.into(), ..Default::default() }
}

pub fn report_request(decision_id: &str, reward: f64) -> ReportRequest {
    ReportRequest { decision_id: decision_id.into(), reward: Some(reward), ..Default::default() }
}

/// The clients share one connection, which a restart replaces. The short forms expect success.
impl Sidecar {
    pub fn channel(&self) -> Channel {
        self.channel.clone()
    }

    pub fn client(&self) -> BanditServiceClient<Channel> {
        BanditServiceClient::new(self.channel()).max_decoding_message_size(usize::MAX)
    }

    pub fn admin(&self) -> AdminServiceClient<Channel> {
        AdminServiceClient::new(self.channel()).max_decoding_message_size(ADMIN_MESSAGE_BYTES)
    }

    pub async fn choose(&self, experiment: &str) -> Decision {
        let response = self.client().choose(choose_request(experiment)).await.unwrap();
        response.into_inner().decision.unwrap()
    }

    pub async fn report(&self, decision_id: &str, reward: f64) -> ReportOutcome {
        self.client().report(report_request(decision_id, reward)).await.unwrap().get_ref().outcome()
    }

    pub async fn inspect(&self, experiment: &str) -> InspectResponse {
        let request = InspectRequest { name: experiment.into(), ..Default::default() };
        self.admin().inspect(request).await.unwrap().into_inner()
    }

    /// The experiment's decisions and the sum of its rewards, over all arms.
    pub async fn totals(&self, experiment: &str) -> (u64, f64) {
        let arms = self.inspect(experiment).await.arms;
        (arms.iter().map(|arm| arm.decisions).sum(), arms.iter().map(|arm| arm.reward_sum).sum())
    }
}
