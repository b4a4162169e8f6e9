//! Takes in what decisions have counted.

use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use super::backend::Backend;
use super::journal::Journal;
use super::queued_links::QueuedLinks;
use crate::bandit::CellKey;
use crate::engine::inbox::Activity;
use crate::engine::serving::counters::{Collected, Row};
use crate::engine::serving::live::Live;
use crate::engine::shared::Shared;
use crate::engine::stats::Written;
use crate::event_log::{Decided, Event};
use crate::record::{Address, Change, Claim, Count, DecisionToken, Events};

/// Under traffic, decision counts reach the policy this often.
const COLLECT_EVERY: Duration = Duration::from_millis(10);

pub struct Collector {
    activity: Receiver<Activity>,
    due: Option<Instant>,
    is_hurried: bool,
    /// Counts that are in the evidence but not yet published.
    collected: Vec<(Arc<Live>, Collected)>,
    links: QueuedLinks,
}

impl Collector {
    pub fn new(activity: Receiver<Activity>) -> Collector {
        let (collected, links) = (Vec::new(), QueuedLinks::default());
        Collector { activity, due: None, is_hurried: false, collected, links }
    }

    pub fn collect_soon(&mut self, now: Instant) {
        self.due = Some(now + COLLECT_EVERY);
    }

    /// Has the next poll collect, since what follows it must know of all decisions so far.
    pub fn hurry(&mut self) {
        self.is_hurried = true;
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.due
    }

    pub fn poll(
        &mut self,
        shared: &Shared,
        journal: &mut Journal,
        backend: &mut Backend,
        now: Instant,
    ) {
        let is_due = self.due.take_if(|due| *due <= now).is_some();
        if is_due {
            shared.inbox.rearm();
        }
        if std::mem::take(&mut self.is_hurried) || is_due {
            let (mut events, unsettled) = self.collect(shared);
            events.claims = backend.admit_claims(events.claims, unsettled, journal);
            log_decisions(&events.claims, shared);
            self.links.note(&events.claims, now);
            if !events.is_empty() {
                journal.record(Change::Events(events));
            }
        }
        if let Some(replicator) = backend.replicator() {
            self.links.poll(shared, replicator);
        }
    }

    /// The published choosers now hold what was collected, so it no longer counts as waiting.
    pub fn on_published(&mut self) {
        for (live, collected) in self.collected.drain(..) {
            live.counters.published(&collected);
        }
    }

    /// Returns the events, and apart from them the claims that are not yet settled.
    fn collect(&mut self, shared: &Shared) -> (Events, Vec<Claim>) {
        let (mut events, mut unsettled) = (Events::default(), Vec::new());
        // Busy counters are posted again at once, so take only what is there now.
        let activity: Vec<Activity> = self.activity.try_iter().collect();
        let (directory, mut stats) = (shared.directory.load(), shared.stats.write());
        for activity in activity {
            let (claim, claims) = match activity {
                Activity::Counted(live) => {
                    let collected = live.counters.collect();
                    count(&live, &collected, &mut events.counts, &mut stats);
                    self.collected.push((live, collected));
                    continue;
                }
                Activity::Settled(claim) => (claim, &mut events.claims),
                Activity::Unsettled(claim) => (claim, &mut unsettled),
            };
            let token = &claim.record.token;
            if let Some(live) = directory.by_id.get(&token.evidence.experiment)
                && claim.counts
                && !token.counts_when_seen
            {
                stats.decisions(live, live.position(token.arm), 1);
            }
            claims.push(claim);
        }
        (events, unsettled)
    }
}

/// A unit's decision is one once its claim has won, or must wait for Valkey to say so.
fn log_decisions(claims: &[Claim], shared: &Shared) {
    let Some(log) = &shared.event_log else { return };
    let directory = shared.directory.load();
    for claim in claims.iter().filter(|claim| claim.counts) {
        let token = DecisionToken { owner: Some(claim.root), ..claim.record.token };
        if let Some(live) = directory.by_id.get(&token.evidence.experiment) {
            let decided = Decided::new(&live.experiment, token, live.position(token.arm));
            log.send(Event::Won(Decided { is_queued: !claim.is_settled, ..decided }));
        }
    }
}

fn count(live: &Live, collected: &Collected, counts: &mut Vec<Count>, stats: &mut Written) {
    let address = |key| Address { evidence: live.evidence, key };
    for &(row, position, count) in &collected.decisions {
        let arm = live.experiment.arms()[position].id;
        let key = match row {
            Row::Slot(slot) => CellKey::decisions(arm, slot, collected.since),
            Row::Pinned => CellKey::Pinned { arm },
            Row::Proposed => continue,
        };
        counts.push((address(key), count));
        stats.decisions(live, Some(position), count);
    }
    counts.extend(collected.strata.iter().map(|&(key, count)| (address(key), count)));
    let contexts = collected.contexts.iter();
    counts.extend(contexts.map(|&(key, count)| (address(CellKey::Context(key)), count)));
    for &(notice, count) in collected.notices.iter().filter(|(_, count)| *count > 0) {
        counts.push((address(CellKey::Notice(notice)), count));
        stats.notice(live, notice, count);
    }
}
