//! The picture of `inspect --plot`: the posteriors, then each arm's share and mean over time.

use std::ops::Range;

use banditd::bandit::Time;
use banditd::proto::{InspectResponse, Period, PlotArm};
use banditd::words::moment;
use plotters::coord::Shift;
use plotters::prelude::*;

use super::{axis::Axis, scale::Scale};
use crate::output::COLOURS;

const FONT: &str = "sans-serif";

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Line = Vec<(f64, f64)>;

struct Panel<'a> {
    title: &'a str,
    x: Range<f64>,
    y: Range<f64>,
    x_label: &'a dyn Fn(&f64) -> String,
    y_label: &'a dyn Fn(&f64) -> String,
    /// One for each arm.
    lines: Vec<Line>,
    filled: bool,
}

pub fn svg(answer: &InspectResponse) -> anyhow::Result<String> {
    let arms = answer.plot.as_ref().map_or(&[][..], |plot| &plot.arms);
    let mut svg = String::new();
    {
        let root = SVGBackend::with_string(&mut svg, (960, 900)).into_drawing_area();
        root.fill(&WHITE)?;
        let (top, rest) = root.split_vertically(84);
        legend(&top, answer, arms)?;
        let areas = rest.split_evenly((3, 1));
        densities(&areas[0], answer, arms)?;
        over_time(&areas[1], &areas[2], answer, arms)?;
        root.present()?;
    }
    Ok(svg)
}

fn legend(area: &Area, answer: &InspectResponse, arms: &[PlotArm]) -> anyhow::Result<()> {
    let title = match answer.arms.len() {
        all if all > arms.len() => {
            format!("{}: the best {} of {all} arms", answer.name, arms.len())
        }
        _ => answer.name.clone(),
    };
    area.draw(&Text::new(title, (80, 14), (FONT, 24)))?;
    for ((arm, colour), index) in arms.iter().zip(COLOURS).zip(0..) {
        let (x, y) = (80 + 215 * (index % 4), 46 + 20 * (index / 4));
        area.draw(&Rectangle::new([(x, y), (x + 12, y + 12)], colour.filled()))?;
        let name = console::truncate_str(&arm.name, 26, "…").into_owned();
        area.draw(&Text::new(name, (x + 18, y + 1), (FONT, 16)))?;
    }
    Ok(())
}

fn densities(area: &Area, answer: &InspectResponse, arms: &[PlotArm]) -> anyhow::Result<()> {
    let extent = |arm: &PlotArm| Some([arm.density.first()?.x, arm.density.last()?.x]);
    let Axis { from, to } = Axis::over(&arms.iter().filter_map(extent).collect::<Vec<_>>());
    let within = |arm: &PlotArm| {
        arm.density.iter().filter(|it| (from..=to).contains(&it.x)).map(|it| (it.x, it.y)).collect()
    };
    let lines: Vec<Line> = arms.iter().map(within).collect();
    let scale = Scale::of(answer, to - from);
    let panel = Panel {
        title: &format!("Where each {} may lie", scale.noun()),
        x: range([from, to], 0.0),
        y: range(lines.iter().flatten().map(|point| 1.05 * point.1).chain([0.0]), 0.0),
        x_label: &|x| scale.value(*x),
        y_label: &|_| String::new(),
        lines,
        filled: true,
    };
    panel.draw(area)
}

fn over_time(
    shares: &Area,
    means: &Area,
    answer: &InspectResponse,
    arms: &[PlotArm],
) -> anyhow::Result<()> {
    let periods = arms.first().map_or(&[][..], |arm| &arm.periods);
    let (Some(first), Some(last)) = (periods.first(), periods.last()) else {
        let note = Text::new("There is no live traffic to show over time.", (80, 30), (FONT, 18));
        return Ok(shares.draw(&note)?);
    };
    let elapsed = |ms: u64| ms.saturating_sub(first.start_ms) as f64;
    let units = [(86_400e3, "d"), (3600e3, "h"), (60e3, "m")];
    let fits = |(length, _): &(f64, _)| elapsed(last.end_ms) >= 3.0 * length;
    let (length, unit) = units.into_iter().find(fits).unwrap_or((1e3, "s"));
    let lines = |value: fn(&Period) -> Option<f64>| -> Vec<Line> {
        let step = |it: &Period| {
            value(it).map(|y| [it.start_ms, it.end_ms].map(|ms| (elapsed(ms) / length, y)))
        };
        arms.iter().map(|arm| arm.periods.iter().filter_map(step).flatten().collect()).collect()
    };

    let share_lines = lines(|period| Some(period.share));
    let panel = Panel {
        title: &format!("Share of decisions since {} UTC", moment(Time(first.start_ms))),
        x: range([0.0, elapsed(last.end_ms) / length], 0.0),
        y: range(share_lines.iter().flatten().map(|point| 1.1 * point.1).chain([0.0]), 0.0),
        x_label: &|x| format!("{}{unit}", (1e3 * x).round() / 1e3 + 0.0),
        y_label: &|y| format!("{}%", (1e4 * y).round() / 100.0 + 0.0),
        lines: share_lines,
        filled: false,
    };
    panel.draw(shares)?;

    let lines = lines(|period| period.mean);
    let y = range(lines.iter().flatten().map(|point| point.1), 0.05);
    let scale = Scale::of(answer, y.end - y.start);
    let title = &format!("The {} in each period; the latest may still await rewards", scale.noun());
    Panel { title, y, y_label: &|y| scale.value(*y), lines, ..panel }.draw(means)
}

impl Panel<'_> {
    fn draw(&self, area: &Area) -> anyhow::Result<()> {
        let mut chart = ChartBuilder::on(area)
            .caption(self.title, (FONT, 19))
            .margin(10)
            .margin_right(40)
            .x_label_area_size(28)
            .y_label_area_size(70)
            .build_cartesian_2d(self.x.clone(), self.y.clone())?;
        chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.08))
            .axis_style(BLACK.mix(0.3))
            .label_style((FONT, 15))
            .x_labels(8)
            .y_labels(6)
            .x_label_formatter(self.x_label)
            .y_label_formatter(self.y_label)
            .draw()?;
        for (line, colour) in self.lines.iter().zip(COLOURS) {
            if self.filled {
                chart.draw_series(AreaSeries::new(line.clone(), 0.0, colour.mix(0.15)))?;
            }
            chart.draw_series(LineSeries::new(line.clone(), colour.stroke_width(2)))?;
        }
        Ok(())
    }
}

/// A range that holds the values, with a margin, and is never too thin to divide.
fn range(values: impl IntoIterator<Item = f64>, margin: f64) -> Range<f64> {
    let finite = values.into_iter().filter(|value| value.is_finite());
    let hull = finite.map(|value| (value, value)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
    let (low, high) = hull.unwrap_or((0.0, 1.0));
    let least = if high > low { 1e-12 * high.abs() } else { 0.01 * high.abs().max(1.0) };
    let margin = (margin * (high - low)).max(least);
    low - margin..high + margin
}
