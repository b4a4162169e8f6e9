//! Sends the pod's events to Valkey, and reads the fleet's log.

use std::time::{Duration, Instant};

use anyhow::Context;
use foldhash::HashMap;

use super::{Link, Writer};
use crate::bandit::ExperimentId;
use crate::engine::state::Member;
use crate::engine::{Error, FleetStats, Outcome};
use crate::fleet::{self, Judged, Mode, PodStatus, Synced};
use crate::record::{Base, Change, Claim, Serial};

const SYNC_EVERY: Duration = Duration::from_millis(200);
/// While neither this pod nor any other has news.
const IDLE_SYNC_EVERY: Duration = Duration::from_millis(500);
const REDIAL_EVERY: Duration = Duration::from_millis(100);
const HEARTBEAT_EVERY: Duration = Duration::from_secs(4);
/// Sent events are kept this long, in case a failover or a restart loses them.
const KEEP_SENT: Duration = Duration::from_secs(600);
/// Reports and claims that may wait on disk for Valkey.
const MOST_BACKLOG: usize = 500_000;
/// A long backlog is sent a few calls at a time, between groups of new reports.
const CALLS_AT_ONCE: usize = 8;

pub type Identity = (ExperimentId, Serial, u64);
/// The reports that Valkey did not count, and why.
type Overruled = HashMap<Identity, Outcome>;

impl Writer {
    pub(super) fn fleet(&mut self) -> anyhow::Result<(&mut Link, &mut Member)> {
        self.link.as_mut().zip(self.state.member.as_mut()).context("not in a fleet")
    }

    /// Does work that needs Valkey, and notes whether an outage has begun or ended.
    pub(super) fn attempt<T>(
        &mut self,
        work: impl FnOnce(&mut Writer) -> anyhow::Result<T>,
    ) -> Option<T> {
        let result = work(self);
        let link = self.link.as_mut()?;
        match &result {
            Ok(_) => link.succeed(),
            Err(error) => link.fail(error),
        }
        self.shared.units.set_reachable(result.is_ok());
        result.ok()
    }

    /// As [`Writer::attempt`], but during an outage it gives up at once.
    pub(super) fn online<T>(
        &mut self,
        work: impl FnOnce(&mut Writer) -> anyhow::Result<T>,
    ) -> Option<T> {
        self.link.as_ref()?.outage.is_none().then(|| self.attempt(work))?
    }

    pub(super) fn tend_fleet(&mut self) {
        let Some(link) = &mut self.link else { return };
        let mut is_idle = false;
        if link.outage.is_none() {
            is_idle = self.attempt(Writer::poll) == Some(false);
        } else if let Some(dialled) = link.redial() {
            self.attempt(|writer| dialled.and_then(|()| writer.join()));
        }
        self.resolve_deferred();
        let Some((link, member)) = self.link.as_mut().zip(self.state.member.as_ref()) else {
            return;
        };
        let (connected, now) = (link.outage.is_none(), Instant::now());
        let is_behind = (member.has_unsealed() || member.unsent().next().is_some())
            && self.disk.failure.is_none();
        let pause = if !connected {
            REDIAL_EVERY
        } else if is_behind {
            Duration::ZERO
        } else if is_idle {
            IDLE_SYNC_EVERY
        } else {
            SYNC_EVERY
        };
        link.sync_at = now + pause;
        let stats = FleetStats {
            connected,
            backlog: member.backlog() as u64,
            dropped: link.dropped,
            ..Default::default()
        };
        self.shared.stats.write().fleet = Some((stats, link.synced));
        if connected && (link.heartbeat_at <= now || !link.lost_edits.is_empty()) {
            self.settle_edits();
            self.online(Writer::heartbeat);
        }
    }

    /// Fetches all that the fleet knows. A lone pod is always caught up.
    pub(super) fn catch_up(&mut self) -> Result<(), Error> {
        self.online(|writer| writer.sync(Mode::Fresh));
        match self.link.as_ref().and_then(|link| link.outage.as_ref()) {
            Some(cause) => Err(Error::Unavailable(format!("Valkey cannot be used ({cause})"))),
            None => Ok(()),
        }
    }

    /// `None` if some reports are still only on this pod's disk.
    pub(super) fn share_reports(&mut self) -> Option<Overruled> {
        let overruled = self.online(|writer| writer.sync(Mode::Usual))?;
        self.state.member.as_ref()?.has_sent_reports().then_some(overruled)
    }

    /// False if another edit got in first.
    pub(super) fn share_edit(&mut self, edit: &Base) -> Result<bool, Error> {
        let made = self.online(|writer| {
            let (link, member) = writer.fleet()?;
            link.valkey()?.edit(place(member)?, edit)
        });
        self.catch_up().ok();
        let unsure = "Valkey did not answer; once it is back, check whether the change was made";
        made.ok_or_else(|| Error::Unavailable(unsure.into()))
    }

    pub(super) fn pods(&mut self) -> Vec<PodStatus> {
        let pods = self.online(|writer| {
            writer.heartbeat()?;
            let (link, member) = writer.fleet()?;
            link.valkey()?.pods(member.pod)
        });
        pods.unwrap_or_default()
    }

    pub(super) fn check_outbox(&self) -> Result<(), Error> {
        if self.state.member.as_ref().is_some_and(|member| member.backlog() >= MOST_BACKLOG) {
            let cause = format!("{MOST_BACKLOG} reports are queued for Valkey, which is the limit");
            return Err(Error::Unavailable(cause));
        }
        Ok(())
    }

    /// Claims get half of the outbox, so that they never crowd out reports.
    pub(super) fn admit_claims(&mut self, mut claims: Vec<Claim>) -> Vec<Claim> {
        if let Ok((link, member)) = self.fleet()
            && !claims.is_empty()
        {
            let room = (MOST_BACKLOG / 2).saturating_sub(member.backlog());
            link.dropped += claims.len().saturating_sub(room) as u64;
            claims.truncate(room);
        }
        claims
    }

    pub(super) fn can_seal(&self) -> bool {
        self.link.as_ref().is_some_and(|link| link.outage.is_none())
            && self.state.member.as_ref().is_some_and(|member| member.unsent().next().is_none())
    }

    /// True if there was anything to send or to fetch.
    fn poll(&mut self) -> anyhow::Result<bool> {
        let (link, member) = self.fleet()?;
        let has_news = !(member.is_settled() && link.valkey()?.is_quiet(place(member)?)?);
        if has_news {
            self.sync(Mode::Usual)?;
        }
        Ok(has_news)
    }

    pub(super) fn sync(&mut self, mode: Mode) -> anyhow::Result<Overruled> {
        let mut overruled = Overruled::default();
        for _ in 0..CALLS_AT_ONCE {
            let member = self.fleet()?.1;
            if member.has_unsealed() && member.unsent().next().is_none() {
                // A parcel is on disk before it is sent, or a restart would send its events as new.
                self.commit(vec![Change::Seal]).ok();
            }
            let can_seal = self.disk.failure.is_none();
            let (link, member) = self.fleet()?;
            let parcels = fleet::one_call(member.unsent());
            let sent = link.sent;
            match link.valkey()?.sync(place(member)?, sent, &parcels, mode)? {
                Synced::OutOfStep(sent) => self.reconcile(sent, false)?,
                Synced::Lost => self.reload()?,
                Synced::Done { sent, judged, pages, is_whole, compact } => {
                    let reports = parcels.iter().flat_map(|parcel| &parcel.events.reports);
                    for (report, judged) in
                        reports.zip(judged).filter(|(_, judged)| *judged != Judged::New)
                    {
                        let too_old = judged == Judged::TooOld;
                        link.dropped += u64::from(too_old);
                        overruled.insert(
                            report.identity(),
                            if too_old { Outcome::Expired } else { Outcome::Duplicate },
                        );
                    }
                    if !parcels.is_empty() {
                        link.sent = sent.parcel;
                        self.record(Change::Sent { parcel: sent.parcel, page: sent.page });
                    }
                    pages.into_iter().try_for_each(|page| self.try_record(Change::Page(page)))?;
                    if compact {
                        self.compact()?;
                    }
                    let member = self.fleet()?.1;
                    if is_whole
                        && member.unsent().next().is_none()
                        && !(can_seal && member.has_unsealed())
                    {
                        break;
                    }
                }
            }
        }
        Ok(overruled)
    }

    /// Stores the totals so far, so that Valkey can drop the pages that led to them.
    fn compact(&mut self) -> anyhow::Result<()> {
        let base = self.state.fleet_base(self.now());
        let (link, member) = self.fleet()?;
        link.valkey()?.compact(place(member)?, &base)
    }

    fn heartbeat(&mut self) -> anyhow::Result<()> {
        // Only what a sync has just found safe in Valkey may be forgotten.
        self.poll()?;
        let now = self.now();
        let (link, member) = self.fleet()?;
        member.forget(now - KEEP_SENT);
        let name = link.pod_name.clone();
        let more_to_free = link.valkey()?.heartbeat(place(member)?, &name, member.backlog())?;
        link.heartbeat_at =
            Instant::now() + if more_to_free { Duration::ZERO } else { HEARTBEAT_EVERY };
        Ok(())
    }
}

pub(super) fn place(member: &Member) -> anyhow::Result<fleet::Place> {
    let lineage = member.lineage.context("this pod has not joined its fleet")?;
    Ok(fleet::Place { pod: member.pod, lineage, cursor: member.cursor })
}
