//! Takes a request to its service: past the token, within the budget, on the right thread.

use std::sync::Arc;
use std::time::Duration;

use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body as _, Incoming};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tonic::body::Body;
use tonic::{Code, Status};
use tower::Service;

use super::Tokens;
use super::admin::Admin;
use super::bandit::Bandit;
use super::body::{Answer, receive};
use super::budget::{Account, Budget, Ticket, Watchdog};
use super::standard::Standard;
use super::turns::{self, Turns};
use crate::engine::Engine;
use crate::ops::{Method, Metrics};
use crate::proto::ADMIN_MESSAGE_BYTES;
use crate::proto::admin_service_server::AdminServiceServer;
use crate::proto::bandit_service_server::BanditServiceServer;

/// Room for 10,000 eligible arms, or a batch of 1,000, with every name and id at its longest.
const APPLICATION_MESSAGE: usize = 4 << 20;
const APPLICATION_BUDGET: usize = 32 << 20;
const APPLICATION_PATIENCE: Duration = Duration::from_secs(10);

/// For all the messages of one call: a snapshot comes as a stream of them.
const ADMIN_REQUEST: usize = 1 << 30;
const ADMIN_BUDGET: usize = 128 << 20;
const ADMIN_PATIENCE: Duration = Duration::from_secs(120);
/// Enough that a `pin` need not wait for an `export`.
const ADMIN_THREADS: usize = 4;
/// On a core that decisions have filled, an admin call still gets a tenth.
const ADMIN_NICENESS: i32 = 10;

/// The services, shared by all connections.
pub struct Routes {
    bandit: BanditServiceServer<Bandit>,
    admin: AdminServiceServer<Admin>,
    pub standard: Standard,
    tokens: Tokens,
    pub metrics: Arc<Metrics>,
    application_budget: Arc<Budget>,
    admin_budget: Arc<Budget>,
    admin_threads: Arc<Semaphore>,
}

impl Routes {
    pub async fn new(
        engine: Engine,
        tokens: Tokens,
        metrics: Arc<Metrics>,
    ) -> anyhow::Result<Routes> {
        Ok(Routes {
            bandit: BanditServiceServer::new(Bandit::new(engine.clone(), metrics.clone()))
                .max_decoding_message_size(APPLICATION_MESSAGE),
            admin: AdminServiceServer::new(Admin::new(engine))
                .max_decoding_message_size(ADMIN_MESSAGE_BYTES),
            standard: Standard::new().await?,
            tokens,
            metrics,
            application_budget: Budget::new(APPLICATION_BUDGET, APPLICATION_PATIENCE),
            admin_budget: Budget::new(ADMIN_BUDGET, ADMIN_PATIENCE),
            admin_threads: Arc::new(Semaphore::new(ADMIN_THREADS)),
        })
    }
}

/// The services as one connection sees them.
pub struct Session {
    routes: Arc<Routes>,
    application: Arc<Account>,
    admin: Arc<Account>,
    batches: Turns,
}

impl Session {
    pub fn new(routes: Arc<Routes>) -> Session {
        let (application, admin) =
            (routes.application_budget.account(), routes.admin_budget.account());
        Session { routes, application, admin, batches: Turns::default() }
    }

    pub fn watchdogs(&self) -> [Watchdog; 2] {
        [self.application.clone(), self.admin.clone()].map(Watchdog::new)
    }

    pub async fn answer(&self, request: Request<Incoming>) -> Response<Answer> {
        let Routes { metrics, standard, tokens, .. } = &*self.routes;
        let Some(method) = method(request.uri().path()) else {
            return Answer::new(Box::pin(standard.answer(request, tokens)).await, None);
        };
        let call = metrics.calls.begin(method);
        let answered = match method {
            // Boxed, to keep the future of a decision small.
            Method::Admin => Box::pin(self.admin_call(request)).await,
            _ => self.application_call(method, request).await,
        };
        let response = answered.unwrap_or_else(|status| Answer::new(status.into_http(), None));
        call.end(code(&response));
        response
    }

    async fn application_call(
        &self,
        method: Method,
        mut request: Request<Incoming>,
    ) -> Result<Response<Answer>, Status> {
        self.routes.tokens.check_application(request.headers())?;
        let mut ticket = self.application.ticket();
        let body = receive(request.body_mut(), APPLICATION_MESSAGE, &mut ticket).await?;
        let call = |request: Request<_>| self.routes.bandit.clone().call(request.map(|_| body));
        let Ok(response) = match method {
            Method::ChooseBatch => {
                let timeout = turns::timeout(request.headers());
                Box::pin(self.batches.run(timeout, call(request))).await?
            }
            _ => call(request).await,
        };
        Ok(Answer::new(response, Some(ticket)))
    }

    /// Decodes, runs and encodes the call on a thread of its own, so that no decision waits.
    async fn admin_call(&self, mut request: Request<Incoming>) -> Result<Response<Answer>, Status> {
        self.routes.tokens.check_admin(request.headers())?;
        let mut ticket = self.admin.ticket();
        let body = receive(request.body_mut(), ADMIN_REQUEST, &mut ticket).await?;
        let turn = self.routes.admin_threads.clone().acquire_owned().await;
        // The answers of the calls that went first may have spent the budget.
        ticket.grow(0)?;
        let call = self.routes.admin.clone().call(request.map(|_| body));
        let thread = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            give_way_to_decisions();
            Handle::current().block_on(async {
                let Ok(response) = call.await;
                encoded(response, ticket).await
            })
        });
        thread.await.map_err(|_| Status::unavailable("the call was cut short"))?
    }
}

/// Lowers this thread's priority, for when it shares a core with one that serves decisions.
fn give_way_to_decisions() {
    // Elsewhere a priority belongs to the whole process. Being refused costs only latency.
    if cfg!(target_os = "linux") {
        rustix::process::setpriority_process(None, ADMIN_NICENESS).ok();
    }
}

/// tonic encodes as the body is polled: do that now, on this thread, into one piece for the ticket.
async fn encoded(response: Response<Body>, ticket: Ticket) -> Result<Response<Answer>, Status> {
    let (head, mut body) = response.into_parts();
    if !body.is_end_stream() {
        let whole = body.collect().await?;
        let trailers = std::future::ready(whole.trailers().cloned().map(Ok));
        body = Body::new(Full::new(whole.to_bytes()).with_trailers(trailers));
    }
    Ok(Answer::new(Response::from_parts(head, body), Some(ticket)))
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

/// A call that failed has no body, and its status is among the headers.
fn code(response: &Response<Answer>) -> Code {
    if !response.body().is_end_stream() {
        return Code::Ok;
    }
    response
        .headers()
        .get("grpc-status")
        .map_or(Code::Unknown, |code| Code::from_bytes(code.as_bytes()))
}
