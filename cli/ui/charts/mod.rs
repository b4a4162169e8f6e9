//! Charts as SVG. Positions are percentages, so a chart fills any width and its text keeps its size.
//!
//! Each curve has its arm's name beside it: colour only helps.

mod density;
mod ticks;
mod timeline;

use banditd::proto::InspectResponse;
use maud::{Markup, html};

use crate::output::inspect::Axis;
pub use density::densities;
pub use timeline::Timeline;

/// The class that colours an arm. Only those that are plotted have a colour of their own.
pub fn colour(answer: &InspectResponse, arm: &str) -> String {
    let mut plotted = answer.plot.iter().flat_map(|plot| &plot.arms);
    plotted
        .position(|it| it.name == arm)
        .map_or("colourless".into(), |index| format!("colour-{index}"))
}

/// A bar that is filled to `share`.
pub fn meter(share: f64) -> Markup {
    html! { svg.meter aria-hidden="true" { rect width=(percent(share)) height="100%" rx="3" {} } }
}

/// A dot within a bar. The bar runs off the edge where it goes on beyond the axis.
pub fn interval(axis: Axis, mean: f64, ends: [f64; 2]) -> Markup {
    let at = |value| (0.04 + 0.92 * place(axis, value)).clamp(-0.1, 1.1);
    let [low, high] = ends.map(at);
    html! {
        svg.interval aria-hidden="true" {
            line x1="0" x2="100%" y1="50%" y2="50%" {}
            rect x=(percent(low)) width=(percent(high - low)) y="7" height="10" rx="5" {}
            circle cx=(percent(at(mean))) cy="50%" r="4.5" {}
        }
    }
}

/// How far along the axis a value lies, from 0 to 1.
fn place(Axis { from, to }: Axis, value: f64) -> f64 {
    if to > from { (value - from) / (to - from) } else { 0.5 }
}

fn percent(share: f64) -> String {
    format!("{:.2}%", 100.0 * share)
}

/// Paths cannot be in percentages, so they go in a square that is stretched over the chart.
fn stretched(paths: Markup) -> Markup {
    html! { svg viewBox="0 0 1000 1000" preserveAspectRatio="none" width="100%" height="100%" { (paths) } }
}

/// For the square of [`stretched`], from shares of the width and of the height above the bottom.
fn points(points: impl IntoIterator<Item = (f64, f64)>) -> String {
    points
        .into_iter()
        .map(|(x, y)| format!("{:.1},{:.1} ", 1000.0 * x, 1000.0 * (1.0 - y)))
        .collect()
}
