//! Each arm's totals, as CSV for a spreadsheet.

use std::collections::BTreeSet;
use std::io::{Read, Seek};

use anyhow::ensure;
use banditd::bandit::{ArmId, Evidence, Tally, Time};
use banditd::snapshot;

const COLUMNS: [&str; 7] =
    ["experiment", "arm", "decisions", "rewards", "reward_sum", "history_trials", "history_sum"];
/// Each adds two columns to every row.
const MOST_METRICS: usize = 100;

pub fn csv(mut json: impl Read + Seek) -> anyhow::Result<Vec<u8>> {
    let metrics = metric_names(&mut json)?;
    let mut writer = csv::Writer::from_writer(Vec::new());
    let columns = |name| ["rewards", "sum"].map(|total| as_text(&format!("metric_{name}_{total}")));
    writer.write_record(
        COLUMNS.map(String::from).into_iter().chain(metrics.iter().flat_map(columns)),
    )?;
    snapshot::read(json, Time(0), |experiment, mut evidence| {
        let mut take_values = |name: &String| {
            let id = experiment.settings().metric(name)?;
            Some(evidence.measures.metrics.remove(&id).unwrap_or_default())
        };
        let mut values: Vec<Option<Evidence>> = metrics.iter().map(&mut take_values).collect();
        let mut write_row = |name: &str, arm: Option<ArmId>, history: Tally| {
            let live = take_total(&mut evidence, arm);
            if arm.is_none() && live.is_empty() {
                return Ok(());
            }
            let row = [
                as_text(&experiment.name),
                as_text(name),
                live.decisions.to_string(),
                live.rewards.to_string(),
                live.sum.hi().to_string(),
                history.decisions.to_string(),
                history.sum.hi().to_string(),
            ];
            let totals = values.iter_mut().map(|it| it.as_mut().map(|it| take_total(it, arm)));
            let cells = |total: Tally| [total.rewards.to_string(), total.sum.hi().to_string()];
            writer.write_record(
                row.into_iter().chain(totals.flat_map(|it| it.map(cells).unwrap_or_default())),
            )
        };
        for arm in experiment.arms() {
            let history = experiment.history.get(&arm.name).copied().unwrap_or_default();
            write_row(&arm.name, Some(arm.id), history)?;
        }
        anyhow::Ok(write_row("(removed arms)", None, Tally::default())?)
    })?;
    Ok(writer.into_inner()?)
}

fn metric_names(json: impl Read + Seek) -> anyhow::Result<BTreeSet<String>> {
    let mut names = BTreeSet::new();
    snapshot::read(json, Time(0), |experiment, _| {
        names.extend(experiment.settings().metrics.iter().map(|metric| metric.name.clone()));
        ensure!(
            names.len() <= MOST_METRICS,
            "one table has room for {MOST_METRICS} names of metrics; export fewer experiments at a time"
        );
        Ok(())
    })?;
    Ok(names)
}

/// Takes out one arm's total, or else that of all the arms that are left.
fn take_total(evidence: &mut Evidence, arm: Option<ArmId>) -> Tally {
    match arm {
        Some(arm) => evidence.arms.remove(&arm).map(|it| it.total()).unwrap_or_default(),
        None => evidence.total(),
    }
}

/// An apostrophe keeps a spreadsheet from running a name as a formula. Where the list separator
/// is a semicolon, a cell starts after one of those too.
pub fn as_text(name: &str) -> String {
    let guard =
        |part: &str| match part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']) {
            true => format!("'{part}"),
            false => part.into(),
        };
    name.split(';').map(guard).collect::<Vec<_>>().join(";")
}
