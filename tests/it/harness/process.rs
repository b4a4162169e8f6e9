//! Child processes that never outlive their test.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};

use super::wait_for;

pub const BANDITD: &str = env!("CARGO_BIN_EXE_banditd");

/// A server. It is killed when dropped, and its log is shown if the test failed.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    /// Starts `command` with both of its outputs going to a new file `log`.
    pub fn spawn(command: &mut Command, log: &Path) -> Process {
        let file = File::create(log).unwrap();
        command.stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file);
        let child = command.spawn().unwrap_or_else(|e| panic!("cannot start {command:?}: {e}"));
        Process { child, log: log.into() }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// Does nothing once the process has exited, since its id may be another's by then.
    pub fn signal(&mut self, signal: Signal) {
        if self.exited().is_none() {
            kill_process(Pid::from_child(&self.child), signal).unwrap();
        }
    }

    pub fn exited(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    /// Sends the signal and waits for the exit.
    pub async fn stop(&mut self, signal: Signal) -> ExitStatus {
        self.signal(signal);
        wait_for("the process exits", async || self.exited()).await
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<&str> = log.lines().collect();
            let last = &lines[lines.len().saturating_sub(30)..];
            eprintln!("--- the end of {}\n{}", self.log.display(), last.join("\n"));
        }
    }
}

/// What a program that ran to its end left behind.
#[derive(Debug)]
pub struct Output {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Asserts exit code 0 and gives the standard output.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "it failed:\n{}\n{}", self.stdout, self.stderr);
        self.stdout
    }

    /// Asserts exit code 0 and parses the standard output.
    #[track_caller]
    pub fn json(self) -> serde_json::Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    /// Asserts that exit code and gives the standard error.
    #[track_caller]
    pub fn failed(self, code: i32) -> String {
        assert_eq!(self.code, Some(code), "it printed:\n{}\n{}", self.stdout, self.stderr);
        self.stderr
    }
}

/// Runs a program to its end, without a terminal, while the test's other tasks go on.
pub async fn run(command: &mut Command) -> Output {
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let child = command.spawn().unwrap_or_else(|e| panic!("cannot start {command:?}: {e}"));
    let output = tokio::task::spawn_blocking(|| child.wait_with_output()).await.unwrap().unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Output {
        code: output.status.code(),
        stdout: text(&output.stdout),
        stderr: text(&output.stderr),
    }
}

/// A command for `banditd`, free of the developer's own `BANDITD_*` settings.
pub fn banditd() -> Command {
    without_settings(BANDITD)
}

/// A command for `banditctl` that reaches no sidecar until it is given an address.
pub fn banditctl() -> Command {
    let mut command = without_settings(env!("CARGO_BIN_EXE_banditctl"));
    command.env("BANDITCTL_ADDR", concat!("unix:", env!("CARGO_TARGET_TMPDIR"), "/absent"));
    command
}

pub(super) fn without_settings(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        if name.to_string_lossy().starts_with("BANDIT") {
            command.env_remove(name);
        }
    }
    command
}

/// A loopback port that is free now, for a server that cannot listen on port 0.
pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}
