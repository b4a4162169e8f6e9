//! How long the dashboard's largest pages take, and what open pages cost decisions.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use banditd::bandit::limits;
use banditd::proto::{ChooseBatchRequest, Settings};
use futures_util::future::try_join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::OPTIONS;
use crate::load::{self, ROUNDS, Round, beside, interleaved, median};
use crate::process::{self, Core, Process};
use crate::sidecar::{Mode, Sidecar, TRICKLE};
use crate::table::{Figures, Tables, Target, Unit};
use crate::workload::{self, NAME};

const LIST: &str = "/";
const CATALOGUE: &str = "/experiment?name=catalogue";
const OPEN_PAGES: usize = 10;
/// As in `cli/ui/assets/app.js`.
const PAUSE: Duration = Duration::from_secs(2);
const DECISIONS_PER_SECOND: u32 = 5_000;
const SECONDS: u32 = 6;

pub async fn targets(tables: &mut Tables) -> Result<()> {
    let (time, second) = (Unit::Milliseconds, Target::Under(1000.0));
    let list = load_time(limits::EXPERIMENTS, LIST);
    tables.target("Dashboard, the list of 10,000 experiments", time, second, list).await?;
    let arms = load_time(2, CATALOGUE);
    tables.target("Dashboard, the results of 10,000 arms", time, second, arms).await?;
    let work = "Dashboard, 5,000 `Choose`/s beside ten of those pages, against none";
    tables.target(work, Unit::P99, Target::Within(1.2), beside_open_pages()).await
}

async fn load_time(experiments: usize, path: &str) -> Result<Figures> {
    let dashboard = Dashboard::start(experiments).await?;
    let mut times = Vec::new();
    for _ in 0..ROUNDS {
        // Long enough for the list to fetch verdicts again, which is its slowest case.
        tokio::time::sleep(2 * PAUSE).await;
        let start = Instant::now();
        get(dashboard.port, path, "").await?;
        times.push(start.elapsed().as_secs_f64() * 1e3);
    }
    Ok((median(times), None))
}

async fn beside_open_pages() -> Result<Figures> {
    let Dashboard { sidecar, port, .. } = &Dashboard::start(limits::EXPERIMENTS).await?;
    let (caller, request) = (sidecar.connect().await?, workload::choose(NAME));
    let decisions = async || {
        let (start, calls) = (Instant::now(), SECONDS * DECISIONS_PER_SECOND);
        let choose = async || caller.choose(&request).await.map(drop);
        let latencies = load::open_loop(DECISIONS_PER_SECOND, calls, choose);
        let latencies = beside(sidecar.keep_reporting(TRICKLE), latencies).await?;
        Ok(Round::new(latencies, Duration::ZERO, start.elapsed()))
    };
    let [without, with] = interleaved(async || {
        tokio::time::sleep(PAUSE).await;
        let paths = [LIST, CATALOGUE].into_iter().cycle().take(OPEN_PAGES);
        let pages = try_join_all(paths.map(|path| keep_open(*port, path)));
        Ok([decisions().await?, beside(pages, decisions()).await?])
    })
    .await?;
    Ok((with.p99, Some(without.p99)))
}

struct Dashboard {
    _process: Process,
    port: u16,
    sidecar: Sidecar,
}

impl Dashboard {
    /// Among the experiments are [`NAME`] and one of 10,000 arms. All have had traffic.
    async fn start(experiments: usize) -> Result<Dashboard> {
        let mut sidecar = Sidecar::with_arms(Mode::Alone, 10).await?;
        sidecar.create("catalogue", limits::ARMS, Settings::default()).await?;
        for _ in 0..100 {
            sidecar.play_batch("catalogue").await?;
        }
        let names: Vec<_> = (2..experiments).map(|index| format!("experiment-{index}")).collect();
        let table = |name| format!("[experiments.{name}]\narms = ['a', 'b', 'c']\n");
        sidecar.define(&names.iter().map(table).collect::<String>()).await?;
        for names in names.chunks(50) {
            let requests = names.iter().cycle().take(limits::BATCH).map(|it| workload::choose(it));
            let batch = ChooseBatchRequest { requests: requests.collect() };
            let decisions = sidecar.client.choose_batch(&batch).await?.into_iter();
            let rewarded: Vec<_> = decisions.step_by(11).map(|decision| decision.id).collect();
            sidecar.client.report_batch(&rewarded).await?;
        }
        let (port, mut command) =
            (process::free_port()?, Command::new(OPTIONS.binaries().join("banditctl")));
        command.current_dir(&sidecar.folder).args(["--addr", "unix:socket", "ui", "--listen"]);
        let mut process = Process::start(command.arg(format!("127.0.0.1:{port}")), Core::Load)?;
        process.once_ready(async || get(port, "/healthz", "").await).await?;
        Ok(Dashboard { _process: process, port, sidecar })
    }
}

/// Does what a page does while it is open.
async fn keep_open(port: u16, path: &str) -> Result<()> {
    loop {
        get(port, path, "x-refresh: 1\r\n").await?;
        tokio::time::sleep(PAUSE).await;
    }
}

async fn get(port: u16, path: &str, headers: &str) -> Result<()> {
    let (mut stream, mut page) = (TcpStream::connect(("127.0.0.1", port)).await?, String::new());
    let request = format!("GET {path} HTTP/1.0\r\nhost: localhost\r\n{headers}\r\n");
    stream.write_all(request.as_bytes()).await?;
    stream.read_to_string(&mut page).await?;
    ensure!(page.starts_with("HTTP/1.0 200"), "{path} failed: {page:.200}");
    Ok(())
}
