//! The picture of `simulate --plot`: the regret curves and, for one run, the posteriors narrowing.

use banditd::bandit::Distribution;
use banditd::simulation::Summary;

use super::Comparison;
use crate::output::chart::{self, Area, Line, Panel, range};
use crate::output::{COLOURS, count};

const CURVES_HEIGHT: u32 = 480;
const ROW_HEIGHT: u32 = 290;

pub fn svg(comparison: &Comparison) -> anyhow::Result<String> {
    let single = comparison.policies.iter().filter(|summary| !summary.snapshots.is_empty());
    chart::svg(CURVES_HEIGHT + ROW_HEIGHT * single.clone().count() as u32, |root| {
        let (top, mut rest) = root.split_vertically(CURVES_HEIGHT);
        curves(&top, comparison)?;
        for summary in single {
            let row;
            (row, rest) = rest.split_vertically(ROW_HEIGHT);
            posteriors(&row, summary)?;
        }
        Ok(())
    })
}

fn curves(area: &Area, comparison: &Comparison) -> anyhow::Result<()> {
    let names = comparison.policies.iter().map(|summary| summary.policy.to_string());
    let area = chart::legend(area, &comparison.title(), names)?;
    let from_zero = |summary: &Summary| [&[(0.0, 0.0)], &summary.curve[..]].concat();
    let lines: Vec<Line> = comparison.policies.iter().map(from_zero).collect();
    let panel = Panel {
        title: "Mean regret, by decisions made",
        x: 0.0..comparison.decisions as f64,
        y: range(lines.iter().flatten().map(|point| 1.05 * point.1), 0.0),
        x_label: &|x| count(*x),
        y_label: &tick,
        lines,
        filled: false,
    };
    panel.draw(&area)
}

/// One panel for each snapshot, all on one axis.
fn posteriors(area: &Area, summary: &Summary) -> anyhow::Result<()> {
    let mut arms: Vec<usize> = (0..summary.pulls.len()).collect();
    arms.sort_by(|&a, &b| summary.pulls[b].total_cmp(&summary.pulls[a]));
    arms.truncate(COLOURS.len());
    arms.sort_unstable();
    let names = arms.iter().map(|arm| format!("arm {}", arm + 1));
    let area = chart::legend(area, &format!("Posteriors under {}", summary.policy), names)?;
    let shown = |index: usize| {
        let posteriors =
            arms.iter().filter_map(move |arm| summary.snapshots[index].posteriors.get(*arm));
        posteriors.map(|posterior| Distribution::of(*posterior))
    };
    let last = summary.snapshots.len() - 1;
    let x = range(shown(last).flat_map(|it| [it.quantile(0.005), it.quantile(0.995)]), 0.15);
    for (index, area) in area.split_evenly((1, last + 1)).iter().enumerate() {
        let density = |distribution: Distribution| -> Line {
            let from = distribution.quantile(1e-4).max(x.start);
            let to = distribution.quantile(1.0 - 1e-4).min(x.end);
            let places = (0..=80).map(|step| from + (to - from) * f64::from(step) / 80.0);
            let points = places.map(|x| (x, distribution.density(x)));
            points.filter(|point| from < to && point.1.is_finite()).collect()
        };
        let lines: Vec<Line> = shown(index).map(density).collect();
        let panel = Panel {
            title: &format!("after {}", count(summary.snapshots[index].decisions as f64)),
            x: x.clone(),
            y: range(lines.iter().flatten().map(|point| 1.05 * point.1).chain([0.0]), 0.0),
            x_label: &tick,
            y_label: &|_| String::new(),
            lines,
            filled: true,
        };
        panel.draw(area)?;
    }
    Ok(())
}

/// A round number, without the dust that arithmetic leaves on it.
fn tick(value: &f64) -> String {
    if value.abs() >= 1e3 && value.fract() == 0.0 {
        count(*value)
    } else {
        (*value as f32).to_string()
    }
}
