//! Joins the fleet, leaves it, and mends what Valkey has lost.

use std::time::Instant;

use anyhow::{bail, ensure};

use super::Writer;
use super::sync::place;
use crate::bandit::Time;
use crate::fleet::{self, Joining, LONGEST_OUTAGE, Mode, Place, Sent, Synced};
use crate::record::Change;

#[derive(Debug, thiserror::Error)]
#[error(
    "none of the secrets in --secret-file is one that this fleet uses; give this pod the fleet's file"
)]
struct WrongSecret;

impl Writer {
    /// A pod starts without Valkey if it must, but not with the wrong secret.
    pub(super) fn join_at_start(&mut self) -> anyhow::Result<()> {
        let Some(link) = &mut self.link else { return Ok(()) };
        match link.dial_now().and_then(|()| self.join()) {
            Err(error) if error.is::<WrongSecret>() => return Err(error),
            joined => self.attempt(|_| joined),
        };
        self.tend_fleet();
        Ok(())
    }

    /// Runs on each new connection.
    pub(super) fn join(&mut self) -> anyhow::Result<()> {
        self.check_secret()?;
        let now = self.now();
        let (link, member) = self.fleet()?;
        // Valkey has forgotten a pod that was away so long, and would take its old parcels as new.
        member.forget(now - LONGEST_OUTAGE / 2);
        let (lineage, mut sent, restored) = match link
            .valkey()?
            .join(member.pod, place(member).ok())?
        {
            Joining::Joined { lineage, sent, restored } => (lineage, sent, restored),
            Joining::Restore => return self.restore(),
            Joining::Wait => {
                bail!("it came back empty, and the pods are choosing a copy to restore")
            }
            Joining::Foreign => bail!(
                "it holds another fleet than the one in this pod's data folder; `banditctl export` \
                 what you need, then start the pod with an empty --data-dir"
            ),
        };
        let is_new = member.lineage != Some(lineage);
        if is_new && member.lineage.is_some_and(|before| before.founded == lineage.founded) {
            let place = Place { lineage, ..place(member)? };
            self.record(Change::Sent { parcel: restored.parcel, page: restored.page });
            sent = self.mark(place, sent, restored.page)?;
        }
        let before = self.fleet()?.1.lineage.replace(lineage);
        if let Err(error) = self.reconcile(sent, is_new) {
            self.fleet()?.1.lineage = before;
            return Err(error);
        }
        if before.is_some_and(|before| before.founded != lineage.founded) {
            // This pod founded a fleet on the empty server. It adds to the real one, but changes nothing there.
            let known = self.state.catalog.revisions();
            self.link
                .iter_mut()
                .for_each(|link| link.lost_edits.retain(|lost| !known.contains_key(&lost.id)));
        }
        self.sync(Mode::Fresh)?;
        self.fleet()?.0.heartbeat_at = Instant::now();
        Ok(())
    }

    fn check_secret(&mut self) -> anyhow::Result<()> {
        let shared = self.shared.clone();
        let link = self.fleet()?.0;
        let keyring = link.valkey()?.keyring()?;
        ensure!(shared.secrets.adopt(&keyring), WrongSecret);
        // The pod that started last has the newest secret file.
        if keyring.is_empty() || !link.has_shared_keyring {
            link.valkey()?.set_keyring(&shared.secrets.keyring())?;
            link.has_shared_keyring = true;
        }
        self.store_keyring();
        Ok(())
    }

    /// Valkey came back empty, and this pod has the newest copy.
    fn restore(&mut self) -> anyhow::Result<()> {
        let base = self.state.fleet_base(self.now());
        let (link, member) = self.fleet()?;
        link.valkey()?.restore(place(member)?, &base, &member.receipts)?;
        tracing::warn!("Valkey came back empty, and has been restored from this pod's copy");
        self.join()
    }

    /// Tells a restored Valkey which rewards its totals hold, so that their retries do not count.
    fn mark(&mut self, place: Place, mut sent: Sent, restored: u64) -> anyhow::Result<Sent> {
        let (link, member) = self.fleet()?;
        loop {
            let inside =
                member.taken().filter(|p| p.number > sent.parcel && p.page <= Some(restored));
            let parcels = fleet::one_call(inside);
            if parcels.is_empty() {
                return Ok(sent);
            }
            sent = match link.valkey()?.sync(place, sent.parcel, &parcels, Mode::Mark)? {
                Synced::Done { sent, .. } | Synced::OutOfStep(sent) => sent,
                Synced::Lost => bail!("it has lost its data again"),
            };
        }
    }

    /// Agrees with Valkey on which parcels it has: more than we knew if a reply was lost, fewer
    /// after a failover.
    pub(super) fn reconcile(&mut self, sent: Sent, must_reload: bool) -> anyhow::Result<()> {
        let (link, member) = self.fleet()?;
        if sent.parcel > member.last_parcel() {
            tracing::warn!(
                "this data folder is a copy of another pod's, or older than it was; it now counts as a new pod"
            );
            (member.pod, link.sent) = (rand::random(), 0);
            member.forget(Time(u64::MAX));
            return self.reload();
        }
        let lost = member.taken().filter(|parcel| parcel.number > sent.parcel).count();
        let gone = link.sent.saturating_sub(sent.parcel + lost as u64);
        if gone > 0 && !must_reload {
            link.dropped += gone;
            tracing::error!(
                parcels = gone,
                "Valkey went back further than this pod can replay; those events are lost"
            );
        }
        link.sent = sent.parcel;
        self.record(Change::Sent { parcel: sent.parcel, page: sent.page });
        if lost > 0 {
            tracing::warn!(
                parcels = lost,
                "Valkey has lost events of this pod's; sending them again"
            );
        }
        if lost > 0 || must_reload { self.reload() } else { Ok(()) }
    }

    /// Starts over from what Valkey holds: the pod has fallen behind the log, or the log has forked.
    pub(super) fn reload(&mut self) -> anyhow::Result<()> {
        let now = self.now();
        let seen = self.state.catalog.revisions().clone();
        let (link, member) = self.fleet()?;
        let loaded = link.valkey()?.load(place(member)?)?;
        link.sent = loaded.sent.parcel;
        member.requeue_after(loaded.sent.parcel);
        self.record(Change::Sent { parcel: loaded.sent.parcel, page: loaded.sent.page });
        self.state.reload(loaded.base, loaded.cursor, &loaded.pages, now)?;
        // An older revision may be missing because its deletion has since been forgotten.
        let recent = seen.into_values().filter(|revision| revision.edited > now - LONGEST_OUTAGE);
        let lost: Vec<_> =
            recent.filter(|revision| self.state.catalog.is_behind(revision)).collect();
        self.fleet()?.0.lost_edits.extend(lost);
        self.checkpoint().ok();
        Ok(())
    }

    /// Sends what is left. A pod that leaves nothing behind takes its name off the list.
    pub(super) fn leave_fleet(&mut self) {
        if self.link.as_ref().is_some_and(|link| link.outage.is_some()) {
            self.attempt(|writer| writer.fleet()?.0.dial_now().and_then(|()| writer.join()));
        }
        self.online(|writer| {
            // The disk may not outlive the pod, so this goes on for as long as it gets anywhere.
            let mut before = usize::MAX;
            while writer.fleet()?.1.backlog() < before {
                before = writer.fleet()?.1.backlog();
                writer.resolve_deferred();
                writer.sync(Mode::Fresh)?;
            }
            // The checkpoint drops the sent parcels, which Valkey is about to forget it has.
            if writer.fleet()?.1.is_settled() && writer.checkpoint().is_ok() {
                let (link, member) = writer.fleet()?;
                link.valkey()?.leave(place(member)?)?;
            }
            Ok(())
        });
        if let Some(backlog) =
            self.state.member.as_ref().map(|member| member.backlog()).filter(|n| *n > 0)
        {
            tracing::warn!(backlog, "reports stay queued in the data folder until the next start");
        }
    }
}
