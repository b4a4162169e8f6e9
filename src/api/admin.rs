//! The calls of `AdminService`, but for those of `snapshots`. They can take a while.

use tracing::info;

use super::caller::{Caller, Role};
use super::error::Error;
use super::{edit, history, inspect, settings};
use crate::bandit::{Definition, Edit, Options, Source};
use crate::engine::{Comparison, Engine, FleetStatus, Reach, Summary};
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
        caller: &Caller,
        request: proto::CreateRequest,
    ) -> Result<proto::CreateResponse, Error> {
        caller.require(Role::Admin)?;
        let proto::CreateRequest { name, arms, settings } = request;
        // The payloads may come to 40 MB, so this copy of them goes before the engine makes its own.
        let (given, definition) = {
            let options = Options::try_from(settings.unwrap_or_default())?;
            (settings::brief(&options), Definition::new(&arms, &options)?)
        };
        let settings = settings::in_force(&definition);
        let by = caller.name();
        self.engine.create(&name, definition, by).await?;
        info!(experiment = name, arms = some_of(&arms), settings = given, by, "created");
        Ok(proto::CreateResponse { settings: Some(settings) })
    }

    pub async fn edit(
        &self,
        caller: &Caller,
        request: proto::EditRequest,
    ) -> Result<proto::EditResponse, Error> {
        let (name, edit) = permitted_edit(caller, request)?;
        let (change, by) = (edit::brief(&edit), caller.name());
        let served = || self.engine.decider(0).experiment(&name).ok().cloned();
        let before = served();
        let this_pod_only = matches!(self.engine.edit(&name, edit, by).await?, Reach::ThisPodOnly);
        let after = served();
        let unchanged = before.is_some() && before == after;
        let reassignment = before.zip(after).and_then(|(a, b)| edit::reassignment(&a, &b));
        if !unchanged {
            info!(experiment = name, change, this_pod_only, by, "edited");
        }
        Ok(proto::EditResponse { this_pod_only, unchanged, reassignment })
    }

    pub async fn preview(
        &self,
        caller: &Caller,
        request: proto::PreviewRequest,
    ) -> Result<proto::PreviewResponse, Error> {
        let (name, edit) = permitted_edit(caller, request.edit.unwrap_or_default())?;
        let (before, after) = self.engine.preview(&name, &edit).await?;
        let differences = Comparison::of(Some(&before.experiment), Some(&after)).differences;
        let differences = differences.into_iter().map(history::difference).collect();
        let reassignment = edit::reassignment(&before.experiment, &after);
        Ok(proto::PreviewResponse { differences, reassignment })
    }

    pub async fn delete(
        &self,
        caller: &Caller,
        request: proto::DeleteRequest,
    ) -> Result<proto::DeleteResponse, Error> {
        caller.require(Role::Admin)?;
        let (name, by) = (request.name, caller.name());
        self.engine.delete(&name, by).await?;
        info!(experiment = name, by, "deleted");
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
        inspect::answer(&request, &reading, self.engine.now())
    }

    pub async fn history(
        &self,
        request: proto::HistoryRequest,
    ) -> Result<proto::HistoryResponse, Error> {
        let entries = self.engine.history(request.name).await?;
        let changes = entries.iter().map(|entry| history::change(entry)).collect();
        Ok(proto::HistoryResponse { changes, now_ms: self.engine.now().0 })
    }

    pub fn who_am_i(caller: &Caller, _: proto::WhoAmIRequest) -> proto::WhoAmIResponse {
        let name = (*caller != Caller::Anonymous).then(|| caller.name().into());
        proto::WhoAmIResponse { name, role: caller.role().to_string() }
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

fn permitted_edit(caller: &Caller, request: proto::EditRequest) -> Result<(String, Edit), Error> {
    let edit = request.edit.ok_or_else(|| Error::invalid("the request holds no edit"))?;
    let edit = Edit::try_from(edit)?;
    caller.require(Role::needed_for(&edit))?;
    Ok((request.name, edit))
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
    FleetStatus { address, prefix, error, backlog, dropped, unverified, warning, pods }: FleetStatus,
) -> proto::Fleet {
    let pods = pods.into_iter().map(|pod| proto::Pod {
        name: pod.name,
        answering: pod.this,
        silent_seconds: pod.silent_for.as_secs_f64(),
        backlog: pod.backlog,
    });
    proto::Fleet {
        address,
        prefix,
        error,
        backlog,
        dropped,
        unverified,
        warning,
        pods: pods.collect(),
    }
}
