//! A real `banditd` in a temporary folder.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};

use tempfile::TempDir;

use super::process::without_settings;
use super::{BANDITD, Output, Process, Signal, banditctl, eventually, run, wait_for};

/// The folder and flags of a sidecar. It runs in that folder, so flags may name files in it.
pub struct Builder {
    folder: TempDir,
    /// The program, and any arguments that come before the flags.
    program: Vec<OsString>,
    listen: String,
    args: Vec<OsString>,
}

impl Builder {
    /// Runs this command line in place of today's `banditd`.
    pub fn program(mut self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Builder {
        self.set_program(words);
        self
    }

    pub fn set_program(&mut self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) {
        self.program = words.into_iter().map(|word| word.as_ref().into()).collect();
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Builder {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().into()));
        self
    }

    /// Writes a file in the folder and passes it with `flag`.
    pub fn file(self, flag: &str, name: &str, content: impl AsRef<[u8]>) -> Builder {
        fs::write(self.path(name), content).unwrap();
        self.args([flag, name])
    }

    /// Serves this text as `experiments.toml`.
    pub fn experiments(self, text: &str) -> Builder {
        self.file("--experiments", "experiments.toml", text)
    }

    /// Listens on a Unix socket rather than a free port. Its address survives a restart.
    pub fn unix(mut self) -> Builder {
        self.listen = format!("unix:{}", self.path("banditd.sock").display());
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Starts it and waits until it is ready.
    pub async fn start(self) -> Sidecar {
        self.try_start().await.unwrap_or_else(|log| panic!("it did not start:\n{log}"))
    }

    /// Gives its log if it exits instead, in whatever way.
    pub async fn try_start(self) -> Result<Sidecar, String> {
        let mut process = self.spawn();
        match ready_or_exit(&mut process).await {
            None => Ok(Sidecar::new(process, self)),
            Some(exit) => Err(format!("{exit}\n{}", process.log())),
        }
    }

    /// Asserts that it refuses to start, and gives what it said.
    pub async fn refusal(&self) -> String {
        self.launch().await.err().expect("it should have refused to start")
    }

    async fn launch(&self) -> Result<Process, String> {
        until_ready(self.spawn()).await
    }

    fn spawn(&self) -> Process {
        let mut command = without_settings(&self.program[0]);
        command.args(&self.program[1..]);
        command.current_dir(&self.folder).args(["--data-dir", "data", "--listen", &self.listen]);
        command.args(["--ops-listen", "127.0.0.1:0"]).args(&self.args);
        Process::spawn(&mut command, &self.path("banditd.log"))
    }
}

/// Waits for a `banditd` to say that it is ready, or gives its log if it fails.
pub async fn until_ready(mut process: Process) -> Result<Process, String> {
    let Some(exit) = ready_or_exit(&mut process).await else { return Ok(process) };
    assert!(matches!(exit.code(), Some(1 | 2)), "a refusal exits with 1 or 2, not {exit}");
    Err(process.log())
}

async fn ready_or_exit(process: &mut Process) -> Option<ExitStatus> {
    wait_for("banditd is ready or exits", async || match process.exited() {
        None => is_ready(&process.log()).then_some(None),
        exit => Some(exit),
    })
    .await
}

fn is_ready(log: &str) -> bool {
    log.contains(" ready version=") || log.contains(r#""message":"ready""#)
}

/// The `address` of the first log line with this message, in either format.
pub fn logged_address(log: &str, message: &str) -> String {
    let line = log.lines().find(|line| line.contains(message)).unwrap();
    let value = line.split_once("address").unwrap().1.trim_start_matches(['=', '"', ':']);
    value.split([' ', '"']).next().unwrap().into()
}

/// A running sidecar. Its data folder is `path("data")`.
pub struct Sidecar {
    pub process: Process,
    /// For gRPC, as `--listen` spells it. A restart changes the port.
    pub address: String,
    pub ops_address: String,
    /// What the next restart uses.
    pub builder: Builder,
    pub(super) channel: tonic::transport::Channel,
}

impl Sidecar {
    pub fn builder() -> Builder {
        Builder {
            folder: TempDir::new().unwrap(),
            program: vec![BANDITD.into()],
            listen: "127.0.0.1:0".into(),
            args: Vec::new(),
        }
    }

    /// A sidecar with no experiments.
    pub async fn start() -> Sidecar {
        Sidecar::builder().start().await
    }

    fn new(process: Process, builder: Builder) -> Sidecar {
        let (address, ops_address) = addresses(&process);
        let channel = super::endpoint(&address).connect_lazy();
        Sidecar { process, address, ops_address, builder, channel }
    }

    /// Starts it again on the same folder, after a SIGTERM if it still runs.
    pub async fn restart(&mut self) {
        self.terminate().await;
        self.process = self.builder.launch().await.unwrap_or_else(|log| panic!("{log}"));
        (self.address, self.ops_address) = addresses(&self.process);
        self.channel = super::endpoint(&self.address).connect_lazy();
    }

    /// Sends SIGTERM and waits for the exit.
    pub async fn terminate(&mut self) -> ExitStatus {
        self.process.stop(Signal::TERM).await
    }

    /// `kill -9`.
    pub async fn kill(&mut self) {
        self.process.stop(Signal::KILL).await;
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.builder.path(name)
    }

    /// The log since the last start.
    pub fn log(&self) -> String {
        self.process.log()
    }

    pub async fn wait_for_log(&self, part: &str) {
        eventually(&format!("the log says {part:?}"), async || self.log().contains(part)).await;
    }

    /// A `banditctl` aimed at this sidecar, that runs in its folder.
    pub fn banditctl(&self) -> Command {
        let mut command = banditctl();
        command.current_dir(self.path("")).env("BANDITCTL_ADDR", &self.address);
        command
    }

    /// Runs `banditctl` with the words of this line. For an argument with a space in it, use
    /// `run(sidecar.banditctl().args(…))`.
    pub async fn ctl(&self, line: &str) -> Output {
        run(self.banditctl().args(line.split_whitespace())).await
    }
}

fn addresses(process: &Process) -> (String, String) {
    let log = process.log();
    (logged_address(&log, "serving gRPC"), logged_address(&log, "serving health"))
}
