//! Which unit a call is for. Two ids that have been linked name one unit, whose record is kept
//! under one of them, its *root*.

use std::sync::Arc;

use super::unit_queue::Held;
use crate::bandit::{Assignment, ExperimentId, Time};
use crate::engine::shared::Shared;
use crate::record::{Alias, Link, Secrets, Settled, UnitKey};

/// A call's `unit_id` and `previous_unit_id`. An empty one is none.
#[derive(Debug, Clone, Copy, Default)]
pub struct Unit<'a> {
    pub id: &'a str,
    pub previous: &'a str,
}

/// A call's unit, as far as this pod knows.
pub struct Identity {
    /// What the map is asked for: the id or, under a pin, a key of its own.
    pub key: UnitKey,
    /// Where its record is taken to be.
    pub root: UnitKey,
    /// That of the root.
    pub assignment: Assignment,
    /// A link that the map has yet to hear of.
    pub link: Option<Arc<Link>>,
    /// Whether the pod can tell by itself that the call's link is ignored.
    pub is_link_ignored: bool,
    id: (UnitKey, Assignment),
}

impl Identity {
    /// Also returns what the cache has for it. `pin` is the scope of the pin that the call meets.
    pub fn new(
        shared: &Shared,
        experiment: ExperimentId,
        unit: Unit,
        pin: Option<u64>,
        lapsed: Time,
    ) -> (Identity, Option<Held>) {
        let Shared { secrets, units, .. } = shared;
        let named = |id| (secrets.unit_key(experiment, 0, id), Assignment::new(experiment, id));
        let id = named(unit.id);
        let key = pin.map_or(id.0, |scope| secrets.unit_key(experiment, scope, unit.id));
        let (link, assignment) = (None, id.1);
        let mut identity =
            Identity { key, root: key, assignment, link, is_link_ignored: false, id };
        let alias = units.aliases.get(&id.0);
        identity.follow(alias.filter(|_| pin.is_none()), secrets);
        let mut cached = units.cache.get(&identity.root);
        if unit.previous.is_empty() || unit.previous == unit.id {
            return (identity, cached);
        }

        let previous = named(unit.previous);
        let linked = units.aliases.get(&previous.0);
        if linked.is_some() || alias.is_some_and(|alias| alias.is_previous) {
            identity.is_link_ignored = !linked.is_some_and(|alias| alias.leads_to(id.0));
            return (identity, cached);
        }
        let sealed = |(key, it): (UnitKey, Assignment)| (key, secrets.seal(key, it.to_bytes()));
        let link = Link { account: sealed(id), previous: sealed(previous), lapsed };
        identity.link = Some(Arc::new(link));
        if pin.is_none() && cached.is_none_or(|held| held.record.token.issued <= lapsed) {
            (identity.root, identity.assignment) = previous;
            cached = units.cache.get(&identity.root);
        }
        (identity, cached)
    }

    /// Takes in the map's answer.
    pub fn learn(&mut self, settled: &Settled, secrets: &Secrets) {
        self.follow(settled.entry.alias, secrets);
        self.link = None;
    }

    pub fn is_pinned(&self) -> bool {
        self.key != self.id.0
    }

    /// The previous id of a link that is yet to be made.
    pub fn previous(&self) -> Option<UnitKey> {
        self.link.as_ref().map(|link| link.previous.0)
    }

    /// Whether the root is the unit's only if that link is made.
    pub fn is_guess(&self) -> bool {
        self.previous() == Some(self.root)
    }

    /// Where the cache keeps what this call is served.
    pub fn cache_key(&self) -> UnitKey {
        if self.is_guess() { self.key } else { self.root }
    }

    /// The unit that its decision's id names.
    pub fn owner(&self) -> UnitKey {
        if self.is_pinned() { self.id.0 } else { self.root }
    }

    fn follow(&mut self, alias: Option<Alias>, secrets: &Secrets) {
        let of_root = |it: Alias| (it.root, Assignment::from_bytes(secrets.seal(it.root, it.seed)));
        (self.root, self.assignment) = alias.map_or((self.key, self.id.1), of_root);
    }
}
