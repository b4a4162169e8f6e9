//! What a decision costs without gRPC: as JSON, and through the packages.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use crate::load::{self, Callers, ROUND, Round, interleaved};
use crate::process;
use crate::sidecar::{Mode, Sidecar, TRICKLE};
use crate::table::{Figures, Tables, Target, Unit};
use crate::valkey::Valkey;
use crate::workload::NAME;

const CONNECTIONS: usize = 64;
const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

pub async fn targets(tables: &mut Tables) -> Result<()> {
    let work = "`Choose` as JSON over HTTP/1.1, 10 arms, 64 connections";
    tables.target(work, Unit::Cpu, Target::Times(1.0), json()).await?;
    // "Within 15% of the stub's time" is 0.87 of its speed.
    let target = Target::Times(0.87);
    for (language, program, script) in
        [("Python", "python", "choose.py"), ("Node", "node", "choose.js")]
    {
        let work = format!("The {language} package, one caller, beside a bare gRPC stub");
        tables.target(&work, Unit::Microseconds, target, package(program, script)).await?;
    }
    Ok(())
}

async fn json() -> Result<Figures> {
    let sidecar = Sidecar::with_arms(Mode::Alone, 10).await?;
    let mut peer = Valkey::with_arms(10).await?;
    let [ours, peer] = interleaved(async || {
        let ours = load::beside(sidecar.keep_reporting(TRICKLE), json_round(&sidecar)).await?;
        Ok([ours, peer.choose_round(Callers(CONNECTIONS, 1), 10)?])
    })
    .await?;
    Ok((ours.cpu, Some(peer.cpu)))
}

async fn json_round(sidecar: &Sidecar) -> Result<Round> {
    let socket = sidecar.socket();
    let (start, cpu) = (Instant::now(), sidecar.process.cpu()?);
    let callers = (0..CONNECTIONS).map(|_| keep_choosing(&socket, start + ROUND));
    let latencies = try_join_all(callers).await?.concat();
    Ok(Round::new(latencies, sidecar.process.cpu()? - cpu, start.elapsed()))
}

/// Gives each call's latency. A reply is short enough to come in one read.
async fn keep_choosing(socket: &Path, end: Instant) -> Result<Vec<Duration>> {
    let body = format!(r#"{{"experiment": "{NAME}"}}"#);
    let request = format!(
        "POST /bandit.v1.BanditService/Choose HTTP/1.1\r\nHost: localhost\r\n\
         Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    let mut stream = UnixStream::connect(socket).await?;
    let (mut latencies, mut buffer) = (Vec::new(), [0; 1024]);
    while Instant::now() < end {
        let sent = Instant::now();
        stream.write_all(request.as_bytes()).await?;
        let length = stream.read(&mut buffer).await?;
        let reply = &buffer[..length];
        ensure!(reply.starts_with(b"HTTP/1.1 200") && reply.ends_with(b"}}"), "no decision");
        latencies.push(sent.elapsed());
    }
    Ok(latencies)
}

async fn package(program: &str, script: &str) -> Result<Figures> {
    let sidecar = Sidecar::with_arms(Mode::Alone, 10).await?;
    if program == "node" {
        process::output(
            Command::new("npm")
                .args(["run", "prepare"])
                .current_dir(format!("{REPOSITORY}/clients/node")),
        )?;
    }
    let mut command = Command::new(program);
    command.arg(format!("{REPOSITORY}/benches/speed/packages/{script}")).arg(NAME);
    command.env("BANDIT_ADDR", format!("unix:{}", sidecar.socket().display()));
    command.env("PYTHONPATH", format!("{REPOSITORY}/clients/python/src:{REPOSITORY}/proto"));
    let printed = process::output(&mut command)?;
    let (ours, stub) = printed.trim().split_once(' ').context("expected two figures")?;
    Ok((ours.parse()?, Some(stub.parse()?)))
}
