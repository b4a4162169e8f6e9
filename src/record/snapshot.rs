//! The JSON that `banditctl export` writes and `banditctl import` reads. It holds no secret.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::FORMAT;
use super::evidence::EvidenceRecord;
use super::experiment::ExperimentRecord;
use crate::bandit::{Evidence, Experiment, Invalid, RewardKind, Tally, limits};
use crate::require;

#[derive(Serialize, Deserialize)]
struct Snapshot<T> {
    banditd_snapshot: u32,
    experiments: Vec<T>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    experiment: ExperimentRecord,
    evidence: EvidenceRecord,
}

pub fn encode(experiments: &[(&Experiment, &Evidence)]) -> Vec<u8> {
    let entries = experiments.iter().map(|(experiment, evidence)| {
        let names = experiment.arms().iter().map(|arm| (arm.id, arm.name.as_str())).collect();
        let evidence = EvidenceRecord::new(evidence, &names);
        Entry { experiment: ExperimentRecord::new(experiment), evidence }
    });
    let snapshot = Snapshot { banditd_snapshot: FORMAT, experiments: entries.collect() };
    let mut json = serde_json::to_vec(&snapshot).expect("a snapshot holds only plain data");
    json.push(b'\n');
    json
}

pub fn decode(json: &[u8]) -> Result<Vec<(Experiment, Evidence)>, Invalid> {
    let unreadable =
        |cause| Invalid(format!("this is not a snapshot from banditctl export: {cause}"));
    let outline: Snapshot<serde::de::IgnoredAny> =
        serde_json::from_slice(json).map_err(unreadable)?;
    let version = outline.banditd_snapshot;
    require!(
        version == FORMAT,
        "the snapshot has format {version}, but this banditd reads {FORMAT}"
    );
    let (count, limit) = (outline.experiments.len(), limits::EXPERIMENTS);
    require!(count <= limit, "the snapshot holds {count} experiments; the limit is {limit}");

    let snapshot: Snapshot<Entry> = serde_json::from_slice(json).map_err(unreadable)?;
    let mut names = HashSet::new();
    let checked = snapshot.experiments.into_iter().map(|entry| {
        let name = entry.experiment.name.clone();
        require!(names.insert(name.clone()), "the snapshot holds experiment {name:?} twice");
        entry.check().map_err(|cause| Invalid(format!("experiment {name:?}: {cause}")))
    });
    checked.collect()
}

impl Entry {
    fn check(self) -> Result<(Experiment, Evidence), Invalid> {
        let experiment = self.experiment.check()?;
        // An arm renamed by hand in one place only would lose its evidence.
        experiment.definition.check_known(&self.evidence.names())?;
        let evidence = self.evidence.check()?;
        check_sizes(&experiment, &evidence)?;
        let totals = evidence.arms.values().map(|arm| arm.total());
        for total in totals.chain(experiment.history.values().copied()) {
            check_sum(&total, experiment.settings().reward)?;
        }
        Ok((experiment, evidence))
    }
}

/// Leaves room to merge the cells, and to go on adding to them.
fn check_sizes(experiment: &Experiment, evidence: &Evidence) -> Result<(), Invalid> {
    let arms = evidence.arms.values();
    let tallies =
        arms.flat_map(|arm| arm.cells.iter().map(|cell| &cell.tally).chain([&arm.pinned]));
    let (mut count, mut size) = (0.0, 0.0);
    for tally in tallies.chain(experiment.history.values()) {
        count += tally.decisions as f64 + tally.rewards as f64;
        size += tally.sum.hi().powi(2) + tally.squares.hi().abs();
    }
    let notices = evidence.notices.values().map(|notices| &notices.count);
    count += evidence.lags.values().chain(notices).map(|count| *count as f64).sum::<f64>();
    let pairs = evidence.merge_correction.pairs.values();
    size += pairs
        .map(|pair| pair.lead.powi(2) + pair.expected.abs() + pair.observed.abs())
        .sum::<f64>();
    require!(count < 1e18 && size < 1e70, "its counts or sums are impossibly large");
    Ok(())
}

fn check_sum(total: &Tally, kind: RewardKind) -> Result<(), Invalid> {
    let (sum, rewards) = (total.sum.hi(), total.rewards as f64);
    let (least, most) = match kind {
        RewardKind::Conversion | RewardKind::PassFail => (0.0, rewards),
        RewardKind::Revenue => (-1.0, f64::MAX),
        RewardKind::Score => (-rewards * limits::REWARD - 1.0, rewards * limits::REWARD + 1.0),
    };
    require!((least..=most).contains(&sum), "{rewards} {kind} rewards cannot add up to {sum}");
    Ok(())
}
