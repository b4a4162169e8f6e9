//! The calls of `AdminService`, but for those of `snapshots`. They can take a while.

use tracing::info;

use super::error::Error;
use super::{edit, inspect, settings};
use crate::bandit::{Definition, Edit, Options, Source};
use crate::engine::{Engine, FleetStatus, Reach, Summary};
use crate::proto;
use crate::words::some_of;

#[derive(Clone)]
pub struct Admin {
    engine: Engine,
}

impl Admin {
    pub fn new(engine: Engine) -> Admin {
        Admin { engine }
    }

    pub async fn create(
        &self,
        request: proto::CreateRequest,
    ) -> Result<proto::CreateResponse, Error> {
        let proto::CreateRequest { name, arms, settings } = request;
        // The payloads may come to 40 MB, so this copy of them goes before the engine makes its own.
        let (given, definition) = {
            let options = Options::try_from(settings.unwrap_or_default())?;
            (settings::brief(&options), Definition::new(&arms, &options)?)
        };
        let settings = settings::in_force(&definition);
        self.engine.create(&name, definition).await?;
        info!(experiment = name, arms = some_of(&arms), settings = given, "created");
        Ok(proto::CreateResponse { settings: Some(settings) })
    }

    pub async fn edit(&self, request: proto::EditRequest) -> Result<proto::EditResponse, Error> {
        let proto::EditRequest { name, edit } = request;
        let edit = edit.ok_or_else(|| Error::invalid("the request holds no edit"))?;
        let edit = Edit::try_from(edit)?;
        let change = edit::brief(&edit);
        let served = || self.engine.decider(0).experiment(&name).ok().cloned();
        let before = served();
        let this_pod_only = matches!(self.engine.edit(&name, edit).await?, Reach::ThisPodOnly);
        let unchanged = before.is_some() && before == served();
        info!(experiment = name, change, this_pod_only, "edited");
        Ok(proto::EditResponse { this_pod_only, unchanged })
    }

    pub async fn delete(
        &self,
        request: proto::DeleteRequest,
    ) -> Result<proto::DeleteResponse, Error> {
        let name = request.name;
        self.engine.delete(&name).await?;
        info!(experiment = name, "deleted");
        Ok(proto::DeleteResponse {})
    }

    pub async fn list(&self, _: proto::ListRequest) -> Result<proto::ListResponse, Error> {
        let mut experiments: Vec<_> = self.engine.list().await?.into_iter().map(summary).collect();
        experiments.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(proto::ListResponse { experiments })
    }

    pub async fn inspect(
        &self,
        request: proto::InspectRequest,
    ) -> Result<proto::InspectResponse, Error> {
        let reading = self.engine.read(&request.name).await?;
        Ok(inspect::answer(&request, &reading, self.engine.now()))
    }

    pub async fn status(&self, _: proto::StatusRequest) -> Result<proto::StatusResponse, Error> {
        let status = self.engine.status().await?;
        Ok(proto::StatusResponse {
            version: env!("CARGO_PKG_VERSION").into(),
            uptime_seconds: self.engine.now().since(status.started).as_secs(),
            experiments: status.experiments as u32,
            data_dir: status.data_dir.display().to_string(),
            disk_error: status.disk_error,
            fleet: status.fleet.map(fleet),
        })
    }
}

fn summary(Summary { experiment, serving, total }: Summary) -> proto::ExperimentSummary {
    proto::ExperimentSummary {
        name: experiment.name.clone(),
        policy: experiment.settings().policy.to_string(),
        reward: experiment.settings().reward.to_string(),
        arms: experiment.arms().len() as u32,
        decisions: total.decisions as u64,
        rewards: total.rewards as u64,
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
