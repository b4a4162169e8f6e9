//! The experiments and their evidence.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::bandit::{
    ArmId, CellKey, Chooser, Definition, Evidence, Experiment, ExperimentId, Generation, Invalid,
    Learner, Notice, Source, Time, limits,
};
use crate::engine::{Definitions, Error};
use crate::record::{
    Addend, Base, Content, Emergency, Field, Page, Revision, StoredEvidence, Stream,
};

#[derive(Default)]
pub struct Catalog {
    /// What is stored, and the same at every pod.
    pub(super) revisions: BTreeMap<ExperimentId, Revision>,
    /// What this pod lays over that: its experiments file, and its edits during an outage.
    pub(super) file: BTreeMap<ExperimentId, (String, Definition)>,
    emergencies: Vec<(ExperimentId, Emergency)>,
    active: HashMap<ExperimentId, Active>,
    /// Evidence that this pod decides nothing by: of another kind of reward, or ahead of its edit.
    dormant: BTreeMap<Stream, Evidence>,
    /// What the next snapshots must take in.
    pub redefined: BTreeSet<ExperimentId>,
    pub learned: HashSet<ExperimentId>,
}

/// An experiment as it is in force at this pod.
pub struct Active {
    pub experiment: Arc<Experiment>,
    pub stream: Stream,
    pub serving: bool,
    learner: Learner,
}

impl Active {
    pub fn evidence(&self) -> &Evidence {
        self.learner.evidence()
    }

    pub fn chooser(&mut self, now: Time) -> Chooser {
        self.learner.refresh(now).clone()
    }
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
        active
            .filter(|active| active.experiment.name == name)
            .ok_or_else(|| Error::no_experiment(name))
    }

    pub fn revisions(&self) -> &BTreeMap<ExperimentId, Revision> {
        &self.revisions
    }

    pub fn is_behind(&self, revision: &Revision) -> bool {
        self.revisions.get(&revision.id).is_none_or(|ours| ours.edited < revision.edited)
    }

    pub fn emergencies(&self) -> &[(ExperimentId, Emergency)] {
        &self.emergencies
    }

    pub fn generation(&self, id: ExperimentId) -> Generation {
        self.revisions.get(&id).map_or(Generation::FIRST, |revision| revision.generation)
    }

    pub fn base(&self) -> Base<'_> {
        let active = self.all().map(|active| (active.stream, active.evidence()));
        let evidence =
            active.chain(self.dormant.iter().map(|(stream, evidence)| (*stream, evidence)));
        Base {
            revisions: self.revisions.values().cloned().collect(),
            evidence: evidence
                .map(|(stream, e)| (stream, StoredEvidence(Cow::Borrowed(e))))
                .collect(),
        }
    }

    /// A catalog with only what this pod lays over the stored one.
    pub fn emptied(&self, now: Time) -> Catalog {
        let mut catalog = Catalog {
            file: self.file.clone(),
            emergencies: self.emergencies.clone(),
            ..Catalog::default()
        };
        catalog.redefined = self.active.keys().chain(&self.redefined).copied().collect();
        self.file.keys().for_each(|id| catalog.activate(*id, now));
        catalog
    }

    pub fn set_file(&mut self, file: Definitions, now: Time) {
        let file = file.into_iter().map(|entry| (ExperimentId::of(&entry.0), entry)).collect();
        let before = std::mem::replace(&mut self.file, file);
        let ids = before.keys().chain(self.file.keys());
        let changed: BTreeSet<_> =
            ids.filter(|id| before.get(id) != self.file.get(id)).copied().collect();
        changed.into_iter().for_each(|id| self.activate(id, now));
    }

    pub(super) fn set_emergencies(&mut self, edits: Vec<(ExperimentId, Emergency)>, now: Time) {
        let ids: BTreeSet<_> = self.emergencies.iter().chain(&edits).map(|(id, _)| *id).collect();
        self.emergencies = edits;
        ids.into_iter().for_each(|id| self.activate(id, now));
    }

    pub(super) fn revise(&mut self, base: Base, now: Time) {
        let mut ids: BTreeSet<_> = base.revisions.iter().map(|revision| revision.id).collect();
        self.revisions.extend(base.revisions.into_iter().map(|revision| (revision.id, revision)));
        for (stream, evidence) in base.evidence {
            if let Some(active) = self.active.remove(&stream.experiment) {
                self.rest(active);
            }
            self.dormant.insert(stream, evidence.0.into_owned());
            ids.insert(stream.experiment);
        }
        ids.into_iter().for_each(|id| self.activate(id, now));
    }

    /// Returns the page's receipts.
    pub(super) fn turn_to(&mut self, page: &Page, now: Time) -> Result<Vec<(u64, u64)>, Invalid> {
        let Content { edit, addends, receipts } = page.read()?;
        self.revise(edit, now);
        addends.iter().for_each(|addend| self.add(addend, now));
        Ok(receipts)
    }

    pub(super) fn add(&mut self, (field, tally): &Addend, now: Time) {
        match self.home(field, now) {
            Some(Home::Active(learner)) => learner.add(field.key, tally, now),
            Some(Home::Dormant(evidence)) => evidence.add(field.key, tally, now),
            None => {}
        }
    }

    pub(super) fn subtract(&mut self, (field, tally): &Addend, now: Time) {
        self.add(&(*field, -*tally), now);
    }

    /// Frees removed arms whose decisions have expired, and what is left of deleted experiments.
    pub(super) fn tidy(&mut self, now: Time) {
        let untidy = self
            .active
            .iter()
            .filter_map(|(id, active)| Some((*id, self.lapsed_arms(active, now)?)));
        for (id, lapsed) in untidy.collect::<Vec<_>>() {
            let Some(mut active) = self.active.remove(&id) else { continue };
            let mut evidence = active.learner.into_evidence();
            evidence.retain_arms(|arm, _| !lapsed.contains(&arm));
            active.learner = Learner::new(&active.experiment, evidence, now);
            self.active.insert(id, active);
        }
        let long_ago = now - limits::LONGEST_WINDOW;
        self.revisions.retain(|id, revision| {
            revision.experiment.is_some()
                || revision.edited > long_ago
                || self.file.contains_key(id)
        });
        self.dormant.retain(|stream, evidence| {
            evidence.age(stream.reward, now);
            self.revisions.contains_key(&stream.experiment)
                || evidence.arms.values().any(|arm| arm.last_active > long_ago)
        });
    }

    /// The stored experiment, with this pod's file laid over it.
    pub(super) fn defined(&self, id: ExperimentId, now: Time) -> Option<Arc<Experiment>> {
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

    pub(super) fn stored(&self, id: ExperimentId) -> Option<&Arc<Experiment>> {
        self.revisions.get(&id)?.experiment.as_ref()
    }

    /// Puts in force what is now known about an experiment.
    fn activate(&mut self, id: ExperimentId, now: Time) {
        self.redefined.insert(id);
        let before = self.active.remove(&id).map(|active| self.rest(active));
        let first =
            Stream { experiment: id, generation: Generation::FIRST, reward: Default::default() };
        let current = Stream { generation: self.generation(id), ..first };
        self.dormant.extract_if(first..current, |_, _| true).for_each(drop);

        let Some(mut experiment) = self.defined(id, now) else { return };
        for (_, emergency) in self.emergencies.iter().filter(|(of, _)| *of == id) {
            if let Ok(edited) = emergency.edit().apply(&experiment, &Evidence::default(), now) {
                experiment = Arc::new(edited);
            }
        }
        let stream = Stream { reward: experiment.settings().reward, ..current };
        let mut evidence = self.dormant.remove(&stream).unwrap_or_default();
        if let Some(before) = before.filter(|before| before.generation == experiment.generation) {
            clear_answered_notices(&mut evidence, &before, &experiment);
        }
        let serving = experiment.source == Source::Cli || self.file.contains_key(&id);
        let learner = Learner::new(&experiment, evidence, now);
        self.active.insert(id, Active { experiment, stream, serving, learner });
    }

    fn rest(&mut self, active: Active) -> Arc<Experiment> {
        let evidence = active.learner.into_evidence();
        if evidence != Evidence::default() {
            self.dormant.insert(active.stream, evidence);
        }
        active.experiment
    }

    /// Where a field's sums go; nowhere if its generation has passed.
    fn home(&mut self, Field { stream, key }: &Field, now: Time) -> Option<Home<'_>> {
        let at = if let CellKey::Trial { at, .. } = key { *at } else { now };
        let generation = self.generation(stream.experiment).home_of(stream.generation, at)?;
        let stream = Stream { generation, ..*stream };
        match self.active.get_mut(&stream.experiment).filter(|active| active.stream == stream) {
            Some(active) => {
                self.learned.insert(stream.experiment);
                Some(Home::Active(&mut active.learner))
            }
            None => Some(Home::Dormant(self.dormant.entry(stream).or_default())),
        }
    }

    fn lapsed_arms(&self, active: &Active, now: Time) -> Option<HashSet<ArmId>> {
        let window = active.experiment.settings().window;
        let idle = active.evidence().arms.iter().filter(|(_, arm)| arm.last_active + window < now);
        let mut lapsed: HashSet<ArmId> = idle.map(|(id, _)| *id).collect();
        if lapsed.is_empty() {
            return None;
        }
        // During a rollout, other pods' files may have arms that this pod's lacks.
        let defined = self.stored(active.stream.experiment).into_iter().chain([&active.experiment]);
        for arm in defined.flat_map(|experiment| experiment.arms()) {
            lapsed.remove(&arm.id);
        }
        (!lapsed.is_empty()).then_some(lapsed)
    }
}

enum Home<'a> {
    Active(&'a mut Learner),
    Dormant(&'a mut Evidence),
}

/// A warning goes away once the operator has acted on it.
fn clear_answered_notices(evidence: &mut Evidence, before: &Experiment, after: &Experiment) {
    if before.settings().window != after.settings().window {
        evidence.notices.remove(&Notice::LateReward);
    }
    if !before.arms().iter().map(|arm| arm.id).eq(after.arms().iter().map(|arm| arm.id)) {
        evidence.notices.remove(&Notice::UnknownArm);
    }
}
