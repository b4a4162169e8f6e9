//! The gRPC face: decode, call [`crate::api`], encode.
//!
//! `unary` serves nearly every RPC. The streams, which are `snapshots`, `health` and reflection,
//! go through tonic.

mod health;
mod snapshots;
mod status;
pub mod unary;

use std::convert::Infallible;

use http::{Request, Response};
use tokio_util::sync::CancellationToken;
use tonic::body::Body;
use tonic::codec::CompressionEncoding::Gzip;
use tonic_health::pb::health_server::HealthServer;
use tower::Service;
use tower::util::BoxCloneSyncService;

use crate::api::{Caller, Error, Snapshots};
use crate::proto::DESCRIPTORS;
use health::Health;
pub use status::refusal;

/// A request for health or reflection holds a name and little else.
const STANDARD_MESSAGE_BYTES: usize = 1024;

type AnyService = BoxCloneSyncService<Request<Body>, Response<Body>, Infallible>;

/// The services that every gRPC server has.
pub struct StandardServices {
    health: AnyService,
    reflection: AnyService,
    old_reflection: AnyService,
}

/// Generated services all have these methods, but share no trait.
macro_rules! any_service {
    ($service:expr) => {
        AnyService::new(
            $service.accept_compressed(Gzip).max_decoding_message_size(STANDARD_MESSAGE_BYTES),
        )
    };
}

impl StandardServices {
    pub fn new(draining: CancellationToken) -> anyhow::Result<StandardServices> {
        let protos = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(DESCRIPTORS)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        };
        Ok(StandardServices {
            health: any_service!(HealthServer::new(Health { draining })),
            reflection: any_service!(protos().build_v1()?),
            old_reflection: any_service!(protos().build_v1alpha()?),
        })
    }

    pub async fn call(&self, request: Request<Body>) -> Result<Response<Body>, Error> {
        let service = match request.uri().path().split('/').nth(1) {
            Some("grpc.health.v1.Health") => &self.health,
            Some("grpc.reflection.v1.ServerReflection") => &self.reflection,
            Some("grpc.reflection.v1alpha.ServerReflection") => &self.old_reflection,
            _ => return Err(Error::no_such_method()),
        };
        let Ok(response) = service.clone().call(request).await;
        status::check(response)
    }
}

pub fn is_health(path: &str) -> bool {
    path.starts_with("/grpc.health.v1.Health/")
}

pub fn is_snapshot(path: &str) -> bool {
    path == snapshots::EXPORT || path == snapshots::IMPORT
}

/// Serves a path for which [`is_snapshot`] holds.
pub async fn call_snapshots(
    api: &Snapshots,
    caller: &Caller,
    request: Request<Body>,
) -> Result<Response<Body>, Error> {
    status::check(match request.uri().path() {
        snapshots::EXPORT => snapshots::export(api, request).await,
        _ => snapshots::import(api, caller, request).await,
    })
}
