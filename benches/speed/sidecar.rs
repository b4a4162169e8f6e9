//! The real `banditd`, as it ships, with metrics on.

use std::cell::RefCell;
use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result};
use banditd::bandit::limits;
use banditd::proto::*;
use futures_util::future::try_join_all;
use tempfile::TempDir;

use crate::OPTIONS;
use crate::client::Client;
use crate::load::{self, Callers, ROUND, Round, Until};
use crate::process::{self, Core, Process};
use crate::valkey::Valkey;
use crate::workload::{self, NAME};

/// Reports a second beside every round of decisions. Their cost is charged to the decisions.
pub const TRICKLE: u32 = 200;
/// Decisions before a row is measured. A new experiment is fitted far more often than a running one.
const WARM_UP: usize = 100_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Alone,
    /// Valkey shares the core of the load.
    Fleet,
    /// Alone, with the event log on.
    Logging,
}

impl Mode {
    pub fn label(self) -> &'static str {
        if self == Self::Fleet { "in a fleet" } else { "alone" }
    }
}

pub struct Sidecar {
    pub process: Process,
    pub client: Client,
    ops_port: u16,
    command: Command,
    _valkey: Option<Valkey>,
    pub folder: TempDir,
}

impl Sidecar {
    pub async fn start(mode: Mode) -> Result<Self> {
        let (folder, ops_port) = (process::folder()?, process::free_port()?);
        let mut command = Command::new(OPTIONS.binaries().join("banditd"));
        command.current_dir(&folder).stderr(fs::File::create(folder.path().join("log"))?);
        command.args(["--listen", "unix:socket", "--ops-listen", &format!("127.0.0.1:{ops_port}")]);
        if mode == Mode::Logging {
            command.args(["--event-log", "events"]);
        }
        let mut valkey = None;
        if mode == Mode::Fleet {
            let port = valkey.insert(Valkey::start(Core::Load, &[]).await?).port;
            fs::write(folder.path().join("secret"), "a secret for the benchmark and nothing else")?;
            command.args([
                "--valkey",
                &format!("redis://127.0.0.1:{port}"),
                "--secret-file",
                "secret",
            ]);
        }
        let (process, client) = launch(&mut command, &folder).await?;
        Ok(Self { process, client, ops_port, command, _valkey: valkey, folder })
    }

    /// With one experiment, [`NAME`], under the default settings.
    pub async fn with_arms(mode: Mode, arms: usize) -> Result<Self> {
        Self::with_settings(mode, arms, Settings::default()).await
    }

    pub async fn with_settings(mode: Mode, arms: usize, settings: Settings) -> Result<Self> {
        let sidecar = Self::start(mode).await?;
        sidecar.create(NAME, arms, settings).await?;
        for _ in 0..WARM_UP / limits::BATCH {
            sidecar.play_batch(NAME).await?;
        }
        Ok(sidecar)
    }

    /// Restarts it with this experiments file, which is the quick way to make thousands.
    pub async fn define(&mut self, experiments: &str) -> Result<()> {
        fs::write(self.folder.path().join("experiments.toml"), experiments)?;
        self.command.args(["--experiments", "experiments.toml"]);
        self.restart().await
    }

    /// Kills the process and starts it on the same data.
    pub async fn restart(&mut self) -> Result<()> {
        self.process.kill()?;
        (self.process, self.client) = launch(&mut self.command, &self.folder).await?;
        Ok(())
    }

    pub async fn create(&self, name: &str, arms: usize, settings: Settings) -> Result<()> {
        let numbers = matches!(settings.reward(), "revenue" | "score");
        let arms = workload::arms(arms);
        let names = arms.iter().map(|arm| arm.name.clone()).collect();
        let create = CreateRequest { name: name.into(), arms: names, settings: Some(settings) };
        self.client.call::<()>("http://localhost/bandit.v1.AdminService/Create", &create).await?;

        let arms = arms.iter().map(|arm| (arm.name.clone(), history(arm, numbers))).collect();
        let edit = Some(edit_request::Edit::WarmStart(WarmStart { arms }));
        let edit = EditRequest { name: name.into(), edit };
        self.client.call("http://localhost/bandit.v1.AdminService/Edit", &edit).await
    }

    pub fn banditctl(&self, arguments: &[&str]) -> Result<String> {
        let mut command = Command::new(OPTIONS.binaries().join("banditctl"));
        process::output(
            command.current_dir(&self.folder).env("BANDITCTL_ADDR", "unix:socket").args(arguments),
        )
    }

    pub fn metrics(&self) -> Result<String> {
        let (mut stream, mut page) =
            (TcpStream::connect(("127.0.0.1", self.ops_port))?, String::new());
        stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n")?;
        stream.read_to_string(&mut page)?;
        Ok(page)
    }

    pub fn socket(&self) -> PathBuf {
        socket(&self.folder)
    }

    pub async fn connect(&self) -> Result<Client> {
        Client::connect(&self.socket()).await
    }

    /// The ids of new decisions.
    pub async fn ids(&self, experiment: &str, count: usize) -> Result<Vec<String>> {
        let mut ids = Vec::with_capacity(count);
        while ids.len() < count {
            let batch = workload::batch(experiment, limits::BATCH.min(count - ids.len()));
            ids.extend(
                self.client.choose_batch(&batch).await?.into_iter().map(|decision| decision.id),
            );
        }
        Ok(ids)
    }

    /// Makes a full batch of decisions, and rewards one in twenty.
    pub async fn play_batch(&self, experiment: &str) -> Result<()> {
        let ids = self.ids(experiment, limits::BATCH).await?;
        self.client.report_batch(&ids.into_iter().step_by(20).collect::<Vec<_>>()).await
    }

    /// Reports on [`NAME`] at a steady rate for as long as it is polled.
    pub async fn keep_reporting(&self, per_second: u32) -> Result<()> {
        let ids = RefCell::new(Vec::new());
        let report = async || {
            if ids.borrow().is_empty() {
                let fresh = self.ids(NAME, 20).await?;
                ids.borrow_mut().extend(fresh);
            }
            let id = ids.borrow_mut().pop().context("no id to report")?;
            self.client.report(&id).await
        };
        load::open_loop(per_second, u32::MAX, report).await.map(drop)
    }

    /// A round of calls and nothing else.
    pub async fn round(
        &self,
        Callers(connections, in_flight): Callers,
        until: Until,
        call: impl AsyncFn(&Client, usize) -> Result<()>,
    ) -> Result<Round> {
        let clients = try_join_all((0..connections).map(|_| self.connect())).await?;
        let (start, cpu) = (Instant::now(), self.process.cpu()?);
        let latencies = load::closed_loop(&clients, in_flight, until, call).await?;
        Ok(Round::new(latencies, self.process.cpu()? - cpu, start.elapsed()))
    }

    /// A round of calls while reports arrive.
    pub async fn busy_round(
        &self,
        callers: Callers,
        call: impl AsyncFn(&Client, usize) -> Result<()>,
    ) -> Result<Round> {
        load::beside(self.keep_reporting(TRICKLE), self.round(callers, Until::Elapsed(ROUND), call))
            .await
    }

    pub async fn choose_round(&self, callers: Callers, request: &ChooseRequest) -> Result<Round> {
        self.busy_round(callers, async |client, _| client.choose(request).await.map(drop)).await
    }
}

fn socket(folder: &TempDir) -> PathBuf {
    folder.path().join("socket")
}

async fn launch(command: &mut Command, folder: &TempDir) -> Result<(Process, Client)> {
    let mut process = Process::start(command, Core::Server)?;
    let client = process.once_ready(async || Client::connect(&socket(folder)).await).await;
    let log = || fs::read_to_string(folder.path().join("log")).unwrap_or_default();
    Ok((process, client.with_context(log)?))
}

fn history(arm: &workload::Arm, numbers: bool) -> History {
    let rate = arm.successes as f64 / arm.trials as f64;
    History {
        trials: arm.trials,
        successes: (!numbers).then_some(arm.successes),
        mean: numbers.then_some(rate),
        variance: numbers.then_some(2.0 * rate),
    }
}
