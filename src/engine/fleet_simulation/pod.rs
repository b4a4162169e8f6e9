//! One engine. The work of its three threads is done here, when the world says so.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::server::Link;
use crate::bandit::{Generator, Time};
use crate::engine::inbox::Command;
use crate::engine::start::{self, Parts};
use crate::engine::{Clock, Config, Definitions, Engine};
use crate::fleet::{self, Connection, Reply, Request};

pub struct Pod {
    pub name: String,
    pub folder: PathBuf,
    pub file: Definitions,
    pub link: Link,
    /// How far its machine's clock is ahead, in milliseconds.
    pub skew: Arc<AtomicI64>,
    /// Counts the disks that it has had, and the processes.
    pub disk: u32,
    pub run: u32,
    pub is_paused: bool,
    pub process: Option<Process>,
}

pub struct Process {
    pub engine: Engine,
    pub parts: Parts,
    connection: Connection,
    in_flight: Option<(Instant, Packet)>,
}

enum Packet {
    Request(Request),
    Reply(anyhow::Result<Reply>),
}

/// The true time: how many milliseconds have passed since `start`, when it was `epoch`.
#[derive(Clone)]
pub struct TrueTime {
    pub start: Instant,
    pub epoch: Time,
    pub passed: Arc<AtomicI64>,
}

impl TrueTime {
    pub fn elapsed(&self) -> Duration {
        Duration::from_millis(self.passed.load(Relaxed) as u64)
    }

    pub fn instant(&self) -> Instant {
        self.start + self.elapsed()
    }

    pub fn skewed(&self, skew: i64) -> Time {
        Time((self.epoch + self.elapsed()).0.saturating_add_signed(skew))
    }
}

impl Pod {
    pub fn start(&mut self, secrets: &str, time: &TrueTime, chance: &mut Generator) {
        std::fs::create_dir_all(&self.folder).unwrap();
        std::fs::write(self.folder.join("secret"), secrets).unwrap();
        let (start, time, skew) = (time.start, time.clone(), self.skew.clone());
        let data_dir = self.folder.join(format!("data-{}", self.disk));
        let config = Config {
            data_dir: data_dir.clone(),
            secret_file: Some(self.folder.join("secret")),
            fleet: Some(fleet::Config {
                prefix: "fleet".into(),
                pod_name: self.name.clone(),
                ..Default::default()
            }),
            file: self.file.clone(),
            event_log: None,
            clock: Clock::simulated(start, move || {
                (time.elapsed(), time.skewed(skew.load(Relaxed)))
            }),
        };
        let (link, chance) =
            (Arc::new(self.link.clone()), Generator::seed_from_u64(chance.random()));
        let (parts, connection) = start::assemble(config, Some(link), chance).unwrap();
        let engine = Engine { shared: parts.shared.clone(), data_dir: data_dir.into() };
        self.process =
            Some(Process { engine, parts, connection: connection.unwrap(), in_flight: None });
        self.run += 1;
    }

    /// Its engine, if it takes calls.
    pub fn engine(&self) -> Option<&Engine> {
        let process = self.process.as_ref().filter(|_| !self.is_paused)?;
        Some(&process.engine)
    }
}

impl Process {
    /// Does one thing, if any is due. Otherwise returns when the next is.
    pub fn step(&mut self, now: Instant, chance: &mut Generator) -> Option<Instant> {
        let mut arrival =
            || now + Duration::from_millis(*[0, 0, 0, 1, 1, 3, 30].choose(chance).unwrap());
        match self.in_flight.take_if(|(due, _)| *due <= now) {
            Some((_, Packet::Request(request))) => {
                self.in_flight =
                    Some((arrival(), Packet::Reply(self.connection.valkey.call(request))));
            }
            Some((_, Packet::Reply(reply))) => self.parts.shared.inbox.send(Command::Valkey(reply)),
            None => {}
        }
        self.resolve_units();
        let due = self.parts.writer.try_step();
        if let Ok(request) = self.connection.requests.try_recv() {
            self.in_flight = Some((arrival(), Packet::Request(request)));
        }
        due.map(|due| self.in_flight.as_ref().map_or(due, |(arrival, _)| due.min(*arrival)))
    }

    pub fn resolve_units(&mut self) {
        while let Ok(job) = self.parts.unit_jobs.try_recv() {
            assert!(self.parts.resolver.work(job, &self.parts.unit_jobs).is_continue());
        }
    }
}
