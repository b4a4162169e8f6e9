//! Power cuts, modelled from a trace of all that the real program does to its files.
//!
//! The program runs under `strace`. At many points of the trace, a folder is built with what a cut
//! would have left there, and the program is started on it. Set `POWER_CUTS` for a longer run.

mod disk;
mod trace;

use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use banditd::proto::ReportOutcome::{Counted, Duplicate};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::harness::*;
use disk::{Disk, Luck};
use trace::Call;

const EXPERIMENTS: &str = "[experiments.button]\narms = ['blue', 'green', 'red']\n\
                           [experiments.shop]\narms = ['a', 'b']\nreward = 'revenue'";
/// Enough for several checkpoints.
const ROUNDS: usize = 150;
const REPORTS_PER_ROUND: usize = 1000;

/// One round of the load: many conversions, and a new customer with an order of 1.
struct Round {
    /// When all of it had been acknowledged, in seconds since 1970.
    acknowledged: f64,
    last_id: String,
}

/// Cuts the power at many points while `program` is under load. Returns what went wrong after each
/// cut that `program` did not survive, and the number of cuts.
pub async fn under_load(program: &Path) -> (Vec<String>, usize) {
    let builder = || Sidecar::builder().experiments(EXPERIMENTS);
    // A folder that has been there for a while, so that the cuts are about the load alone.
    let mut sidecar = builder().program([program]).start().await;
    sidecar.terminate().await;
    let disk = Disk::with_data_of(&sidecar.path(""));
    sidecar.builder.set_program(traced(program));
    sidecar.restart().await;
    let mut rounds = Vec::new();
    for customer in (0..ROUNDS).map(|round| format!("customer-{round}")) {
        let mut ids = ids(&sidecar.choose_many("button", REPORTS_PER_ROUND).await);
        sidecar.reward(&ids).await;
        sidecar.choose_for("shop", &customer).await;
        assert_eq!(sidecar.report_for("shop", &customer, 1.0, "order").await, Counted);
        let acknowledged = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs_f64();
        rounds.push(Round { acknowledged, last_id: ids.pop().unwrap() });
    }

    let calls = finish_trace(&mut sidecar).await;
    let survives = async |restarted: &Sidecar, time| {
        let done = rounds.partition_point(|round| round.acknowledged <= time);
        let rewards = [restarted.totals("button").await.1, restarted.totals("shop").await.1];
        if rewards[0] < (done * REPORTS_PER_ROUND) as f64 || rewards[1] < done as f64 {
            return Err(format!(
                "{done} rounds were acknowledged, but it has the rewards {rewards:?}"
            ));
        }
        for round in [0, done / 2, done.saturating_sub(1)].into_iter().filter(|it| *it < done) {
            let by_id = restarted.report(&rounds[round].last_id, 1.0).await;
            let by_unit =
                restarted.report_for("shop", &format!("customer-{round}"), 1.0, "order").await;
            if [by_id, by_unit] != [Duplicate; 2] {
                return Err(format!("the retries of round {round} were {by_id:?} and {by_unit:?}"));
            }
        }
        Ok(())
    };
    let cuts = cuts(300);
    (cut(disk, &calls, cuts, || builder().program([program]), survives).await, cuts)
}

/// Cuts the power at many points while banditd starts on the folder that `builder` prepares. Returns
/// what went wrong after each cut that it did not survive.
pub async fn during_start(builder: Builder, check: impl AsyncFn(&Sidecar)) -> Vec<String> {
    let disk = Disk::with_data_of(&builder.path(""));
    let mut sidecar = builder.program(traced(Path::new(BANDITD))).start().await;
    let calls = finish_trace(&mut sidecar).await;
    let survives = async |restarted: &Sidecar, _| {
        check(restarted).await;
        Ok(())
    };
    cut(disk, &calls, cuts(60), Sidecar::builder, survives).await
}

fn cuts(usually: usize) -> usize {
    std::env::var("POWER_CUTS").map_or(usually, |cuts| cuts.parse().unwrap())
}

fn traced(program: &Path) -> Vec<OsString> {
    trace::STRACE.map(OsString::from).into_iter().chain([program.into()]).collect()
}

async fn finish_trace(sidecar: &mut Sidecar) -> Vec<Call> {
    let main_thread = sidecar.path(&format!("trace.{}", sidecar.process.id()));
    sidecar.terminate().await;
    let read = |file| fs::read_to_string(file).unwrap();
    eventually("strace has written all", async || read(main_thread.clone()).contains("+++ exited"))
        .await;
    let files = files_in(&sidecar.path("")).into_iter();
    let trace: String =
        files.filter(|it| it.with_extension("").ends_with("trace")).map(read).collect();
    trace::calls(&trace, &sidecar.path(""))
}

async fn cut<'a>(
    mut disk: Disk<'a>,
    calls: &'a [Call],
    cuts: usize,
    builder: impl Fn() -> Builder,
    survives: impl AsyncFn(&Sidecar, f64) -> Result<(), String>,
) -> Vec<String> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    // Most calls are plain commits, so half of the cuts go to the moments at which more is going on.
    let is_commit =
        |call: &Call| ["log", "intake", "progress"].iter().any(|it| call.path.ends_with(it));
    let rare: Vec<usize> = (0..calls.len()).filter(|at| !is_commit(&calls[*at])).collect();
    let mut points: Vec<usize> = (0..cuts / 2).map(|_| rng.random_range(0..calls.len())).collect();
    points.extend((cuts / 2..cuts).map(|_| *rare.choose(&mut rng).unwrap()));
    points.sort_unstable();

    let (mut applied, mut failures) = (0, Vec::new());
    for point in points {
        calls[applied..=point].iter().for_each(|call| disk.apply(call));
        applied = point + 1;
        let lucks = [0.0, 0.1, 0.5, 0.9, 1.0].map(Luck::Share);
        let luck = *[&lucks[..], &[Luck::Overwrites]].concat().choose(&mut rng).unwrap();
        let builder = builder();
        disk.cut(luck, &mut rng, &builder.path(""));
        let result = match builder.try_start().await {
            Ok(restarted) => survives(&restarted, calls[point].ended).await,
            Err(log) => Err(format!("it did not start: {log}")),
        };
        let path = calls[point].path.display();
        failures.extend(
            result.err().map(|cause| format!("after call {point}, on {path}, {luck:?}: {cause}")),
        );
    }
    failures
}
