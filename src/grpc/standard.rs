//! The services that every gRPC server has: health and reflection.

use std::convert::Infallible;

use http::{Request, Response};
use hyper::body::Incoming;
use tonic::Status;
use tonic::body::Body;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;
use tonic_reflection::server::Builder;
use tower::ServiceExt;
use tower::util::BoxCloneSyncService;

use super::Tokens;
use crate::proto::{DESCRIPTORS, admin_service_server, bandit_service_server};

/// Their requests hold a name and little else.
const MESSAGE_BYTES: usize = 1024;
/// The empty name stands for the whole server.
const HEALTH_NAMES: [&str; 3] =
    ["", bandit_service_server::SERVICE_NAME, admin_service_server::SERVICE_NAME];

type Service = BoxCloneSyncService<Request<Incoming>, Response<Body>, Infallible>;

pub struct Standard {
    reporter: HealthReporter,
    health: Service,
    reflection: Service,
    old_reflection: Service,
}

impl Standard {
    pub async fn new() -> anyhow::Result<Standard> {
        let (reporter, health) = tonic_health::server::health_reporter();
        for name in HEALTH_NAMES {
            reporter.set_service_status(name, ServingStatus::Serving).await;
        }
        let protos = || {
            Builder::configure()
                .register_encoded_file_descriptor_set(DESCRIPTORS)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        };
        let (v1, v1alpha) = (protos().build_v1()?, protos().build_v1alpha()?);
        Ok(Standard {
            reporter,
            health: Service::new(health.max_decoding_message_size(MESSAGE_BYTES)),
            reflection: Service::new(v1.max_decoding_message_size(MESSAGE_BYTES)),
            old_reflection: Service::new(v1alpha.max_decoding_message_size(MESSAGE_BYTES)),
        })
    }

    pub async fn answer(&self, request: Request<Incoming>, tokens: &Tokens) -> Response<Body> {
        match self.service(&request, tokens) {
            Ok(service) => {
                service.clone().oneshot(request).await.unwrap_or_else(|never| match never {})
            }
            Err(status) => status.into_http(),
        }
    }

    /// Tells those who watch, then ends their streams, which would otherwise hold up the drain.
    pub async fn stop_serving(&self) {
        let mut reporter = self.reporter.clone();
        for name in HEALTH_NAMES {
            reporter.set_service_status(name, ServingStatus::NotServing).await;
            reporter.clear_service_status(name).await;
        }
    }

    fn service(&self, request: &Request<Incoming>, tokens: &Tokens) -> Result<&Service, Status> {
        let reflection = match request.uri().path().split('/').nth(1) {
            // Probes carry no token.
            Some("grpc.health.v1.Health") => return Ok(&self.health),
            Some("grpc.reflection.v1.ServerReflection") => &self.reflection,
            Some("grpc.reflection.v1alpha.ServerReflection") => &self.old_reflection,
            _ => return Err(Status::unimplemented("banditd has no such method")),
        };
        tokens.check_application(request.headers()).map(|()| reflection)
    }
}
