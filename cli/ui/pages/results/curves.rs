//! Traffic and rewards over time, with the changes marked, and the posteriors.

use banditd::bandit::Time;
use banditd::proto::{Change, InspectResponse, PlotArm};
use banditd::words::moment;
use maud::{Markup, html};

use crate::output::inspect::{Scale, figures};
use crate::ui::charts::{self, Timeline};
use crate::ui::link::Link;
use crate::ui::pages::icons::Icon;
use crate::ui::pages::{capitalised, parts, terms};

const MOST_MARKS: usize = 6;

struct Mark {
    time: u64,
    words: String,
}

pub fn cards(answer: &InspectResponse, changes: &[Change]) -> Markup {
    let arms = answer.plot.as_ref().map_or(&[][..], |plot| &plot.arms);
    let noun = Scale::of(answer, 1.0).noun();
    let which = (arms.len() < answer.arms.len())
        .then(|| format!(" These are the best {} arms.", arms.len()));
    let which = which.unwrap_or_default();
    html! {
        (over_time(answer, arms, changes, &which))
        @if let Some(chart) = charts::densities(answer, arms) {
            section.card {
                div.card-head { div {
                    h2 { "Where each " (noun) " may lie" }
                    p.help { "Each arm’s " (terms::POSTERIOR.label("posterior")) ". The less the curves overlap, the surer the order." (which) }
                } }
                div.card-body { (chart) }
            }
        }
    }
}

fn over_time(
    answer: &InspectResponse,
    arms: &[PlotArm],
    changes: &[Change],
    which: &str,
) -> Markup {
    let Some(mut timeline) = Timeline::of(answer, arms) else {
        let code = format!(
            "decision = bandit.choose({:?})\nshow(decision.arm)\nbandit.report(decision.id, 1)  # if it works",
            answer.name
        );
        let content = html! {
            p { "Once your application asks for decisions, you can watch it learn here. In Python:" }
            pre tabindex="0" { (code) }
        };
        return html! { section.card { (parts::empty(Icon::Trend, "Waiting for traffic", content)) } };
    };
    let marks = marks(answer, changes, timeline.start);
    timeline.marks = marks.iter().map(|mark| mark.time).collect();
    let noun = capitalised(Scale::of(answer, 1.0).noun());
    html! {
        section.card {
            div.pair {
                div {
                    h2 { "Traffic over time" }
                    p.help { "Each arm’s share of the decisions, without pinned ones. Times are in UTC." (which) }
                    (timeline.shares())
                }
                div {
                    h2 { (noun) " over time" }
                    p.help { "As measured in each period. The latest may still await rewards." }
                    (timeline.means())
                }
            }
            div.card-foot {
                @if !marks.is_empty() {
                    ol.marks {
                        @for (mark, number) in marks.iter().zip(1..) {
                            li { span.mark { (number) } span { (mark.words) } time { (&moment(Time(mark.time))[..16]) } }
                        }
                    }
                    a href=(Link::experiment(&answer.name, "/history")) { "All changes" }
                }
                details { summary { "Show as a table" } (parts::scrolling("Periods", periods(answer, arms))) }
            }
        }
    }
}

/// The latest changes since `start`, oldest first.
fn marks(answer: &InspectResponse, changes: &[Change], start: u64) -> Vec<Mark> {
    let made = changes
        .iter()
        .map(|it| Mark { time: it.time_ms, words: format!("{} {}", it.by, it.change) });
    let seen = answer.changed_ms.map(|time| Mark { time, words: "The rates changed".into() });
    let mut marks: Vec<Mark> =
        made.chain(seen).filter(|mark| mark.time > start.max(answer.started_ms + 1000)).collect();
    marks.sort_by_key(|mark| mark.time);
    marks.split_off(marks.len().saturating_sub(MOST_MARKS))
}

fn periods(answer: &InspectResponse, arms: &[PlotArm]) -> Markup {
    let scale = figures::scale(answer, &answer.arms.iter().collect::<Vec<_>>());
    html! {
        table.matrix {
            thead { tr { th { "From (UTC)" } @for arm in arms { th.number { (arm.name) } } } }
            tbody {
                @for (index, period) in arms[0].periods.iter().enumerate() {
                    tr {
                        th scope="row" { (moment(Time(period.start_ms))) }
                        @for period in arms.iter().filter_map(|arm| arm.periods.get(index)) {
                            td.number {
                                (parts::figure(period.mean.map(|mean| scale.value(mean))))
                                small { (figures::share(period.share)) " of traffic" }
                            }
                        }
                    }
                }
            }
        }
    }
}
