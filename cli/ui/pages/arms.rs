//! The arms in their own order, with their payloads.

use anyhow::Result;
use banditd::proto::InspectRequest;
use banditd::words::{count, plural};
use maud::html;

use super::experiment::Experiment;
use super::icons::Icon;
use super::paging::Paged;
use super::{parts, terms};
use crate::ui::action::Action;
use crate::ui::link::Link;
use crate::ui::visit::{Reply, Visit};

const PAGE_SIZE: usize = 50;

pub async fn show(visit: Visit) -> Result<Reply> {
    let answer = &visit.inspect(InspectRequest { payloads: true, ..Default::default() }).await?;
    let experiment = Experiment { visit: &visit, answer };
    let payload = |arm: &String| answer.settings.as_ref()?.payloads.get(arm);
    let paged = Paged::of(answer.arms.iter().collect(), |arm| &arm.name, &visit.params, PAGE_SIZE);
    let content = html! {
        (experiment.why_not(Action::Add))
        section.card {
            div.card-head {
                h2 { (plural(answer.arms.len() as u64, "arm")) }
                div.actions {
                    @if answer.arms.len() > 10 { (paged.search("Search arms", &[("name", &answer.name)])) }
                    (experiment.link(Action::Add, "", "button", html! { (Icon::Plus) "Add arms" }))
                }
            }
            table.rows.payloads hidden[paged.shown.is_empty()] {
                thead { tr {
                    th { (terms::ARM.label("Arm")) }
                    th { (terms::PAYLOAD.label("Payload")) }
                    th.number { (terms::DECISIONS.label("Decisions")) }
                    th { span.unseen { "Actions" } }
                } }
                tbody {
                    @for (row, arm) in paged.shown.iter().enumerate() {
                        tr {
                            td.lead { div.arm { (experiment.arm_name(arm)) } }
                            td.payload data-label="Payload" {
                                @match payload(&arm.name) {
                                    Some(payload) => code { (payload) },
                                    None => (parts::figure(None)),
                                }
                            }
                            td.number data-label="Decisions" { (count(arm.decisions as f64)) }
                            td.more { (experiment.arm_menu(arm, row)) }
                        }
                    }
                }
            }
            (paged.footer(Link::experiment(&answer.name, "/arms")))
        }
    };
    experiment.page("/arms", content).into()
}
