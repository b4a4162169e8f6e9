//! Which attributes matter, and the arms within each value of one.

use anyhow::Result;
use banditd::proto::{InspectRequest, InspectResponse, Segment, SegmentArm};
use banditd::words::{chance, count};
use maud::{Markup, html};

use crate::output::inspect::Scale;
use crate::output::inspect::figures;
use crate::ui::charts;
use crate::ui::link::Link;
use crate::ui::pages::{parts, terms};
use crate::ui::visit::Visit;

const SHOWN_ARMS: usize = 6;

/// With the segments of the attribute that was asked for, or else of the one that matters most.
pub async fn inspect(visit: &Visit) -> Result<InspectResponse> {
    let mut answer = visit.inspect(InspectRequest { plot: true, ..Default::default() }).await?;
    if let Some(by) = attribute(visit, &answer) {
        let request = InspectRequest { by: by.into(), ..Default::default() };
        answer.segments = visit.inspect(request).await?.segments;
    }
    Ok(answer)
}

fn attribute<'a>(visit: &Visit, answer: &'a InspectResponse) -> Option<&'a str> {
    let asked = answer.attributes.iter().find(|it| it.name == visit.params.get("by"));
    asked.or(answer.attributes.first()).map(|attribute| attribute.name.as_str())
}

pub fn card(visit: &Visit, answer: &InspectResponse) -> Markup {
    let Some(by) = attribute(visit, answer) else { return html! {} };
    let link = |by: &str| format!("{}#segments", Link::experiment(&answer.name, "").with("by", by));
    let said = answer.attributes.iter().filter(|it| it.name == by);
    html! {
        section.card #segments {
            div.card-head {
                div {
                    h2 { "Segments by " (terms::ATTRIBUTE.label("attribute")) }
                    @for attribute in said { p.help { (attribute.summary) } }
                    @if answer.arms.len() > SHOWN_ARMS { p.help { "These are the best " (SHOWN_ARMS) " arms." } }
                }
                nav.switcher aria-label="Attributes" {
                    @for attribute in &answer.attributes {
                        a href=(link(&attribute.name)) aria-current=[(attribute.name == by).then_some("true")] { (attribute.name) }
                    }
                }
            }
            @if answer.segments.is_empty() { p.nothing { "No decision has carried it yet." } }
            @else { (parts::scrolling("Segments", table(answer, by))) }
        }
    }
}

fn table(answer: &InspectResponse, by: &str) -> Markup {
    let is_best = |name: &String| answer.segments.iter().any(|it| it.best.as_ref() == Some(name));
    let mut arms: Vec<&String> =
        figures::best_first(&answer.arms).iter().map(|arm| &arm.name).collect();
    arms.sort_by_key(|name| !is_best(name));
    arms.truncate(SHOWN_ARMS);
    let arms: Vec<&String> =
        answer.arms.iter().map(|arm| &arm.name).filter(|it| arms.contains(it)).collect();
    let all = answer.segments.iter().flat_map(|segment| &segment.arms);
    let widths = all.filter_map(|arm| Some(arm.interval.last()? - arm.interval.first()?));
    let scale = Scale::of(answer, widths.fold(f64::INFINITY, f64::min));
    html! {
        table.matrix {
            thead { tr {
                th { (by) }
                th { "Best arm" }
                th.number { "Visitors" }
                @for arm in &arms {
                    th class={ "number " (charts::colour(answer, arm)) } { span.swatch {} (arm) }
                }
            } }
            tbody {
                @for segment in &answer.segments {
                    tr {
                        th scope="row" { (segment.value) }
                        (best(answer, segment))
                        td.number { (figures::share(segment.share)) }
                        @for name in &arms {
                            (cell(segment, segment.arms.iter().find(|arm| arm.name == **name), scale))
                        }
                    }
                }
            }
        }
    }
}

fn best(answer: &InspectResponse, segment: &Segment) -> Markup {
    html! {
        @match segment.arms.iter().find(|arm| segment.best.as_ref() == Some(&arm.name)) {
            Some(arm) => td class={ "winner " (charts::colour(answer, &arm.name)) } {
                span.swatch {} strong { (arm.name) }
                small { (chance(arm.prob_best)) " likely" }
            },
            None => td { (parts::figure(None)) },
        }
    }
}

fn cell(segment: &Segment, arm: Option<&SegmentArm>, scale: Scale) -> Markup {
    let estimate =
        |arm: &SegmentArm| Some((arm.mean?, <[f64; 2]>::try_from(&arm.interval[..]).ok()?));
    let Some((arm, (mean, ends))) = arm.and_then(|arm| Some((arm, estimate(arm)?))) else {
        return html! { td.number { (parts::figure(None)) } };
    };
    let is_best = segment.best.as_ref() == Some(&arm.name);
    html! {
        td.number.best[is_best] {
            strong { (scale.value(mean)) }
            small { (scale.interval(ends)) }
            small { (count(arm.decisions as f64)) " decisions" }
        }
    }
}
