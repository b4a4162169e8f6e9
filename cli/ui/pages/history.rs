//! Who changed what, newest first.

use std::time::Duration;

use anyhow::Result;
use banditd::bandit::Time;
use banditd::proto::{Change, HistoryRequest, HistoryResponse, InspectRequest};
use banditd::record::{BY_FILE, BY_GUARDRAIL};
use banditd::words::{moment, roughly};
use maud::{Markup, html};
use tonic::Code;

use super::experiment::Experiment;
use super::icons::Icon;
use super::paging::Paged;
use super::{Page, parts, problem};
use crate::ui::link::Link;
use crate::ui::visit::{Reply, Visit};

const PAGE_SIZE: usize = 50;

pub async fn of_all(visit: Visit) -> Result<Reply> {
    let history = visit.admin().history(HistoryRequest { name: None }).await?.into_inner();
    let body = html! {
        div.heading { div { h1 { "History" } p.subtitle { "The latest changes to all experiments" } } }
        (card(&visit, &history, None))
    };
    Page::new("History", body).live().into()
}

pub async fn of_one(visit: Visit) -> Result<Reply> {
    let name = visit.name();
    let history = visit.admin().history(HistoryRequest { name: Some(name.into()) }).await?;
    let card = card(&visit, history.get_ref(), Some(name));
    let page = match visit.inspect(InspectRequest::default()).await {
        Ok(answer) => Experiment { visit: &visit, answer: &answer }.page("/history", card),
        Err(error) if problem::code(&error) == Some(Code::NotFound) => Page::new(
            name,
            html! {
                a.back href="/history" { "History" }
                div.heading { div.named { h1 { (name) } span.badge { (Icon::Trash) "Deleted" } } }
                (card)
            },
        ),
        Err(error) => return Err(error),
    };
    page.live().into()
}

fn card(visit: &Visit, history: &HistoryResponse, name: Option<&str>) -> Markup {
    let changes = history.changes.iter().rev().collect();
    let paged = Paged::of(changes, |change| &change.experiment, &visit.params, PAGE_SIZE);
    let link = name.map_or(Link::to("/history"), |name| Link::experiment(name, "/history"));
    html! {
        section.card {
            @if history.changes.is_empty() {
                (parts::empty(Icon::Clock, "No changes yet", html! {
                    p { "Each change will be listed here, with who made it and what it altered." }
                }))
            } @else {
                ol.changes { @for change in &paged.shown { (entry(change, history.now_ms, name.is_none())) } }
            }
            (paged.footer(link))
        }
    }
}

fn entry(change: &Change, now_ms: u64, names_experiment: bool) -> Markup {
    let age = roughly(Duration::from_millis(now_ms.saturating_sub(change.time_ms)));
    html! {
        li {
            @match change.by.as_str() {
                BY_FILE => span.avatar.system { (Icon::File) },
                BY_GUARDRAIL => span.avatar.warn { (Icon::Warning) },
                name => span.avatar aria-hidden="true" { (name.chars().next().unwrap_or(' ')) },
            }
            div {
                @if names_experiment {
                    a.title href=(Link::experiment(&change.experiment, "/history")) { (change.experiment) }
                }
                p { strong { (change.by) } " " (change.change) }
                @if !change.differences.is_empty() { (parts::differences(&change.differences)) }
            }
            time datetime=(change.time) { (age) " ago" small { (moment(Time(change.time_ms))) " UTC" } }
        }
    }
}
