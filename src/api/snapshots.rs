//! `Export` and `Import`, the two calls of `AdminService` that are streams. Neither holds a whole
//! snapshot in memory.

use std::io::Write;
use std::pin::pin;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, Stream, StreamExt, TryStreamExt};
use tracing::info;

use super::error::Error;
use crate::engine::{self, Engine, Import};
use crate::words::some_of;
use crate::{proto, snapshot};

const CHUNK_BYTES: usize = 1 << 20;
const IMPORT_BYTES: usize = 1 << 30;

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
        let names = self.names_to_export(request.names).await?;
        let entries =
            Entries { engine: self.engine.clone(), names: names.into_iter(), is_first: true };
        let entries = stream::try_unfold(entries, async |mut entries| {
            Ok::<_, Error>(entries.next().await?.map(|json| (json, entries)))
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
        pieces: impl Stream<Item = Result<proto::ImportRequest, Error>>,
    ) -> Result<proto::ImportResponse, Error> {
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
        self.engine.import(import, replace).await?;
        info!(experiments = some_of(&names), replace, "imported");
        Ok(proto::ImportResponse { names })
    }

    /// Also catches up with the fleet, once for the whole export.
    async fn names_to_export(&self, mut names: Vec<String>) -> Result<Vec<String>, Error> {
        let all = self.engine.list().await?.into_iter().map(|it| it.experiment.name.clone());
        let all: std::collections::BTreeSet<String> = all.collect();
        if let Some(missing) = names.iter().find(|name| !all.contains(*name)) {
            return Err(engine::Error::no_experiment(missing).into());
        }
        names.sort();
        names.dedup();
        Ok(if names.is_empty() { all.into_iter().collect() } else { names })
    }
}

/// The experiments that an export has yet to send.
struct Entries {
    engine: Engine,
    names: std::vec::IntoIter<String>,
    is_first: bool,
}

impl Entries {
    async fn next(&mut self) -> Result<Option<Bytes>, Error> {
        for name in &mut self.names {
            let reading = match self.engine.read_own_copy(&name).await {
                // It has been deleted since the export began.
                Err(engine::Error::NotFound(_)) => continue,
                reading => reading?,
            };
            let is_first = std::mem::take(&mut self.is_first);
            let encode = move || snapshot::entry(&reading.experiment, &reading.evidence, is_first);
            let json = tokio::task::spawn_blocking(encode).await;
            return Ok(Some(json.map_err(|_| Error::unavailable("banditd is stopping"))?.into()));
        }
        Ok(None)
    }
}
