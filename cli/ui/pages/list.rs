//! All experiments, with those that need someone first.

use std::sync::Arc;

use anyhow::Result;
use banditd::api::Role;
use banditd::proto::{ExperimentSummary, ListRequest, StatusRequest};
use banditd::words::{count, plural, signed_percent};
use maud::{Markup, html};

use super::icons::Icon;
use super::paging::Paged;
use super::{Page, parts, status, terms};
use crate::output::inspect::figures;
use crate::ui::charts;
use crate::ui::digests::{Digest, State};
use crate::ui::link::Link;
use crate::ui::visit::{Reply, Visit};

const PAGE_SIZE: usize = 50;

struct Filter {
    key: &'static str,
    label: &'static str,
    tone: &'static str,
    icon: Icon,
    holds: fn(State) -> bool,
}

const FILTERS: [Filter; 4] = [
    Filter { key: "", label: "All experiments", tone: "", icon: Icon::Bars, holds: |_| true },
    Filter {
        key: "attention",
        label: "Need attention",
        tone: "warn",
        icon: Icon::Warning,
        holds: |state| state == State::Attention,
    },
    Filter {
        key: "ready",
        label: "Ready to ship",
        tone: "good",
        icon: Icon::Flag,
        holds: |state| matches!(state, State::Winner | State::Settled),
    },
    Filter {
        key: "learning",
        label: "Learning",
        tone: "info",
        icon: Icon::Trend,
        holds: |state| state == State::Learning,
    },
];

struct Row {
    summary: ExperimentSummary,
    digest: Option<Arc<Digest>>,
}

impl Row {
    fn state(&self) -> State {
        match &self.digest {
            Some(digest) => digest.state,
            None if !self.summary.serving => State::Attention,
            None if self.summary.pin.is_some() => State::Pinned,
            None => State::Unknown,
        }
    }
}

pub async fn show(visit: Visit) -> Result<Reply> {
    let experiments = visit.admin().list(ListRequest {}).await?.into_inner().experiments;
    let health = visit.admin().status(StatusRequest {}).await?.into_inner();
    let digests =
        visit.dashboard.digests.of(&experiments, visit.admin(), &visit.dashboard.pace).await;
    let rows =
        experiments.into_iter().zip(digests).map(|(summary, digest)| Row { summary, digest });
    let mut rows: Vec<Row> = rows.collect();
    rows.sort_by_key(Row::state);
    let new = html! {
        @if visit.has_role(Role::Admin) { a.button.primary href="/new" { (Icon::Plus) "New experiment" } }
    };
    let body = html! {
        div.heading { h1 { "Experiments" } @if !rows.is_empty() { div.actions { (new) } } }
        (status::problems(&health))
        @if rows.is_empty() {
            div.card { (parts::empty(Icon::Bars, "No experiments yet", html! {
                p {
                    "An experiment is a choice, such as among three headlines. Your application asks \
                     which to show, and banditd moves the traffic to the one that works."
                }
                (new)
            })) }
        } @else {
            (table(&visit, rows))
        }
    };
    Page::new("Experiments", body).live().into()
}

fn table(visit: &Visit, mut rows: Vec<Row>) -> Markup {
    let filter =
        FILTERS.iter().find(|it| it.key == visit.params.get("show")).unwrap_or(&FILTERS[0]);
    let tiles = tiles(&rows, filter);
    let unchecked = rows.iter().filter(|row| row.digest.is_none()).count();
    rows.retain(|row| (filter.holds)(row.state()));
    let is_empty = rows.is_empty();
    let paged = Paged::of(rows, |row| &row.summary.name, &visit.params, PAGE_SIZE);
    html! {
        (tiles)
        section.card {
            div.card-head {
                (paged.search("Search experiments", &[("show", filter.key)]))
                @if unchecked > 0 {
                    p.help.busy { "Still checking " (plural(unchecked as u64, "experiment")) }
                }
            }
            @if !paged.shown.is_empty() {
                table.rows.experiments {
                    thead { tr {
                        th { "Experiment" }
                        th { "State" }
                        th { (terms::SHARE.label("Most traffic now")) }
                        th.number { (terms::LIFT.label("Leader’s lift")) }
                        th.number { (terms::DECISIONS.label("Decisions")) }
                    } }
                    tbody { @for it in &paged.shown { (row(it)) } }
                }
            } @else if is_empty && visit.params.get("q").is_empty() {
                p.nothing { "None at the moment." }
            }
            (paged.footer(Link::to("/").with("show", filter.key)))
        }
    }
}

fn tiles(rows: &[Row], current: &Filter) -> Markup {
    html! {
        nav.tiles aria-label="Filters" {
            @for filter in &FILTERS {
                @let number = rows.iter().filter(|row| (filter.holds)(row.state())).count();
                a class={ "card tile " (filter.tone) } href=(Link::to("/").with("show", filter.key))
                    aria-current=[(filter.key == current.key).then_some("true")] {
                    span.label { (filter.icon) (filter.label) }
                    span.value { (count(number as f64)) }
                }
            }
        }
    }
}

fn row(row: &Row) -> Markup {
    let (summary, digest) = (&row.summary, row.digest.as_deref());
    html! {
        tr {
            td.lead {
                a.title href=(Link::experiment(&summary.name, "")) { (summary.name) }
                span.meta { (plural(summary.arms.into(), "arm")) " · " (summary.reward) }
                @match digest {
                    Some(digest) => p.headline { (digest.headline) },
                    None => p.skeleton {},
                }
            }
            td.state { (parts::badge(row.state())) }
            td data-label="Most traffic now" {
                @match digest.and_then(|digest| digest.favourite.as_ref()) {
                    Some((arm, share)) => div.favourite {
                        span.name { (arm) } span { (figures::share(*share)) } (charts::meter(*share))
                    },
                    None => (parts::figure(None)),
                }
            }
            td.number data-label="Leader’s lift" {
                (parts::figure(digest.and_then(|digest| digest.leaders_lift).map(signed_percent)))
            }
            td.number data-label="Decisions" { (count(summary.decisions as f64)) }
        }
    }
}
