//! What all plots are made of: a page, a legend and panels of lines.

use std::ops::Range;

use banditd::words::visible;
use plotters::coord::Shift;
use plotters::prelude::*;

use super::COLOURS;

const WIDTH: u32 = 960;
pub const FONT: &str = "sans-serif";

pub type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
pub type Line = Vec<(f64, f64)>;

pub struct Panel<'a> {
    pub title: &'a str,
    pub x: Range<f64>,
    pub y: Range<f64>,
    pub x_label: &'a dyn Fn(&f64) -> String,
    pub y_label: &'a dyn Fn(&f64) -> String,
    /// In the order of the legend.
    pub lines: Vec<Line>,
    pub filled: bool,
}

/// A white page that `draw` fills.
pub fn svg(height: u32, draw: impl FnOnce(&Area) -> anyhow::Result<()>) -> anyhow::Result<String> {
    let mut svg = String::new();
    {
        let root = SVGBackend::with_string(&mut svg, (WIDTH, height)).into_drawing_area();
        root.fill(&WHITE)?;
        draw(&root)?;
        root.present()?;
    }
    Ok(visible(&svg).into())
}

/// Draws a title and each line's name at the top, and returns the room that is left.
pub fn legend<'a>(
    area: &Area<'a>,
    title: &str,
    names: impl Iterator<Item = String>,
) -> anyhow::Result<Area<'a>> {
    area.draw(&Text::new(title, (80, 14), (FONT, 24)))?;
    for ((name, colour), index) in names.zip(COLOURS).zip(0..) {
        let (x, y) = (80 + 215 * (index % 4), 46 + 20 * (index / 4));
        area.draw(&Rectangle::new([(x, y), (x + 12, y + 12)], colour.filled()))?;
        let name = console::truncate_str(&name, 26, "…").into_owned();
        area.draw(&Text::new(name, (x + 18, y + 1), (FONT, 16)))?;
    }
    Ok(area.split_vertically(84).1)
}

impl Panel<'_> {
    pub fn draw(&self, area: &Area) -> anyhow::Result<()> {
        let is_wide = area.dim_in_pixel().0 == WIDTH;
        let mut chart = ChartBuilder::on(area)
            .caption(self.title, (FONT, 19))
            .margin(10)
            .margin_right(if is_wide { 40 } else { 14 })
            .x_label_area_size(28)
            .y_label_area_size(if is_wide { 70 } else { 6 })
            .build_cartesian_2d(self.x.clone(), self.y.clone())?;
        chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.08))
            .axis_style(BLACK.mix(0.3))
            .label_style((FONT, 15))
            .x_labels(if is_wide { 8 } else { 4 })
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
pub fn range(values: impl IntoIterator<Item = f64>, margin: f64) -> Range<f64> {
    let finite = values.into_iter().filter(|value| value.is_finite());
    let hull = finite.map(|value| (value, value)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
    let (low, high) = hull.unwrap_or((0.0, 1.0));
    let least = if high > low { 1e-12 * high.abs() } else { 0.01 * high.abs().max(1.0) };
    let margin = (margin * (high - low)).max(least);
    low - margin..high + margin
}
