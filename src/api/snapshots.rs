//! `Export` and `Import`, the two calls of `AdminService` that are streams. Neither holds a whole
//! snapshot in memory.

use std::collections::BTreeMap;
use std::io::Write;
use std::pin::pin;

use bytes::Bytes;
use futures_util::future::join_all;
use futures_util::stream::{self, BoxStream, Stream, StreamExt, TryStreamExt};
use tracing::info;

use super::caller::{Caller, Role};
use super::error::Error;
use crate::engine::{self, Engine, Import, Reading};
use crate::words::some_of;
use crate::{proto, snapshot};

const CHUNK_BYTES: usize = 1 << 20;
const IMPORT_BYTES: usize = 1 << 30;
const ARMS_PER_GROUP: usize = 500;

#[derive(Clone)]
pub struct Snapshots {
    engine: Engine,
}

impl Snapshots {
    pub fn new(engine: Engine) -> Snapshots {
        Snapshots { engine }
    }

    /// The stream is polled by a thread that serves decisions, so it must not block.
    pub async fn export(
        &self,
        request: proto::ExportRequest,
    ) -> Result<BoxStream<'static, Result<proto::ExportResponse, Error>>, Error> {
        let groups = groups(self.experiments_to_export(request.names).await?);
        let (engine, mut is_first) = (self.engine.clone(), true);
        let readings = stream::iter(groups).then(move |names| read(engine.clone(), names));
        let entries = readings.and_then(move |readings| {
            let begins_snapshot = is_first;
            is_first &= readings.is_empty();
            encode(readings, begins_snapshot)
        });
        let [beginning, end] =
            [snapshot::BEGINNING, snapshot::END].map(|it| stream::iter([Ok(it.into())]));
        let pieces = beginning.chain(entries).chain(end).map_ok(|json: Bytes| {
            let piece =
                |chunk| Ok::<_, Error>(proto::ExportResponse { chunk: json.slice_ref(chunk) });
            stream::iter(json.chunks(CHUNK_BYTES).map(piece).collect::<Vec<_>>())
        });
        Ok(pieces.try_flatten().boxed())
    }

    /// It blocks, so it must run on a thread of its own.
    pub async fn import(
        &self,
        caller: &Caller,
        pieces: impl Stream<Item = Result<proto::ImportRequest, Error>>,
    ) -> Result<proto::ImportResponse, Error> {
        caller.require(Role::Admin)?;
        let mut json = tempfile::spooled_tempfile_in(CHUNK_BYTES, self.engine.data_dir());
        let (mut pieces, mut bytes, mut replace) = (pin!(pieces), 0, false);
        while let Some(piece) = pieces.try_next().await? {
            bytes += piece.chunk.len();
            if bytes > IMPORT_BYTES {
                return Err(Error::too_large(IMPORT_BYTES));
            }
            json.write_all(&piece.chunk).map_err(engine::Error::disk)?;
            replace |= piece.replace;
        }
        let mut import = Import::new(self.engine.data_dir());
        snapshot::read(json, self.engine.now(), |experiment, evidence| {
            import.add(experiment, evidence)
        })?;
        let names = import.names();
        self.engine.import(import, replace, caller.name()).await?;
        info!(experiments = some_of(&names), replace, by = caller.name(), "imported");
        Ok(proto::ImportResponse { names })
    }

    /// The number of arms of each, by name. This catches up with the fleet for the whole export.
    async fn experiments_to_export(
        &self,
        names: Vec<String>,
    ) -> Result<BTreeMap<String, usize>, Error> {
        let all = self.engine.list().await?.into_iter().map(|summary| summary.experiment);
        let all: BTreeMap<_, _> = all.map(|it| (it.name.clone(), it.arms().len())).collect();
        if names.is_empty() {
            return Ok(all);
        }
        let named = names.into_iter().map(|name| match all.get(&name) {
            Some(arms) => Ok((name, *arms)),
            None => Err(engine::Error::no_experiment(&name).into()),
        });
        named.collect()
    }
}

/// Small experiments go in groups, since each group costs a few switches between threads.
fn groups(experiments: BTreeMap<String, usize>) -> Vec<Vec<String>> {
    let (mut groups, mut group, mut arms_in_group) = (Vec::new(), Vec::new(), 0);
    for (name, arms) in experiments {
        group.push(name);
        arms_in_group += arms;
        if arms_in_group >= ARMS_PER_GROUP {
            groups.push(std::mem::take(&mut group));
            arms_in_group = 0;
        }
    }
    groups.push(group);
    groups
}

/// Passes over an experiment that has been deleted since the export began.
async fn read(engine: Engine, names: Vec<String>) -> Result<Vec<Reading>, Error> {
    let readings = join_all(names.iter().map(|name| engine.read_own_copy(name))).await.into_iter();
    let readings = readings.filter(|it| !matches!(it, Err(engine::Error::NotFound(_))));
    Ok(readings.collect::<Result<_, _>>()?)
}

async fn encode(readings: Vec<Reading>, begins_snapshot: bool) -> Result<Bytes, Error> {
    let json = tokio::task::spawn_blocking(move || {
        let mut json = Vec::new();
        for Reading { experiment, mut evidence, .. } in readings {
            evidence.settle_refunds(experiment.settings().reward);
            let is_first = begins_snapshot && json.is_empty();
            snapshot::write_entry(&mut json, &experiment, &evidence, is_first);
        }
        json
    });
    Ok(json.await.map_err(|_| Error::unavailable("banditd is stopping"))?.into())
}
