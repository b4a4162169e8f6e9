//! The two ways to make calls, and what is recorded of them.

use std::cell::{Cell, RefCell};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::client::Client;

pub const ROUNDS: usize = 3;
pub const ROUND: Duration = Duration::from_secs(1);

/// Connections, and calls in flight on each.
#[derive(Clone, Copy, PartialEq)]
pub struct Callers(pub usize, pub usize);

impl Callers {
    pub const ONE: Self = Self(1, 1);
    pub const MANY: Self = Self(4, 16);
}

#[derive(Clone, Copy)]
pub enum Until {
    Elapsed(Duration),
    Calls(usize),
}

/// One round on one server.
#[derive(Clone, Copy)]
pub struct Round {
    /// Microseconds of the server's CPU for a call.
    pub cpu: f64,
    pub per_second: f64,
    /// In microseconds.
    pub p99: f64,
}

impl Round {
    pub fn new(mut latencies: Vec<Duration>, cpu: Duration, elapsed: Duration) -> Self {
        latencies.sort_unstable();
        let calls = latencies.len() as f64;
        Self {
            cpu: cpu.as_secs_f64() * 1e6 / calls,
            per_second: calls / elapsed.as_secs_f64(),
            p99: latencies[latencies.len() * 99 / 100].as_secs_f64() * 1e6,
        }
    }

    fn median(rounds: &[Self]) -> Self {
        let of = |figure: fn(&Self) -> f64| median(rounds.iter().map(figure).collect());
        Self { cpu: of(|r| r.cpu), per_second: of(|r| r.per_second), p99: of(|r| r.p99) }
    }
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Repeats a round of each side, so that noise falls on all alike, and gives each side's medians.
pub async fn interleaved<const SIDES: usize>(
    mut round: impl AsyncFnMut() -> Result<[Round; SIDES]>,
) -> Result<[Round; SIDES]> {
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        rounds.push(round().await?);
    }
    let side = |side| rounds.iter().map(|round| round[side]).collect::<Vec<_>>();
    Ok(std::array::from_fn(|index| Round::median(&side(index))))
}

/// Each caller makes its next call when the last is answered. Calls are numbered from 0.
pub async fn closed_loop(
    clients: &[Client],
    in_flight: usize,
    until: Until,
    call: impl AsyncFn(&Client, usize) -> Result<()>,
) -> Result<Vec<Duration>> {
    let (start, next, latencies) = (Instant::now(), Cell::new(0), RefCell::new(Vec::new()));
    let caller = async |client| loop {
        let (sent, number) = (Instant::now(), next.replace(next.get() + 1));
        match until {
            Until::Elapsed(length) if sent - start >= length => return anyhow::Ok(()),
            Until::Calls(calls) if number >= calls => return Ok(()),
            _ => call(client, number).await?,
        }
        latencies.borrow_mut().push(sent.elapsed());
    };
    try_join_all(clients.iter().cycle().take(clients.len() * in_flight).map(caller)).await?;
    Ok(latencies.into_inner())
}

/// Calls arrive on a schedule whether or not earlier ones were answered, and each is timed from
/// when it was due: a stall counts against every call that it holds up.
pub async fn open_loop(
    per_second: u32,
    calls: u32,
    call: impl AsyncFn() -> Result<()>,
) -> Result<Vec<Duration>> {
    let (sender, mut arrivals) = tokio::sync::mpsc::unbounded_channel();
    // On a thread, since tokio's timers tick once a millisecond.
    thread::spawn(move || {
        let start = Instant::now();
        (0..calls).try_for_each(|number| {
            let due = start + Duration::from_secs(number.into()) / per_second;
            thread::sleep(due.saturating_duration_since(Instant::now()));
            sender.send(due)
        })
    });
    let timed = async |due: Instant| call().await.map(|()| due.elapsed());
    let arrivals = stream::poll_fn(|context| arrivals.poll_recv(context));
    arrivals.map(timed).buffer_unordered(usize::MAX).try_collect().await
}

/// Runs `work` while `background` goes on.
pub async fn beside<T, B>(
    background: impl Future<Output = Result<B>>,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    tokio::select! {
        result = work => result,
        Err(error) = background => Err(error),
    }
}
