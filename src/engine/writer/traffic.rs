//! Takes in what decisions have counted, and publishes what has been learned.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Writer;
use crate::bandit::{CellKey, Generation, Notice};
use crate::engine::counters::{Collected, Row};
use crate::engine::inbox::Activity;
use crate::engine::live::{Directory, Live};
use crate::engine::stats::Written;
use crate::record::{Change, Count, Events, Field, Stream};

/// Beyond this, a unit that first comes while the disk is failing is not remembered.
const MOST_UNSETTLED_CLAIMS: usize = 100_000;

impl Writer {
    pub(in crate::engine) fn collect(&mut self) {
        let (mut events, mut claims) = (Events::default(), Vec::new());
        let mut stats = self.shared.stats.write();
        // Busy counters are posted again at once, so take only what is there now.
        let activity: Vec<Activity> = self.mail.activity.try_iter().collect();
        for activity in activity {
            match activity {
                Activity::Counted(live) => {
                    let collected = live.counters.collect();
                    count(&live, &collected, &mut events.counts, &mut stats);
                    self.collected.push((live, collected));
                }
                Activity::Claimed(claim) => {
                    if let Some(live) =
                        self.shared.directory.load().by_id.get(&claim.ticket.stream.experiment)
                    {
                        stats.decisions(live, live.position(claim.ticket.arm), 1);
                    }
                    events.counts.extend((!claim.counts).then(|| (claim.ticket.field(), 1)));
                    claims.push(claim);
                }
            }
        }
        drop(stats);
        if self.link.is_some() {
            events.claims = self.admit_claims(claims);
        } else {
            let room = MOST_UNSETTLED_CLAIMS - self.unsettled.len();
            self.unsettled.extend(claims.into_iter().take(room));
            self.settle_claims(false);
        }
        if !events.is_empty() {
            self.record(Change::Events(events));
        }
    }

    /// Makes the claims that a lone pod's desk could not; or `all`, after sled has lost its last writes.
    pub(super) fn settle_claims(&mut self, all: bool) {
        if self.unsettled.is_empty() || self.disk.failure.is_some() {
            return;
        }
        let (units, now, mut counts) = (self.disk.store.units(), self.now(), Vec::new());
        for claim in self.unsettled.iter_mut().filter(|claim| all || claim.counts) {
            if let Ok(winner) = units.claim(claim, now) {
                let is_trial = std::mem::take(&mut claim.counts) && winner == claim.ticket;
                counts.extend(is_trial.then(|| (claim.ticket.field(), 1)));
            }
        }
        if all || !counts.is_empty() {
            self.record(Change::Events(Events { counts, ..Events::default() }));
        }
    }

    /// Lets decisions see all that is in force.
    pub(in crate::engine) fn publish(&mut self) {
        self.shared.floor.store(self.state.seen.floor().0, Relaxed);
        let is_partial = self.state.member.as_ref().is_some_and(|member| member.lineage.is_none());
        if !self.state.catalog.redefined.is_empty()
            || self.shared.directory.load().is_partial != is_partial
        {
            self.publish_directory(is_partial);
        }
        let (directory, now) = (self.shared.directory.load(), self.now());
        for id in std::mem::take(&mut self.state.catalog.learned) {
            if let (Some(live), Some(active)) =
                (directory.by_id.get(&id), self.state.catalog.get_mut(id))
            {
                live.chooser.store(Arc::new(active.chooser(now)));
            }
        }
        for (live, collected) in self.collected.drain(..) {
            live.counters.published(&collected);
        }
    }

    fn publish_directory(&mut self, is_partial: bool) {
        let mut directory = Directory::clone(&self.shared.directory.load());
        directory.is_partial = is_partial;
        let now = self.now();
        for id in std::mem::take(&mut self.state.catalog.redefined) {
            let before = directory.by_id.remove(&id);
            if let Some(active) = self.state.catalog.get_mut(id) {
                let generation =
                    if is_partial { Generation::UNKNOWN } else { active.stream.generation };
                let stream = Stream { generation, ..active.stream };
                let chooser = active.chooser(now);
                let live = Live::new(
                    active.experiment.clone(),
                    stream,
                    active.serving,
                    chooser,
                    before.as_deref(),
                );
                self.shared.stats.write().follow(&live);
                directory.by_id.insert(id, Arc::new(live));
            } else if let Some(before) = before {
                self.shared.stats.write().traffic.remove(&before.experiment.name);
            }
        }
        self.shared.directory.store(Arc::new(directory));
    }
}

fn count(live: &Live, collected: &Collected, counts: &mut Vec<Count>, stats: &mut Written) {
    let field = |key| Field { stream: live.stream, key };
    for &(row, position, count) in &collected.decisions {
        let arm = live.experiment.arms()[position].id;
        let key = match row {
            Row::Slot(slot) => CellKey::decisions(arm, slot, collected.since),
            Row::Pinned => CellKey::Pinned { arm },
            Row::Proposed => continue,
        };
        counts.push((field(key), count));
        stats.decisions(live, Some(position), count);
    }
    for &(notice, count) in collected.notices.iter().filter(|(_, count)| *count > 0) {
        counts.push((field(CellKey::Notice(notice)), count));
        if notice == Notice::UnknownArm {
            stats.unknown_arms(live, count);
        }
    }
}
