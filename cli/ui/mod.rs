//! The dashboard: web pages that are made from the answers of `AdminService`.
//!
//! A request comes in through `server`, passes `protection`, and becomes a `visit` by someone who is
//! signed in, if the sidecar asks for that. Then one of the `pages` answers it. Pages are whole HTML
//! and changes are plain forms; `assets/app.js` adds only comfort, such as keeping a page up to date.
//!
//! The dashboard holds no right of its own. Each call carries the visitor's token, and the sidecar
//! decides.

mod action;
mod charts;
mod digests;
mod fields;
mod link;
mod pace;
mod pages;
mod params;
mod protection;
mod server;
mod sessions;
mod visit;

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::routing::{MethodFilter, MethodRouter, get, on, post};
use axum::{Router, middleware};
use http::header::CONTENT_TYPE;
use tonic::transport::Channel;

use digests::Digests;
use pace::Pace;
pub use protection::{Exposure, PublicUrl};
pub use server::Server;
use sessions::Sessions;
use visit::{Reply, Visit};

const STYLE: &str = concat!(
    include_str!("assets/base.css"),
    include_str!("assets/parts.css"),
    include_str!("assets/forms.css"),
    include_str!("assets/tables.css"),
    include_str!("assets/charts.css"),
);

/// What all requests share.
pub struct Dashboard {
    sidecar: Channel,
    /// The sidecar's, for messages.
    address: String,
    exposure: Exposure,
    /// Said at the top of every page.
    notice: Option<String>,
    sessions: Sessions,
    digests: Arc<Digests>,
    /// For the digests, and for pages that fetch themselves again.
    pace: Pace,
}

impl Dashboard {
    pub fn new(
        sidecar: Channel,
        address: String,
        exposure: Exposure,
        notice: Option<String>,
    ) -> Dashboard {
        let sessions = Sessions::new(&exposure);
        let (digests, pace) = Default::default();
        Dashboard { sidecar, address, exposure, notice, sessions, digests, pace }
    }

    fn into_router(self) -> Router {
        let dashboard = Arc::new(self);
        let asset = |kind: &'static str, text: &'static str| {
            get(move || async move { ([(CONTENT_TYPE, kind)], text) })
        };
        let (read, write) = (MethodFilter::GET, MethodFilter::GET.or(MethodFilter::POST));
        Router::new()
            .route("/", page(read, pages::list::show))
            .route("/new", page(write, pages::create::show))
            .route("/experiment", page(read, pages::results::show))
            .route("/experiment/arms", page(read, pages::arms::show))
            .route("/experiment/settings", page(read, pages::settings::show))
            .route("/experiment/history", page(read, pages::history::of_one))
            .route("/experiment/change", page(write, pages::change::show))
            .route("/experiment/download", page(read, pages::download::send))
            .route("/history", page(read, pages::history::of_all))
            .route("/status", page(read, pages::status::show))
            .route("/sign-in", post(pages::sign_in::sign_in))
            .route("/sign-out", post(pages::sign_in::sign_out))
            .route("/style.css", asset("text/css; charset=utf-8", STYLE))
            .route(
                "/app.js",
                asset("text/javascript; charset=utf-8", include_str!("assets/app.js")),
            )
            .route("/icon.svg", asset("image/svg+xml", include_str!("assets/icon.svg")))
            .fallback(page(write, pages::problem::no_such_page))
            .layer(middleware::from_fn_with_state(dashboard.clone(), protection::guard))
            // A probe names the pod by its address, and learns nothing.
            .route("/healthz", get(async || "ok\n"))
            .with_state(dashboard)
    }
}

fn page<F>(methods: MethodFilter, show: fn(Visit) -> F) -> MethodRouter<Arc<Dashboard>>
where
    F: Future<Output = anyhow::Result<Reply>> + Send + 'static,
{
    on(methods, move |State(dashboard), request: Request| visit::serve(dashboard, request, show))
}
