//! Valkey: as the peer, which runs Thompson sampling in a Lua script, and as a fleet's store.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use redis::{Commands, Connection};
use tempfile::TempDir;

use crate::load::{Callers, Round};
use crate::process::{self, Core, Process};
use crate::workload;

pub struct Valkey {
    pub process: Process,
    pub port: u16,
    connection: Connection,
    folder: TempDir,
}

impl Valkey {
    pub async fn start(core: Core, settings: &[&str]) -> Result<Self> {
        let (folder, port) = (process::folder()?, process::free_port()?);
        let mut command = Command::new("valkey-server");
        command.current_dir(&folder).args(["--bind", "127.0.0.1", "--port", &port.to_string()]);
        command.args(["--unixsocket", "socket", "--save", ""]).args(settings);
        let mut process = Process::start(&mut command, core)?;
        let client = redis::Client::open(("127.0.0.1", port))?;
        let connection = process.once_ready(async || Ok(client.get_connection()?)).await?;
        Ok(Self { process, port, connection, folder })
    }

    /// A peer for decisions. It keeps nothing on disk and takes no reports.
    pub async fn with_arms(arms: usize) -> Result<Self> {
        let mut peer = Self::start(Core::Server, &[]).await?;
        let counts = workload::arms(arms)
            .into_iter()
            .flat_map(|arm| [arm.successes, arm.trials - arm.successes]);
        let packed: Vec<u8> = counts.flat_map(|count| (count as f64).to_ne_bytes()).collect();
        let () = peer.connection.set("posteriors", packed)?;
        Ok(peer)
    }

    /// A peer for reports, which are on disk before their answers.
    pub async fn durable() -> Result<Self> {
        let settings = [
            "--appendonly",
            "yes",
            "--appendfsync",
            "always",
            "--auto-aof-rewrite-percentage",
            "0",
        ];
        Self::start(Core::Server, &settings).await
    }

    pub fn choose_round(&mut self, callers: Callers, arms: usize) -> Result<Round> {
        // About a second's worth, in whole pipelines. A call that waits alone costs 100 arms more.
        let overhead = if callers == Callers::ONE { 100 } else { 10 };
        let calls = (2_500_000 / (arms + overhead)).next_multiple_of(64);
        self.round(include_str!("choose.lua"), "posteriors", &arms.to_string(), callers, calls)
    }

    pub fn report_round(&mut self, callers: Callers, calls: usize) -> Result<Round> {
        // Two runs of valkey-benchmark can draw the same numbers.
        let key = format!("{:08x}:__rand_int__", rand::random::<u32>());
        self.round(include_str!("report.lua"), &key, "arm-1", callers, calls)
    }

    /// Both scripts take a key of their own, a hash in which they count, and one argument.
    fn round(
        &mut self,
        script: &str,
        key: &str,
        argument: &str,
        callers: Callers,
        calls: usize,
    ) -> Result<Round> {
        let hash = redis::Script::new(script).load(&mut self.connection)?;
        let () = self.connection.del("counts")?;
        let Callers(connections, in_flight) = callers;
        let load =
            format!("-s socket --csv -r 2000000000 -c {connections} -P {in_flight} -n {calls}");
        let mut command = Command::new("valkey-benchmark");
        command.current_dir(&self.folder).args(load.split(' '));
        command.args(["evalsha", &hash, "2", key, "counts", argument]);

        let before = self.process.cpu()?;
        let table = process::output(&mut command)?;
        let cpu = (self.process.cpu()? - before).as_secs_f64() * 1e6 / calls as f64;

        // A few random keys repeat, and are rightly not counted.
        let counted: usize = self.connection.hvals::<_, Vec<usize>>("counts")?.iter().sum();
        ensure!(counted >= calls * 99 / 100, "the peer counted {counted} of {calls} calls");
        let mut table = csv::Reader::from_reader(table.as_bytes());
        let figures: Figures =
            table.deserialize().next().context("valkey-benchmark gave no figures")??;
        Ok(Round { cpu, per_second: figures.rps, p99: figures.p99_latency_ms * 1e3 })
    }
}

#[derive(serde::Deserialize)]
struct Figures {
    rps: f64,
    p99_latency_ms: f64,
}
