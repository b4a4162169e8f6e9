//! Each arm's totals, as CSV for a spreadsheet.

use std::io::{Read, Seek};

use banditd::bandit::{Tally, Time};
use banditd::snapshot;

const COLUMNS: [&str; 7] =
    ["experiment", "arm", "decisions", "rewards", "reward_sum", "history_trials", "history_sum"];

pub fn csv(json: impl Read + Seek) -> anyhow::Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(COLUMNS)?;
    snapshot::read(json, Time(0), |experiment, mut evidence| {
        let mut write_row = |arm: &str, live: Tally, history: Tally| {
            writer.write_record([
                as_text(&experiment.name),
                as_text(arm),
                live.decisions.to_string(),
                live.rewards.to_string(),
                live.sum.hi().to_string(),
                history.decisions.to_string(),
                history.sum.hi().to_string(),
            ])
        };
        for arm in experiment.arms() {
            let live = evidence.arms.remove(&arm.id).map(|it| it.total()).unwrap_or_default();
            write_row(
                &arm.name,
                live,
                experiment.history.get(&arm.name).copied().unwrap_or_default(),
            )?;
        }
        let removed = evidence.total();
        if !removed.is_empty() {
            write_row("(removed arms)", removed, Tally::default())?;
        }
        anyhow::Ok(())
    })?;
    Ok(writer.into_inner()?)
}

/// An apostrophe keeps a spreadsheet from running a name as a formula. Where the list separator
/// is a semicolon, a cell starts after one of those too.
fn as_text(name: &str) -> String {
    let guard =
        |part: &str| match part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']) {
            true => format!("'{part}"),
            false => part.into(),
        };
    name.split(';').map(guard).collect::<Vec<_>>().join(";")
}
