//! The gRPC face: decode, call [`crate::api`], encode.
//!
//! `services` has a line for each of banditd's RPCs. Health and reflection are served too.

mod health;
mod services;
mod status;

use std::convert::Infallible;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Full;
use tokio_util::sync::CancellationToken;
use tonic::body::Body;
use tonic::codec::CompressionEncoding::Gzip;
use tonic_health::pb::health_server::HealthServer;
use tower::Service;
use tower::util::BoxCloneSyncService;

use crate::api::{self, Code, Error};
use crate::proto::admin_service_server::AdminServiceServer;
use crate::proto::bandit_service_server::BanditServiceServer;
use crate::proto::{ADMIN_MESSAGE_BYTES, APPLICATION_MESSAGE_BYTES, DESCRIPTORS};
use health::Health;
use services::{AdminCalls, BanditCalls};
pub use status::refusal;

/// A request for health or reflection holds a name and little else.
const STANDARD_MESSAGE_BYTES: usize = 1024;

type AnyService = BoxCloneSyncService<Request<Body>, Response<Body>, Infallible>;

pub struct Face {
    bandit: BanditServiceServer<BanditCalls>,
    admin: AdminServiceServer<AdminCalls>,
    health: AnyService,
    reflection: AnyService,
    old_reflection: AnyService,
}

/// Sets what a service accepts. Generated services have these methods but share no trait.
macro_rules! accepting {
    ($service:expr, $bytes:expr) => {
        $service.accept_compressed(Gzip).max_decoding_message_size($bytes)
    };
}

impl Face {
    pub fn new(
        bandit: api::Bandit,
        admin: api::Admin,
        snapshots: api::Snapshots,
        draining: CancellationToken,
    ) -> anyhow::Result<Face> {
        let protos = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(DESCRIPTORS)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        };
        let (v1, v1alpha) = (protos().build_v1()?, protos().build_v1alpha()?);
        let bandit = BanditServiceServer::new(BanditCalls(bandit));
        let admin = AdminServiceServer::new(AdminCalls { admin, snapshots });
        let health = HealthServer::new(Health { draining });
        Ok(Face {
            bandit: accepting!(bandit, APPLICATION_MESSAGE_BYTES),
            admin: accepting!(admin, ADMIN_MESSAGE_BYTES),
            health: AnyService::new(accepting!(health, STANDARD_MESSAGE_BYTES)),
            reflection: AnyService::new(accepting!(v1, STANDARD_MESSAGE_BYTES)),
            old_reflection: AnyService::new(accepting!(v1alpha, STANDARD_MESSAGE_BYTES)),
        })
    }

    pub async fn bandit(&self, request: Request<Bytes>) -> Result<Response<Body>, Error> {
        let Ok(response) = self.bandit.clone().call(request.map(Full::new)).await;
        status::check(response)
    }

    pub async fn admin(&self, request: Request<Body>) -> Result<Response<Body>, Error> {
        let Ok(response) = self.admin.clone().call(request).await;
        status::check(response)
    }

    /// Answers for the services that every gRPC server has, and for those that this one lacks.
    pub async fn standard(&self, request: Request<Body>) -> Result<Response<Body>, Error> {
        let service = match request.uri().path().split('/').nth(1) {
            Some("grpc.health.v1.Health") => &self.health,
            Some("grpc.reflection.v1.ServerReflection") => &self.reflection,
            Some("grpc.reflection.v1alpha.ServerReflection") => &self.old_reflection,
            _ => return Err(Error::new(Code::Unimplemented, "banditd has no such method")),
        };
        let Ok(response) = service.clone().call(request).await;
        status::check(response)
    }
}

pub fn is_health(path: &str) -> bool {
    path.starts_with("/grpc.health.v1.Health/")
}

/// Whether this call of `AdminService` sends or receives a stream of messages.
pub fn is_stream(path: &str) -> bool {
    matches!(path, "/bandit.v1.AdminService/Export" | "/bandit.v1.AdminService/Import")
}
