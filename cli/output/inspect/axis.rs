//! Intervals drawn on a shared axis, so that overlap can be seen.

/// An interval this many times as wide as the usual one runs off the axis rather than squash all.
const OUTSIZED: f64 = 8.0;

#[derive(Clone, Copy)]
pub struct Axis {
    pub from: f64,
    pub to: f64,
}

impl Axis {
    pub fn over(intervals: &[[f64; 2]]) -> Axis {
        let mut widths: Vec<f64> = intervals.iter().map(|[low, high]| high - low).collect();
        widths.sort_by(f64::total_cmp);
        let usual = widths.get(widths.len() / 2).copied().unwrap_or_default();
        let held = intervals.iter().filter(|[low, high]| high - low <= OUTSIZED * usual);
        let hull = held.copied().reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])]);
        let [from, to] = hull.unwrap_or([0.0, 1.0]);
        Axis { from, to }
    }

    pub fn reaching(self, value: f64) -> Axis {
        Axis { from: self.from.min(value), to: self.to.max(value) }
    }

    /// `──●───`, in `columns` columns. An arrow shows that it goes on.
    pub fn bar(self, mean: f64, [low, high]: [f64; 2], columns: usize) -> String {
        let last = columns - 1;
        let place =
            |value: f64| ((value - self.from) / (self.to - self.from) * last as f64).round();
        let column = |value| (place(value) as usize).min(last);
        let mark = |at: usize| match at {
            _ if at as f64 == place(mean) => '●',
            0 if place(low) < 0.0 => '◂',
            _ if at == last && place(high) > last as f64 => '▸',
            _ if (column(low)..=column(high)).contains(&at) => '─',
            _ => ' ',
        };
        (0..columns).map(mark).collect()
    }
}
