//! Turns what an operator asks for into revisions, or says why not. Nothing here changes anything.

use std::borrow::Cow;
use std::sync::Arc;

use super::Catalog;
use crate::bandit::{Edit, Evidence, Experiment, ExperimentId, Invalid, Source, Time, limits};
use crate::engine::{Definitions, Error};
use crate::record::{Base, Revision, StoredEvidence, Stream};
use crate::require;

type Plan = Result<Base<'static>, Error>;

impl Catalog {
    pub fn plan_create(&self, experiment: &Experiment, now: Time) -> Plan {
        let name = &experiment.name;
        if self.get(experiment.id()).is_some() {
            return Err(Error::Exists(format!("experiment {name:?} exists already")));
        }
        self.check_room(1)?;
        let generation = self.generation(experiment.id()).next(now);
        Ok(only(self.revision(Experiment { generation, ..experiment.clone() }, now)))
    }

    pub fn plan_edit(&self, name: &str, edit: &Edit, now: Time) -> Plan {
        let active = self.named(name)?;
        let id = active.stream.experiment;
        let current = self.defined(id, now).ok_or_else(|| Error::no_experiment(name))?;
        if edit.redefines() && current.source == Source::File {
            return Err(from_file(name, "change it there"));
        }
        let edited = edit.apply(&current, active.evidence(), now);
        let mut next = edited.map_err(|cause| Invalid(format!("experiment {name:?}: {cause}")))?;
        // This pod's file may be older or newer than the others', so an edit does not spread it.
        if let Some(stored) = self.stored(id).filter(|stored| {
            self.file.contains_key(&id) && stored.settings().reward == next.settings().reward
        }) {
            (next.definition, next.source) = (stored.definition.clone(), stored.source);
        }
        Ok(only(self.revision(next, now)))
    }

    pub fn plan_delete(&self, name: &str, now: Time) -> Plan {
        let id = self.named(name)?.stream.experiment;
        if self.file.contains_key(&id) {
            return Err(from_file(name, "take it out of the file first"));
        }
        let generation = self.generation(id).next(now);
        Ok(only(Revision { id, edited: self.next_edit(id, now), generation, experiment: None }))
    }

    pub fn plan_import(
        &self,
        experiments: &[(Experiment, Evidence)],
        replace: bool,
        now: Time,
    ) -> Plan {
        self.check_room(experiments.iter().filter(|(e, _)| self.get(e.id()).is_none()).count())?;
        let mut base = Base::default();
        for (experiment, evidence) in experiments {
            let (id, name, reward) =
                (experiment.id(), &experiment.name, experiment.settings().reward);
            if !replace && self.get(id).is_some() {
                let cause = format!("experiment {name:?} exists already; --replace overwrites it");
                return Err(Error::Exists(cause));
            }
            let source = match self.file.get(&id) {
                None => Source::Cli,
                Some((_, definition)) if definition.settings().reward == reward => Source::File,
                Some(_) => {
                    return Err(from_file(name, &format!("its reward there is not {reward}")));
                }
            };
            let generation = self.generation(id).next(now);
            base.revisions
                .push(self.revision(Experiment { generation, source, ..experiment.clone() }, now));
            let stream = Stream { experiment: id, generation, reward };
            base.evidence.push((stream, StoredEvidence(Cow::Owned(evidence.clone()))));
        }
        Ok(base)
    }

    /// Stores the file's experiments that are not stored, and those of which `overwrites` approves.
    ///
    /// They are stored so that a pod without the file can take their reports, and so that one
    /// dropped from the file keeps its evidence.
    pub fn plan_file(&self, overwrites: impl Fn(&Experiment) -> bool, now: Time) -> Base<'static> {
        let due =
            self.file.keys().filter(|id| self.stored(**id).is_none_or(|stored| overwrites(stored)));
        let defined =
            due.filter_map(|id| self.defined(*id, now).filter(|e| self.stored(*id) != Some(e)));
        let revisions =
            defined.map(|experiment| self.revision(Arc::unwrap_or_clone(experiment), now));
        Base { revisions: revisions.collect(), evidence: Vec::new() }
    }

    pub fn check_file(&self, file: &Definitions) -> Result<(), Error> {
        self.check_room(
            file.keys().filter(|name| self.get(ExperimentId::of(name)).is_none()).count(),
        )
    }

    fn check_room(&self, more: usize) -> Result<(), Error> {
        let (count, limit) = (self.all().len() + more, limits::EXPERIMENTS);
        require!(
            more == 0 || count <= limit,
            "that makes {count} experiments; the limit is {limit}"
        );
        Ok(())
    }

    fn revision(&self, experiment: Experiment, now: Time) -> Revision {
        let (id, generation) = (experiment.id(), experiment.generation);
        Revision {
            id,
            edited: self.next_edit(id, now),
            generation,
            experiment: Some(Arc::new(experiment)),
        }
    }

    fn next_edit(&self, id: ExperimentId, now: Time) -> Time {
        self.revisions.get(&id).map_or(now, |revision| now.max(Time(revision.edited.0 + 1)))
    }
}

fn only(revision: Revision) -> Base<'static> {
    Base { revisions: vec![revision], evidence: Vec::new() }
}

fn from_file(name: &str, advice: &str) -> Error {
    Error::Refused(format!(
        "experiment {name:?} is defined by the file given to banditd --experiments; {advice}"
    ))
}
