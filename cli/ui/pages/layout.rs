//! What surrounds every page.

use axum::response::{Html, IntoResponse, Response};
use http::StatusCode;
use maud::{DOCTYPE, Markup, html};

use super::icons::Icon;
use super::terms;
use crate::ui::visit::{Reply, Visit};

pub struct Page {
    title: String,
    body: Markup,
    status: StatusCode,
    is_live: bool,
}

impl Page {
    pub fn new(title: impl Into<String>, body: Markup) -> Page {
        Page { title: title.into(), body, status: StatusCode::OK, is_live: false }
    }

    /// The browser fetches it again every few seconds.
    pub fn live(self) -> Page {
        Page { is_live: true, ..self }
    }

    pub fn with_status(self, status: StatusCode) -> Page {
        Page { status, ..self }
    }

    pub fn respond(self, visit: &Visit) -> Response {
        let message = visit.dashboard.sessions.take_message(visit.params.get("done"));
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title) " · banditd" }
                    link rel="icon" href="/icon.svg";
                    link rel="stylesheet" href="/style.css";
                    script type="module" src="/app.js" {}
                }
                body {
                    header.top { a.skip href="#main" { "Skip to the content" } (top(visit, self.status != StatusCode::UNAUTHORIZED)) }
                    main #main data-live[self.is_live] {
                        (self.body)
                        (terms::definitions())
                    }
                    div.toasts role="status" {
                        p.toast.stale hidden {
                            (Icon::Unplugged) span { "Not up to date: no answer since " time {} ". Still trying." }
                        }
                        @if let Some(message) = message {
                            p.toast.done {
                                (Icon::Check) span { (message) }
                                button.plain type="button" aria-label="Dismiss" { (Icon::Close) }
                            }
                        }
                    }
                }
            }
        };
        (self.status, Html(page.into_string())).into_response()
    }
}

impl From<Page> for anyhow::Result<Reply> {
    fn from(page: Page) -> Self {
        Ok(Reply::Page(page))
    }
}

fn top(visit: &Visit, has_sections: bool) -> Markup {
    let sections = [("/", "Experiments"), ("/history", "History"), ("/status", "Status")];
    let current = sections.iter().rfind(|(path, _)| visit.path.starts_with(path));
    let operator = visit.visitor.as_ref().and_then(|it| Some((it.name.as_ref()?, it.role)));
    html! {
        @if let Some(notice) = &visit.dashboard.notice {
            p.notice { strong { "Demo" } " " (notice) }
        }
        div.bar {
            a.brand href="/" { img src="/icon.svg" alt="" width="24" height="24"; span { "banditd" } }
            @if has_sections { nav aria-label="Sections" {
                @for section in &sections {
                    a.bar-link href=(section.0) aria-current=[(current == Some(section)).then_some("true")] { (section.1) }
                }
            } }
            span.pulse { "Live" }
            @if let Some((name, role)) = operator {
                button.user type="button" popovertarget="account" {
                    span.avatar aria-hidden="true" { (name.chars().next().unwrap_or(' ')) }
                    span.unseen { "Account of " } span.name { (name) }
                }
                form.menu #account popover method="post" action="/sign-out" {
                    p { "Signed in as " strong { (name) } ", with the role " (role.to_string()) "." }
                    button { (Icon::Leave) "Sign out" }
                }
            }
        }
    }
}
