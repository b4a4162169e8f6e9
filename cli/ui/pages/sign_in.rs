//! Signing in with one's own token, and out again.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::response::{IntoResponse, Redirect, Response};
use http::header::SET_COOKIE;
use http::{HeaderMap, StatusCode};
use maud::html;

use super::{Page, parts, problem};
use crate::ui::Dashboard;
use crate::ui::visit::Visit;

/// `next` is where it leads. It carries a form that was sent there after the session had ended.
pub fn form(visit: &Visit, next: &str, refusal: Option<&str>) -> Page {
    let body = html! {
        form.card.sheet.sign-in method="post" action="/sign-in" {
            img src="/icon.svg" alt="" width="44" height="44";
            h1 { "Sign in to banditd" }
            p { "Use your own token. The changes that you make are recorded under its name." }
            (parts::refusal(refusal))
            @if has_unsent_form(visit) {
                p { "Your session has ended. What you entered is kept." }
                (visit.params.hidden())
            }
            input type="hidden" name="next" value=(next);
            div.field {
                label for="token" { "Token" }
                input #token type="password" name="token" autocomplete="current-password" required autofocus;
            }
            button.button.primary { "Sign in" }
            p.help { "No token? Ask whoever runs banditd for one." }
        }
    };
    Page::new("Sign in", body).with_status(StatusCode::UNAUTHORIZED)
}

pub async fn sign_in(State(dashboard): State<Arc<Dashboard>>, request: Request) -> Response {
    let (mut visit, _) = Visit::begin(dashboard, request).await;
    // Someone may paste their whole line of the token file.
    let token = visit.params.take("token").split_whitespace().next().unwrap_or_default().to_owned();
    let next = own_path(&visit.params.take("next")).to_owned();
    match visit.identify(Some(token.clone())).await {
        Ok(()) => {
            let cookie = [(SET_COOKIE, visit.dashboard.sessions.open(&token))];
            match has_unsent_form(&visit) {
                true => (cookie, send_again(&visit, &next).respond(&visit)).into_response(),
                false => (cookie, Redirect::to(&next)).into_response(),
            }
        }
        Err(error) => {
            let page = form(&visit, &next, Some(&problem::cause(&error)));
            page.with_status(problem::status(&error)).respond(&visit)
        }
    }
}

pub async fn sign_out(State(dashboard): State<Arc<Dashboard>>, headers: HeaderMap) -> Response {
    ([(SET_COOKIE, dashboard.sessions.close(&headers))], Redirect::to("/")).into_response()
}

fn has_unsent_form(visit: &Visit) -> bool {
    visit.is_post && !visit.params.is_empty()
}

fn send_again(visit: &Visit, next: &str) -> Page {
    let body = html! {
        form.card.sheet method="post" action=(next) {
            h1 { "You are signed in" }
            p { "Your last form was not taken, as your session had ended. What you entered is kept." }
            (visit.params.hidden())
            div.buttons { a.button href="/" { "Discard it" } button.button.primary { "Send it again" } }
        }
    };
    Page::new("Signed in", body)
}

/// A browser takes `//host` and `/\host` for another site.
fn own_path(path: &str) -> &str {
    let is_own = matches!(path.as_bytes(), [b'/', b'a'..=b'z' | b'?', ..]);
    if is_own && path.bytes().all(|byte| byte.is_ascii_graphic()) { path } else { "/" }
}

#[test]
fn signing_in_leads_to_no_other_site() {
    assert_eq!(own_path("/experiment?name=a"), "/experiment?name=a");
    assert_eq!(
        ["//a.example", "/\\a.example", "https://a.example", "/a\nb"].map(own_path),
        ["/"; 4]
    );
}
