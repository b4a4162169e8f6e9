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
        let totals = evidence.arms.values().map(|arm| arm.total());
        for total in totals.chain(experiment.history.values().copied()) {
            check_sum(&total, experiment.settings().reward)?;
        }
        Ok((experiment, evidence))
    }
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
