//! `AdminService`. Its calls can take a while, so the router gives each a thread of its own.

mod edit;
mod inspect;
mod plot;
mod settings;
mod verdict;
mod warnings;

use bytes::Bytes;
use tonic::{Request, Response, Status, Streaming};
use tracing::info;

use crate::bandit::{Definition, Edit, Invalid, Options, Source};
use crate::engine::{self, Engine, FleetStatus, Reach, Summary};
use crate::proto::{self, admin_service_server::AdminService};
use crate::record::snapshot;
use crate::words::some_of;

const CHUNK_BYTES: usize = 1 << 20;

type Answer<T> = Result<Response<T>, Status>;

pub struct Admin {
    engine: Engine,
}

impl Admin {
    pub fn new(engine: Engine) -> Admin {
        Admin { engine }
    }
}

#[tonic::async_trait]
impl AdminService for Admin {
    async fn create(
        &self,
        request: Request<proto::CreateRequest>,
    ) -> Answer<proto::CreateResponse> {
        let proto::CreateRequest { name, arms, settings } = request.into_inner();
        let options = Options::try_from(settings.unwrap_or_default()).map_err(invalid)?;
        let definition = Definition::new(&arms, &options).map_err(invalid)?;
        let settings = settings::in_force(&definition);
        self.engine.create(&name, definition).await?;
        info!(
            experiment = name,
            arms = some_of(&arms),
            settings = settings::brief(&options),
            "created"
        );
        Ok(Response::new(proto::CreateResponse { settings: Some(settings) }))
    }

    async fn edit(&self, request: Request<proto::EditRequest>) -> Answer<proto::EditResponse> {
        let proto::EditRequest { name, edit } = request.into_inner();
        let edit = edit.ok_or_else(|| Status::invalid_argument("the request holds no edit"))?;
        let edit = Edit::try_from(edit).map_err(invalid)?;
        let change = edit::brief(&edit);
        let this_pod_only = matches!(self.engine.edit(&name, edit).await?, Reach::ThisPodOnly);
        info!(experiment = name, change, this_pod_only, "edited");
        Ok(Response::new(proto::EditResponse { this_pod_only }))
    }

    async fn delete(
        &self,
        request: Request<proto::DeleteRequest>,
    ) -> Answer<proto::DeleteResponse> {
        let name = request.into_inner().name;
        self.engine.delete(&name).await?;
        info!(experiment = name, "deleted");
        Ok(Response::new(proto::DeleteResponse {}))
    }

    async fn list(&self, _: Request<proto::ListRequest>) -> Answer<proto::ListResponse> {
        let mut experiments: Vec<_> = self.engine.list().await?.into_iter().map(summary).collect();
        experiments.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(Response::new(proto::ListResponse { experiments }))
    }

    async fn inspect(
        &self,
        request: Request<proto::InspectRequest>,
    ) -> Answer<proto::InspectResponse> {
        let request = request.into_inner();
        let reading = self.engine.read(vec![request.name.clone()]).await?.pop();
        let reading = reading.ok_or_else(|| Status::internal("the engine gave no reading"))?;
        Ok(Response::new(inspect::answer(&request, &reading, self.engine.now())))
    }

    async fn status(&self, _: Request<proto::StatusRequest>) -> Answer<proto::StatusResponse> {
        let status = self.engine.status().await?;
        Ok(Response::new(proto::StatusResponse {
            version: env!("CARGO_PKG_VERSION").into(),
            uptime_seconds: self.engine.now().since(status.started).as_secs(),
            experiments: status.experiments as u32,
            data_dir: status.data_dir.display().to_string(),
            disk_error: status.disk_error,
            fleet: status.fleet.map(fleet),
        }))
    }

    type ExportStream =
        tokio_stream::Iter<std::vec::IntoIter<Result<proto::ExportResponse, Status>>>;

    async fn export(&self, request: Request<proto::ExportRequest>) -> Answer<Self::ExportStream> {
        let mut names = request.into_inner().names;
        names.sort();
        names.dedup();
        let readings = self.engine.read(names).await?;
        let experiments: Vec<_> = readings.iter().map(|r| (&*r.experiment, &r.evidence)).collect();
        let json = Bytes::from(snapshot::encode(&experiments));
        let piece = |chunk| Ok(proto::ExportResponse { chunk: json.slice_ref(chunk) });
        Ok(Response::new(tokio_stream::iter(
            json.chunks(CHUNK_BYTES).map(piece).collect::<Vec<_>>(),
        )))
    }

    async fn import(
        &self,
        request: Request<Streaming<proto::ImportRequest>>,
    ) -> Answer<proto::ImportResponse> {
        let mut pieces = request.into_inner();
        let (mut json, mut replace) = (Vec::new(), false);
        while let Some(piece) = pieces.message().await? {
            json.extend_from_slice(&piece.chunk);
            replace |= piece.replace;
        }
        let experiments = snapshot::decode(&json).map_err(invalid)?;
        drop(json);
        let names: Vec<_> =
            experiments.iter().map(|(experiment, _)| experiment.name.clone()).collect();
        self.engine.import(experiments, replace).await?;
        info!(experiments = some_of(&names), replace, "imported");
        Ok(Response::new(proto::ImportResponse { names }))
    }
}

fn invalid(cause: Invalid) -> Status {
    engine::Error::Invalid(cause).into()
}

fn summary(Summary { experiment, serving, total }: Summary) -> proto::ExperimentSummary {
    proto::ExperimentSummary {
        name: experiment.name.clone(),
        policy: experiment.settings().policy.to_string(),
        reward: experiment.settings().reward.to_string(),
        arms: experiment.arms().len() as u32,
        decisions: total.decisions,
        rewards: total.rewards,
        from_file: experiment.source == Source::File,
        serving,
        pin: experiment.pin.clone().map(|(arm, _)| arm),
    }
}

fn fleet(
    FleetStatus { address, prefix, error, backlog, dropped, pods }: FleetStatus,
) -> proto::Fleet {
    let pods = pods.into_iter().map(|pod| proto::Pod {
        name: pod.name,
        answering: pod.this,
        silent_seconds: pod.silent_for.as_secs_f64(),
        backlog: pod.backlog,
    });
    proto::Fleet { address, prefix, error, backlog, dropped, pods: pods.collect() }
}
