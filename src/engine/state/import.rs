//! The experiments of a snapshot, gathered so that they can be restored all together.

use std::path::Path;

use crate::bandit::{Evidence, Experiment, Generation};
use crate::engine::error::Error;
use crate::record::{Change, EvidenceId};
use crate::store::{Spool, SpoolWriter};

/// The evidence, which is nearly all of a snapshot, waits on disk.
pub struct Import {
    experiments: Vec<Experiment>,
    evidence: SpoolWriter,
}

/// An [`Import`] that is complete. The evidence is in the order of the experiments.
pub struct Staged {
    pub experiments: Vec<Experiment>,
    pub evidence: Spool,
}

impl Import {
    pub fn new(folder: &Path) -> Import {
        Import { experiments: Vec::new(), evidence: SpoolWriter::new(folder) }
    }

    pub fn add(&mut self, experiment: Experiment, evidence: Evidence) -> Result<(), Error> {
        // The generation is set when the import is planned.
        let reward = experiment.settings().reward;
        let id = EvidenceId { experiment: experiment.id(), generation: Generation::FIRST, reward };
        self.experiments.push(experiment);
        self.evidence.push(&Change::Evidence(id, Box::new(evidence))).map_err(Error::disk)
    }

    pub fn names(&self) -> Vec<String> {
        self.experiments.iter().map(|experiment| experiment.name.clone()).collect()
    }

    pub(in crate::engine) fn finish(self) -> Result<Staged, Error> {
        let evidence = self.evidence.finish().map_err(Error::disk)?;
        Ok(Staged { experiments: self.experiments, evidence })
    }
}
