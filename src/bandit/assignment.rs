//! Randomness that comes from a unit's id. It is the same in every process and every release.

use siphasher::sip::SipHasher24;
use siphasher::sip128;

use super::ExperimentId;

#[derive(Debug, Clone, Copy)]
pub struct Assignment(SipHasher24);

impl Assignment {
    pub fn new(experiment: ExperimentId, unit: &str) -> Assignment {
        let hash = sip128::SipHasher24::new_with_keys(experiment.0, 0).hash(unit.as_bytes());
        Assignment(SipHasher24::new_with_keys(hash.h1, hash.h2))
    }

    pub fn to_bytes(self) -> [u8; 16] {
        self.0.key()
    }

    pub fn from_bytes(bytes: [u8; 16]) -> Assignment {
        Assignment(SipHasher24::new_with_key(&bytes))
    }

    pub fn seed(&self, round: u64) -> u64 {
        self.0.hash(&round.to_le_bytes())
    }
}
