//! Joining: the secret, and a server that has lost data or has format 1.
//!
//! Whenever the pod must wait for others, the handshake fails with the reason. It is tried again
//! shortly, and meanwhile the pod serves as in any outage.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{bail, ensure};

use super::protocol::{Caller, Damaged, Joined, Purpose, Renamed, Reply, Request, StoredKeyring};
use super::replica::Replica;
use super::transfer::Upload;
use crate::bandit::{Assignment, Time};
use crate::format1;
use crate::record::{Keyring, Membership, Secrets};
use crate::words::some_of;

/// Reading format 1 means reading all of it, so it is done this often for each MiB that it has.
const READ_FORMAT_1_EVERY: Duration = Duration::from_secs(2);

/// As in restore.lua, with a margin: until then a fleet may give way to an older one.
const YOUNG_FOR: Duration = Duration::from_mins(5);

#[derive(Debug, thiserror::Error)]
#[error(
    "none of the secrets in --secret-file is one that this fleet uses; give this pod the fleet's file"
)]
pub struct WrongSecret;

pub enum Step {
    Send(Request),
    /// `keyring` is to replace the fleet's.
    Joined {
        founded: u64,
        sent: u64,
        keyring: Option<Keyring>,
    },
}

pub struct Handshake {
    secrets: Arc<Secrets>,
    has_joined_before: bool,
    /// The fleet's keyring, as it was last seen.
    keyring: Keyring,
    /// What the pod has found damaged, until it has joined again.
    damage: Option<String>,
    /// Set when the key for units has changed, until the pod has joined.
    renamed: Option<Vec<Renamed>>,
    /// When the key for units can change no more.
    guesses_end: Option<Instant>,
    upload: Option<Upload>,
    format_1: Option<Format1>,
}

/// What the pod has last heard of a fleet that still has format 1.
struct Format1 {
    founded: u64,
    pods: Vec<String>,
    version_read: u64,
    next_read: Instant,
}

impl Handshake {
    pub fn new(secrets: Arc<Secrets>) -> Handshake {
        secrets.guesses.begin();
        Handshake {
            secrets,
            has_joined_before: false,
            keyring: Keyring::default(),
            damage: None,
            renamed: None,
            guesses_end: None,
            upload: None,
            format_1: None,
        }
    }

    pub fn begin(&mut self) -> Request {
        self.upload = None;
        Request::Keyring
    }

    pub fn poll(&mut self, now: Instant) {
        if self.guesses_end.take_if(|end| *end <= now).is_some() {
            self.secrets.guesses.end();
        }
    }

    /// The units that the pod had hashed with another key than the fleet's, if it had another.
    pub fn take_renamed(&mut self) -> Option<Vec<Renamed>> {
        self.renamed.take()
    }

    /// The next attempt asks for a restore.
    pub fn note_damage(&mut self, Damaged(part): &Damaged) {
        self.damage = Some(part.clone());
    }

    pub fn on_reply(
        &mut self,
        reply: Reply,
        replica: &mut impl Replica,
        now: Instant,
    ) -> anyhow::Result<Step> {
        let request = match (reply, &mut self.upload) {
            (Reply::Keyring(keyring), _) => self.check_secret(keyring, replica)?,
            (Reply::Joined(Joined::Yes { founded, sent }), _) => {
                self.guesses_end =
                    Some(now + YOUNG_FOR.saturating_sub(replica.now().since(Time(founded / 1000))));
                return self.finish(founded, sent, replica);
            }
            (Reply::Joined(Joined::Again), _) => self.begin(),
            (Reply::Joined(Joined::Wait), _) => match self.damage.take() {
                Some(part) => bail!(Damaged(part)),
                None => {
                    bail!("it may have lost data, so the pods are checking it against their copies")
                }
            },
            (Reply::Joined(Joined::Foreign), _) => bail!(
                "it holds another fleet than the one in this pod's data folder; `banditctl export` \
                 what you need, then start the pod with an empty --data-dir"
            ),
            (Reply::Joined(Joined::Restore), _) => {
                let purpose = Purpose::Restore(replica.outbox().position().clone());
                let upload = Upload::new(purpose, replica.caller(), replica.base()?);
                self.upload.insert(upload).next_request()?
            }
            (Reply::Joined(Joined::Format1 { founded, version, pods }), _) => {
                self.meet_format_1(founded, version, pods, now)?
            }
            (Reply::Format1(keys), _) => self.read_format_1(&keys, replica, now)?,
            (Reply::Uploaded, Some(upload)) => upload.next_request()?,
            (Reply::Committed(is_ours), Some(upload)) => {
                self.damage = None;
                match (is_ours, &upload.purpose) {
                    (true, Purpose::Restore(_)) => tracing::warn!(
                        "Valkey had lost data, and has been restored from this pod's copy"
                    ),
                    (true, _) => tracing::info!("the fleet's keys have been migrated to format 2"),
                    (false, _) => {}
                }
                self.begin()
            }
            _ => bail!("it gave a reply that was not asked for"),
        };
        Ok(Step::Send(request))
    }

    fn check_secret(
        &mut self,
        theirs: StoredKeyring,
        replica: &mut impl Replica,
    ) -> anyhow::Result<Request> {
        let caller = replica.caller();
        if theirs.keyring.is_none() && theirs.founded != 0 {
            self.damage = Some("its key for hashing units".into());
        }
        self.keyring = theirs.keyring.unwrap_or_default();
        // A server that has gone back to older data may know only secrets that have since been retired.
        ensure!(self.secrets.can_adopt(&self.keyring) || self.has_joined_before, WrongSecret);
        // A pod that has a copy keeps its key for units, unless it comes to join another fleet.
        if caller.founded == 0 {
            self.adopt_keyring(replica);
        }
        let (ours, has_found_damage) = (self.secrets.keyring(), self.damage.is_some());
        Ok(Request::Join { caller, theirs: theirs.bytes, ours, has_found_damage })
    }

    fn adopt_keyring(&mut self, replica: &mut impl Replica) {
        let (secrets, before) = (&self.secrets, self.secrets.keyring());
        secrets.adopt(&self.keyring);
        if secrets.keyring() != before {
            let renamed =
                secrets.guesses.take().into_iter().map(|(wrong, (experiment, scope, id))| {
                    let right = secrets.unit_key(experiment, scope, &id);
                    Renamed {
                        wrong,
                        right,
                        seed: secrets.seal(right, Assignment::new(experiment, &id).to_bytes()),
                    }
                });
            self.renamed.get_or_insert_default().extend(renamed.filter(|it| it.wrong != it.right));
        }
        replica.store_keyring(secrets.keyring());
    }

    fn finish(
        &mut self,
        founded: u64,
        sent: u64,
        replica: &mut impl Replica,
    ) -> anyhow::Result<Step> {
        if let Some(part) = self.damage.take().filter(|_| self.keyring.0.is_empty()) {
            bail!(Damaged(part));
        }
        let is_new_fleet = replica.caller().founded != founded;
        ensure!(self.secrets.can_adopt(&self.keyring) || !is_new_fleet, WrongSecret);
        self.adopt_keyring(replica);
        // The pod that started last has the newest secret file.
        let is_first = !std::mem::replace(&mut self.has_joined_before, true);
        let keyring = Some(self.secrets.keyring()).filter(|ours| is_first && *ours != self.keyring);
        Ok(Step::Joined { founded, sent, keyring })
    }

    fn meet_format_1(
        &mut self,
        founded: u64,
        version: u64,
        pods: Vec<String>,
        now: Instant,
    ) -> anyhow::Result<Request> {
        let last = self.format_1.take();
        let (version_read, next_read) =
            last.map_or((u64::MAX, now), |it| (it.version_read, it.next_read));
        let reads = pods.is_empty() || (version != version_read && now >= next_read);
        let version_read = if reads { version } else { version_read };
        let heard = self.format_1.insert(Format1 { founded, pods, version_read, next_read });
        if reads { Ok(Request::ReadFormat1) } else { Err(heard.waiting()) }
    }

    /// Takes the keys as the pod's copy or, once they can change no more, migrates them.
    fn read_format_1(
        &mut self,
        keys: &format1::valkey::Keys,
        replica: &mut impl Replica,
        now: Instant,
    ) -> anyhow::Result<Request> {
        let Some(heard) = &mut self.format_1 else {
            bail!("it gave a reply that was not asked for")
        };
        let (cursor, changes) = keys.translate(replica.folder())?;
        if keys.is_final {
            let time = Time(keys.now);
            let caller = Caller { founded: heard.founded, cursor, time, ..replica.caller() };
            let upload = Upload::new(Purpose::Migrate(self.secrets.keyring()), caller, changes);
            return Ok(self.upload.insert(upload).next_request()?);
        }
        heard.next_read = now + READ_FORMAT_1_EVERY * (1 + (keys.base.len() >> 20) as u32);
        let founded = Some(heard.founded);
        replica.replace(Membership { founded, ..replica.outbox().membership.clone() }, changes)?;
        Err(heard.waiting())
    }
}

impl Format1 {
    fn waiting(&self) -> anyhow::Error {
        anyhow::anyhow!(
            "its keys have format 1, and are migrated once the pods of banditd 0.1 have stopped; \
             waiting for {}",
            some_of(&self.pods)
        )
    }
}
