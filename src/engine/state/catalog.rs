//! The experiments and their evidence.
//!
//! What is in force at a pod has three layers: the stored revisions, which are the same at every
//! pod; the pod's own experiments file; and the overrides that it made during an outage.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::active::Active;
use super::history::History;
use crate::bandit::{
    ArmId, CellKey, Definition, Evidence, Experiment, ExperimentId, Generation, Invalid, MetricId,
    Notice, Source, Tally, Time, allocation_hash, limits,
};
use crate::engine::error::Error;
use crate::fleet::LONGEST_OUTAGE;
use crate::record::{
    Address, Change, Delta, EvidenceId, HistoryEntry, Lapsed, Override, Patch, Revision,
};

/// The experiments that a file defines, by name.
pub type Definitions = BTreeMap<String, Definition>;

#[derive(Default)]
pub struct Catalog {
    revisions: BTreeMap<ExperimentId, Revision>,
    file: BTreeMap<ExperimentId, (String, Definition)>,
    overrides: Vec<Override>,
    active: HashMap<ExperimentId, Active>,
    /// Evidence that this pod decides nothing by: of another kind of reward, or ahead of its edit.
    dormant: BTreeMap<EvidenceId, Evidence>,
    pub history: History,
    /// Revisions that this pod had seen and that Valkey has lost, each with the history that led to
    /// it. They are to be put back.
    pub lost: Vec<(Revision, Vec<Arc<HistoryEntry>>)>,
    /// The experiments whose definition has changed since they were last published.
    pub redefined: BTreeSet<ExperimentId>,
    /// Those whose evidence has.
    pub learned: HashSet<ExperimentId>,
}

impl Catalog {
    pub fn all(&self) -> impl ExactSizeIterator<Item = &Active> {
        self.active.values()
    }

    pub fn get(&self, id: ExperimentId) -> Option<&Active> {
        self.active.get(&id)
    }

    pub fn get_mut(&mut self, id: ExperimentId) -> Option<&mut Active> {
        self.active.get_mut(&id)
    }

    pub fn named(&self, name: &str) -> Result<&Active, Error> {
        let active = self.get(ExperimentId::of(name));
        active.filter(|it| it.experiment.name == name).ok_or_else(|| Error::no_experiment(name))
    }

    pub fn revision(&self, id: ExperimentId) -> Option<&Revision> {
        self.revisions.get(&id)
    }

    pub fn stored(&self, id: ExperimentId) -> Option<&Arc<Experiment>> {
        self.revision(id)?.experiment.as_ref()
    }

    pub fn generation(&self, id: ExperimentId) -> Generation {
        self.revision(id).map_or(Generation::FIRST, |revision| revision.generation)
    }

    pub fn in_file(&self, id: ExperimentId) -> Option<&Definition> {
        self.file.get(&id).map(|(_, definition)| definition)
    }

    /// Whether this pod's file gives an experiment other arms or weights than an earlier file did.
    pub fn is_reallocated_in_file(&self, id: ExperimentId) -> bool {
        self.stored(id).zip(self.in_file(id)).is_some_and(|(stored, file)| {
            stored.source == Source::File
                && stored.settings().reward == file.settings().reward
                && allocation_hash(&stored.definition) != allocation_hash(file)
        })
    }

    pub fn file_ids(&self) -> impl Iterator<Item = ExperimentId> {
        self.file.keys().copied()
    }

    pub fn overrides(&self) -> &[Override] {
        &self.overrides
    }

    /// Whether it holds nothing that the experiments file could not give it again.
    pub fn is_blank(&self) -> bool {
        self.all().all(|active| {
            let experiment = &active.experiment;
            experiment.source == Source::File
                && experiment.history.is_empty()
                && active.evidence().arms.is_empty()
        })
    }

    /// The stored experiment, with this pod's file laid over it.
    pub fn defined(&self, id: ExperimentId, now: Time) -> Option<Arc<Experiment>> {
        let stored = self.stored(id);
        let Some((name, definition)) = self.file.get(&id) else { return stored.cloned() };
        let mut experiment = match stored {
            Some(stored) if stored.source == Source::File && stored.definition == *definition => {
                return Some(stored.clone());
            }
            Some(stored) => Experiment::clone(stored),
            None => Experiment {
                generation: self.generation(id),
                ..Experiment::new(name, definition.clone(), now).ok()?
            },
        };
        experiment.define_from_file(definition, now);
        Some(Arc::new(experiment))
    }

    /// The changes that build what is stored, with the deltas of `without` taken back.
    pub fn changes(
        &self,
        without: impl Iterator<Item = Delta>,
        now: Time,
    ) -> impl Iterator<Item = Change> {
        let mut taken_back = BTreeMap::<EvidenceId, Vec<(CellKey, Tally)>>::new();
        for (address, tally) in without {
            if let Some(id) = self.home(address) {
                taken_back.entry(id).or_default().push((address.key, -tally));
            }
        }
        let dormant = self.dormant.iter().map(|(id, evidence)| (*id, evidence));
        let evidence = self.all().map(|active| (active.id, active.evidence())).chain(dormant);
        let evidence = evidence.map(move |(id, evidence)| {
            let mut evidence = evidence.clone();
            for (key, tally) in taken_back.remove(&id).unwrap_or_default() {
                evidence.add(key, &tally, now);
            }
            Change::Evidence(id, Box::new(evidence))
        });
        let revisions = self.revisions.values().map(|it| Change::Revise(Box::new(it.whole())));
        revisions.chain(self.history.all().cloned().map(Change::History)).chain(evidence)
    }

    pub fn set_file(&mut self, file: Definitions, now: Time) {
        let file = file.into_iter().map(|entry| (ExperimentId::of(&entry.0), entry)).collect();
        let before = std::mem::replace(&mut self.file, file);
        let ids = before.keys().chain(self.file.keys());
        let changed: BTreeSet<_> =
            ids.filter(|id| before.get(id) != self.file.get(id)).copied().collect();
        changed.into_iter().for_each(|id| self.activate(id, now));
    }

    pub(super) fn set_overrides(&mut self, overrides: Vec<Override>, now: Time) {
        let before = std::mem::replace(&mut self.overrides, overrides);
        let ids: BTreeSet<_> =
            before.iter().chain(&self.overrides).map(|it| it.experiment).collect();
        ids.into_iter().for_each(|id| self.activate(id, now));
    }

    pub(super) fn revise(&mut self, patch: Patch, now: Time) -> Result<(), Invalid> {
        let id = patch.id();
        let revision = patch.apply(self.revision(id))?;
        self.revisions.insert(id, revision);
        self.activate(id, now);
        Ok(())
    }

    pub(super) fn set_evidence(&mut self, id: EvidenceId, evidence: Evidence) {
        match self.active_for(id) {
            Some(active) => active.set_evidence(evidence),
            None => drop(self.dormant.insert(id, evidence)),
        }
    }

    pub(super) fn add(&mut self, (address, tally): Delta, now: Time) {
        let Some(id) = self.home(address) else { return };
        match self.active_for(id) {
            Some(active) => active.add(address.key, &tally, now),
            None => self.dormant.entry(id).or_default().add(address.key, &tally, now),
        }
    }

    /// Forgets all that is stored. Returns the revisions and the history that it had.
    pub(super) fn clear(&mut self, now: Time) -> (Vec<Revision>, History) {
        self.redefined.extend(self.active.drain().map(|(id, _)| id));
        self.dormant.clear();
        let revisions = std::mem::take(&mut self.revisions).into_values().collect();
        self.file_ids().collect::<Vec<_>>().into_iter().for_each(|id| self.activate(id, now));
        (revisions, std::mem::take(&mut self.history))
    }

    /// After starting over: notes which of the revisions `known` from before are missing.
    pub(super) fn note_lost(
        &mut self,
        (known, history): (Vec<Revision>, History),
        is_same_fleet: bool,
        now: Time,
    ) {
        // An old revision may be missing because its deletion has since been forgotten.
        let recent = known.into_iter().filter(|known| known.edited > now - LONGEST_OUTAGE);
        // A pod that had founded a fleet on an empty server adds to the real one, but changes nothing.
        let lost = recent.filter(|known| match self.revisions.get(&known.id) {
            Some(ours) => is_same_fleet && ours.edited < known.edited,
            None => true,
        });
        self.lost.extend(lost.map(|revision| {
            let entries = history.of(revision.id);
            (revision, entries)
        }));
    }

    pub(super) fn free(&mut self, Lapsed { evidence: id, arms, metrics }: Lapsed) {
        let arms: HashSet<_> = arms.into_iter().collect();
        let free = |evidence: &mut Evidence| {
            evidence.retain_arms(|arm, _| !arms.contains(&arm));
            metrics.iter().for_each(|metric| evidence.measures.free_metric(*metric));
        };
        if let Some(active) = self.active_for(id) {
            let mut evidence = active.take_evidence();
            free(&mut evidence);
            active.set_evidence(evidence);
        } else if let Some(evidence) = self.dormant.get_mut(&id) {
            free(evidence);
        }
    }

    /// The removed arms and metrics whose decisions had all expired by `time`.
    pub fn lapsed(&self, time: Time) -> impl Iterator<Item = Lapsed> {
        let lapsed = self.all().map(move |active| Lapsed {
            evidence: active.id,
            arms: self.lapsed_arms(active, time).into_iter().collect(),
            metrics: self.lapsed_metrics(active, time).collect(),
        });
        lapsed.filter(|it| !it.arms.is_empty() || !it.metrics.is_empty())
    }

    /// Frees what was left of deleted experiments long before `time`.
    pub(super) fn collect_garbage(&mut self, time: Time, now: Time) {
        let long_ago = time - limits::LONGEST_WINDOW;
        self.revisions.retain(|id, revision| {
            revision.experiment.is_some()
                || revision.edited > long_ago
                || self.file.contains_key(id)
        });
        self.dormant.retain(|id, evidence| {
            evidence.age(id.reward, now);
            self.revisions.contains_key(&id.experiment)
                || evidence.arms.values().any(|arm| arm.last_active > long_ago)
        });
    }

    /// Puts in force what is now known about an experiment.
    fn activate(&mut self, id: ExperimentId, now: Time) {
        self.redefined.insert(id);
        let before = self.active.remove(&id).map(|mut active| {
            let evidence = active.take_evidence();
            if evidence != Evidence::default() {
                self.dormant.insert(active.id, evidence);
            }
            active.experiment
        });
        let first = EvidenceId {
            experiment: id,
            generation: Generation::FIRST,
            reward: Default::default(),
        };
        let current = EvidenceId { generation: self.generation(id), ..first };
        self.dormant.extract_if(first..current, |_, _| true).for_each(drop);

        let Some(mut experiment) = self.defined(id, now) else { return };
        for local in self.overrides.iter().filter(|local| local.experiment == id) {
            if let Ok(edited) = local.edit().apply(&experiment, &Evidence::default(), now) {
                experiment = Arc::new(edited);
            }
        }
        let evidence_id = EvidenceId { reward: experiment.settings().reward, ..current };
        let mut evidence = self.dormant.remove(&evidence_id).unwrap_or_default();
        if let Some(before) = before.filter(|before| before.generation == experiment.generation) {
            clear_answered_notices(&mut evidence, &before, &experiment);
        }
        let serving = experiment.source == Source::Cli || self.file.contains_key(&id);
        self.active.insert(id, Active::new(experiment, evidence_id, serving, evidence));
    }

    /// The evidence that an address belongs to. `None` if its generation has passed.
    fn home(&self, Address { evidence, mut key }: Address) -> Option<EvidenceId> {
        // Every pod must find the same, whenever it reads the delta.
        let current = self.generation(evidence.experiment);
        let at = key.time_mut().map_or(Time(current.0), |at| *at);
        let generation = current.home_of(evidence.generation, at)?;
        Some(EvidenceId { generation, ..evidence })
    }

    /// The experiment that decides by this evidence, which is about to change.
    fn active_for(&mut self, id: EvidenceId) -> Option<&mut Active> {
        let active = self.active.get_mut(&id.experiment).filter(|active| active.id == id)?;
        self.learned.insert(id.experiment);
        Some(active)
    }

    fn lapsed_metrics(&self, active: &Active, now: Time) -> impl Iterator<Item = MetricId> {
        let window = active.experiment.settings().window;
        let lapsed = active.evidence().measures.metrics.iter().filter(move |(id, values)| {
            let defined = self.stored(active.id.experiment).into_iter().chain([&active.experiment]);
            defined.flat_map(|it| &it.settings().metrics).all(|metric| metric.id != **id)
                && values.arms.values().all(|arm| arm.last_active + window < now)
        });
        lapsed.map(|(id, _)| *id)
    }

    fn lapsed_arms(&self, active: &Active, now: Time) -> HashSet<ArmId> {
        let window = active.experiment.settings().window;
        let idle = active.evidence().arms.iter().filter(|(_, arm)| arm.last_active + window < now);
        let mut lapsed: HashSet<ArmId> = idle.map(|(id, _)| *id).collect();
        if !lapsed.is_empty() {
            // During a rollout, other pods' files may have arms that this pod's lacks.
            let defined = self.stored(active.id.experiment).into_iter().chain([&active.experiment]);
            for arm in defined.flat_map(|experiment| experiment.arms()) {
                lapsed.remove(&arm.id);
            }
        }
        lapsed
    }
}

/// A warning goes away once the operator has acted on it.
fn clear_answered_notices(evidence: &mut Evidence, before: &Experiment, after: &Experiment) {
    if before.settings().window != after.settings().window {
        evidence.notices.remove(&Notice::LateReward);
    }
    if before.settings().context != after.settings().context {
        evidence.notices.remove(&Notice::UnknownAttribute);
        evidence.notices.remove(&Notice::BadNumber);
    }
    if !before.arms().iter().map(|arm| arm.id).eq(after.arms().iter().map(|arm| arm.id)) {
        evidence.notices.remove(&Notice::UnknownArm);
    }
}
