//! The arms' other measures, and how they stand with the guardrails.

use banditd::proto::{InspectResponse, MetricResult};
use banditd::words::signed_percent;
use maud::{Markup, html};

use crate::output::inspect::metrics::{self, Metric};
use crate::ui::charts;
use crate::ui::pages::icons::Icon;
use crate::ui::pages::{parts, terms};

pub fn card(answer: &InspectResponse) -> Markup {
    let (metrics, arms) = (metrics::declared(answer), metrics::shown_arms(answer, false));
    if metrics.is_empty() {
        return html! {};
    }
    let table = html! {
        table.matrix {
            thead { tr {
                th { "Arm" }
                @for metric in &metrics {
                    th.number { (metric.name) }
                    @if !metric.bounds.is_empty() {
                        th.number { (terms::SIDE_BY_SIDE.label("Side by side")) }
                        th.number { "Guardrail " (metric.bounds) }
                    }
                }
            } }
            tbody {
                @for arm in &arms {
                    tr class=(charts::colour(answer, &arm.name)) {
                        th scope="row" { span.swatch {} (arm.name) }
                        @for metric in &metrics {
                            (cells(metric, &arm.metrics.get(metric.name).cloned().unwrap_or_default()))
                        }
                    }
                }
            }
        }
    };
    html! {
        section.card {
            div.card-head { div {
                h2 { (terms::METRIC.label("Metrics and guardrails")) }
                @if arms.len() < answer.arms.len() { p.help { "For the first arm, and those with the most traffic." } }
            } }
            (parts::scrolling("Metrics", table))
        }
    }
}

fn cells(metric: &Metric, result: &MetricResult) -> Markup {
    html! {
        td.number {
            strong { (parts::figure(result.mean.map(|mean| metric.figure(mean)))) }
            small { (metric.interval(result)) }
        }
        @if !metric.bounds.is_empty() {
            td.number { (parts::figure(result.change.map(signed_percent))) }
            td.number {
                @match result.guardrail() {
                    "breached" => span.badge.bad { (Icon::Warning) "Breached" },
                    "within" => span.badge.good { (Icon::Check) "Within" },
                    "unresolved" => span.badge { (Icon::Clock) "Unresolved" },
                    _ => (parts::figure(None)),
                }
            }
        }
    }
}
