//! Round places at which to label an axis.

use banditd::bandit::Time;
use banditd::words::moment;

use crate::output::inspect::Axis;

const MONTHS: [&str; 12] =
    ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
const DAY: u64 = 86_400;
/// In seconds. Beyond these, any number of weeks will do.
const STEPS: [u64; 18] = [
    1,
    2,
    5,
    10,
    15,
    30,
    60,
    120,
    300,
    600,
    1800,
    3600,
    10_800,
    21_600,
    43_200,
    DAY,
    2 * DAY,
    3 * DAY,
];
const MOST: u64 = 4;

/// The step between them, and the values.
pub fn of_values(Axis { from, to }: Axis) -> (f64, Vec<f64>) {
    let least = (to - from) / (MOST + 1) as f64;
    let unit = 10f64.powf(least.log10().floor());
    let step = [1.0, 2.0, 5.0]
        .map(|it| it * unit)
        .into_iter()
        .find(|it| *it >= least)
        .unwrap_or(10.0 * unit);
    let values = (0..=MOST + 1).map(|index| ((from / step).ceil() + index as f64) * step);
    (step, values.take_while(|value| *value <= to).collect())
}

pub fn of_times(start: u64, end: u64) -> Vec<(u64, String)> {
    let least = (end - start).div_ceil(1000 * MOST + 500);
    let step =
        STEPS.into_iter().find(|step| *step >= least).unwrap_or(least.next_multiple_of(7 * DAY));
    let label = |time: u64| match moment(Time(time)) {
        _ if time.is_multiple_of(1000 * DAY) => day(time),
        text => text[11..if step < 60 { 19 } else { 16 }].into(),
    };
    let times = (start.next_multiple_of(1000 * step)..=end).step_by(1000 * step as usize);
    times.map(|time| (time, label(time))).collect()
}

/// `4 Jan`.
pub fn day(time: u64) -> String {
    let text = moment(Time(time));
    let [month, day] = [5..7, 8..10].map(|digits| text[digits].parse().unwrap_or(1));
    format!("{day} {}", MONTHS[month - 1])
}

#[test]
fn ticks_are_round_and_few() {
    assert_eq!(of_values(Axis { from: -3.0, to: 41.0 }), (10.0, vec![0.0, 10.0, 20.0, 30.0, 40.0]));
    let labels: Vec<_> = of_times(70_000_000, 150_000_000).into_iter().map(|it| it.1).collect();
    assert_eq!(labels, ["2 Jan", "06:00", "12:00"]);
}
