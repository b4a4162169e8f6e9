//! One request for a page, and who makes it.

use std::sync::Arc;

use axum::extract::Request;
use axum::response::{IntoResponse, Redirect, Response};
use banditd::api::Role;
use banditd::proto::{InspectRequest, InspectResponse, WhoAmIRequest};
use http::Method;

use super::Dashboard;
use super::link::Link;
use super::pages::{Page, problem};
use super::params::Params;
use crate::remote::{self, AdminClient};

#[derive(Clone)]
pub struct Visit {
    pub dashboard: Arc<Dashboard>,
    pub params: Params,
    pub is_post: bool,
    /// With its query.
    pub path: String,
    /// `None` until the sidecar has said who it is.
    pub visitor: Option<Visitor>,
    token: Option<String>,
}

#[derive(Clone)]
pub struct Visitor {
    /// `None` where nobody has to sign in.
    pub name: Option<String>,
    pub role: Role,
}

pub enum Reply {
    Page(Page),
    /// A change was made. The page at the link says so, in these words.
    Done(Link, String),
    Other(Response),
}

impl Visit {
    pub async fn begin(dashboard: Arc<Dashboard>, request: Request) -> (Visit, anyhow::Result<()>) {
        let token = dashboard.sessions.token(request.headers());
        let is_post = request.method() == Method::POST;
        let path = request.uri().path_and_query().map_or("/", |it| it.as_str()).to_owned();
        let (params, read) = match Params::of(request).await {
            Ok(params) => (params, Ok(())),
            Err(error) => (Params::default(), Err(error)),
        };
        (Visit { dashboard, params, is_post, path, visitor: None, token }, read)
    }

    /// Asks the sidecar who has this token. It is asked at each request, so a token that is
    /// withdrawn stops working at once.
    pub async fn identify(&mut self, token: Option<String>) -> anyhow::Result<()> {
        self.token = token;
        let answer = self.admin().who_am_i(WhoAmIRequest {}).await?.into_inner();
        if answer.name.is_none() {
            self.dashboard.exposure.check_anonymous()?;
        }
        let role = Role::named(&answer.role).unwrap_or(Role::Viewer);
        self.visitor = Some(Visitor { name: answer.name, role });
        Ok(())
    }

    pub fn admin(&self) -> AdminClient {
        remote::admin_with(self.dashboard.sidecar.clone(), self.token.as_deref())
    }

    /// Whether to offer what needs this role. It is the sidecar that enforces it.
    pub fn has_role(&self, role: Role) -> bool {
        self.visitor.as_ref().is_some_and(|visitor| visitor.role >= role)
    }

    /// The name of the experiment that the request is about.
    pub fn name(&self) -> &str {
        self.params.get("name")
    }

    pub async fn inspect(&self, request: InspectRequest) -> anyhow::Result<InspectResponse> {
        let request = InspectRequest { name: self.name().into(), ..request };
        Ok(self.admin().inspect(request).await?.into_inner())
    }
}

pub async fn serve<F>(dashboard: Arc<Dashboard>, request: Request, show: fn(Visit) -> F) -> Response
where
    F: Future<Output = anyhow::Result<Reply>>,
{
    let is_refresh = request.headers().contains_key("x-refresh");
    let (mut visit, read) = Visit::begin(dashboard, request).await;
    let reply = async {
        visit.identify(visit.token.clone()).await?;
        read?;
        let _turn = if is_refresh { Some(visit.dashboard.pace.turn().await) } else { None };
        show(visit.clone()).await
    };
    match reply.await {
        Ok(Reply::Page(page)) => page.respond(&visit),
        Ok(Reply::Done(link, message)) => {
            let id = visit.dashboard.sessions.leave_message(message);
            Redirect::to(&link.with("done", &id).to_string()).into_response()
        }
        Ok(Reply::Other(response)) => response,
        Err(error) => problem::page(&visit, &error).respond(&visit),
    }
}
