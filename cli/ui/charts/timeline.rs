//! Each arm's share and mean, period by period.

use banditd::bandit::Time;
use banditd::proto::{InspectResponse, Period, PlotArm};
use banditd::words::moment;
use maud::{Markup, html};

use super::{colour, percent, place, points, stretched, ticks};
use crate::output::inspect::{Axis, Scale, figures};

/// The height of a name, as a share of the chart's.
const LINE_HEIGHT: f64 = 0.075;

pub struct Timeline<'a> {
    answer: &'a InspectResponse,
    arms: &'a [PlotArm],
    pub start: u64,
    end: u64,
    /// The times at which to draw a numbered line.
    pub marks: Vec<u64>,
}

struct Chart<'a> {
    description: &'a str,
    /// Each label's height, from 0 to 1.
    labels: Vec<(f64, String)>,
    paths: Markup,
    /// The height at which each arm's curve ends, if it has one.
    ends: Vec<Option<f64>>,
    value: &'a dyn Fn(&Period) -> Option<String>,
}

impl<'a> Timeline<'a> {
    /// `None` until there has been traffic.
    pub fn of(answer: &'a InspectResponse, arms: &'a [PlotArm]) -> Option<Timeline<'a>> {
        let periods = &arms.first()?.periods;
        let (start, last) = (periods.first()?.start_ms, periods.last()?.end_ms);
        let end = last.max(answer.now_ms).max(start + 1);
        Some(Timeline { answer, arms, start, end, marks: Vec::new() })
    }

    /// Bands, one on top of the other.
    pub fn shares(&self) -> Markup {
        let periods = &self.arms[0].periods;
        // Among thousands of arms, the best few may have little of the traffic.
        let sum = |index| {
            self.arms
                .iter()
                .filter_map(|arm| arm.periods.get::<usize>(index))
                .map(|it| it.share)
                .sum::<f64>()
        };
        let most = (0..periods.len()).map(sum).fold(0.0, f64::max);
        let top =
            [4, 20, 40].into_iter().find(|top| 100.0 * most <= f64::from(*top)).unwrap_or(100);
        let edge = |heights: &[f64]| -> Vec<(f64, f64)> {
            let step =
                |(it, y): (&Period, &f64)| [it.start_ms, it.end_ms].map(|time| (self.x(time), *y));
            periods.iter().zip(heights).flat_map(step).collect()
        };
        let (mut below, mut bands, mut ends) = (vec![0.0; periods.len()], Vec::new(), Vec::new());
        for arm in self.arms {
            let above: Vec<f64> = below
                .iter()
                .zip(&arm.periods)
                .map(|(y, it)| y + it.share * 100.0 / f64::from(top))
                .collect();
            bands.push(points(edge(&above).into_iter().chain(edge(&below).into_iter().rev())));
            ends.push(below.last().zip(above.last()).map(|(low, high)| (low + high) / 2.0));
            below = above;
        }
        self.draw(Chart {
            description: "Each arm's share of the traffic over time. A table follows.",
            labels: (0..=4)
                .map(|step| (f64::from(step) / 4.0, format!("{}%", step * top / 4)))
                .collect(),
            paths: html! {
                @for (arm, band) in self.arms.iter().zip(bands) {
                    polygon class=(colour(self.answer, &arm.name)) points=(band) {}
                }
            },
            ends,
            value: &|period| Some(figures::share(period.share)),
        })
    }

    pub fn means(&self) -> Markup {
        let means = self.arms.iter().flat_map(|arm| &arm.periods).filter_map(|period| period.mean);
        let Some(axis) =
            means.map(|mean| Axis { from: mean, to: mean }).reduce(|a, b| a.reaching(b.to))
        else {
            return html! { p.nothing { "No period has enough trials yet." } };
        };
        let margin = (0.12 * (axis.to - axis.from)).max(1e-4 * axis.to.abs()).max(1e-6);
        let least = if axis.from < 0.0 { f64::MIN } else { 0.0 };
        let axis = Axis { from: (axis.from - margin).max(least), to: axis.to + margin };
        let (step, ticks) = ticks::of_values(axis);
        let [coarse, fine] = [10.0 * step, step].map(|span| Scale::of(self.answer, span));
        let point =
            |it: &Period| Some((self.x(it.start_ms.midpoint(it.end_ms)), place(axis, it.mean?)));
        let last = |arm: &PlotArm| arm.periods.iter().rev().find_map(point);
        self.draw(Chart {
            description: "Each arm's measured reward over time. A table follows.",
            labels: ticks.iter().map(|tick| (place(axis, *tick), coarse.value(*tick))).collect(),
            paths: html! {
                @for arm in self.arms {
                    g class=(colour(self.answer, &arm.name)) {
                        polyline points=(points(arm.periods.iter().filter_map(point))) {}
                        @for point in arm.periods.iter().filter_map(point) { polyline.dot points=(points([point; 2])) {} }
                        @if let Some((x, y)) = last(arm) { polyline.leader points=(points([(x, y), (1.0, y)])) {} }
                    }
                }
            },
            ends: self.arms.iter().map(|arm| Some(last(arm)?.1)).collect(),
            value: &|period| period.mean.map(|mean| fine.value(mean)),
        })
    }

    fn x(&self, time: u64) -> f64 {
        place(Axis { from: self.start as f64, to: self.end as f64 }, time as f64).clamp(0.0, 1.0)
    }

    fn draw(&self, chart: Chart) -> Markup {
        let y = |height: f64| percent(1.0 - height);
        html! {
            div.chart role="img" aria-label=(chart.description) {
                svg.y-labels { @for (height, label) in &chart.labels { text x="100%" y=(y(*height)) { (label) } } }
                svg.plot {
                    @for (height, _) in &chart.labels { line.grid x1="0" x2="100%" y1=(y(*height)) y2=(y(*height)) {} }
                    (stretched(chart.paths))
                    @for (time, number) in self.marks.iter().zip(1..) {
                        @let x = percent(self.x(*time));
                        g.change { line x1=(x) x2=(x) y1="-4" y2="100%" {} circle cx=(x) cy="-12" r="8" {} text x=(x) y="-12" { (number) } }
                    }
                    @for (index, period) in self.arms[0].periods.iter().enumerate() {
                        @let [from, to] = [period.start_ms, period.end_ms].map(|time| self.x(time));
                        rect.period x=(percent(from)) width=(percent(to - from)) height="100%" data-tip=(self.tip(index, chart.value)) {}
                    }
                }
                svg.names {
                    @for (index, height) in spread(&chart.ends) {
                        @let name = &self.arms[index].name;
                        g class=(colour(self.answer, name)) {
                            circle cx="12" cy=(y(height)) r="3.5" {}
                            text x="21" y=(y(height)) { (figures::shortened(name, 12)) }
                        }
                    }
                }
                svg.x-labels {
                    @for (time, label) in ticks::of_times(self.start, self.end) { text x=(percent(self.x(time))) y="18" { (label) } }
                }
            }
        }
    }

    /// The period, and then a line for each arm, with a tab before its value.
    fn tip(&self, index: usize, value: &dyn Fn(&Period) -> Option<String>) -> String {
        let Period { start_ms, end_ms, .. } = self.arms[0].periods[index];
        let length = if end_ms.saturating_sub(start_ms) < 120_000 { 19 } else { 16 };
        let [from, to] = [start_ms, end_ms]
            .map(|it| format!("{} {}", ticks::day(it), &moment(Time(it))[11..length]));
        let line =
            |arm: &PlotArm| Some(format!("\n{}\t{}", arm.name, value(arm.periods.get(index)?)?));
        format!("{from} to {to}{}", self.arms.iter().filter_map(line).collect::<String>())
    }
}

/// Moves names apart so that none covers another. Gives each one's index and its new height.
fn spread(heights: &[Option<f64>]) -> Vec<(usize, f64)> {
    let mut names: Vec<(usize, f64)> =
        heights.iter().enumerate().filter_map(|(index, it)| Some((index, (*it)?))).collect();
    names.sort_by(|a, b| a.1.total_cmp(&b.1));
    let (mut floor, mut ceiling) = (0.0, 1.0);
    for (_, height) in &mut names {
        *height = height.max(floor);
        floor = *height + LINE_HEIGHT;
    }
    for (_, height) in names.iter_mut().rev() {
        *height = height.min(ceiling);
        ceiling = *height - LINE_HEIGHT;
    }
    names
}
