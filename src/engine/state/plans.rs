//! Turns what is asked for into changes, or says why not. Nothing here changes the catalog.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use super::catalog::{Catalog, Definitions};
use super::comparison::Comparison;
use super::import::Staged;
use crate::bandit::{
    Breach, Definition, Edit, Evidence, Experiment, ExperimentId, Generation, Guardrails, Invalid,
    Source, Time, limits, starts_period,
};
use crate::engine::error::Error;
use crate::record::{BY_FILE, BY_GUARDRAIL, Change, EvidenceId, Revision};
use crate::require;
use crate::store::{Spool, SpoolWriter};

/// An edit to make. It is planned against the latest state, and anew if another gets in first.
///
/// `by` is the name that the history gives for it.
pub enum Intent {
    Create {
        experiment: Box<Experiment>,
        by: String,
    },
    Edit {
        name: String,
        edit: Edit,
        by: String,
    },
    Delete {
        name: String,
        by: String,
    },
    Import {
        staged: Staged,
        replace: bool,
        by: String,
    },
    /// Stores the experiments of this pod's file, so that a pod without the file can take their
    /// reports, and so that one dropped from the file keeps its evidence.
    StoreFile(Overwrite),
    /// Stores the file's new arms and weights of these experiments, which all pods now have.
    RollOut(Vec<ExperimentId>),
    /// Puts back the catalog's lost revisions.
    RestoreLost,
    /// Frees the removed arms and metrics whose decisions had all expired by this time.
    Free(Time),
    /// Disables the arms that are past a guardrail. The last plan leaves those in `stopped`.
    Guardrail {
        name: String,
        stopped: BTreeMap<String, Breach>,
    },
}

/// Which stored experiments the file replaces.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Overwrite {
    None,
    /// But for those with new arms or weights, which wait for the other pods' files.
    FromFiles,
    All,
}

impl Intent {
    /// Whether it depends on the other pods' files.
    pub fn needs_pods(&self) -> bool {
        matches!(self, Intent::Delete { .. } | Intent::RollOut(_))
    }

    /// `None` if there is nothing to do.
    pub fn plan(
        &mut self,
        catalog: &Catalog,
        folder: &Path,
        now: Time,
    ) -> Result<Option<Spool>, Error> {
        let mut plan = Plan { catalog, now, changes: SpoolWriter::new(folder), is_empty: true };
        match self {
            Intent::Create { experiment, by } => plan.create(experiment, by)?,
            Intent::Edit { name, edit, by } => plan.edit(name, edit, by)?,
            Intent::Delete { name, by } => plan.delete(name, by)?,
            Intent::Import { staged, replace, by } => plan.import(staged, *replace, by)?,
            Intent::StoreFile(overwrite) => {
                unstored(catalog, *overwrite, now).try_for_each(|it| plan.store_from_file(it))?;
            }
            Intent::RollOut(ids) => {
                let mut due = rolling_out(catalog, now).filter(|it| ids.contains(&it.id()));
                due.try_for_each(|it| plan.store_from_file(it))?;
            }
            Intent::RestoreLost => plan.restore_lost()?,
            Intent::Free(time) => {
                catalog.lapsed(*time).try_for_each(|it| plan.push(&Change::Free(it)))?;
            }
            Intent::Guardrail { name, stopped } => *stopped = plan.stop_breaching_arms(name)?,
        }
        (!plan.is_empty).then(|| plan.changes.finish()).transpose().map_err(Error::disk)
    }
}

/// The experiments of this pod's file that are due to be stored.
pub fn unstored(
    catalog: &Catalog,
    overwrite: Overwrite,
    now: Time,
) -> impl Iterator<Item = Arc<Experiment>> {
    let is_replaced = move |stored: &Arc<Experiment>| match overwrite {
        Overwrite::None => false,
        Overwrite::FromFiles => {
            stored.source == Source::File && !catalog.is_reallocated_in_file(stored.id())
        }
        Overwrite::All => true,
    };
    let due = catalog.file_ids().filter(move |id| catalog.stored(*id).is_none_or(is_replaced));
    let changed = due
        .filter_map(move |id| catalog.defined(id, now).filter(|it| catalog.stored(id) != Some(it)));
    changed.filter(|it| check_first_arm(catalog, it.id(), &it.definition).is_ok())
}

/// Those of them that have new arms or weights.
pub fn rolling_out(catalog: &Catalog, now: Time) -> impl Iterator<Item = Arc<Experiment>> {
    unstored(catalog, Overwrite::All, now).filter(|it| catalog.is_reallocated_in_file(it.id()))
}

/// The experiment as an operator's edit leaves it.
pub fn edited(
    current: &Experiment,
    evidence: &Evidence,
    edit: &Edit,
    now: Time,
) -> Result<Experiment, Error> {
    let name = &current.name;
    if edit.redefines() && current.source == Source::File {
        return Err(from_file(name, "change it there"));
    }
    let next = edit.apply(current, evidence, now);
    Ok(next.map_err(|cause| Invalid(format!("experiment {name:?}: {cause}")))?)
}

pub fn check_file(catalog: &Catalog, file: &Definitions) -> Result<(), Error> {
    for (name, definition) in file {
        check_first_arm(catalog, ExperimentId::of(name), definition)?;
    }
    check_room(catalog, file.keys().map(|name| ExperimentId::of(name)))
}

/// As [`check_file`], for the file that a pod has started with, once it knows what is stored.
pub fn check_file_in_force(catalog: &Catalog) -> Result<(), Invalid> {
    catalog.file_ids().try_for_each(|id| {
        catalog.in_file(id).map_or(Ok(()), |it| check_first_arm(catalog, id, it))
    })
}

fn check_first_arm(
    catalog: &Catalog,
    id: ExperimentId,
    definition: &Definition,
) -> Result<(), Invalid> {
    let Some(stored) = catalog.stored(id) else { return Ok(()) };
    stored.check_first_arm(definition).map_err(|cause| {
        Invalid(format!("the experiments file, experiment {:?}: {cause}", stored.name))
    })
}

fn check_room(catalog: &Catalog, ids: impl Iterator<Item = ExperimentId>) -> Result<(), Error> {
    let more = ids.filter(|id| catalog.get(*id).is_none()).count();
    let (count, limit) = (catalog.all().len() + more, limits::EXPERIMENTS);
    require!(more == 0 || count <= limit, "that makes {count} experiments; the limit is {limit}");
    Ok(())
}

struct Plan<'a> {
    catalog: &'a Catalog,
    now: Time,
    changes: SpoolWriter,
    is_empty: bool,
}

impl Plan<'_> {
    fn create(&mut self, experiment: &Experiment, by: &str) -> Result<(), Error> {
        let (id, name) = (experiment.id(), &experiment.name);
        if self.catalog.get(id).is_some() {
            return Err(Error::Exists(format!("experiment {name:?} exists already")));
        }
        check_room(self.catalog, [id].into_iter())?;
        self.note(name, by, Comparison::of(None, Some(experiment)))?;
        self.store(Experiment { generation: self.next_generation(id), ..experiment.clone() })
    }

    fn edit(&mut self, name: &str, edit: &Edit, by: &str) -> Result<(), Error> {
        let active = self.catalog.named(name)?;
        let id = active.id.experiment;
        let current =
            self.catalog.defined(id, self.now).ok_or_else(|| Error::no_experiment(name))?;
        let mut next = edited(&current, active.evidence(), edit, self.now)?;
        // A feed may send its list every second, whether or not it has changed.
        if next == *current {
            return Ok(());
        }
        let mut comparison = Comparison::of(Some(&current), Some(&next));
        if *edit == Edit::Reset {
            comparison = comparison.led_by("reset its evidence");
        }
        self.note(name, by, comparison)?;
        // This pod's file may be older or newer than the others', so an edit does not spread it.
        if self.catalog.in_file(id).is_some()
            && let Some(stored) = self.catalog.stored(id)
            && stored.settings().reward == next.settings().reward
        {
            (next.definition, next.source) = (stored.definition.clone(), stored.source);
        }
        self.store(next)
    }

    /// Each pod finds the same breach, but after the first one's edit the others find none.
    fn stop_breaching_arms(&mut self, name: &str) -> Result<BTreeMap<String, Breach>, Error> {
        let active = self.catalog.named(name)?;
        let stopped =
            Guardrails::breaches(&active.experiment, &active.evidence().measures, self.now);
        self.edit(name, &Edit::Stop(stopped.clone()), BY_GUARDRAIL)?;
        Ok(stopped)
    }

    fn delete(&mut self, name: &str, by: &str) -> Result<(), Error> {
        let experiment = &self.catalog.named(name)?.experiment;
        let id = experiment.id();
        if self.catalog.in_file(id).is_some() {
            return Err(from_file(name, "take it out of the file first"));
        }
        self.note(name, by, Comparison::of(Some(experiment), None))?;
        self.revise(id, self.next_generation(id), None)
    }

    fn import(&mut self, staged: &mut Staged, replace: bool, by: &str) -> Result<(), Error> {
        check_room(self.catalog, staged.experiments.iter().map(Experiment::id))?;
        for experiment in &staged.experiments {
            let (id, name, reward) =
                (experiment.id(), &experiment.name, experiment.settings().reward);
            if !replace && self.catalog.get(id).is_some() {
                return Err(Error::Exists(format!("experiment {name:?} exists already")));
            }
            let source = match self.catalog.in_file(id) {
                None => Source::Cli,
                Some(definition) if definition.settings().reward == reward => Source::File,
                Some(_) => {
                    return Err(from_file(name, &format!("its reward there is not {reward}")));
                }
            };
            let generation = self.next_generation(id);
            let next = Experiment { generation, source, ..experiment.clone() };
            let comparison = Comparison::of(self.catalog.stored(id).map(Arc::as_ref), Some(&next));
            self.note(name, by, comparison.led_by("imported it from a snapshot"))?;
            // The revisions come first, so that the old evidence is freed before the new is read.
            self.store(next)?;
        }
        for change in staged.evidence.changes() {
            if let Change::Evidence(id, evidence) = change.map_err(Error::disk)? {
                let id = EvidenceId { generation: self.next_generation(id.experiment), ..id };
                self.push(&Change::Evidence(id, evidence))?;
            }
        }
        Ok(())
    }

    fn restore_lost(&mut self) -> Result<(), Error> {
        for (lost, history) in &self.catalog.lost {
            if self.catalog.revision(lost.id).is_none_or(|ours| ours.edited < lost.edited) {
                self.push(&Change::Revise(Box::new(lost.whole())))?;
                history.iter().try_for_each(|entry| self.push(&Change::History(entry.clone())))?;
            }
        }
        Ok(())
    }

    fn store_from_file(&mut self, experiment: Arc<Experiment>) -> Result<(), Error> {
        let stored = self.catalog.stored(experiment.id()).map(Arc::as_ref);
        self.note(&experiment.name, BY_FILE, Comparison::of(stored, Some(&experiment)))?;
        self.store(Arc::unwrap_or_clone(experiment))
    }

    /// Adds to the history, in the same edit as the revision, so that neither is ever alone.
    fn note(&mut self, name: &str, by: &str, comparison: Comparison) -> Result<(), Error> {
        let entry = comparison.entry(name, by, self.next_edited(ExperimentId::of(name)));
        entry.map_or(Ok(()), |entry| self.push(&Change::History(entry.into())))
    }

    fn store(&mut self, experiment: Experiment) -> Result<(), Error> {
        self.revise(experiment.id(), experiment.generation, Some(Arc::new(experiment)))
    }

    fn revise(
        &mut self,
        id: ExperimentId,
        generation: Generation,
        experiment: Option<Arc<Experiment>>,
    ) -> Result<(), Error> {
        let before = self.catalog.revision(id);
        let stored = before.and_then(|before| before.experiment.as_deref());
        let moves_units =
            stored.zip(experiment.as_deref()).is_some_and(|(a, b)| starts_period(a, b));
        let revision = Revision {
            period: before.map_or(0, |before| before.period) + u32::from(moves_units),
            id,
            edited: self.next_edited(id),
            generation,
            experiment,
            newer_settings: before.map(|before| before.newer_settings.clone()).unwrap_or_default(),
        };
        let patch = before.map_or_else(|| revision.whole(), |before| revision.since(before));
        self.push(&Change::Revise(Box::new(patch)))
    }

    fn next_edited(&self, id: ExperimentId) -> Time {
        let last = self.catalog.revision(id).map(|revision| revision.edited);
        last.map_or(self.now, |last| self.now.max(Time(last.0 + 1)))
    }

    fn next_generation(&self, id: ExperimentId) -> Generation {
        self.catalog.generation(id).next(self.now)
    }

    fn push(&mut self, change: &Change) -> Result<(), Error> {
        self.is_empty = false;
        self.changes.push(change).map_err(Error::disk)
    }
}

fn from_file(name: &str, advice: &str) -> Error {
    Error::Refused(format!(
        "experiment {name:?} is defined by the file given to banditd --experiments; {advice}"
    ))
}
