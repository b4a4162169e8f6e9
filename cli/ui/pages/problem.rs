//! The pages for what went wrong.

use std::error::Error;

use anyhow::Result;
use http::StatusCode;
use maud::{Markup, html};
use tonic::{Code, Status};

use super::icons::Icon;
use super::{Page, capitalised, sign_in};
use crate::failure::is_unreachable;
use crate::ui::link::Link;
use crate::ui::visit::{Reply, Visit};

pub async fn no_such_page(_: Visit) -> Result<Reply> {
    let content = html! { p { "There is nothing at this address." } (way_back()) };
    centred(Icon::Search, "No such page", content).with_status(StatusCode::NOT_FOUND).into()
}

pub fn page(visit: &Visit, error: &anyhow::Error) -> Page {
    let message = html! { p { (capitalised(&cause(error))) "." } };
    let page = match code(error) {
        Some(Code::Unauthenticated) => return sign_in::form(visit, &visit.path, None),
        _ if is_unreachable(error) => unreachable(visit, error),
        Some(Code::NotFound) => {
            let history = Link::experiment(visit.name(), "/history");
            let may_have_history = !visit.path.starts_with("/experiment/history");
            let content = html! {
                (message)
                @if may_have_history { p { "If it was deleted, " a href=(history) { "its history" } " says by whom." } }
                (way_back())
            };
            centred(Icon::Search, "No such experiment", content)
        }
        Some(Code::Unimplemented) => {
            let content = html! { p { "Upgrade banditd to the version of this banditctl." } };
            centred(Icon::Warning, "This banditd is too old", content)
        }
        Some(Code::PermissionDenied) => {
            centred(Icon::Off, "Not with your role", html! { (message) (way_back()) })
        }
        _ => centred(Icon::Warning, "That did not work", html! { (message) (way_back()) }),
    };
    page.with_status(status(error))
}

/// Without the advice for a terminal.
pub fn cause(error: &anyhow::Error) -> String {
    match error.downcast_ref::<Status>() {
        Some(status) if status.source().is_some() => {
            format!("no answer from banditd: {}", error.root_cause())
        }
        Some(status) => status.message().into(),
        None => format!("{error:#}"),
    }
}

pub fn status(error: &anyhow::Error) -> StatusCode {
    match code(error) {
        _ if is_unreachable(error) => StatusCode::SERVICE_UNAVAILABLE,
        Some(Code::Unavailable) => StatusCode::SERVICE_UNAVAILABLE,
        Some(Code::Unauthenticated) => StatusCode::UNAUTHORIZED,
        Some(Code::PermissionDenied) => StatusCode::FORBIDDEN,
        Some(Code::NotFound) => StatusCode::NOT_FOUND,
        _ => StatusCode::BAD_REQUEST,
    }
}

pub fn code(error: &anyhow::Error) -> Option<Code> {
    error.downcast_ref::<Status>().map(Status::code)
}

fn unreachable(visit: &Visit, error: &anyhow::Error) -> Page {
    let content = html! {
        p { "There is no answer from " code { (visit.dashboard.address) } ": " (error.root_cause().to_string()) "." }
        @if visit.is_post {
            p { "What you entered is kept." }
            form method="post" { (visit.params.hidden()) button.button.primary { "Try again" } }
        } @else {
            p { "This page keeps trying, and comes back by itself." }
        }
    };
    let page = centred(Icon::Unplugged, "Cannot reach banditd", content);
    if visit.is_post { page } else { page.live() }
}

fn centred(icon: Icon, title: &str, content: Markup) -> Page {
    Page::new(
        title,
        html! { div.empty.problem { span.emblem { (icon) } h1 { (title) } (content) } },
    )
}

fn way_back() -> Markup {
    html! { a.button href="/" { "All experiments" } }
}
