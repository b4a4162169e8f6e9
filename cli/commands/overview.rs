//! `list` and `status`.

use std::time::Duration;

use banditd::proto::{self, Fleet, ListResponse, StatusResponse};
use banditd::words::{count, plural, roughly};

use crate::output::table::Table;
use crate::output::{Screen, View, plain};
use crate::remote::Remote;

/// List the experiments
#[derive(clap::Args)]
#[command(after_help = "Example:\n  banditctl list -o json")]
pub struct List {}

/// Show the health of the sidecar, its disk and its fleet
#[derive(clap::Args)]
#[command(after_help = "Example:\n  banditctl status --addr unix:/run/banditd/banditd.sock")]
pub struct Status {}

impl List {
    pub async fn run(self, remote: &Remote) -> anyhow::Result<ListResponse> {
        Ok(remote.admin().await?.list(proto::ListRequest {}).await?.into_inner())
    }
}

impl Status {
    pub async fn run(self, remote: &Remote) -> anyhow::Result<StatusResponse> {
        Ok(remote.admin().await?.status(proto::StatusRequest {}).await?.into_inner())
    }
}

impl View for ListResponse {
    fn text(&self, _: Screen) -> String {
        if self.experiments.is_empty() {
            return "No experiments. To start one: banditctl create NAME --arms a,b\n".into();
        }
        let mut table =
            Table::new(&["<NAME", "<POLICY", "<REWARD", "ARMS", "DECISIONS", "REWARDS", "<STATE"]);
        for experiment in &self.experiments {
            let state = match (&experiment.pin, experiment.serving) {
                (_, false) => "not in the file".into(),
                (Some(arm), _) => format!("pinned to {arm}"),
                (None, _) => "serving".into(),
            };
            let names =
                [&experiment.name, &experiment.policy, &experiment.reward].map(String::clone);
            let counts = [experiment.arms.into(), experiment.decisions, experiment.rewards];
            table.row([&names[..], &counts.map(|number| count(number as f64)), &[state]].concat());
        }
        table.to_string()
    }
}

impl View for StatusResponse {
    fn text(&self, screen: Screen) -> String {
        let mut text = screen.wrap(&format!(
            "banditd {} has run for {} and holds {}.",
            self.version,
            roughly(Duration::from_secs(self.uptime_seconds)),
            plural(self.experiments.into(), "experiment"),
        ));
        text += &format!("Data:   {}\n", plain(&self.data_dir));
        text += &self.fleet.as_ref().map_or("Fleet:  none\n".into(), fleet);
        for problem in problems(self) {
            text += &format!("\n{}", screen.warning(&plain(&problem)));
        }
        text
    }
}

/// What is wrong with the fleet or the disk, a sentence each.
pub fn problems(status: &StatusResponse) -> Vec<String> {
    let mut problems = Vec::new();
    if let Some(fleet) = &status.fleet {
        let waiting = plural(fleet.backlog, "event");
        problems.extend(
            fleet
                .error
                .iter()
                .map(|error| format!("This pod cannot sync, and holds {waiting}: {error}")),
        );
        problems
            .extend(fleet.warning.iter().map(|it| format!("Valkey is not set up safely: {it}.")));
        if let dropped @ 1.. = fleet.dropped {
            problems.push(format!(
                "{} came too late for Valkey to count, or went missing with its data.",
                plural(dropped, "event")
            ));
        }
        if let unverified @ 1.. = fleet.unverified {
            problems.push(format!(
                "Valkey has lost its record of some rewards and units, so up to {} here may have \
                 counted a second time.",
                plural(unverified, "event")
            ));
        }
    }
    problems.extend(
        status
            .disk_error
            .iter()
            .map(|error| format!("The disk refuses writes, so Report fails: {error}")),
    );
    problems
}

fn fleet(fleet: &Fleet) -> String {
    let mut table = Table::new(&["<  POD", "LAST SYNC", "BACKLOG"]);
    for pod in &fleet.pods {
        let silent = roughly(Duration::try_from_secs_f64(pod.silent_seconds).unwrap_or_default());
        let name = format!("{} {}", if pod.answering { '▸' } else { ' ' }, plain(&pod.name));
        table.row(vec![name, format!("{silent} ago"), count(pod.backlog as f64)]);
    }
    let mut text = format!("Fleet:  {}, prefix {}\n", plain(&fleet.address), plain(&fleet.prefix));
    if !fleet.pods.is_empty() {
        text += &format!("\n{table}");
    }
    text
}
