//! What a decision id says about its decision.

use bytes::{Buf, BufMut};
use serde::{Deserialize, Serialize};

use super::{Field, UnitKey};
use crate::bandit::{ArmId, CellKey, ExperimentId, Generation, RewardKind, Time, limits};

/// One body of evidence. During a rollout two kinds of reward can be live under one name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Stream {
    pub experiment: ExperimentId,
    pub generation: Generation,
    pub reward: RewardKind,
}

/// Tells one decision from all others of its experiment. Each half has 48 bits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Serial {
    /// Random for each start of a process.
    pub issuer: u64,
    /// Dense, so that "already counted" takes about a bit.
    pub number: u64,
}

impl Serial {
    pub fn new_issuer() -> u64 {
        rand::random::<u64>() >> 16
    }
}

/// All that is needed to credit a decision, so that nothing is stored for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket {
    pub stream: Stream,
    pub arm: ArmId,
    pub slot: u8,
    pub pinned: bool,
    pub issued: Time,
    pub deadline: Time,
    pub serial: Serial,
    /// Another pod may have decided first for this unit, so `serial` holds the unit's key instead.
    pub provisional: bool,
}

const VERSION: u8 = 1;
const KINDS: [RewardKind; 4] =
    [RewardKind::Conversion, RewardKind::Revenue, RewardKind::PassFail, RewardKind::Score];
const PINNED: u8 = 1 << 2;
const PROVISIONAL: u8 = 1 << 3;

impl Ticket {
    pub const BYTES: usize = 48;

    /// Where in the evidence this decision belongs.
    pub fn field(&self) -> Field {
        let key = if self.pinned {
            CellKey::Pinned { arm: self.arm }
        } else {
            CellKey::decisions(self.arm, self.slot, self.issued)
        };
        Field { stream: self.stream, key }
    }

    /// A ticket whose report goes to whichever decision the unit ends up with.
    pub fn provisional_for(self, unit: UnitKey) -> Ticket {
        let mut bytes = &unit.0[..];
        let serial = Serial { issuer: bytes.get_uint(6), number: bytes.get_uint(6) };
        Ticket { serial, provisional: true, ..self }
    }

    /// The unit that a provisional ticket stands for.
    pub fn unit(&self) -> Option<UnitKey> {
        self.provisional.then(|| {
            let mut key = [0; UnitKey::BYTES];
            self.put_serial(&mut &mut key[..]);
            UnitKey(key)
        })
    }

    /// The fleet's script reads `issued` at its place here.
    pub fn to_bytes(&self) -> [u8; Ticket::BYTES] {
        let kind = KINDS.iter().position(|kind| *kind == self.stream.reward).unwrap_or(0) as u8;
        let flags =
            kind | (u8::from(self.pinned) * PINNED) | (u8::from(self.provisional) * PROVISIONAL);
        let mut bytes = [0; Ticket::BYTES];
        let mut out = &mut bytes[..];
        out.put_slice(&[VERSION, flags, self.slot]);
        out.put_uint(self.issued.0, 6);
        out.put_uint(self.deadline.0.saturating_sub(self.issued.0), 5);
        out.put_u64(self.stream.experiment.0);
        out.put_uint(self.stream.generation.0, 6);
        out.put_u64(self.arm.0);
        self.put_serial(&mut out);
        bytes
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Ticket> {
        let (&[VERSION, flags, slot], mut rest) = bytes.split_first_chunk()? else { return None };
        if bytes.len() != Ticket::BYTES || usize::from(slot) >= limits::SLOTS {
            return None;
        }
        let issued = rest.get_uint(6);
        Some(Ticket {
            issued: Time(issued),
            deadline: Time(issued + rest.get_uint(5)),
            stream: Stream {
                experiment: ExperimentId(rest.get_u64()),
                generation: Generation(rest.get_uint(6)),
                reward: KINDS[usize::from(flags & 3)],
            },
            arm: ArmId(rest.get_u64()),
            serial: Serial { issuer: rest.get_uint(6), number: rest.get_uint(6) },
            slot,
            pinned: flags & PINNED != 0,
            provisional: flags & PROVISIONAL != 0,
        })
    }

    fn put_serial(&self, out: &mut &mut [u8]) {
        out.put_uint(self.serial.issuer, 6);
        out.put_uint(self.serial.number, 6);
    }
}

#[cfg(test)]
impl Ticket {
    pub(crate) fn example(reward: RewardKind, number: u64, deadline: u64) -> Ticket {
        Ticket {
            stream: Stream { experiment: ExperimentId(7), generation: Generation(3), reward },
            arm: ArmId(u64::MAX),
            slot: 99,
            pinned: false,
            issued: Time(0),
            deadline: Time(deadline),
            serial: Serial { issuer: 5, number },
            provisional: false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::bandit::seeded())]

        #[test]
        fn a_ticket_survives_its_bytes(kind in 0..4usize, number in 0..1u64 << 48, deadline in 0..1u64 << 40, unit: [u8; 12]) {
            let ticket = Ticket::example(KINDS[kind], number, deadline);
            prop_assert_eq!(Ticket::from_bytes(&ticket.to_bytes()), Some(ticket));
            let provisional = Ticket::from_bytes(&ticket.provisional_for(UnitKey(unit)).to_bytes());
            prop_assert_eq!(provisional.unwrap().unit(), Some(UnitKey(unit)));
        }
    }
}
