//! Copies out what operators ask to see. In a fleet a query first waits to catch up, if it can.

use std::sync::Arc;

use super::backend::Backend;
use super::journal::Journal;
use super::rollout;
use crate::bandit::{ExperimentId, Source, Time};
use crate::engine::error::Error;
use crate::engine::inbox::Query;
use crate::engine::shared::Shared;
use crate::engine::state::catalog::Catalog;
use crate::engine::views::{Reading, Status, Summary};
use crate::fleet::{Progress, Replica, Ticket};
use crate::record::HistoryEntry;

pub struct Queries {
    waiting: Vec<(Ticket, Query)>,
    started: Time,
}

impl Queries {
    pub fn new(started: Time) -> Queries {
        Queries { waiting: Vec::new(), started }
    }

    pub fn push(&mut self, query: Query, catalog: &Catalog, backend: &mut Backend) {
        let ticket = match &query {
            Query::Read { fresh: false, .. } => Ticket::default(),
            Query::Read { name, .. } => backend
                .catch_up(catalog.named(name).is_ok_and(|it| it.experiment.source == Source::File)),
            Query::List(_) | Query::History(..) => backend.catch_up(false),
            Query::Status(_) => backend.catch_up(true),
        };
        self.waiting.push((ticket, query));
    }

    pub fn answer(&mut self, shared: &Shared, journal: &Journal, backend: &Backend) {
        let catalog = &journal.state().catalog;
        let is_ready =
            |(ticket, _): &mut (Ticket, _)| backend.catch_up_progress(*ticket) != Progress::Waiting;
        for (_, query) in self.waiting.extract_if(.., is_ready) {
            match query {
                Query::List(reply) => drop(reply.send(Ok(list(catalog)))),
                Query::Read { name, reply, .. } => {
                    drop(reply.send(read(&name, catalog, shared, backend)))
                }
                Query::History(name, reply) => drop(reply.send(history(name, catalog))),
                Query::Status(reply) => drop(reply.send(Ok(Status {
                    started: self.started,
                    experiments: catalog.all().len(),
                    data_dir: journal.folder().to_owned(),
                    disk_error: journal.failure().map(str::to_owned),
                    fleet: backend.status(journal),
                }))),
            }
        }
    }
}

fn list(catalog: &Catalog) -> Vec<Summary> {
    let summaries = catalog.all().map(|active| Summary {
        experiment: active.experiment.clone(),
        serving: active.serving,
        total: active.evidence().total(),
    });
    summaries.collect()
}

fn history(name: Option<String>, catalog: &Catalog) -> Result<Vec<Arc<HistoryEntry>>, Error> {
    let Some(name) = name else { return Ok(catalog.history.latest()) };
    let entries = catalog.history.of(ExperimentId::of(&name));
    if entries.is_empty() {
        catalog.named(&name)?;
    }
    Ok(entries)
}

fn read(
    name: &str,
    catalog: &Catalog,
    shared: &Shared,
    backend: &Backend,
) -> Result<Reading, Error> {
    let active = catalog.named(name)?;
    let mistaken = shared.directory.load().named(name).map(|it| it.mistaken_names.lock().clone());
    Ok(Reading {
        experiment: active.experiment.clone(),
        serving: active.serving,
        is_abandoned: !active.serving && backend.is_served_nowhere(active.id.experiment),
        rollout_waits_for: rollout::waiting_for(catalog, backend, active.id.experiment),
        evidence: active.evidence().clone(),
        mistaken_names: mistaken.unwrap_or_default(),
    })
}
