//! A fleet on a virtual clock: whole engines and the real script on a real Valkey, in one thread.
//!
//! A seed decides the traffic, the edits and the faults. Then all is mended, and the pods' figures
//! must be what the ledger says. `SEEDS=1234` replays one seed and tells its story; `SEEDS=0..10000`
//! runs many.
//!
//! | File | Its job |
//! |---|---|
//! | `events` | What applications and operators do, and what each deed must add. New kinds go here |
//! | `customers` | The same for logins, refunds, moves and rollouts |
//! | `measures` | The same for metrics, the holdout and a guardrail |
//! | `faults` | What goes wrong |
//! | `ledger` | What must be counted, and what a fault may cost |
//! | `world` | Moves time, and steps the pods |
//! | `pod` | One engine, whose threads' work is done by hand |
//! | `server` | Valkey, and the network to it |

mod customers;
mod events;
mod faults;
mod ledger;
mod measures;
mod pod;
mod server;
mod world;

use std::panic::{self, AssertUnwindSafe};

use rand::RngExt;
use rand::seq::IndexedRandom;

use server::Server;
use world::World;

const STEPS: u32 = 40;

#[test]
#[ignore = "needs valkey-server; run scripts/test"]
fn a_fleet_counts_each_reward_once_through_any_mix_of_faults() {
    let seeds = std::env::var("SEEDS").unwrap_or("0..100".into());
    let (first, end) = match seeds.split_once("..") {
        Some((first, end)) => (first.parse().unwrap(), end.parse().unwrap()),
        None => seeds.parse().map(|seed: u64| (seed, seed + 1)).unwrap(),
    };
    let server = Server::start();
    let fails = |&seed: &u64| {
        let play = || play(World::new(seed, &server, end == first + 1));
        panic::catch_unwind(AssertUnwindSafe(play))
            .inspect_err(|_| eprintln!("seed {seed}"))
            .is_err()
    };
    let failed: Vec<u64> = (first..end).filter(fails).take(10).collect();
    assert!(failed.is_empty(), "these seeds fail; replay one with SEEDS=N: {failed:?}");
}

fn play(mut world: World) {
    events::set_up(&mut world);
    let faults = *[1, 1, 2, 2, 3, 4, 6].choose(&mut world.chance).unwrap();
    let mut faults: Vec<u32> = (0..faults).map(|_| world.chance.random_range(5..STEPS)).collect();
    world.ledger.has_one_fault = faults.len() == 1;
    for step in 0..STEPS {
        for _ in faults.extract_if(.., |at| *at == step) {
            let (_, fault) = faults::FAULTS.choose_weighted(&mut world.chance, |it| it.0).unwrap();
            fault(&mut world);
        }
        let (_, event) = events::EVENTS.choose_weighted(&mut world.chance, |it| it.0).unwrap();
        event(&mut world);
        let pause = *[0, 0, 2, 20, 100, 500].choose(&mut world.chance).unwrap();
        world.pass(pause);
    }
    world.heal();
    measures::finish(&mut world);
    customers::roll_back(&mut world);
    let mut readings = world.read_everywhere();
    // Pods are read one after another, and a removed arm may be freed in between.
    let freed = |pod: usize| readings[pod].get("scratch").map(|it| it.evidence.freed);
    if freed(0) != freed(readings.len() - 1) {
        readings = world.read_everywhere();
    }
    world.ledger.check(&readings);
    measures::check(&mut world, &readings);
}
