//! What a decision id says about its decision.

use std::time::Duration;

use bytes::{Buf, BufMut};

use super::address::{Address, EvidenceId, reward_to_wire};
use super::strata;
use crate::bandit::context::{AttributeId, Code, Context};
use crate::bandit::{ArmId, CellKey, Cohort, ExperimentId, MetricId, Strata, Time, limits};

/// The bits of the second byte.
const REWARD_KIND: u8 = 0b11;
const PINNED: u8 = 1 << 2;
pub(super) const PROVISIONAL: u8 = 1 << 3;
const COUNTS_WHEN_SEEN: u8 = 1 << 4;
const HOLDOUT: u8 = 1 << 5;
const HAS_STRATA: u8 = 1 << 6;
/// Only with `PROVISIONAL`. In any other id this bit says that the id names its unit.
const AWAITS_LINK: u8 = 1 << 7;

/// All that is needed to credit a decision, so that nothing is stored for it. A decision id is a
/// token with a signature.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct DecisionToken {
    pub evidence: EvidenceId,
    pub arm: ArmId,
    pub slot: u8,
    pub cohort: Cohort,
    pub strata: Strata,
    pub issued: Time,
    pub deadline: Time,
    pub serial: Serial,
    /// Another pod may have decided first for this unit, so `serial` holds the unit's key instead.
    pub provisional: bool,
    /// It is provisional, and came with a login that the map had yet to hear of.
    pub awaits_link: bool,
    /// It was not counted when it was made. Its first sighting or reward counts it.
    pub counts_when_seen: bool,
    pub context: Context,
    /// The unit that its id names. This is no part of its stored form.
    pub owner: Option<UnitKey>,
}

/// Tells one decision from all others of its experiment. Each half has 48 bits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Serial {
    /// Random for each start of a process.
    pub issuer: u64,
    /// Counts up from 0, so that "already counted" takes about a bit.
    pub number: u64,
}

/// Tells one decision from all others.
pub type DecisionId = (ExperimentId, Serial);

/// A keyed hash of a unit's id within one experiment. The id itself is never stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct UnitKey(pub [u8; 12]);

/// What else the map of units holds for a unit. These numbers are hashed into stored keys.
#[derive(Debug, Clone, Copy)]
pub enum KeyKind {
    Event = 1,
    Refund = 2,
    LastOrder = 3,
}

impl Serial {
    /// After so many numbers a process goes on as the next issuer, so that three bytes hold one.
    pub const PER_ISSUER: u64 = 1 << 24;

    /// The serial of a process's decision number `count`.
    pub fn nth(issuer: u64, count: u64) -> Serial {
        let issuer = (issuer + count / Self::PER_ISSUER) % (1 << 48);
        Serial { issuer, number: count % Self::PER_ISSUER }
    }

    pub fn new_issuer() -> u64 {
        rand::random::<u64>() >> 16
    }

    pub fn to_bytes(self) -> [u8; 12] {
        let mut bytes = [0; 12];
        let mut out = &mut bytes[..];
        out.put_uint(self.issuer, 6);
        out.put_uint(self.number, 6);
        bytes
    }

    fn from_bytes(mut bytes: &[u8]) -> Serial {
        Serial { issuer: bytes.get_uint(6), number: bytes.get_uint(6) }
    }
}

impl UnitKey {
    pub fn from_hash(hash: blake3::Hash) -> UnitKey {
        UnitKey(std::array::from_fn(|i| hash.as_bytes()[i]))
    }

    pub fn derive(self, kind: KeyKind, number: u64) -> UnitKey {
        let bytes = [&self.0[..], &[kind as u8], &number.to_le_bytes()].concat();
        UnitKey::from_hash(blake3::hash(&bytes))
    }

    /// The key under which a report by a provisional id remembers the decision that it went to.
    /// Such keys are stored, so the hashed bytes must stay as they are.
    pub fn of_provisional(token: &DecisionToken, event: u64) -> UnitKey {
        let DecisionToken { evidence, arm, slot, issued, deadline, serial, .. } = *token;
        let evidence =
            (evidence.experiment.0, evidence.generation.0, reward_to_wire(evidence.reward) as u8);
        let decision = (arm.0, slot, token.cohort == Cohort::Pinned, issued.0, deadline.0);
        let fields = (evidence, decision, serial.issuer, serial.number, token.provisional, event);
        UnitKey::from_hash(blake3::hash(&postcard::to_stdvec(&fields).expect("plain numbers")))
    }
}

impl DecisionToken {
    pub(super) const VERSION: u8 = 1;
    /// The header, which every token has. Its context follows, and a later release may write more.
    pub const BYTES: usize = 48;

    pub fn id(&self) -> DecisionId {
        (self.evidence.experiment, self.serial)
    }

    /// Where in the evidence this decision is counted.
    pub fn address(&self) -> Address {
        let key = match self.cohort {
            Cohort::Policy | Cohort::Holdout => {
                CellKey::decisions(self.arm, self.slot, self.issued)
            }
            Cohort::Pinned => CellKey::Pinned { arm: self.arm },
        };
        Address { evidence: self.evidence, key }
    }

    /// Where else it is counted, by its context. Its reward is added there too.
    pub fn value_keys(&self) -> impl Iterator<Item = CellKey> + use<> {
        let context = if self.cohort == Cohort::Pinned { Context::NONE } else { self.context };
        context.value_keys(self.arm, self.slot, self.issued).map(CellKey::Context)
    }

    /// Every place where the decision itself is counted.
    pub fn addresses(&self) -> impl Iterator<Item = Address> + use<> {
        let Address { evidence, key } = self.address();
        let pairs = self.context.pair_keys(self.serial.number).into_iter().map(CellKey::Context);
        let keys = [key].into_iter().chain(self.value_keys()).chain(pairs);
        keys.map(move |key| Address { evidence, key })
    }

    /// Every place where its reward is added, or else its value of a `metric`.
    pub fn reward_keys(&self, metric: Option<MetricId>) -> impl Iterator<Item = CellKey> + use<> {
        let key = self.address().key;
        let keys = match metric {
            None => [Some(key), self.strata.cohort_key(self.cohort, self.issued)],
            Some(id) => [id.key(key), self.strata.compared_key(self.arm, metric)],
        };
        keys.into_iter().flatten().chain(self.value_keys().take_while(move |_| metric.is_none()))
    }

    /// Where the holdout and the guardrails count it, as soon as it is chosen.
    pub fn strata_addresses(&self) -> impl Iterator<Item = Address> + use<> {
        let (evidence, keys) =
            (self.evidence, self.strata.decision_keys(self.cohort, self.arm, self.issued));
        keys.map(move |key| Address { evidence, key })
    }

    /// A token whose report goes to whichever decision the unit ends up with.
    pub fn provisional_for(self, unit: UnitKey) -> DecisionToken {
        DecisionToken { serial: Serial::from_bytes(&unit.0), provisional: true, ..self }
    }

    /// The unit that a provisional token stands for.
    pub fn unit(&self) -> Option<UnitKey> {
        self.provisional.then(|| UnitKey(self.serial.to_bytes()))
    }

    /// Its stored form.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = self.header().to_vec();
        put_context(self.context.iter(), &mut bytes);
        bytes
    }

    pub(super) fn header(&self) -> [u8; Self::BYTES] {
        let has_strata = self.strata != Strata::default();
        let flags = reward_to_wire(self.evidence.reward) as u8
            | if self.cohort == Cohort::Pinned { PINNED } else { 0 }
            | if self.cohort == Cohort::Holdout { HOLDOUT } else { 0 }
            | if has_strata { HAS_STRATA } else { 0 }
            | if self.provisional { PROVISIONAL } else { 0 }
            | if self.awaits_link { AWAITS_LINK } else { 0 }
            | if self.counts_when_seen { COUNTS_WHEN_SEEN } else { 0 };
        let mut bytes = [0; Self::BYTES];
        let mut out = &mut bytes[..];
        out.put_slice(&[Self::VERSION, flags, self.slot]);
        out.put_uint(self.issued.0, 6);
        let window = self.deadline.since(self.issued);
        out.put_uint(
            if has_strata { strata::pack(window, self.strata) } else { window.as_millis() as u64 },
            5,
        );
        out.put_u64(self.evidence.experiment.0);
        out.put_uint(self.evidence.generation.0, 6);
        out.put_u64(self.arm.0);
        out.put_slice(&self.serial.to_bytes());
        bytes
    }

    /// Passes over the bytes that a later release has added at the end. `None` if the token has
    /// another version or an unknown flag, since those change what the rest means.
    pub fn from_bytes(bytes: &[u8]) -> Option<DecisionToken> {
        let (&[Self::VERSION, flags, slot], mut rest) =
            bytes.get(..Self::BYTES)?.split_first_chunk()?
        else {
            return None;
        };
        if flags & (AWAITS_LINK | PROVISIONAL) == AWAITS_LINK || usize::from(slot) >= limits::SLOTS
        {
            return None;
        }
        let (issued, window) = (rest.get_uint(6), rest.get_uint(5));
        let (window, strata) = match flags & HAS_STRATA {
            0 => (Duration::from_millis(window), Strata::default()),
            _ => strata::unpack(window),
        };
        let (experiment, generation) = (rest.get_u64(), rest.get_uint(6));
        let reward = (flags & REWARD_KIND).into();
        Some(DecisionToken {
            evidence: EvidenceId::from_wire(experiment, generation, reward).ok()?,
            arm: ArmId(rest.get_u64()),
            slot,
            cohort: match flags & (PINNED | HOLDOUT) {
                0 => Cohort::Policy,
                HOLDOUT => Cohort::Holdout,
                _ => Cohort::Pinned,
            },
            strata,
            issued: Time(issued),
            deadline: Time(issued) + window,
            serial: Serial::from_bytes(rest),
            provisional: flags & PROVISIONAL != 0,
            awaits_link: flags & AWAITS_LINK != 0,
            counts_when_seen: flags & COUNTS_WHEN_SEEN != 0,
            owner: None,
            context: get_context(&bytes[Self::BYTES..])?,
        })
    }
}

/// Writes how many values there are, and then each; or nothing if there are none.
pub(super) fn put_context(
    values: impl Iterator<Item = (AttributeId, Code)> + Clone,
    out: &mut Vec<u8>,
) {
    out.extend(Some(values.clone().count() as u8).filter(|count| *count > 0));
    for (attribute, code) in values {
        out.put_u16(attribute.0);
        out.put_uint(code.0.into(), 3);
    }
}

fn get_context(bytes: &[u8]) -> Option<Context> {
    let mut context = Context::NONE;
    if let Some((&count, values)) = bytes.split_first() {
        let values = values.get(..usize::from(count) * Context::VALUE_BYTES)?;
        for mut value in values.chunks(Context::VALUE_BYTES) {
            context.push(AttributeId(value.get_u16()), Code(value.get_uint(3) as u32));
        }
    }
    Some(context)
}

#[cfg(test)]
impl DecisionToken {
    /// For arm `a` of experiment `e`, issued at time 0.
    pub(crate) fn example(reward: crate::bandit::RewardKind, number: u64, deadline: u64) -> Self {
        let generation = crate::bandit::Generation::FIRST;
        DecisionToken {
            evidence: EvidenceId { experiment: ExperimentId::of("e"), generation, reward },
            arm: ArmId::of("a"),
            slot: 0,
            cohort: Cohort::Policy,
            strata: Strata::default(),
            issued: Time(0),
            deadline: Time(deadline),
            serial: Serial { issuer: 5, number },
            provisional: false,
            awaits_link: false,
            counts_when_seen: false,
            context: Context::NONE,
            owner: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;
    use crate::bandit::RewardKind;

    proptest! {
        #![proptest_config(crate::bandit::seeded())]

        #[test]
        fn a_token_survives_its_bytes_and_whatever_is_added_to_them(
            kind in select(RewardKind::value_variants()),
            number in 0..1u64 << 48,
            deadline in 0..1u64 << 40,
            unit: [u8; 12],
            added: Vec<u8>,
            counts_when_seen: bool,
        ) {
            let mut token = DecisionToken { counts_when_seen, ..DecisionToken::example(kind, number, deadline) };
            token.context.push(AttributeId(7), Code(deadline as u32 >> 8));
            let longer = [&token.to_bytes()[..], &added].concat();
            prop_assert_eq!(DecisionToken::from_bytes(&longer), Some(token));
            let provisional = token.provisional_for(UnitKey(unit)).to_bytes();
            let read = DecisionToken::from_bytes(&provisional).unwrap();
            prop_assert_eq!(read.unit(), Some(UnitKey(unit)));
        }
    }
}
