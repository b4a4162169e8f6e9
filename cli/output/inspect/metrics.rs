//! A table for each metric: the arms' means, and how they stand with its guardrails.

use banditd::proto::{ArmResult, InspectResponse, MetricResult};
use banditd::words::{amount, signed_percent};
use console::style;

use crate::output::table::Table;

/// Without `--all`: the first arm, and those with the most decisions.
const MOST_ARMS: usize = 10;

pub fn tables(answer: &InspectResponse, all_arms: bool) -> Vec<String> {
    let Some(settings) = &answer.settings else { return Vec::new() };
    let mut arms: Vec<(usize, &ArmResult)> = answer.arms.iter().enumerate().collect();
    arms.sort_by_key(|(position, arm)| (*position > 0, std::cmp::Reverse(arm.decisions)));
    arms.truncate(if all_arms { usize::MAX } else { MOST_ARMS });
    arms.sort_by_key(|(position, _)| *position);

    let table = |(name, kind): (&str, &str)| {
        let is_own = |bound: &&String| bound.split(['<', '>']).next() == Some(name);
        let bounds = settings.guardrails.iter().filter(is_own).map(|bound| &bound[name.len()..]);
        let bounds = bounds.collect::<Vec<_>>().join(" and ");
        let mut headings = vec!["<ARM", "MEAN", "<95% INTERVAL"];
        let mut title = format!("{}   {kind}", style(name).bold());
        if !bounds.is_empty() {
            headings.extend(["SIDE BY SIDE", "<GUARDRAIL"]);
            title += &format!(", guardrail {bounds}");
        }
        let mut table = Table::new(&headings);
        for (_, arm) in &arms {
            let result = arm.metrics.get(name).cloned().unwrap_or_default();
            table.row(row(&arm.name, &result, matches!(kind, "conversion" | "pass-fail")));
        }
        format!("{title}\n{table}")
    };
    settings.metrics.iter().filter_map(|metric| metric.split_once('=')).map(table).collect()
}

fn row(arm: &str, result: &MetricResult, is_rate: bool) -> Vec<String> {
    let figure = |value: f64| if is_rate { amount(100.0 * value) + "%" } else { amount(value) };
    let ends: Vec<String> = result.interval.iter().copied().map(figure).collect();
    let status = match result.guardrail() {
        "breached" => style("breached").red().bold().to_string(),
        other => other.into(),
    };
    let change = result.change.map(signed_percent).unwrap_or_default();
    vec![arm.into(), result.mean.map_or("-".into(), figure), ends.join(" to "), change, status]
}
