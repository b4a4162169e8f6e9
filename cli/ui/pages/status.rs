//! The health of the sidecar, its disk and its fleet.

use std::time::Duration;

use anyhow::Result;
use banditd::proto::{Fleet, StatusRequest, StatusResponse};
use banditd::words::{count, roughly};
use maud::{Markup, html};

use super::icons::Icon;
use super::paging::Paged;
use super::{Page, parts};
use crate::commands::overview;
use crate::ui::link::Link;
use crate::ui::visit::{Reply, Visit};

const PAGE_SIZE: usize = 50;

pub async fn show(visit: Visit) -> Result<Reply> {
    let status = visit.admin().status(StatusRequest {}).await?.into_inner();
    let fleet = status.fleet.as_ref();
    let facts = [
        ("Address", visit.dashboard.address.clone()),
        ("Version", status.version.clone()),
        ("Running for", roughly(Duration::from_secs(status.uptime_seconds))),
        ("Experiments", count(status.experiments.into())),
        ("Data folder", status.data_dir.clone()),
        (
            "Fleet",
            fleet.map_or("None: it learns alone".into(), |it| {
                format!("{}, prefix {}", it.address, it.prefix)
            }),
        ),
    ];
    let body = html! {
        div.heading { div.named {
            h1 { "Status" }
            @if overview::problems(&status).is_empty() { span.badge.good { (Icon::Check) "Healthy" } }
        } }
        (problems(&status))
        section.card {
            div.card-head { h2 { "The sidecar that this dashboard reads" } }
            dl.facts { @for (label, value) in facts { div { dt { (label) } dd { (value) } } } }
        }
        @if let Some(fleet) = fleet.filter(|fleet| !fleet.pods.is_empty()) { (pods(&visit, fleet)) }
    };
    Page::new("Status", body).live().into()
}

pub fn problems(status: &StatusResponse) -> Markup {
    html! { div.warnings { @for problem in overview::problems(status) { (parts::callout("warn", Icon::Warning, problem)) } } }
}

/// A warning, while the sidecar cannot speak for its fleet.
pub async fn cut_off(visit: &Visit) -> Result<Markup> {
    let fleet = visit.admin().status(StatusRequest {}).await?.into_inner().fleet;
    let content = html! {
        strong { "This sidecar is cut off from its fleet." }
        p {
            "Until Valkey is back, the figures lack the other pods’ latest traffic, and shipping, \
             stopping or disabling holds at this pod only: the others go on as they were. See the "
            a href="/status" { "status" } "."
        }
    };
    let is_cut_off = fleet.is_some_and(|fleet| fleet.error.is_some());
    Ok(html! { @if is_cut_off { (parts::callout("warn", Icon::Warning, content)) } })
}

fn pods(visit: &Visit, fleet: &Fleet) -> Markup {
    let paged = Paged::of(fleet.pods.iter().collect(), |pod| &pod.name, &visit.params, PAGE_SIZE);
    html! {
        section.card {
            div.card-head { h2 { "Pods" } (paged.search("Search pods", &[])) }
            table.rows hidden[paged.shown.is_empty()] {
                thead { tr { th { "Pod" } th.number { "Last sync" } th.number { "Events to send" } } }
                tbody {
                    @for pod in &paged.shown {
                        @let silent = Duration::try_from_secs_f64(pod.silent_seconds).unwrap_or_default();
                        tr {
                            td.lead { div.arm { span.title { (pod.name) } @if pod.answering { span.tag { "This one" } } } }
                            td.number data-label="Last sync" { (roughly(silent)) " ago" }
                            td.number data-label="Events to send" { (count(pod.backlog as f64)) }
                        }
                    }
                }
            }
            (paged.footer(Link::to("/status")))
        }
    }
}
