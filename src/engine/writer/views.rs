//! Copies out what operators ask to see. In a fleet it is fetched first, if it can be.

use super::Writer;
use crate::engine::state::Member;
use crate::engine::{Error, FleetStatus, Reading, Status, Summary};

impl Writer {
    pub(in crate::engine) fn list(&mut self) -> Vec<Summary> {
        self.catch_up().ok();
        let summaries = self.state.catalog.all().map(|active| {
            let totals: Vec<_> = active.evidence().arms.values().map(|arm| arm.total()).collect();
            Summary {
                experiment: active.experiment.clone(),
                serving: active.serving,
                total: totals.iter().sum(),
            }
        });
        summaries.collect()
    }

    pub(in crate::engine) fn read(
        &mut self,
        mut names: Vec<String>,
    ) -> Result<Vec<Reading>, Error> {
        self.catch_up().ok();
        if names.is_empty() {
            names.extend(self.state.catalog.all().map(|active| active.experiment.name.clone()));
        }
        names.sort();
        names.dedup();
        let directory = self.shared.directory.load();
        let readings = names.iter().map(|name| {
            let active = self.state.catalog.named(name)?;
            Ok(Reading {
                experiment: active.experiment.clone(),
                serving: active.serving,
                evidence: active.evidence().clone(),
                unknown_arms: directory
                    .named(name)
                    .map(|live| live.unknown_arms.lock().clone())
                    .unwrap_or_default(),
            })
        });
        readings.collect()
    }

    pub(in crate::engine) fn status(&mut self) -> Status {
        self.catch_up().ok();
        let pods = self.pods();
        let fleet =
            self.link.as_ref().zip(self.state.member.as_ref()).map(|(link, member)| FleetStatus {
                address: link.dialer.address(),
                prefix: member.prefix.clone(),
                error: link.outage.clone(),
                backlog: Member::backlog(member) as u64,
                dropped: link.dropped,
                pods,
            });
        Status {
            started: self.started,
            experiments: self.state.catalog.all().len(),
            data_dir: self.data_dir.clone(),
            disk_error: self.disk.failure.clone(),
            fleet,
        }
    }
}
