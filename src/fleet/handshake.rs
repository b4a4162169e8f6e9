//! Joining: the secret, and a server that is empty or has format 1.
//!
//! Whenever the pod must wait for others, the handshake fails with the reason. It is tried again
//! shortly, and meanwhile the pod serves as in any outage.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{bail, ensure};

use super::protocol::{Caller, Joined, Purpose, Reply, Request};
use super::replica::Replica;
use super::transfer::Upload;
use crate::format1;
use crate::record::{Keyring, Membership, Secrets};
use crate::words::some_of;

/// Reading format 1 means reading all of it, so it is done this often for each MiB that it has.
const READ_FORMAT_1_EVERY: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
#[error(
    "none of the secrets in --secret-file is one that this fleet uses; give this pod the fleet's file"
)]
pub struct WrongSecret;

pub enum Step {
    Send(Request),
    Joined { founded: u64, sent: u64 },
}

pub struct Handshake {
    secrets: Arc<Secrets>,
    has_joined_before: bool,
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
        Handshake { secrets, has_joined_before: false, upload: None, format_1: None }
    }

    pub fn begin(&mut self) -> Request {
        self.upload = None;
        Request::Keyring
    }

    pub fn on_reply(
        &mut self,
        reply: Reply,
        replica: &mut impl Replica,
        now: Instant,
    ) -> anyhow::Result<Step> {
        let request = match (reply, &mut self.upload) {
            (Reply::Keyring(keyring), _) => self.check_secret(&keyring, replica)?,
            (Reply::Joined(Joined::Yes { founded, sent }), _) => {
                self.has_joined_before = true;
                return Ok(Step::Joined { founded, sent });
            }
            (Reply::Joined(Joined::Wait), _) => {
                bail!("it came back empty, and the pods are choosing a copy to restore")
            }
            (Reply::Joined(Joined::Foreign), _) => bail!(
                "it holds another fleet than the one in this pod's data folder; `banditctl export` \
                 what you need, then start the pod with an empty --data-dir"
            ),
            (Reply::Joined(Joined::Restore), _) => {
                let upload = Upload::new(Purpose::Restore, caller(replica), replica.base()?);
                self.upload.insert(upload).next_request()?
            }
            (Reply::Joined(Joined::Format1 { founded, version, pods }), _) => {
                self.meet_format_1(founded, version, pods, now)?
            }
            (Reply::Format1(keys), _) => self.read_format_1(&keys, replica, now)?,
            (Reply::Uploaded, Some(upload)) => upload.next_request()?,
            (Reply::Committed(is_ours), Some(upload)) => {
                match (is_ours, upload.purpose) {
                    (true, Purpose::Restore) => tracing::warn!(
                        "Valkey came back empty, and has been restored from this pod's copy"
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
        theirs: &Keyring,
        replica: &mut impl Replica,
    ) -> anyhow::Result<Request> {
        ensure!(self.secrets.adopt(theirs), WrongSecret);
        let ours = self.secrets.keyring();
        replica.store_keyring(ours.clone());
        // The pod that started last has the newest secret file.
        let keyring = (theirs.0.is_empty() || !self.has_joined_before).then_some(ours);
        Ok(Request::Join { caller: caller(replica), keyring })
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
            let caller = Caller { founded: heard.founded, cursor, ..caller(replica) };
            let upload = Upload::new(Purpose::Migrate, caller, changes);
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

fn caller(replica: &impl Replica) -> Caller {
    let outbox = replica.outbox();
    let Membership { pod, founded, .. } = outbox.membership;
    Caller { pod, founded: founded.unwrap_or(0), cursor: outbox.position().cursor }
}
