//! A table for each metric: the arms' means, and how they stand with its guardrails.

use banditd::proto::{ArmResult, InspectResponse, MetricResult};
use banditd::words::{amount, signed_percent};
use console::{measure_text_width, style};

use crate::output::Screen;
use crate::output::table::Table;

/// Without `--all`: the first arm, and those with the most decisions.
const MOST_ARMS: usize = 10;
const HEADINGS: [&str; 5] = ["<ARM", "MEAN", "<95% INTERVAL", "SIDE BY SIDE", "<GUARDRAIL"];

/// A metric as the settings declare it.
pub struct Metric<'a> {
    pub name: &'a str,
    kind: &'a str,
    /// Those of its guardrails, such as `<=+10%`. Empty without one.
    pub bounds: String,
}

impl Metric<'_> {
    pub fn figure(&self, value: f64) -> String {
        match self.kind {
            "conversion" | "pass-fail" => amount(100.0 * value) + "%",
            _ => amount(value),
        }
    }

    pub fn interval(&self, result: &MetricResult) -> String {
        result.interval.iter().map(|end| self.figure(*end)).collect::<Vec<_>>().join(" to ")
    }
}

pub fn declared(answer: &InspectResponse) -> Vec<Metric<'_>> {
    let Some(settings) = &answer.settings else { return Vec::new() };
    let metrics = settings.metrics.iter().filter_map(|metric| metric.split_once('='));
    let metrics = metrics.map(|(name, kind)| {
        let is_own = |bound: &&String| bound.split(['<', '>']).next() == Some(name);
        let bounds = settings.guardrails.iter().filter(is_own).map(|bound| &bound[name.len()..]);
        Metric { name, kind, bounds: bounds.collect::<Vec<_>>().join(" and ") }
    });
    metrics.collect()
}

pub fn shown_arms(answer: &InspectResponse, all_arms: bool) -> Vec<&ArmResult> {
    let mut arms: Vec<(usize, &ArmResult)> = answer.arms.iter().enumerate().collect();
    arms.sort_by_key(|(position, arm)| (*position > 0, std::cmp::Reverse(arm.decisions)));
    arms.truncate(if all_arms { usize::MAX } else { MOST_ARMS });
    arms.sort_by_key(|(position, _)| *position);
    arms.into_iter().map(|(_, arm)| arm).collect()
}

pub fn tables(answer: &InspectResponse, all_arms: bool, screen: Screen) -> Vec<String> {
    let arms = shown_arms(answer, all_arms);
    let block = |metric: &Metric| {
        let mut title = format!("{}   {}", style(metric.name).bold(), metric.kind);
        if !metric.bounds.is_empty() {
            title += &format!(", guardrail {}", metric.bounds);
        }
        // Columns give way until the table fits.
        let choices: &[&[usize]] = match metric.bounds.is_empty() {
            true => &[&[0, 1, 2], &[0, 1]],
            false => &[&[0, 1, 2, 3, 4], &[0, 1, 3, 4], &[0, 1, 4]],
        };
        let mut text = String::new();
        for columns in choices {
            text = table(&arms, metric, columns).to_string();
            if text.lines().all(|line| measure_text_width(line) <= screen.columns) {
                break;
            }
        }
        screen.wrap(&title) + &text
    };
    declared(answer).iter().map(block).collect()
}

fn table(arms: &[&ArmResult], metric: &Metric, columns: &[usize]) -> Table {
    let mut table = Table::new(&Vec::from_iter(columns.iter().map(|column| HEADINGS[*column])));
    for arm in arms {
        let cells =
            row(&arm.name, metric, &arm.metrics.get(metric.name).cloned().unwrap_or_default());
        table.row(columns.iter().map(|column| cells[*column].clone()).collect());
    }
    table
}

fn row(arm: &str, metric: &Metric, result: &MetricResult) -> Vec<String> {
    let status = match result.guardrail() {
        "breached" => style("breached").red().bold().to_string(),
        other => other.into(),
    };
    let mean = result.mean.map_or("-".into(), |mean| metric.figure(mean));
    let change = result.change.map(signed_percent).unwrap_or_default();
    vec![arm.into(), mean, metric.interval(result), change, status]
}
