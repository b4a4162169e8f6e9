//! A revision is an experiment as its last edit left it. A patch leads from one revision to the next.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::check;
use super::experiment::{self, SettingsJson};
use super::wire;
use crate::bandit::{Arm, ArmId, Experiment, ExperimentId, Generation, Invalid, Time};

#[derive(Debug, Clone, PartialEq)]
pub struct Revision {
    pub id: ExperimentId,
    /// Grows with each edit of this experiment.
    pub edited: Time,
    pub generation: Generation,
    /// How many edits have moved units under `split`.
    pub period: u32,
    /// `None` once deleted.
    pub experiment: Option<Arc<Experiment>>,
    /// The settings that a newer release has stored. This one hands them on unread.
    pub newer_settings: SettingsJson,
}

/// A revision with only those arms that differ from the revision before.
#[derive(Debug, Clone, PartialEq)]
pub struct Patch {
    /// All but the arms.
    pub(super) record: wire::Revision,
    pub(super) arms: Vec<Arm>,
}

impl Revision {
    /// A patch that needs no earlier revision.
    pub fn whole(&self) -> Patch {
        let experiment = self.experiment.as_deref();
        let record = wire::Revision {
            id: self.id.0,
            edited: self.edited.0,
            generation: self.generation.0,
            experiment: experiment.map(|it| experiment::to_wire(it, &self.newer_settings)),
            period: self.period,
            keeps_arms: false,
            removed_arms: Vec::new(),
        };
        Patch { record, arms: self.arms().to_vec() }
    }

    /// The patch that turns `before` into this revision.
    pub fn since(&self, before: &Revision) -> Patch {
        let mut patch = self.whole();
        let (old, new) = (before.arms(), self.arms());
        let ids: HashSet<ArmId> = new.iter().map(|arm| arm.id).collect();
        let (kept, removed): (Vec<&Arm>, Vec<&Arm>) =
            old.iter().partition(|arm| ids.contains(&arm.id));
        // Arms that have changed places can only be sent whole.
        if kept.iter().zip(new).all(|(old, new)| old.id == new.id) {
            let mut kept = kept.into_iter();
            patch.arms.retain(|arm| kept.next() != Some(arm));
            patch.record.keeps_arms = true;
            patch.record.removed_arms = removed.iter().map(|arm| arm.id.0).collect();
        }
        patch
    }

    fn arms(&self) -> &[Arm] {
        self.experiment.as_deref().map_or(&[], Experiment::arms)
    }
}

impl Patch {
    /// From a record that holds all of its arms itself.
    pub fn whole(mut record: wire::Revision) -> Patch {
        let arms = record.experiment.iter_mut().flat_map(|it| std::mem::take(&mut it.arms));
        Patch { arms: arms.map(experiment::arm_from_wire).collect(), record }
    }

    pub fn id(&self) -> ExperimentId {
        ExperimentId(self.record.id)
    }

    pub fn generation(&self) -> Generation {
        Generation(self.record.generation)
    }

    pub fn apply(self, before: Option<&Revision>) -> Result<Revision, Invalid> {
        let (id, Patch { record, mut arms }) = (self.id(), self);
        if record.keeps_arms {
            arms = merge(before.map_or(&[], Revision::arms), &record.removed_arms, arms);
        }
        let generation = Generation(record.generation);
        let read = record.experiment.map(|record| experiment::from_wire(record, arms));
        let (experiment, newer_settings) = read.transpose()?.unzip();
        Ok(Revision {
            id,
            edited: check::time(record.edited)?,
            generation,
            period: record.period,
            experiment: experiment.map(|it| Arc::new(Experiment { generation, ..it })),
            newer_settings: newer_settings.unwrap_or_default(),
        })
    }
}

fn merge(old: &[Arm], removed: &[u64], changed: Vec<Arm>) -> Vec<Arm> {
    let removed: HashSet<u64> = removed.iter().copied().collect();
    let mut arms: Vec<Arm> =
        old.iter().filter(|arm| !removed.contains(&arm.id.0)).cloned().collect();
    let positions: HashMap<ArmId, usize> = arms.iter().map(|arm| arm.id).zip(0..).collect();
    for arm in changed {
        match positions.get(&arm.id) {
            Some(&position) => arms[position] = arm,
            None => arms.push(arm),
        }
    }
    arms
}

#[cfg(test)]
impl Revision {
    /// The first revision of experiment `e`.
    pub(crate) fn example(arms: &[impl AsRef<str>], options: &crate::bandit::Options) -> Revision {
        let definition = crate::bandit::Definition::new(arms, options).unwrap();
        let experiment = Experiment::new("e", definition, Time(0)).unwrap();
        Revision {
            id: experiment.id(),
            edited: Time(0),
            generation: experiment.generation,
            period: 0,
            experiment: Some(Arc::new(experiment)),
            newer_settings: SettingsJson::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::subsequence;

    use super::*;
    use crate::bandit::Options;

    const NAMES: [&str; 5] = ["a", "b", "c", "d", "e"];

    fn with_payload(arms: &[&str], payload: &str) -> Revision {
        let payloads = [(arms[0].into(), payload.into())].into();
        Revision::example(arms, &Options { payloads, ..Options::default() })
    }

    proptest! {
        #![proptest_config(crate::bandit::seeded())]

        #[test]
        fn a_patch_leads_from_any_arms_to_any_others(
            old in subsequence(&NAMES, 1..5),
            new in prop_oneof![subsequence(&NAMES, 1..5), subsequence(&NAMES, 1..5).prop_shuffle()],
            payload in "[xy]",
        ) {
            let (before, after) = (with_payload(&old, "x"), with_payload(&new, &payload));
            prop_assert_eq!(after.since(&before).apply(Some(&before)), Ok(after));
        }
    }

    #[test]
    fn a_patch_carries_only_the_arms_that_changed() {
        let (before, after) = (with_payload(&NAMES[..4], "x"), with_payload(&["a", "c", "e"], "x"));
        let names: Vec<_> = after.since(&before).arms.into_iter().map(|arm| arm.name).collect();
        assert_eq!(names, ["e"]);
    }

    #[test]
    fn a_newer_releases_setting_is_handed_on() {
        let newer_settings = [("curfew".into(), 0.05.into())].into();
        let revision = Revision { newer_settings, ..with_payload(&NAMES, "") };
        assert_eq!(revision.whole().apply(None), Ok(revision));
    }
}
