//! The engine as its callers see it. Each method hands its work to the part that does it.

use std::path::PathBuf;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use super::error::Error;
use super::inbox::{Command, Query};
use super::outcome::Outcome;
use super::serving::choose::Decider;
use super::serving::decision::Decision;
use super::serving::lookup;
use super::serving::report::{self, ReportRequest};
use super::shared::Shared;
use super::start::{self, Config};
use super::state::catalog::Definitions;
use super::state::import::Import;
use super::state::plans::{self, Intent};
use super::stats::Stats;
use super::views::{Reach, Reading, Status, Summary};
use crate::bandit::{Definition, Edit, Experiment, Invalid, Time};
use crate::event_log::{self, EventLog};
use crate::record::HistoryEntry;

#[derive(Clone)]
pub struct Engine {
    pub(super) shared: Arc<Shared>,
    pub(super) data_dir: Arc<PathBuf>,
}

/// Owns the engine's threads.
pub struct Running {
    shared: Arc<Shared>,
    resolver: JoinHandle<()>,
    writer: JoinHandle<()>,
}

impl Engine {
    /// Opens the data folder and joins the fleet, if it can be reached. Then it can serve.
    pub fn start(config: Config) -> anyhow::Result<(Engine, Running)> {
        let data_dir = Arc::new(config.data_dir.clone());
        let start::Parts { shared, writer, resolver, unit_jobs } = start::start(config)?;
        let named = |name: &str| thread::Builder::new().name(name.into());
        let running = Running {
            shared: shared.clone(),
            resolver: named("units").spawn(move || resolver.run(&unit_jobs))?,
            writer: named("writer").spawn(move || writer.run())?,
        };
        Ok((Engine { shared, data_dir }, running))
    }

    pub fn now(&self) -> Time {
        self.shared.clock.now()
    }

    /// This process's own counts since it started.
    pub fn stats(&self) -> Stats {
        self.shared.stats.read()
    }

    /// `None` without an event log.
    pub fn event_log_counts(&self) -> Option<Arc<event_log::Counts>> {
        self.shared.event_log.as_ref().map(EventLog::counts)
    }

    /// The one folder that is sure to be writable, and so the place for temporary files.
    pub fn data_dir(&self) -> &std::path::Path {
        &self.data_dir
    }

    /// For a call that asks for `size` decisions.
    pub fn decider(&self, size: usize) -> Decider<'_> {
        Decider::new(&self.shared, size)
    }

    /// Answers in order, once the rewards are on disk and the next decision has learned from them.
    pub async fn report<'a>(
        &self,
        requests: impl Iterator<Item = Result<ReportRequest<'a>, Invalid>>,
    ) -> Vec<Result<Outcome, Error>> {
        report::report(&self.shared, requests).await
    }

    /// As [`Engine::report`], for the news that these decisions were seen.
    pub async fn seen(&self, decision_ids: &[String]) -> Vec<Result<Outcome, Error>> {
        report::seen(&self.shared, decision_ids).await
    }

    /// `by`, here and below, is the name that the history gives for the change.
    /// The decision that a unit has, if any. It changes nothing.
    pub async fn look_up(&self, experiment: &str, unit: &str) -> Result<Option<Decision>, Error> {
        lookup::look_up(&self.shared, experiment, unit).await
    }

    pub async fn create(&self, name: &str, definition: Definition, by: &str) -> Result<(), Error> {
        let experiment = Experiment::new(name, definition, self.now())?;
        self.make(Intent::Create { experiment: Box::new(experiment), by: by.into() })
            .await
            .map(drop)
    }

    pub async fn edit(&self, name: &str, edit: Edit, by: &str) -> Result<Reach, Error> {
        self.make(Intent::Edit { name: name.to_owned(), edit, by: by.into() }).await
    }

    /// The experiment as it is, and as the edit would leave it.
    pub async fn preview(&self, name: &str, edit: &Edit) -> Result<(Reading, Experiment), Error> {
        let reading = self.read(name).await?;
        let next = plans::edited(&reading.experiment, &reading.evidence, edit, self.now())?;
        Ok((reading, next))
    }

    pub async fn delete(&self, name: &str, by: &str) -> Result<(), Error> {
        self.make(Intent::Delete { name: name.to_owned(), by: by.into() }).await.map(drop)
    }

    /// Restores all of the experiments or none.
    pub async fn import(&self, import: Import, replace: bool, by: &str) -> Result<(), Error> {
        self.make(Intent::Import { staged: import.finish()?, replace, by: by.into() })
            .await
            .map(drop)
    }

    /// Takes the new content of the experiments file.
    pub async fn define(&self, file: Definitions) -> Result<(), Error> {
        self.shared.inbox.ask(|reply| Command::Define(file, reply)).await
    }

    /// In a fleet, this and the other queries first fetch all that the fleet knows, if they can.
    pub async fn list(&self) -> Result<Vec<Summary>, Error> {
        self.shared.inbox.ask(|reply| Command::Query(Query::List(reply))).await
    }

    pub async fn read(&self, name: &str) -> Result<Reading, Error> {
        self.reading(name, true).await
    }

    /// As [`Engine::read`], but from this pod's copy as it is. For reading many after one `list`.
    pub async fn read_own_copy(&self, name: &str) -> Result<Reading, Error> {
        self.reading(name, false).await
    }

    /// The changes to one experiment, or the latest to all. Oldest first.
    pub async fn history(&self, name: Option<String>) -> Result<Vec<Arc<HistoryEntry>>, Error> {
        self.shared.inbox.ask(|reply| Command::Query(Query::History(name, reply))).await
    }

    pub async fn status(&self) -> Result<Status, Error> {
        self.shared.inbox.ask(|reply| Command::Query(Query::Status(reply))).await
    }

    async fn make(&self, intent: Intent) -> Result<Reach, Error> {
        self.shared.inbox.ask(|reply| Command::Edit(Box::new(intent), reply)).await
    }

    async fn reading(&self, name: &str, fresh: bool) -> Result<Reading, Error> {
        let name = name.to_owned();
        self.shared.inbox.ask(|reply| Command::Query(Query::Read { name, fresh, reply })).await
    }
}

impl Running {
    /// Commits all that was counted, and sends what is left to the fleet.
    pub fn stop(self) {
        // The resolver hands its last claims to the writer, which then still needs it for look-ups.
        self.shared.units.drain();
        self.shared.inbox.send(Command::Stop);
        self.writer.join().expect("the writer has panicked");
        self.shared.units.stop();
        self.resolver.join().expect("the unit resolver has panicked");
        self.shared.event_log.iter().for_each(EventLog::stop);
    }
}
