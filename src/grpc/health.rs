//! gRPC's health service. tonic's own refuses to watch an unknown name, against the protocol.

use futures_util::stream::{self, BoxStream, StreamExt};
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status};
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse, health_server};

use crate::proto::{admin_service_server, bandit_service_server};

/// The empty name stands for the whole server.
const NAMES: [&str; 3] =
    ["", bandit_service_server::SERVICE_NAME, admin_service_server::SERVICE_NAME];

#[derive(Clone)]
pub struct Health {
    pub draining: CancellationToken,
}

impl Health {
    fn of(&self, name: &str) -> HealthCheckResponse {
        let status = if !NAMES.contains(&name) {
            ServingStatus::ServiceUnknown
        } else if self.draining.is_cancelled() {
            ServingStatus::NotServing
        } else {
            ServingStatus::Serving
        };
        HealthCheckResponse { status: status.into() }
    }
}

#[tonic::async_trait]
impl health_server::Health for Health {
    async fn check(
        &self,
        request: Request<HealthCheckRequest>,
    ) -> Result<Response<HealthCheckResponse>, Status> {
        let health = self.of(&request.get_ref().service);
        if health.status() == ServingStatus::ServiceUnknown {
            return Err(Status::not_found("banditd has no such service"));
        }
        Ok(Response::new(health))
    }

    type WatchStream = BoxStream<'static, Result<HealthCheckResponse, Status>>;

    /// The stream ends when the drain begins, since it would otherwise hold the drain up.
    async fn watch(
        &self,
        request: Request<HealthCheckRequest>,
    ) -> Result<Response<Self::WatchStream>, Status> {
        let (health, name) = (self.clone(), request.into_inner().service);
        let now = health.of(&name);
        let at_the_drain = async move {
            health.draining.cancelled().await;
            health.of(&name)
        };
        Ok(Response::new(stream::iter([now]).chain(stream::once(at_the_drain)).map(Ok).boxed()))
    }
}
