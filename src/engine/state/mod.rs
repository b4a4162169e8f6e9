//! All that a pod knows. It moves only by [`Change`]s, so the journal can replay it.

mod catalog;
mod member;
mod plans;
mod seen;

use anyhow::Context;

use crate::bandit::ExperimentId;
use crate::bandit::{Invalid, Time};
use crate::record::{self, Base, Change, Cursor, Emergency, Events, Keyring, Page};
use crate::store::Contents;
pub use catalog::Catalog;
pub use member::Member;
use seen::Seen;

#[derive(Default)]
pub struct State {
    pub catalog: Catalog,
    pub seen: Seen,
    pub keyring: Keyring,
    /// `None` for a lone pod.
    pub member: Option<Member>,
}

type Checkpoint = (Base<'static>, Vec<(ExperimentId, Emergency)>, Seen, Keyring, Option<Member>);

impl State {
    /// Starts from `catalog`, which holds only what the experiments file defines.
    pub fn replay(catalog: Catalog, contents: Contents, now: Time) -> anyhow::Result<State> {
        let mut state = State { catalog, ..State::default() };
        if let Some(bytes) = contents.checkpoint {
            let (base, emergencies, seen, keyring, member): Checkpoint = record::decode(&bytes)?;
            (state.seen, state.keyring, state.member) = (seen, keyring, member);
            state.catalog.revise(base, now);
            state.catalog.set_emergencies(emergencies, now);
        }
        for bytes in contents.changes {
            for (time, change) in record::decode_all::<(Time, Change)>(&bytes)? {
                state.apply(change, time).context("a change cannot be replayed")?;
            }
        }
        Ok(state)
    }

    pub fn checkpoint(&self) -> Vec<u8> {
        let State { catalog, seen, keyring, member } = self;
        record::encode(&(catalog.base(), catalog.emergencies(), seen, keyring, member))
    }

    /// Fails only on a page that cannot be read, and then changes nothing.
    pub fn apply(&mut self, change: Change, now: Time) -> Result<(), Invalid> {
        match (change, &mut self.member) {
            (Change::Events(events), _) => self.take_events(events, now),
            (Change::Edit(base), _) => self.catalog.revise(base, now),
            (Change::Tidy, member) => {
                self.seen.prune(now);
                self.catalog.tidy(now);
                member.iter_mut().for_each(|member| member.tidy(now));
            }
            (Change::Keyring(keyring), _) => self.keyring = keyring,
            (Change::Emergencies(edits), _) => self.catalog.set_emergencies(edits, now),
            (Change::Seal, Some(member)) => member.seal(),
            (Change::Sent { parcel, page }, Some(member)) => {
                member.sent(parcel, page);
                self.retire(now);
            }
            (Change::Page(page), Some(member)) => {
                member.has_read(page.cursor, self.catalog.turn_to(&page, now)?);
                self.retire(now);
            }
            (Change::Defer(reports), Some(member)) => member.deferred.extend(reports),
            (Change::Undefer(count), Some(member)) => {
                drop(member.deferred.drain(..count.min(member.deferred.len())))
            }
            (_, None) => {}
        }
        Ok(())
    }

    /// Replaces the pod's copy with the fleet's, plus the pod's own events that the fleet lacks.
    pub fn reload(
        &mut self,
        base: Base,
        cursor: Cursor,
        pages: &[Page],
        now: Time,
    ) -> Result<(), Invalid> {
        let Some(member) = &mut self.member else { return Ok(()) };
        let mut catalog = self.catalog.emptied(now);
        catalog.revise(base, now);
        let read = pages.iter().map(|page| Ok((page.cursor, catalog.turn_to(page, now)?)));
        let read: Vec<_> = read.collect::<Result<_, Invalid>>()?;
        (member.cursor, member.receipts) = (cursor, Default::default());
        read.into_iter().for_each(|(cursor, receipts)| member.has_read(cursor, receipts));
        while member.retire(now).is_some() {}
        member.assumed().for_each(|addend| catalog.add(&addend, now));
        self.catalog = catalog;
        Ok(())
    }

    /// The fleet's totals as of the cursor: the pod's copy without what it has only assumed.
    pub fn fleet_base(&mut self, now: Time) -> Vec<u8> {
        let assumed = || self.member.iter().flat_map(Member::assumed);
        assumed().for_each(|addend| self.catalog.subtract(&addend, now));
        let base = record::encode(&self.catalog.base());
        assumed().for_each(|addend| self.catalog.add(&addend, now));
        base
    }

    fn take_events(&mut self, mut events: Events, now: Time) {
        for report in &mut events.reports {
            report.earlier = self.seen.insert(report);
        }
        events.addends().for_each(|addend| self.catalog.add(&addend, now));
        if let Some(member) = &mut self.member {
            member.queue(events, now);
        }
    }

    /// A pod learns from its own events at once. When they come back in a page, with duplicates
    /// weeded out, it takes back what it had assumed.
    fn retire(&mut self, now: Time) {
        while let Some(parcel) = self.member.as_mut().and_then(|member| member.retire(now)) {
            parcel.events.addends().for_each(|addend| self.catalog.subtract(&addend, now));
        }
    }
}
