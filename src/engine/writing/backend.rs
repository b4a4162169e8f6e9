//! All that differs between a lone pod and a member of a fleet.
//!
//! The other parts ask for something, and then look at its [`Progress`] each round. For a lone pod
//! everything is done at once.

use std::time::Instant;

use foldhash::HashMap;

use super::journal::Journal;
use super::member::Member;
use crate::bandit::ExperimentId;
use crate::bandit::allocation_hash;
use crate::engine::error::Error;
use crate::engine::state::catalog::Catalog;
use crate::engine::stats::FleetStats;
use crate::engine::views::FleetStatus;
use crate::fleet::{self, Progress, Replica, Replicator, Ticket, Verdict};
use crate::record::{Claim, DecisionToken, ReportId};
use crate::store::Spool;
use crate::units::{LocalUnits, Stage};
use crate::words::some_of;

pub enum Backend {
    Alone(LocalUnits),
    Fleet(Box<Member>),
}

impl Backend {
    /// The replicator, for questions whose answer at a lone pod is "none".
    pub fn replicator(&self) -> Option<&Replicator> {
        match self {
            Backend::Alone(_) => None,
            Backend::Fleet(member) => Some(&member.replicator),
        }
    }

    pub fn is_online(&self) -> bool {
        self.replicator().is_none_or(Replicator::is_online)
    }

    /// True until a new pod has heard from its fleet.
    pub fn is_partial(&self, journal: &Journal) -> bool {
        self.replicator().is_some() && journal.outbox().membership.founded.is_none()
    }

    pub fn check_secret(&self) -> anyhow::Result<()> {
        let refused = self.replicator().filter(|replicator| replicator.has_wrong_secret());
        refused.and_then(Replicator::outage).map_or(Ok(()), |cause| Err(anyhow::anyhow!(cause)))
    }

    /// Refuses an experiment that the file of some live pod defines, as of the last catch-up with pods.
    pub fn check_unserved(&self, name: &str) -> Result<(), Error> {
        let pods =
            self.replicator().into_iter().flat_map(|it| it.pods_serving(ExperimentId::of(name)));
        let pods: Vec<String> = pods.map(|(pod, _)| pod.name.clone()).collect();
        if pods.is_empty() {
            return Ok(());
        }
        Err(Error::Refused(format!(
            "experiment {name:?} is in the experiments file of {}; take it out there first",
            some_of(&pods)
        )))
    }

    /// Whether that catch-up has shown that no other pod's file defines it.
    pub fn is_served_nowhere(&self, id: ExperimentId) -> bool {
        self.replicator()
            .is_none_or(|it| !it.pods().is_empty() && it.pods_serving(id).next().is_none())
    }

    /// A lone pod's units are freed only when their time has passed.
    pub fn free_units(&mut self, id: ExperimentId, catalog: &Catalog) {
        if let Backend::Fleet(member) = self
            && catalog.stored(id).is_none()
        {
            member.replicator.free_units(id, catalog.generation(id));
        }
    }

    /// Tells the fleet what the experiments file defines now.
    pub fn announce_file(&mut self, catalog: &Catalog) {
        if let Backend::Fleet(member) = self {
            member.replicator.set_file(
                catalog
                    .file_ids()
                    .map(|id| (id, catalog.in_file(id).map_or(0, allocation_hash)))
                    .collect(),
            );
        }
    }

    /// Whether a decision belongs to evidence that has been reset or deleted.
    pub fn has_passed(&self, token: &DecisionToken, catalog: &Catalog) -> bool {
        let id = token.evidence;
        match self {
            Backend::Alone(_) => catalog.get(id.experiment).is_none_or(|active| active.id != id),
            // A decision that this pod knows nothing of may come from a pod that is ahead of it.
            Backend::Fleet(_) => {
                catalog.generation(id.experiment).home_of(id.generation, token.issued).is_none()
            }
        }
    }

    /// Refuses more reports if too many are queued.
    pub fn check_room(&self, journal: &Journal) -> Result<(), Error> {
        match self {
            Backend::Alone(_) => Ok(()),
            Backend::Fleet(member) => member.check_room(journal.outbox()),
        }
    }

    /// Of claims that are `settled` and claims that are `unsettled`, returns those to put in the journal.
    pub fn admit_claims(
        &mut self,
        mut settled: Vec<Claim>,
        unsettled: Vec<Claim>,
        journal: &Journal,
    ) -> Vec<Claim> {
        match self {
            Backend::Alone(units) => {
                let settle = |it: &Claim| it.as_settled(&units.claim(it, Stage::Served).ok()?);
                settled.extend(unsettled.iter().filter_map(settle));
                settled
            }
            Backend::Fleet(member) => {
                member.admit_claims([settled, unsettled].concat(), journal.outbox())
            }
        }
    }

    /// Asks to send all that the pod has, and to fetch all that the fleet knows.
    pub fn catch_up(&mut self, with_pods: bool) -> Ticket {
        match self {
            Backend::Alone(_) => Ticket::default(),
            Backend::Fleet(member) => member.replicator.catch_up(with_pods),
        }
    }

    pub fn catch_up_progress(&self, ticket: Ticket) -> Progress {
        self.replicator().map_or(Progress::Done, |replicator| replicator.catch_up_progress(ticket))
    }

    /// Whether the reports up to this batch are as safe as they will get.
    pub fn delivery(&self, batch: u64) -> Progress {
        self.replicator().map_or(Progress::Done, |replicator| replicator.delivery(batch))
    }

    /// The reports that Valkey has not counted since the last call, and why.
    pub fn take_overruled(&mut self) -> HashMap<ReportId, Verdict> {
        match self {
            Backend::Alone(_) => HashMap::default(),
            Backend::Fleet(member) => member.replicator.take_overruled(),
        }
    }

    /// Starts to make an edit. Returns its result if that is known at once: `Ok(false)` if another
    /// pod's edit got in first.
    pub fn submit_edit(
        &mut self,
        changes: Spool,
        journal: &mut Journal,
    ) -> Option<Result<bool, Error>> {
        match self {
            Backend::Alone(_) => Some(journal.commit_spool(changes).map(|()| true)),
            Backend::Fleet(member) => {
                member.replicator.propose(changes, journal.outbox());
                None
            }
        }
    }

    /// The result of an edit that was not known at once, when it is.
    pub fn take_edit_result(&mut self) -> Option<Result<bool, Error>> {
        let Backend::Fleet(member) = self else { return None };
        Some(member.replicator.take_edit_result()?.map_err(|cause| {
            Error::Unavailable(format!(
                "Valkey cannot be used ({cause}); once it is back, check whether the change was made"
            ))
        }))
    }

    pub fn on_reply(&mut self, reply: anyhow::Result<fleet::Reply>, journal: &mut Journal) {
        if let Backend::Fleet(member) = self {
            let now = journal.instant();
            member.replicator.on_reply(reply, journal, now);
        }
    }

    /// A pod that is stopping stays in its fleet while it `has_more` to send.
    pub fn poll(&mut self, journal: &mut Journal, has_more: bool, now: Instant) {
        if let Backend::Fleet(member) = self {
            member.poll(journal, has_more, now);
        }
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.replicator()?.next_due()
    }

    pub fn begin_stop(&mut self, now: Instant) {
        if let Backend::Fleet(member) = self {
            member.begin_stop(now);
        }
    }

    pub fn has_stopped(&self) -> bool {
        self.replicator().is_none_or(Replicator::has_stopped)
    }

    /// Makes the last write.
    pub fn close(&self, journal: &mut Journal) {
        let written = match self.replicator() {
            None => journal.flush(),
            Some(replicator) => {
                if let backlog @ 1.. = replicator.backlog(journal.outbox()) {
                    tracing::warn!(
                        backlog,
                        "reports stay queued in the data folder until the next start"
                    );
                }
                journal.last_checkpoint()
            }
        };
        if let Err(error) = written {
            tracing::error!(%error, "the last decision counts could not be stored");
        }
    }

    pub fn stats(&self, journal: &Journal) -> Option<FleetStats> {
        let Backend::Fleet(member) = self else { return None };
        Some(member.stats(journal.outbox()))
    }

    pub fn status(&self, journal: &Journal) -> Option<FleetStatus> {
        let Backend::Fleet(member) = self else { return None };
        Some(member.status(journal.outbox()))
    }
}
