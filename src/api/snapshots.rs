//! `Export` and `Import`, the two calls of `AdminService` that are streams.

use std::pin::pin;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, Stream, StreamExt, TryStreamExt};
use tracing::info;

use super::error::Error;
use crate::engine::Engine;
use crate::proto;
use crate::record::snapshot;
use crate::words::some_of;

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
        let mut names = request.names;
        names.sort();
        names.dedup();
        let readings = self.engine.read(names).await?;
        let experiments: Vec<_> = readings.iter().map(|r| (&*r.experiment, &r.evidence)).collect();
        let json = Bytes::from(snapshot::encode(&experiments));
        let piece = |chunk| Ok(proto::ExportResponse { chunk: json.slice_ref(chunk) });
        Ok(stream::iter(json.chunks(CHUNK_BYTES).map(piece).collect::<Vec<_>>()).boxed())
    }

    pub async fn import(
        &self,
        pieces: impl Stream<Item = Result<proto::ImportRequest, Error>>,
    ) -> Result<proto::ImportResponse, Error> {
        let mut pieces = pin!(pieces);
        let (mut json, mut replace) = (Vec::new(), false);
        while let Some(piece) = pieces.try_next().await? {
            if json.len() + piece.chunk.len() > IMPORT_BYTES {
                return Err(Error::too_large(IMPORT_BYTES));
            }
            json.extend_from_slice(&piece.chunk);
            replace |= piece.replace;
        }
        let experiments = snapshot::decode(&json)?;
        drop(json);
        let names: Vec<_> =
            experiments.iter().map(|(experiment, _)| experiment.name.clone()).collect();
        self.engine.import(experiments, replace).await?;
        info!(experiments = some_of(&names), replace, "imported");
        Ok(proto::ImportResponse { names })
    }
}
