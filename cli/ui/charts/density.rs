//! The posteriors, one below the other on one axis.

use banditd::proto::{InspectResponse, PlotArm};
use maud::{Markup, html};

use super::{colour, percent, place, points, stretched, ticks};
use crate::output::inspect::{Axis, Scale, figures};

/// `None` while no arm has one.
pub fn densities(answer: &InspectResponse, arms: &[PlotArm]) -> Option<Markup> {
    let extent = |arm: &PlotArm| Some([arm.density.first()?.x, arm.density.last()?.x]);
    let extents: Vec<_> = arms.iter().filter_map(extent).collect();
    let axis = (!extents.is_empty()).then(|| Axis::over(&extents))?;
    let (step, ticks) = ticks::of_values(axis);
    let scale = Scale::of(answer, 10.0 * step);
    let curve = |arm: &PlotArm| {
        // Each has its own height, or the arm with the most traffic would flatten the others.
        let top = arm.density.iter().map(|point| point.y).fold(f64::MIN_POSITIVE, f64::max);
        let curve = arm.density.iter().map(|point| (place(axis, point.x), 0.85 * point.y / top));
        let [from, to] = extent(arm).unwrap_or_default().map(|x| (place(axis, x), 0.0));
        points([from].into_iter().chain(curve).chain([to]))
    };
    Some(html! {
        div.ridges role="img" aria-label="Each arm's posterior. The table of arms has the figures." {
            @for arm in arms.iter().filter(|arm| !arm.density.is_empty()) {
                span class={ "name " (colour(answer, &arm.name)) } { span.swatch {} span { (figures::shortened(&arm.name, 24)) } }
                svg class={ "ridge " (colour(answer, &arm.name)) } {
                    @for tick in &ticks {
                        @let x = percent(place(axis, *tick));
                        line.grid x1=(x) x2=(x) y1="0" y2="100%" {}
                    }
                    (stretched(html! { polyline points=(curve(arm)) {} }))
                }
            }
            svg.x-labels {
                @for tick in &ticks { text x=(percent(place(axis, *tick))) y="18" { (scale.value(*tick)) } }
            }
        }
    })
}
