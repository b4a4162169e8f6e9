//! The arms, best first, with their intervals on one axis.

use banditd::words::{count, signed_percent};
use maud::{Markup, html};

use crate::output::inspect::figures;
use crate::ui::charts;
use crate::ui::link::Link;
use crate::ui::pages::experiment::Experiment;
use crate::ui::pages::paging::Paged;
use crate::ui::pages::{capitalised, parts, terms};

const PAGE_SIZE: usize = 20;

pub fn arms(experiment: &Experiment) -> Markup {
    let Experiment { visit, answer } = experiment;
    let arms = figures::best_first(&answer.arms);
    let paged = Paged::of(arms, |arm| &arm.name, &visit.params, PAGE_SIZE);
    let (scale, axis) = (figures::scale(answer, &paged.shown), figures::axis(&paged.shown));
    let noun = capitalised(scale.noun());
    let trials = if answer.changed_ms.is_some() { "Recent trials" } else { "Trials" };
    html! {
        section.card {
            div.card-head {
                h2 { "Arms" }
                @if answer.arms.len() > PAGE_SIZE { (paged.search("Search arms", &[("name", &answer.name)])) }
            }
            table.rows.arms hidden[paged.shown.is_empty()] {
                thead { tr {
                    th { (terms::ARM.label("Arm")) }
                    th { (terms::SHARE.label("Traffic now")) }
                    th.number { (terms::TRIALS.label(trials)) }
                    th.number { (terms::REWARDS.label("Rewards")) }
                    th.number { (noun) }
                    th.axis { (terms::INTERVAL.label("95% interval")) }
                    th.number { (terms::ODDS.label("Chance best")) }
                    th.number { (terms::LIFT.label("Lift")) }
                    th { span.unseen { "Actions" } }
                } }
                tbody {
                    @for (row, arm) in paged.shown.iter().enumerate() {
                        @let estimate = figures::estimate(arm);
                        tr class=(charts::colour(answer, &arm.name)) {
                            td.lead { div.arm { span.swatch {} (experiment.arm_name(arm)) } }
                            td data-label="Traffic now" {
                                div.share { (charts::meter(arm.current_share)) span { (figures::share(arm.current_share)) } }
                            }
                            td.number data-label=(trials) { (count(arm.trials)) }
                            td.number data-label="Rewards" {
                                (count(figures::rewards(answer, arm)))
                                @if arm.trials.round() > arm.decisions as f64 { small { "live only" } }
                            }
                            td.number data-label=(noun) {
                                strong { (parts::figure(estimate.map(|(mean, _)| scale.value(mean)))) }
                                small { (estimate.map(|(_, ends)| scale.interval(ends)).unwrap_or_default()) }
                            }
                            td.axis { @if let Some((mean, ends)) = estimate { (charts::interval(axis, mean, ends)) } }
                            td.number data-label="Chance best" { (parts::figure(figures::odds(answer, arm))) }
                            td.number data-label="Lift" {
                                (parts::figure(arm.lift.map(signed_percent)))
                                small { (figures::lift_interval(arm).unwrap_or_default()) }
                            }
                            td.more { (experiment.arm_menu(arm, row)) }
                        }
                    }
                }
            }
            (paged.footer(Link::experiment(&answer.name, "")))
        }
    }
}
