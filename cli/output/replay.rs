//! The screen of `replay`.

use std::collections::BTreeMap;

use banditd::replay::{ArmResult, Figure, Replay};
use banditd::words::{plural, signed_percent, some_of};

use super::table::Table;
use super::{Screen, View, count};

const ARMS_SHOWN: usize = 20;

impl View for Replay {
    fn text(&self, screen: Screen) -> String {
        let sign = if self.minimize { 1.0 } else { -1.0 };
        let rank = |arm: &ArmResult| arm.figure.mean.map_or(f64::INFINITY, |mean| sign * mean);
        let mut arms: Vec<&ArmResult> = self.arms.iter().collect();
        arms.sort_by(|a, b| rank(a).total_cmp(&rank(b)));

        let heading = if self.reward.is_binary() { "RATE" } else { "MEAN" };
        let mut table = Table::new(&["<SERVED BY", "ROWS", heading, "95% INTERVAL", "VS. TEST"]);
        let mut lacking = BTreeMap::<&str, Vec<String>>::new();
        let policies = self.policies.iter().map(|it| (it.policy.clone(), it.rows_used, &it.figure));
        let fixed = arms.iter().map(|arm| (format!("always {}", arm.name), arm.rows, &arm.figure));
        let lines = [("the test".into(), self.rows, &self.logged)].into_iter().chain(policies);
        for (index, (name, rows, figure)) in lines.chain(fixed).enumerate() {
            if let Some(reason) = &figure.reason {
                lacking.entry(reason).or_default().push(name.clone());
            }
            if index <= self.policies.len() + ARMS_SHOWN {
                let gain = gain(self, figure).filter(|_| index > 0).unwrap_or("-".into());
                let mean = figure.mean.map_or("-".into(), |mean| value(self, mean));
                table.row(vec![name, count(rows as f64), mean, interval(self, figure), gain]);
            }
        }

        let mut text = screen.wrap(&headline(self, &arms)) + &format!("\n{table}");
        if let hidden @ 1.. = arms.len().saturating_sub(ARMS_SHOWN) {
            text += &format!("And {} more; -o json has all.\n", count(hidden as f64));
        }
        let reasons =
            lacking.iter().map(|(why, names)| format!("No figure for {}: {why}.", some_of(names)));
        let notes: String =
            reasons.chain(self.notes.clone()).map(|it| screen.warning(&it)).collect();
        if notes.is_empty() { text } else { format!("{text}\n{notes}") }
    }
}

fn headline(replay: &Replay, arms: &[&ArmResult]) -> String {
    let lower = if replay.minimize { ", of which lower is better" } else { "" };
    let (rows, arms) = (plural(replay.rows, "row"), plural(arms.len() as u64, "arm"));
    let mut text = format!("{rows}, {arms}, {} rewards{lower}.", replay.reward);
    if let Some((logged, (policy, mean))) =
        replay.logged.mean.zip(replay.policies.iter().find_map(|it| Some((it, it.figure.mean?))))
    {
        text += &format!(
            " The test earned {} a decision. {} would have earned {} ({}) over its first {}, \
             which is as many as the rows could answer.",
            value(replay, logged),
            policy.policy,
            value(replay, mean),
            interval(replay, &policy.figure),
            plural(policy.rows_used, "decision"),
        );
    }
    text
}

/// With as many decimals as give the test's own mean three digits.
fn value(replay: &Replay, mean: f64) -> String {
    let (scale, sign) = if replay.reward.is_binary() { (100.0, "%") } else { (1.0, "") };
    let ends = replay.logged.interval.unwrap_or([mean; 2]);
    match scale * ends[0].abs().max(ends[1].abs()) {
        0.0 | 100.0.. => format!("{}{sign}", count(scale * mean)),
        size => {
            format!("{:.*}{sign}", (2.0 - size.log10().floor()).min(12.0) as usize, scale * mean)
        }
    }
}

fn interval(replay: &Replay, figure: &Figure) -> String {
    let ends = figure.interval.map(|ends| ends.map(|end| value(replay, end)));
    ends.map_or("-".into(), |[low, high]| format!("{low} to {high}"))
}

/// A share of the test's own mean says nothing unless that is clearly above 0.
fn gain(replay: &Replay, figure: &Figure) -> Option<String> {
    replay.logged.interval.filter(|[low, _]| *low > 0.0)?;
    let (logged, [low, high]) = replay.logged.mean.zip(figure.interval)?;
    let gain = signed_percent(figure.mean? / logged - 1.0);
    Some(if (low..=high).contains(&logged) { "unclear".into() } else { gain })
}
