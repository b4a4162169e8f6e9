//! The picture of `inspect --plot`: the posteriors, then each arm's share and mean over time.

use banditd::bandit::Time;
use banditd::proto::{InspectResponse, Period, PlotArm};
use banditd::words::moment;
use plotters::element::Text;

use super::{axis::Axis, scale::Scale};
use crate::output::chart::{self, Area, FONT, Line, Panel, range};

pub fn svg(answer: &InspectResponse) -> anyhow::Result<String> {
    let arms = answer.plot.as_ref().map_or(&[][..], |plot| &plot.arms);
    let title = match answer.arms.len() {
        all if all > arms.len() => {
            format!("{}: the best {} of {all} arms", answer.name, arms.len())
        }
        _ => answer.name.clone(),
    };
    chart::svg(900, |root| {
        let names = arms.iter().map(|arm| arm.name.clone());
        let areas = chart::legend(root, &title, names)?.split_evenly((3, 1));
        densities(&areas[0], answer, arms)?;
        over_time(&areas[1], &areas[2], answer, arms)
    })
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
