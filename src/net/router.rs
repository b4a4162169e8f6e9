//! What all connections share, and the last step of a request: to the face of its protocol.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use bytes::Bytes;
use hyper::body::Incoming;
use hyper::{Request, Response};
use tokio_util::sync::CancellationToken;

use super::admin_threads::AdminThreads;
use super::body::{self, Outgoing};
use super::budget::{Budget, Permit};
use super::protocol::Protocol;
use crate::api::{Api, Caller, Error, Tokens};
use crate::ops::Metrics;
use crate::proto::{ADMIN_MESSAGE_BYTES, APPLICATION_MESSAGE_BYTES};
use crate::{grpc, http};

const APPLICATION_BUDGET: usize = 32 << 20;
const APPLICATION_STALL_TIMEOUT: Duration = Duration::from_secs(10);
const ADMIN_BUDGET: usize = 128 << 20;
const ADMIN_STALL_TIMEOUT: Duration = Duration::from_secs(120);

pub struct Router {
    pub api: Api,
    pub standard: grpc::StandardServices,
    pub tokens: Arc<ArcSwap<Tokens>>,
    pub metrics: Arc<Metrics>,
    pub application_budget: Arc<Budget>,
    pub admin_budget: Arc<Budget>,
    pub admin_threads: AdminThreads,
}

impl Router {
    pub fn new(
        api: Api,
        tokens: Arc<ArcSwap<Tokens>>,
        metrics: Arc<Metrics>,
        draining: CancellationToken,
    ) -> anyhow::Result<Router> {
        Ok(Router {
            api,
            standard: grpc::StandardServices::new(draining)?,
            tokens,
            metrics,
            application_budget: Budget::new(APPLICATION_BUDGET, APPLICATION_STALL_TIMEOUT),
            admin_budget: Budget::new(ADMIN_BUDGET, ADMIN_STALL_TIMEOUT),
            admin_threads: AdminThreads::new(),
        })
    }

    /// Answers a request whose body has arrived.
    pub async fn call(
        &self,
        protocol: &Protocol,
        service: Service,
        request: &Request<Incoming>,
        Received { caller, body }: Received,
        mut permit: Permit,
    ) -> Answer {
        let message = match protocol.message(request.headers(), body)? {
            (message, None) => message,
            (message, Some(encoding)) => {
                body::decompress(message, encoding, service.message_bytes(), &mut permit)?
            }
        };
        let (api, path) = (&self.api, request.uri().path());
        // HTTP calls are boxed, to keep the future of a gRPC decision small.
        let response = match protocol {
            Protocol::Grpc => grpc::unary::call(api, &caller, path, message).await,
            Protocol::Http(http::Protocol::Connect(format)) => {
                Box::pin(http::connect::call(api, &caller, path, *format, message)).await
            }
            Protocol::Http(http::Protocol::Ofrep { flag }) => {
                Box::pin(http::ofrep::evaluate(api, flag.as_deref(), &message)).await
            }
        };
        Ok(response?.map(|body| Outgoing::new(body, permit)))
    }
}

/// A request that has been let in.
pub struct Received {
    pub caller: Caller,
    pub body: Bytes,
}

pub type Answer = Result<Response<Outgoing>, Error>;

#[derive(Clone, Copy, PartialEq)]
pub enum Service {
    Bandit,
    Admin,
}

impl Service {
    pub fn message_bytes(self) -> usize {
        match self {
            Service::Bandit => APPLICATION_MESSAGE_BYTES,
            Service::Admin => ADMIN_MESSAGE_BYTES,
        }
    }
}
