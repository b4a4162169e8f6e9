//! From a data folder to an engine that is ready to serve. The backend is chosen here, once.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::thread;

use anyhow::{Context, bail, ensure};
use rand::{RngExt, SeedableRng};

use super::clock::Clock;
use super::inbox::{Command, Inbox};
use super::serving::resolver::Resolver;
use super::serving::unit_queue::{Job, UnitQueue};
use super::shared::Shared;
use super::state::catalog::Definitions;
use super::writing::backend::Backend;
use super::writing::journal::Journal;
use super::writing::member::Member;
use super::writing::writer::Writer;
use crate::bandit::Generator;
use crate::event_log::{self, EventLog};
use crate::fleet::{self, Connection, Dial, Dialer, Replica, Replicator, Valkey};
use crate::record::{Membership, Secrets};
use crate::units::UnitMap;

pub struct Config {
    pub data_dir: PathBuf,
    pub secret_file: Option<PathBuf>,
    pub fleet: Option<fleet::Config>,
    pub file: Definitions,
    pub clock: Clock,
    pub event_log: Option<event_log::Config>,
}

/// An engine whose threads have yet to be started.
pub struct Parts {
    pub shared: Arc<Shared>,
    pub writer: Writer,
    pub resolver: Resolver,
    pub unit_jobs: Receiver<Job>,
}

pub fn start(config: Config) -> anyhow::Result<Parts> {
    // A mistake in the flags shows before the data folder is touched.
    let dialer = config.fleet.as_ref().map(Dialer::new).transpose()?;
    let dialer = dialer.map(|dialer| Arc::new(dialer) as Arc<dyn Dial>);
    let (mut parts, connection) =
        assemble(config, dialer, Generator::seed_from_u64(rand::random()))?;
    if let Some(connection) = connection {
        let writer = parts.shared.inbox.sender();
        let carry = move || connection.run(|reply| drop(writer.send(Command::Valkey(reply))));
        thread::Builder::new().name("valkey".into()).spawn(carry)?;
    }
    parts.writer.finish_starting().map(|()| parts)
}

/// Starts no thread and waits for nothing. The `dialer` is for `config.fleet`.
pub(super) fn assemble(
    config: Config,
    dialer: Option<Arc<dyn Dial>>,
    mut chance: Generator,
) -> anyhow::Result<(Parts, Option<Connection>)> {
    let given_secrets = config.secret_file.as_deref().map(read_secret_file).transpose()?;
    let mut journal = Journal::open(&config.data_dir, config.file, config.clock.clone())?;
    let (inbox, receivers) = Inbox::new();

    let (secrets, backend, map, connection) = match config.fleet.zip(dialer) {
        None => {
            let secrets = start_alone(&mut journal, given_secrets)?;
            let units = journal.local_units();
            (secrets, Backend::Alone(units.clone()), UnitMap::Local(units), None)
        }
        Some((fleet, dialer)) => {
            let given_secrets = given_secrets.context("--valkey needs --secret-file")?;
            let secrets = Arc::new(Secrets::parse(&given_secrets)?);
            enrol(&mut journal, &fleet.prefix, chance.random())?;
            config.clock.run_steadily();
            let replicator =
                Replicator::new(fleet.pod_name, secrets.clone(), chance, journal.instant());
            let (requests, connection) = Connection::new(Valkey::new(dialer.clone()));
            let member = Member::new(replicator, requests, dialer.address().to_owned());
            let map = UnitMap::Shared(Box::new(Valkey::new(dialer)));
            (secrets, Backend::Fleet(Box::new(member)), map, Some(connection))
        }
    };
    if !secrets.adopt(&journal.state().keyring) {
        tracing::warn!(
            "the secret has changed: earlier decision ids are refused, and units are decided anew"
        );
    }
    journal.store_keyring(secrets.keyring());

    let (units, unit_jobs) = UnitQueue::new(matches!(map, UnitMap::Shared(_)));
    let event_log = config.event_log.map(|it| EventLog::start(it, secrets.clone())).transpose()?;
    let shared = Arc::new(Shared {
        event_log,
        directory: Default::default(),
        watermark: Default::default(),
        clock: config.clock,
        secrets,
        inbox,
        units,
        stats: Default::default(),
    });
    let writer = Writer::new(shared.clone(), receivers, journal, backend);
    let resolver = Resolver { shared: shared.clone(), map };
    Ok((Parts { resolver, shared, writer, unit_jobs }, connection))
}

fn read_secret_file(path: &Path) -> anyhow::Result<String> {
    let read = || {
        let text = fs::read_to_string(path)?;
        Secrets::parse(&text).map(|_| text)
    };
    read().with_context(|| format!("cannot use the secret file {}", path.display()))
}

fn start_alone(journal: &mut Journal, given: Option<String>) -> anyhow::Result<Arc<Secrets>> {
    ensure!(
        !journal.outbox().is_in_fleet(),
        "the data folder {} belongs to a pod of a fleet; pass --valkey, or name another with \
         --data-dir",
        journal.folder().display()
    );
    // Ids signed with the folder's own secret stay good once a file is given.
    let own = journal.own_secret(given.is_none())?;
    let text = [given, own].map(Option::unwrap_or_default).join("\n");
    Ok(Arc::new(Secrets::parse(&text).context("cannot use the file `secret` in the data folder")?))
}

/// Makes sure that a lone pod's evidence and a fleet's never mix.
fn enrol(journal: &mut Journal, prefix: &str, pod: u64) -> anyhow::Result<()> {
    let folder = journal.folder().display();
    match journal.outbox().membership.prefix.as_str() {
        known if known == prefix => Ok(()),
        "" if journal.state().catalog.is_blank() => {
            let prefix = prefix.to_owned();
            Ok(journal.enrol(Membership { pod, prefix, ..Membership::default() })?)
        }
        "" => bail!(
            "the data folder {folder} holds experiments from its time alone, which the fleet does \
             not have. Start without --valkey and run `banditctl export`; then join with an empty \
             --data-dir and run `banditctl import`"
        ),
        known => bail!(
            "the data folder {folder} belongs to the fleet with the prefix {known:?}; pass that to \
             --valkey-prefix, or name another folder with --data-dir"
        ),
    }
}
