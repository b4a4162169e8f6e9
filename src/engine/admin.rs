//! What operators ask of the engine. Each call runs on the writer's thread, between commits.

use std::path::PathBuf;
use std::sync::Arc;

use super::{Definitions, Engine, Error};
use crate::bandit::{Definition, Edit, Evidence, Experiment, Tally, Time};
use crate::fleet::PodStatus;

/// Where an edit has taken effect.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Everywhere,
    /// It spreads once Valkey is back.
    ThisPodOnly,
}

pub struct Summary {
    pub experiment: Arc<Experiment>,
    /// False for an experiment that only some other experiments file defines.
    pub serving: bool,
    pub total: Tally,
}

pub struct Reading {
    pub experiment: Arc<Experiment>,
    pub serving: bool,
    pub evidence: Evidence,
    /// A few of the names in `eligible_arms` that are no arms.
    pub unknown_arms: Vec<String>,
}

pub struct Status {
    pub started: Time,
    pub experiments: usize,
    pub data_dir: PathBuf,
    pub disk_error: Option<String>,
    pub fleet: Option<FleetStatus>,
}

pub struct FleetStatus {
    /// Without its password.
    pub address: String,
    pub prefix: String,
    /// The cause of the outage, while there is one.
    pub error: Option<String>,
    pub backlog: u64,
    pub dropped: u64,
    pub pods: Vec<PodStatus>,
}

impl Engine {
    pub async fn create(&self, name: &str, definition: Definition) -> Result<(), Error> {
        let experiment = Experiment::new(name, definition, self.now())?;
        self.0
            .inbox
            .call(move |writer| writer.revise(|catalog, now| catalog.plan_create(&experiment, now)))
            .await
    }

    pub async fn edit(&self, name: &str, edit: Edit) -> Result<Reach, Error> {
        let name = name.to_owned();
        self.0.inbox.call(move |writer| writer.edit(&name, &edit)).await
    }

    pub async fn delete(&self, name: &str) -> Result<(), Error> {
        let name = name.to_owned();
        self.0
            .inbox
            .call(move |writer| writer.revise(|catalog, now| catalog.plan_delete(&name, now)))
            .await
    }

    /// Restores all of the experiments or none.
    pub async fn import(
        &self,
        experiments: Vec<(Experiment, Evidence)>,
        replace: bool,
    ) -> Result<(), Error> {
        self.0
            .inbox
            .call(move |writer| {
                writer.revise(|catalog, now| catalog.plan_import(&experiments, replace, now))
            })
            .await
    }

    /// Takes the new content of the experiments file.
    pub async fn define(&self, file: Definitions) -> Result<(), Error> {
        self.0.inbox.call(move |writer| writer.define(file)).await
    }

    pub async fn list(&self) -> Result<Vec<Summary>, Error> {
        self.0.inbox.call(|writer| Ok(writer.list())).await
    }

    /// The named experiments, or all of them, as they were at one instant.
    pub async fn read(&self, names: Vec<String>) -> Result<Vec<Reading>, Error> {
        self.0.inbox.call(move |writer| writer.read(names)).await
    }

    pub async fn status(&self) -> Result<Status, Error> {
        self.0.inbox.call(|writer| Ok(writer.status())).await
    }
}
