//! Live experiments: choose, report, commit.
//!
//! A decision reads an immutable snapshot and bumps an atomic counter (`choose`, `live`). All else
//! happens on the one `writer` thread, which owns the `state`, the store and the link to the fleet.

mod admin;
mod choose;
mod clock;
mod counters;
mod error;
mod inbox;
mod live;
mod report;
mod secrets;
mod state;
mod stats;
mod units;
mod writer;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::thread::{self, JoinHandle};

use arc_swap::ArcSwap;

use crate::bandit::{Definition, Time};
use crate::fleet;
use crate::store::Store;
pub use admin::{FleetStatus, Reach, Reading, Status, Summary};
pub use choose::{Choice, Decider, Decision};
pub use clock::Clock;
pub use error::Error;
use inbox::Inbox;
use live::Directory;
pub use report::{Outcome, ReportRequest, Target};
use secrets::Secrets;
use stats::Recorder;
pub use stats::{ArmTraffic, FleetStats, Stats, Traffic};
use units::{Desk, UnitMap, Units};
use writer::Writer;

/// The experiments that a file defines, by name.
pub type Definitions = BTreeMap<String, Definition>;

pub struct Config {
    pub data_dir: PathBuf,
    pub secret_file: Option<PathBuf>,
    pub fleet: Option<fleet::Config>,
    pub file: Definitions,
    pub clock: Clock,
}

#[derive(Clone)]
pub struct Engine(Arc<Shared>);

/// What the threads that serve requests share with the writer.
struct Shared {
    directory: ArcSwap<Directory>,
    /// Reports with an earlier deadline can no longer be told from their retries.
    floor: AtomicU64,
    clock: Clock,
    secrets: Secrets,
    inbox: Inbox,
    units: Units,
    stats: Recorder,
}

/// Owns the engine's threads.
pub struct Running {
    engine: Engine,
    desk: JoinHandle<()>,
    writer: JoinHandle<()>,
}

impl Engine {
    /// Opens the data folder and joins the fleet, if it can be reached. Then it can serve.
    pub fn start(config: Config) -> anyhow::Result<(Engine, Running)> {
        let dialer = config.fleet.as_ref().map(fleet::Dialer::new).transpose()?;
        let (store, contents) = Store::open(&config.data_dir)?;
        let (inbox, mail) = Inbox::new();
        let (units, requests) = Units::new(dialer.is_some());
        let shared = Arc::new(Shared {
            directory: ArcSwap::default(),
            floor: AtomicU64::new(0),
            clock: config.clock.clone(),
            secrets: Secrets::load(&config, &store)?,
            inbox,
            units,
            stats: Recorder::default(),
        });
        let map = dialer.clone().map_or_else(|| UnitMap::Disk(store.units()), UnitMap::fleet);
        let desk = Desk::new(shared.clone(), map);
        let writer = Writer::start(shared.clone(), config, store, contents, dialer, mail)?;

        let named = |name: &str| thread::Builder::new().name(name.into());
        let running = Running {
            engine: Engine(shared),
            desk: named("units").spawn(move || desk.run(&requests))?,
            writer: named("writer").spawn(move || writer.run())?,
        };
        Ok((running.engine.clone(), running))
    }

    pub fn now(&self) -> Time {
        self.0.clock.now()
    }

    /// This process's own counts since it started.
    pub fn stats(&self) -> Stats {
        self.0.stats.read()
    }
}

impl Running {
    /// Commits all that was counted, and sends what is left to the fleet.
    pub fn stop(self) {
        // The desk goes first, since it hands its last decisions to the writer.
        self.engine.0.units.stop();
        self.desk.join().expect("the units' thread has panicked");
        self.engine.0.inbox.stop();
        self.writer.join().expect("the writer has panicked");
    }
}
