//! Makes operators' edits: on disk for a lone pod, in Valkey for a fleet.

use super::Writer;
use crate::bandit::{Edit, Experiment, ExperimentId, Source, Time};
use crate::engine::state::Catalog;
use crate::engine::{Definitions, Error, Reach};
use crate::record::{Base, Change, Emergency};

/// How often an edit is planned anew because another pod's got in first.
const ATTEMPTS: usize = 100;

impl Writer {
    /// Plans an edit against the latest state and makes it, so no edit overwrites another unseen.
    pub(in crate::engine) fn revise(
        &mut self,
        plan: impl Fn(&Catalog, Time) -> Result<Base<'static>, Error>,
    ) -> Result<(), Error> {
        for _ in 0..ATTEMPTS {
            self.catch_up().map_err(|cause| {
                Error::Unavailable(format!(
                    "{cause}; until then only pin and arm disable can be used"
                ))
            })?;
            let edit = plan(&self.state.catalog, self.now())?;
            if edit.revisions.is_empty() {
                return Ok(());
            } else if self.link.is_none() {
                return self.commit(vec![Change::Edit(edit)]);
            } else if self.share_edit(&edit)? {
                return Ok(());
            }
        }
        Err(Error::Unavailable("other pods keep making edits; try again".into()))
    }

    pub(in crate::engine) fn edit(&mut self, name: &str, edit: &Edit) -> Result<Reach, Error> {
        self.settle_edits();
        let revised = self.revise(|catalog, now| catalog.plan_edit(name, edit, now));
        let is_outage = self.link.as_ref().is_some_and(|link| link.outage.is_some());
        match Emergency::of(edit).filter(|_| is_outage && revised.is_err()) {
            None => revised.map(|()| Reach::Everywhere),
            Some(emergency) => {
                self.state.catalog.plan_edit(name, edit, self.now())?;
                let mut emergencies = self.state.catalog.emergencies().to_vec();
                emergencies.push((ExperimentId::of(name), emergency));
                self.record(Change::Emergencies(emergencies));
                self.flush().ok();
                Ok(Reach::ThisPodOnly)
            }
        }
    }

    /// The file is in force at once, whether or not it can be stored yet.
    pub(in crate::engine) fn define(&mut self, file: Definitions) -> Result<(), Error> {
        self.state.catalog.check_file(&file)?;
        self.state.catalog.set_file(file, self.now());
        self.file_changed = true;
        self.settle_edits();
        Ok(())
    }

    /// Makes the edits that had to wait. What fails is tried again later.
    pub(super) fn settle_edits(&mut self) {
        if self.link.as_ref().is_none_or(|link| link.outage.is_none()) {
            self.restore_lost_edits()
                .and_then(|()| self.store_file())
                .and_then(|()| self.spread_emergencies())
                .ok();
        }
    }

    /// Puts back the revisions that this pod saw and that a failover then lost.
    fn restore_lost_edits(&mut self) -> Result<(), Error> {
        let lost = self.link.as_ref().map(|link| link.lost_edits.clone()).unwrap_or_default();
        if !lost.is_empty() {
            self.revise(|catalog, _| {
                let revisions = lost.iter().filter(|revision| catalog.is_behind(revision)).cloned();
                Ok(Base { revisions: revisions.collect(), evidence: Vec::new() })
            })?;
            self.link.iter_mut().for_each(|link| link.lost_edits.clear());
        }
        Ok(())
    }

    /// A pod stores its file only when that changes, so old and new pods do not fight in a rollout.
    /// In a fleet it leaves alone what `banditctl` made, which pods without the file are serving.
    fn store_file(&mut self) -> Result<(), Error> {
        let (changed, alone) = (self.file_changed, self.link.is_none());
        let overwrites = |stored: &Experiment| changed && (alone || stored.source == Source::File);
        if !self.state.catalog.plan_file(overwrites, self.now()).revisions.is_empty() {
            self.revise(|catalog, now| Ok(catalog.plan_file(overwrites, now)))?;
        }
        self.file_changed = false;
        Ok(())
    }

    fn spread_emergencies(&mut self) -> Result<(), Error> {
        while let [(id, emergency), rest @ ..] = &self.state.catalog.emergencies().to_vec()[..] {
            let name = self
                .state
                .catalog
                .get(*id)
                .map(|active| active.experiment.name.clone())
                .unwrap_or_default();
            match self.revise(|catalog, now| catalog.plan_edit(&name, &emergency.edit(), now)) {
                Ok(()) => tracing::info!(
                    experiment = name,
                    "an edit made during the outage has reached the fleet"
                ),
                Err(error @ Error::Unavailable(_)) => return Err(error),
                Err(error) => {
                    tracing::warn!(%error, "an edit made during the outage no longer applies")
                }
            }
            self.record(Change::Emergencies(rest.to_vec()));
        }
        Ok(())
    }
}
