//! Signs decision ids, and hashes units.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use arc_swap::ArcSwap;
use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use prost::Message;
use siphasher::sip128::SipHasher24;
use subtle::ConstantTimeEq;

use super::check::{self, unreadable};
use super::guesses::Guesses;
use super::token::{DecisionToken, UnitKey};
use super::unit::SealedSeed;
use super::{owner, sealed, wire};
use crate::bandit::context::AttributeId;
use crate::bandit::{ExperimentId, Invalid};

/// With the shortest token, this makes an id of 80 characters.
const MAC_BYTES: usize = 12;
const SHORTEST_ID_BYTES: usize = DecisionToken::BYTES + MAC_BYTES;
/// This makes an id of 200 characters.
const LONGEST_ID_BYTES: usize = 150;
/// Anyone who holds an id can try secrets against it offline.
const SHORTEST_SECRET: usize = 16;

/// The key that units are hashed with, wrapped under each secret, by that secret's fingerprint.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Keyring(pub BTreeMap<[u8; 16], [u8; 32]>);

pub struct Secrets {
    /// The first signs; all verify.
    secrets: Vec<Secret>,
    /// Outlives the secret that it came from, so that units survive a rotation.
    unit_key: ArcSwap<[u8; 32]>,
    pub guesses: Guesses,
}

struct Secret {
    mac: SipHasher24,
    cipher: SipHasher24,
    fingerprint: [u8; 16],
    pad: [u8; 32],
}

impl Secrets {
    /// Takes a secret from each line.
    pub fn parse(text: &str) -> anyhow::Result<Secrets> {
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
        let lines: Vec<&str> = lines.filter(|line| !line.is_empty()).collect();
        let first =
            lines.first().context("it holds no secret; make one with `openssl rand -hex 32`")?;
        ensure!(
            lines.iter().all(|line| line.len() >= SHORTEST_SECRET),
            "a secret must have at least {SHORTEST_SECRET} characters; make one with `openssl rand -hex 32`"
        );
        // A comment is no secret, and must never sign an id.
        ensure!(
            !first.starts_with('#'),
            "its first line starts with #, but the file takes no comments: each line is a secret"
        );
        let secrets = lines.iter().map(|line| Secret {
            mac: SipHasher24::new_with_key(&derive("banditd 1 decision id", line)),
            cipher: SipHasher24::new_with_key(&derive("banditd 2 context", line)),
            fingerprint: derive("banditd 1 fingerprint", line),
            pad: derive("banditd 1 unit key wrapping", line),
        });
        let unit_key = ArcSwap::from_pointee(derive("banditd 1 unit key", first));
        Ok(Secrets { secrets: secrets.collect(), unit_key, guesses: Guesses::default() })
    }

    pub fn sign(&self, token: &DecisionToken) -> String {
        let secret = &self.secrets[0];
        let mut id = Vec::with_capacity(LONGEST_ID_BYTES);
        id.extend(owner::header(token));
        sealed::attach(&token.context, &mut id);
        let mac = &secret.mac.hash(&id).as_bytes()[..MAC_BYTES];
        sealed::cipher(&secret.cipher, mac, &mut id);
        id.extend(mac);
        URL_SAFE_NO_PAD.encode(id)
    }

    pub fn verify(&self, id: &str) -> Result<DecisionToken, Invalid> {
        let mut bytes = [0; LONGEST_ID_BYTES];
        let Ok(length @ SHORTEST_ID_BYTES..) = URL_SAFE_NO_PAD.decode_slice(id, &mut bytes) else {
            return Err(Invalid("decision_id is not an id that Choose returned".into()));
        };
        let (body, mac) = bytes[..length].split_at_mut(length - MAC_BYTES);
        if !self.secrets.iter().any(|secret| secret.open(body, mac)) {
            let cause = "decision_id was altered, or signed with a secret that this banditd lacks";
            return Err(Invalid(cause.into()));
        }
        let audience = sealed::detach_audience(body);
        let owner = owner::detach(body);
        let mut token = DecisionToken::from_bytes(body)
            .ok_or_else(|| Invalid("decision_id is from a newer banditd".into()))?;
        if let Some(code) = audience {
            token.context.push(AttributeId::AUDIENCE, code);
        }
        Ok(DecisionToken { owner, ..token })
    }

    /// The key of a unit's decision. `scope` gives one unit several: under a pin, or for an order.
    pub fn unit_key(&self, experiment: ExperimentId, scope: u64, unit: &str) -> UnitKey {
        let mut hasher = blake3::Hasher::new_keyed(&self.unit_key.load());
        hasher
            .update(&experiment.0.to_le_bytes())
            .update(&scope.to_le_bytes())
            .update(unit.as_bytes());
        let key = UnitKey::from_hash(hasher.finalize());
        self.guesses.note(key, experiment, scope, unit);
        key
    }

    /// Encrypts the seed of a unit, or decrypts it.
    pub fn seal(&self, unit: UnitKey, seed: SealedSeed) -> SealedSeed {
        // Shorter than what any key of a unit is the hash of.
        let pad = blake3::keyed_hash(&self.unit_key.load(), &unit.0);
        std::array::from_fn(|i| seed[i] ^ pad.as_bytes()[i])
    }

    /// The unit key, wrapped under each of our secrets.
    pub fn keyring(&self) -> Keyring {
        let key = self.unit_key.load();
        Keyring(self.secrets.iter().map(|secret| (secret.fingerprint, secret.wrap(&key))).collect())
    }

    pub fn can_adopt(&self, keyring: &Keyring) -> bool {
        keyring.0.is_empty()
            || self.secrets.iter().any(|it| keyring.0.contains_key(&it.fingerprint))
    }

    /// Takes the unit key from `keyring`. False if it is wrapped under none of our secrets.
    pub fn adopt(&self, keyring: &Keyring) -> bool {
        let unwrap =
            |secret: &Secret| keyring.0.get(&secret.fingerprint).map(|key| secret.wrap(key));
        match self.secrets.iter().find_map(unwrap) {
            Some(key) => self.unit_key.store(key.into()),
            None => return keyring.0.is_empty(),
        }
        true
    }
}

impl Keyring {
    pub fn to_bytes(&self) -> Vec<u8> {
        self.to_wire().encode_to_vec()
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Keyring, Invalid> {
        Keyring::from_wire(wire::Keyring::decode(bytes).map_err(unreadable)?)
    }

    pub(super) fn to_wire(&self) -> wire::Keyring {
        let keys = self.0.iter().map(|(fingerprint, key)| wire::WrappedKey {
            fingerprint: fingerprint.into(),
            key: key.into(),
        });
        wire::Keyring { keys: keys.collect() }
    }

    pub(super) fn from_wire(record: wire::Keyring) -> Result<Keyring, Invalid> {
        let key =
            |it: wire::WrappedKey| Ok((check::array(&it.fingerprint)?, check::array(&it.key)?));
        check::each(record.keys, key).map(Keyring)
    }
}

impl Secret {
    /// Whether it signed this body. If so, the body is left decrypted.
    fn open(&self, body: &mut [u8], mac: &[u8]) -> bool {
        sealed::cipher(&self.cipher, mac, body);
        let is_signed: bool = self.mac.hash(body).as_bytes()[..MAC_BYTES].ct_eq(mac).into();
        if !is_signed {
            sealed::cipher(&self.cipher, mac, body);
        }
        is_signed
    }

    /// Its own inverse.
    fn wrap(&self, key: &[u8; 32]) -> [u8; 32] {
        std::array::from_fn(|i| key[i] ^ self.pad[i])
    }
}

fn derive<const N: usize>(purpose: &str, secret: &str) -> [u8; N] {
    let key = blake3::derive_key(purpose, secret.as_bytes());
    std::array::from_fn(|i| key[i])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bandit::context::Code;
    use crate::bandit::{ArmId, RewardKind, limits};
    use proptest::prelude::*;

    const OLD: &str = "the old secret, long enough";
    const NEW: &str = "the new secret, long enough";

    #[test]
    fn ids_and_units_survive_a_rotation() {
        let [old, both, new] = [OLD, &format!("{NEW}\r\n\r\n{OLD}\r\n"), NEW]
            .map(|text| Secrets::parse(text).unwrap());
        let token = DecisionToken::example(RewardKind::Score, 1, 2);
        assert_eq!(both.verify(&old.sign(&token)), Ok(token));
        assert_eq!(new.verify(&both.sign(&token)), Ok(token));
        assert!(new.verify(&old.sign(&token)).is_err());

        assert!(!new.adopt(&old.keyring()));
        assert!(both.adopt(&old.keyring()) && new.adopt(&both.keyring()));
        assert_eq!(
            new.unit_key(ExperimentId(1), 0, "ann"),
            old.unit_key(ExperimentId(1), 0, "ann")
        );
    }

    #[test]
    fn a_units_id_names_it_in_80_characters_and_stays_the_same_as_its_window_moves() {
        let (secrets, owner) = (Secrets::parse(OLD).unwrap(), Some(UnitKey([0xab; 12])));
        let token = |deadline| DecisionToken {
            owner,
            ..DecisionToken::example(RewardKind::Revenue, 0xff_ffff, deadline)
        };
        let id = secrets.sign(&token(1 << 20));
        assert_eq!((id.len(), &secrets.sign(&token(1 << 30))), (80, &id));
        let mut expected = token(0);
        expected.evidence.generation = crate::bandit::Generation::UNKNOWN;
        assert_eq!(secrets.verify(&id), Ok(expected));
    }

    #[test]
    fn two_ids_do_not_show_that_they_have_one_context() {
        let secrets = Secrets::parse(OLD).unwrap();
        let hidden = |number| {
            let mut token = DecisionToken::example(RewardKind::Conversion, number, 2);
            token.context.push(AttributeId(2), Code(0x12_3456));
            token.context.push(AttributeId::AUDIENCE, Code(0x78_9000));
            let id = URL_SAFE_NO_PAD.decode(secrets.sign(&token)).unwrap();
            [&[id[0] >> 2, id[3] >> 2], &id[DecisionToken::BYTES..id.len() - MAC_BYTES]].concat()
        };
        let ids: Vec<_> = (0..2_000).map(hidden).collect();
        for byte in 0..ids[0].len() {
            let seen: std::collections::BTreeSet<u8> = ids.iter().map(|id| id[byte]).collect();
            assert!(seen.len() >= if byte < 2 { 64 } else { 250 }, "byte {byte}");
        }
    }

    #[test]
    fn a_comment_never_signs() {
        assert!(Secrets::parse(&format!("# rotated in March, by Ann\n{OLD}")).is_err());
    }

    proptest! {
        #![proptest_config(crate::bandit::seeded())]

        #[test]
        fn an_id_carries_its_context_within_the_stated_length(
            codes in prop::collection::vec(0..1u32 << 24, 0..=limits::ATTRIBUTES),
            audience: Option<u64>,
        ) {
            let mut token = DecisionToken::example(RewardKind::Conversion, 1, 2);
            codes.iter().zip(2..).for_each(|(code, id)| token.context.push(AttributeId(id), Code(*code)));
            if let Some(arm) = audience {
                token.context.push(AttributeId::AUDIENCE, Code::of_audience([ArmId(arm)].into_iter()));
            }
            let id = Secrets::parse(OLD).unwrap().sign(&token);
            let longest = if codes.is_empty() { 80 } else { 200 };
            prop_assert!(id.len() <= longest);
            prop_assert_eq!(Secrets::parse(&format!("{NEW}\n{OLD}")).unwrap().verify(&id), Ok(token));
        }

        #[test]
        fn an_altered_id_is_refused(at in 0..80usize, with in ".{0,2}") {
            let secrets = Secrets::parse(OLD).unwrap();
            let id = secrets.sign(&DecisionToken::example(RewardKind::Conversion, 1, 2));
            let mut altered = id.clone();
            altered.replace_range(at..=at, &with);
            prop_assert_eq!(secrets.verify(&altered).is_ok(), altered == id);
        }
    }
}
