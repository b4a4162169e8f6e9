//! Takes each request of a connection to the router: past the token, within the budget, on the
//! right thread.

use std::sync::Arc;

use hyper::body::Incoming;
use hyper::header::{AUTHORIZATION, HeaderValue};
use hyper::{Request, Response};
use tonic::body::Body;

use super::body::{self, Outgoing};
use super::budget::{Account, Permit};
use super::protocol::Protocol;
use super::router::{Answer, Received, Router, Service};
use super::turns::Turns;
use crate::api::{Caller, Code, Error};
use crate::grpc;
use crate::http::guard;
use crate::ops::Method;

pub struct Session {
    router: Arc<Router>,
    /// Whether it came in through a listener on a loopback address.
    on_loopback: bool,
    application: Arc<Account>,
    admin: Arc<Account>,
    batches: Turns,
}

impl Session {
    pub fn new(router: Arc<Router>, on_loopback: bool) -> Session {
        let (application, admin) =
            (router.application_budget.account(), router.admin_budget.account());
        Session { router, on_loopback, application, admin, batches: Turns::default() }
    }

    /// Returns once the client holds memory and has stopped sending or reading.
    pub async fn stalled(&self) {
        tokio::select! {
            biased;
            () = self.application.stalled() => {}
            () = self.admin.stalled() => {}
        }
    }

    /// The rarer calls are boxed, to keep the future of a decision small.
    pub async fn answer(&self, mut request: Request<Incoming>) -> Response<Outgoing> {
        let protocol = match Protocol::of(&request) {
            Ok(protocol) => protocol,
            Err(unsupported) => {
                Box::pin(body::discard(&mut request)).await;
                return self.respond(unsupported.refusal());
            }
        };
        let method = protocol.method(request.uri().path());
        let call = method.map(|method| self.router.metrics.calls.begin(method));
        let answer = match method {
            None => Box::pin(self.other_call(&protocol, request)).await,
            Some(Method::Admin) => Box::pin(self.admin_call(&protocol, request)).await,
            Some(method) => self.application_call(&protocol, method, request).await,
        };
        if let Some(call) = call {
            call.end(answer.as_ref().map_or_else(|error| error.code, |_| Code::Ok));
        }
        answer.unwrap_or_else(|error| self.respond(protocol.refusal(error)))
    }

    async fn application_call(
        &self,
        protocol: &Protocol,
        method: Method,
        mut request: Request<Incoming>,
    ) -> Answer {
        let mut permit = self.application.permit();
        let received = self.receive(protocol, Service::Bandit, &mut request, &mut permit).await?;
        if method == Method::ChooseBatch {
            let timeout = protocol.timeout(request.headers());
            let call = async {
                permit.check_room_for_long_answer()?;
                self.router.call(protocol, Service::Bandit, &request, received, permit).await
            };
            return Box::pin(self.batches.run(timeout, call)).await?;
        }
        if method == Method::ChooseTopK {
            permit.check_room_for_long_answer()?;
        }
        self.router.call(protocol, Service::Bandit, &request, received, permit).await
    }

    async fn admin_call(&self, protocol: &Protocol, mut request: Request<Incoming>) -> Answer {
        if matches!(protocol, Protocol::Grpc) && grpc::is_snapshot(request.uri().path()) {
            return self.snapshot_call(request).await;
        }
        let mut permit = self.admin.permit();
        let received = self.receive(protocol, Service::Admin, &mut request, &mut permit).await?;
        let (router, protocol) = (self.router.clone(), protocol.clone());
        let call = async move {
            // The answers of the calls that went first may have spent the budget.
            permit.grow(0)?;
            permit.check_room_for_long_answer()?;
            router.call(&protocol, Service::Admin, &request, received, permit).await
        };
        self.router.admin_threads.run(call).await
    }

    async fn snapshot_call(&self, request: Request<Incoming>) -> Answer {
        let caller = self.admit(&Protocol::Grpc, Service::Admin, &request)?;
        let request = request.map(|body| body::stream(body, self.admin.permit()));
        let router = self.router.clone();
        let call =
            async move { grpc::call_snapshots(&router.api.snapshots, &caller, request).await };
        let response = self.router.admin_threads.run(call).await?;
        Ok(response.map(|body| Outgoing::new(body, self.admin.permit())))
    }

    /// Health, reflection, or a method that does not exist.
    async fn other_call(&self, protocol: &Protocol, mut request: Request<Incoming>) -> Answer {
        if let Protocol::Http(_) = protocol {
            body::discard(&mut request).await;
            return Err(Error::no_such_method());
        }
        // Probes carry no token.
        if !grpc::is_health(request.uri().path()) {
            self.admit(protocol, Service::Bandit, &request)?;
        }
        Ok(self.respond(self.router.standard.call(request.map(Body::new)).await?))
    }

    /// Reads the body of a request that is admitted.
    async fn receive(
        &self,
        protocol: &Protocol,
        service: Service,
        request: &mut Request<Incoming>,
        permit: &mut Permit,
    ) -> Result<Received, Error> {
        let received = match self.admit(protocol, service, request) {
            Ok(caller) => (body::receive(request, service.message_bytes(), permit).await)
                .map(|body| Received { caller, body }),
            Err(refusal) => Err(refusal),
        };
        if received.is_err() && matches!(protocol, Protocol::Http(_)) {
            permit.resize(0);
            Box::pin(body::discard(request)).await;
        }
        received
    }

    /// Checks the token and, for all but gRPC, that no web page or webhook is behind the request.
    fn admit(
        &self,
        protocol: &Protocol,
        service: Service,
        request: &Request<Incoming>,
    ) -> Result<Caller, Error> {
        let authorization = request.headers().get(AUTHORIZATION).map(HeaderValue::as_bytes);
        let caller = match service {
            Service::Bandit => {
                self.router.tokens.load().check_application(authorization, request.uri().path())?
            }
            Service::Admin => self.router.tokens.load().check_admin(authorization)?,
        };
        if let Protocol::Grpc = protocol {
            return Ok(caller);
        }
        guard::check_origin(request)?;
        if caller == Caller::Anonymous && self.on_loopback {
            guard::check_host_is_local(request)?;
        }
        if caller == Caller::Anonymous && service == Service::Admin {
            guard::check_is_deliberate(request)?;
        }
        Ok(caller)
    }

    /// Sends a response whose request held no permit.
    fn respond(&self, response: Response<Body>) -> Response<Outgoing> {
        response.map(|body| Outgoing::new(body, self.application.permit()))
    }
}
