//! Takes a request to its face: past the token, within the budget, on the right thread.

use std::sync::Arc;
use std::time::Duration;

use http::header::AUTHORIZATION;
use http::{HeaderValue, Request, Response};
use http_body_util::Full;
use hyper::body::Incoming;
use tokio_util::sync::CancellationToken;
use tonic::body::Body;

use super::admin_threads::AdminThreads;
use super::body::{self, Outgoing};
use super::budget::{Account, Budget, Watchdog};
use super::turns::{self, Turns};
use crate::api::{self, Code, Error, Tokens};
use crate::engine::Engine;
use crate::grpc;
use crate::ops::{Method, Metrics};
use crate::proto::{ADMIN_MESSAGE_BYTES, APPLICATION_MESSAGE_BYTES};

const APPLICATION_BUDGET: usize = 32 << 20;
const APPLICATION_STALL_TIMEOUT: Duration = Duration::from_secs(10);
const ADMIN_BUDGET: usize = 128 << 20;
const ADMIN_STALL_TIMEOUT: Duration = Duration::from_secs(120);

/// What all connections share.
pub struct Router {
    grpc: grpc::Face,
    tokens: Tokens,
    pub metrics: Arc<Metrics>,
    application_budget: Arc<Budget>,
    admin_budget: Arc<Budget>,
    admin_threads: AdminThreads,
}

impl Router {
    pub fn new(
        engine: Engine,
        tokens: Tokens,
        metrics: Arc<Metrics>,
        draining: CancellationToken,
    ) -> anyhow::Result<Router> {
        let bandit = api::Bandit::new(engine.clone(), metrics.clone());
        let (admin, snapshots) = (api::Admin::new(engine.clone()), api::Snapshots::new(engine));
        Ok(Router {
            grpc: grpc::Face::new(bandit, admin, snapshots, draining)?,
            tokens,
            metrics,
            application_budget: Budget::new(APPLICATION_BUDGET, APPLICATION_STALL_TIMEOUT),
            admin_budget: Budget::new(ADMIN_BUDGET, ADMIN_STALL_TIMEOUT),
            admin_threads: AdminThreads::new(),
        })
    }
}

/// The router as one connection sees it.
pub struct Session {
    router: Arc<Router>,
    application: Arc<Account>,
    admin: Arc<Account>,
    batches: Turns,
}

impl Session {
    pub fn new(router: Arc<Router>) -> Session {
        let (application, admin) =
            (router.application_budget.account(), router.admin_budget.account());
        Session { router, application, admin, batches: Turns::default() }
    }

    pub fn watchdogs(&self) -> [Watchdog; 2] {
        [self.application.clone(), self.admin.clone()].map(Watchdog::new)
    }

    pub async fn answer(&self, request: Request<Incoming>) -> Response<Outgoing> {
        let method = method(request.uri().path());
        let call = method.map(|method| self.router.metrics.calls.begin(method));
        let answered = match method {
            // The rare calls are boxed, to keep the future of a decision small.
            None => Box::pin(self.standard_call(request)).await,
            Some(Method::Admin) => Box::pin(self.admin_call(request)).await,
            Some(method) => self.application_call(method, request).await,
        };
        if let Some(call) = call {
            call.end(answered.as_ref().map_or_else(|error| error.code, |_| Code::Ok));
        }
        answered.unwrap_or_else(|error| self.uncharged(grpc::refusal(error)))
    }

    async fn application_call(
        &self,
        method: Method,
        mut request: Request<Incoming>,
    ) -> Result<Response<Outgoing>, Error> {
        self.router.tokens.check_application(authorization(&request))?;
        let mut permit = self.application.permit();
        let body = body::receive(&mut request, APPLICATION_MESSAGE_BYTES, &mut permit).await?;
        let request = request.map(|_| body);
        let response = match method {
            Method::ChooseBatch => {
                let timeout = turns::timeout(request.headers());
                Box::pin(self.batches.run(timeout, self.router.grpc.bandit(request))).await??
            }
            _ => self.router.grpc.bandit(request).await?,
        };
        Ok(response.map(|body| Outgoing::new(body, permit)))
    }

    async fn admin_call(
        &self,
        mut request: Request<Incoming>,
    ) -> Result<Response<Outgoing>, Error> {
        self.router.tokens.check_admin(authorization(&request))?;
        let (router, mut permit) = (self.router.clone(), self.admin.permit());
        let streams = grpc::is_stream(request.uri().path());
        let request = if streams {
            request.map(|body| body::stream(body, self.admin.permit()))
        } else {
            let body = body::receive(&mut request, ADMIN_MESSAGE_BYTES, &mut permit).await?;
            request.map(|_| Body::new(Full::new(body)))
        };
        let call = async move {
            // The answers of the calls that went first may have spent the budget.
            permit.grow(0)?;
            let response = router.grpc.admin(request).await?;
            let response = if streams { response } else { body::encode_now(response).await? };
            Ok(response.map(|body| Outgoing::new(body, permit)))
        };
        self.router.admin_threads.run(call).await
    }

    async fn standard_call(&self, request: Request<Incoming>) -> Result<Response<Outgoing>, Error> {
        // Probes carry no token.
        if !grpc::is_health(request.uri().path()) {
            self.router.tokens.check_application(authorization(&request))?;
        }
        Ok(self.uncharged(self.router.grpc.standard(request.map(Body::new)).await?))
    }

    /// For a response whose request was never charged for.
    fn uncharged(&self, response: Response<Body>) -> Response<Outgoing> {
        response.map(|body| Outgoing::new(body, self.application.permit()))
    }
}

fn authorization<B>(request: &Request<B>) -> Option<&[u8]> {
    request.headers().get(AUTHORIZATION).map(HeaderValue::as_bytes)
}

fn method(path: &str) -> Option<Method> {
    match path.strip_prefix("/bandit.v1.")? {
        "BanditService/Choose" => Some(Method::Choose),
        "BanditService/ChooseTopK" => Some(Method::ChooseTopK),
        "BanditService/Report" => Some(Method::Report),
        "BanditService/ChooseBatch" => Some(Method::ChooseBatch),
        "BanditService/ReportBatch" => Some(Method::ReportBatch),
        other => other.starts_with("AdminService/").then_some(Method::Admin),
    }
}
