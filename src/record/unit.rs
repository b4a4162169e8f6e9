//! What is stored of a unit, and the claims that change it.
//!
//! `units/local.rs` and `fleet/lua/units.lua` apply the same rules to the same bytes.

use std::sync::Arc;

use bytes::{Buf, BufMut};

use super::address::Delta;
use super::check::{self, unreadable};
use super::token::{DecisionToken, UnitKey};
use super::wire;
use crate::bandit::{ArmId, Invalid, Tally, Time};

/// The first byte of a record. Format 1 stored a bare token, which starts with 1.
const PLAIN: u8 = 2;
const WITH_STAND_IN: u8 = 3;

/// A unit's decision, and what has become of it since.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct UnitRecord {
    /// It never changes. Its deadline is that of the first visit.
    pub token: DecisionToken,
    /// When the window of the last visit closes.
    pub closes: Time,
    /// Under `split`, the period that the decision was made in. Otherwise 0.
    pub period: u32,
    /// The arm that the unit is served since its own could not be.
    pub stand_in: Option<ArmId>,
}

/// A unit's [`Assignment`](crate::bandit::Assignment), encrypted: ids could be guessed from it.
pub type SealedSeed = [u8; 16];

/// Asks that two ids name one unit.
#[derive(Debug, Clone, PartialEq)]
pub struct Link {
    pub account: (UnitKey, SealedSeed),
    pub previous: (UnitKey, SealedSeed),
    /// A decision issued up to this time is as good as none.
    pub lapsed: Time,
}

/// What is stored for each of the two ids of a link.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Alias {
    pub is_previous: bool,
    /// The id under which the unit's record is kept. It may be this one.
    pub root: UnitKey,
    pub seed: SealedSeed,
    /// For a previous id, its account. For an account, the id that last gave way to the root.
    pub partner: UnitKey,
}

/// What the map holds for an id.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct UnitEntry {
    pub alias: Option<Alias>,
    /// That of its root, if it has an alias.
    pub record: Option<UnitRecord>,
}

/// A visit, which brings a decision in case the unit has none. The first decision wins, and later
/// visits only keep its window open.
#[derive(Debug, Clone, PartialEq)]
pub struct Claim {
    pub unit: UnitKey,
    pub record: UnitRecord,
    /// When the unit may be forgotten.
    pub keep_until: Time,
    /// A decision issued up to this time has lapsed, and gives way.
    pub replaces: Time,
    /// Whether it becomes a trial by winning, unless it counts only when seen. If not, it has been
    /// counted or needs no count.
    pub counts: bool,
    /// Whether the map has taken it already. It is sent again in case the map loses it.
    pub is_settled: bool,
    /// The id that the pod took for the unit's root, and drew the arm for.
    pub root: UnitKey,
    /// It is made first.
    pub link: Option<Arc<Link>>,
}

/// The map's answer to a claim.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Settled {
    pub entry: UnitEntry,
    /// The alias of the link's previous id.
    pub previous: Option<Alias>,
    pub has_changed: bool,
}

impl UnitRecord {
    pub fn new(token: DecisionToken) -> UnitRecord {
        UnitRecord { token, closes: token.deadline, period: 0, stand_in: None }
    }

    /// The arm that the unit is served.
    pub fn arm(&self) -> ArmId {
        self.stand_in.unwrap_or(self.token.arm)
    }

    pub fn is_of(&self, token: &DecisionToken) -> bool {
        self.token.serial == token.serial
    }

    /// With its expiry, the shortest has 64 bytes: the most that Valkey keeps in its compact form.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(128);
        bytes.put_u8(if self.stand_in.is_some() { WITH_STAND_IN } else { PLAIN });
        bytes.put_uint(self.closes.0, 6);
        bytes.put_uint(self.period.into(), 3);
        self.stand_in.into_iter().for_each(|arm| bytes.put_u64(arm.0));
        bytes.put_slice(&self.token.to_bytes());
        bytes
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<UnitRecord> {
        let [kind @ (PLAIN | WITH_STAND_IN), rest @ ..] = bytes else {
            return DecisionToken::from_bytes(bytes).map(UnitRecord::new);
        };
        let mut rest = rest;
        let (closes, period) = (rest.try_get_uint(6).ok()?, rest.try_get_uint(3).ok()? as u32);
        let stand_in = (*kind == WITH_STAND_IN).then(|| rest.try_get_u64().map(ArmId));
        let (stand_in, token) = (stand_in.transpose().ok()?, DecisionToken::from_bytes(rest)?);
        Some(UnitRecord { token, closes: Time(closes), period, stand_in })
    }
}

impl Link {
    /// Whether the map has passed it over, given the alias of its previous id afterwards.
    pub fn was_ignored(&self, previous: Option<Alias>) -> bool {
        !previous.is_some_and(|alias| alias.leads_to(self.account.0))
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let Link { account, previous, lapsed } = self;
        let lapsed = &lapsed.0.to_be_bytes()[2..];
        [&account.0.0[..], &account.1, &previous.0.0, &previous.1, lapsed].concat()
    }

    fn from_bytes(mut bytes: &[u8]) -> Option<Link> {
        let mut id = || Some((UnitKey(take(&mut bytes)?), take(&mut bytes)?));
        let (account, previous) = (id()?, id()?);
        Some(Link { account, previous, lapsed: Time(bytes.try_get_uint(6).ok()?) })
    }
}

impl Alias {
    /// Whether it is that of a previous id of `account`.
    pub fn leads_to(&self, account: UnitKey) -> bool {
        self.is_previous && self.partner == account
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        [&[u8::from(self.is_previous)][..], &self.root.0, &self.seed, &self.partner.0].concat()
    }

    pub fn from_bytes(mut bytes: &[u8]) -> Option<Alias> {
        Some(Alias {
            is_previous: take(&mut bytes)? == [1],
            root: UnitKey(take(&mut bytes)?),
            seed: take(&mut bytes)?,
            partner: UnitKey(take(&mut bytes)?),
        })
    }
}

impl UnitEntry {
    /// The key of its record, if this is the entry of `unit`.
    pub fn root(&self, unit: UnitKey) -> UnitKey {
        self.alias.map_or(unit, |alias| alias.root)
    }
}

impl Claim {
    /// A claim that adds no trial and makes no link.
    pub fn new(unit: UnitKey, record: UnitRecord, keep_until: Time, replaces: Time) -> Claim {
        let (counts, is_settled) = (false, false);
        Claim { unit, record, keep_until, replaces, counts, is_settled, root: unit, link: None }
    }

    pub fn beats(&self, held: &UnitRecord) -> bool {
        held.token.issued <= self.replaces || held.period < self.record.period
    }

    /// For the journal: the claim that leads straight to what this one has changed, if anything.
    pub fn as_settled(&self, Settled { entry, has_changed, .. }: &Settled) -> Option<Claim> {
        let record = entry.record.filter(|_| *has_changed)?;
        let lifetime = self.keep_until.since(self.record.token.issued);
        Some(Claim {
            record,
            keep_until: record.closes.max(record.token.issued + lifetime),
            replaces: self.replaces.min(Time(record.token.issued.0.saturating_sub(1))),
            counts: self.counts && record.is_of(&self.record.token),
            is_settled: true,
            root: entry.root(self.unit),
            ..self.clone()
        })
    }

    /// What it adds to the evidence by winning.
    pub fn deltas(&self) -> impl Iterator<Item = Delta> + use<> {
        let (counts, token) = (self.counts, self.record.token);
        let trial = (!token.counts_when_seen).then(|| token.addresses()).into_iter().flatten();
        let addresses = trial.chain(token.strata_addresses()).filter(move |_| counts);
        addresses.map(|address| (address, Tally::of_decisions(1)))
    }

    pub(super) fn to_wire(&self) -> wire::Claim {
        wire::Claim {
            unit: self.unit.0.into(),
            record: self.record.to_bytes(),
            keep_until: self.keep_until.0,
            replaces: self.replaces.0,
            counts: self.counts,
            is_settled: self.is_settled,
            root: (self.root != self.unit).then(|| self.root.0.into()),
            link: self.link.as_deref().map(Link::to_bytes),
        }
    }

    pub(super) fn from_wire(record: wire::Claim) -> Result<Claim, Invalid> {
        let malformed = || unreadable("a unit's claim is malformed");
        let link = record.link.map(|bytes| Link::from_bytes(&bytes).ok_or_else(malformed));
        Ok(Claim {
            unit: UnitKey(check::array(&record.unit)?),
            record: UnitRecord::from_bytes(&record.record).ok_or_else(malformed)?,
            keep_until: check::time(record.keep_until)?,
            replaces: check::time(record.replaces)?,
            counts: record.counts,
            is_settled: record.is_settled,
            root: UnitKey(check::array(record.root.as_ref().unwrap_or(&record.unit))?),
            link: link.transpose()?.map(Arc::new),
        })
    }
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}
