//! A server under measurement: its core, its CPU time and its memory.

use std::fs;
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;

#[derive(Clone, Copy)]
pub enum Core {
    Server,
    Load,
}

impl Core {
    /// Pins this thread, and with it the threads and processes that it starts from now on.
    pub fn enter(self) -> Result<()> {
        static ALLOWED: LazyLock<Vec<usize>> = LazyLock::new(|| {
            let allowed = sched_getaffinity(Pid::from_raw(0)).unwrap_or_default();
            (0..CpuSet::count()).filter(|&core| allowed.is_set(core) == Ok(true)).collect()
        });
        let mut only = CpuSet::new();
        only.set(*ALLOWED.get(self as usize).context("the benchmark needs two cores")?)?;
        Ok(sched_setaffinity(Pid::from_raw(0), &only)?)
    }
}

/// Killed when dropped.
pub struct Process(Child);

impl Process {
    pub fn start(command: &mut Command, core: Core) -> Result<Self> {
        core.enter()?;
        let child = command.stdout(Stdio::null()).spawn().map(Self);
        Core::Load.enter()?;
        child.with_context(|| format!("cannot start {}", command.get_program().display()))
    }

    /// Repeats `attempt` until it succeeds, as it will once the process listens.
    pub async fn once_ready<T>(&mut self, attempt: impl AsyncFn() -> Result<T>) -> Result<T> {
        let deadline = Instant::now() + Duration::from_secs(60);
        loop {
            ensure!(self.0.try_wait()?.is_none(), "the server exited");
            match attempt().await {
                Ok(ready) => return Ok(ready),
                Err(error) if Instant::now() > deadline => bail!("the server is not up: {error}"),
                Err(_) => tokio::time::sleep(Duration::from_millis(1)).await,
            }
        }
    }

    pub fn kill(&mut self) -> Result<()> {
        self.0.kill()?;
        self.0.wait()?;
        Ok(())
    }

    /// Of all its threads, in user space and in the kernel.
    pub fn cpu(&self) -> Result<Duration> {
        Ok(clock_getcpuclockid(Pid::from_raw(self.0.id().cast_signed()))?.now()?.into())
    }

    pub fn resident_megabytes(&self) -> Result<f64> {
        self.megabytes("VmRSS:")
    }

    /// The most that has been resident at any time.
    pub fn peak_megabytes(&self) -> Result<f64> {
        self.megabytes("VmHWM:")
    }

    fn megabytes(&self, field: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0.id()))?;
        let mut words = status.split_whitespace().skip_while(|&word| word != field);
        Ok(words.nth(1).with_context(|| format!("no {field}"))?.parse::<f64>()? * 1024.0 / 1e6)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // It fails only if the process is gone already.
        let _ = self.kill();
    }
}

/// Runs a command to its end and returns what it printed.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

pub fn free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

/// Under `target/`, because `/tmp` is often in memory, where a sync costs nothing.
pub fn folder() -> Result<tempfile::TempDir> {
    Ok(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?)
}
