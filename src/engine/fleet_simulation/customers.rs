//! Customers who log in, get refunds, and live through edits and rollouts.

use rand::RngExt;
use rand::seq::IndexedRandom;

use super::events::{
    self, Message, choose, choose_for, earlier_decision, make_edit, new_order, reward_sum, send_new,
};
use super::world::{Step, World};
use crate::bandit::{Edit, ExperimentId};
use crate::engine::{Definitions, Unit};

/// Its units open new trials at times that the ledger cannot know, so only its rewards are checked.
pub const MOVING: &str = "moving";

/// The account is one trial with its cookie.
pub fn log_in(world: &mut World) {
    let number = world.chance.random_range(0..8);
    let (account, cookie) = (format!("account-{number}"), format!("unit-{number}"));
    choose_for(world, "members", Unit { id: &account, previous: &cookie });
}

/// A part of an order, under that order's event id. Either may arrive first.
pub fn refund(world: &mut World) {
    let experiment = *["shop", "members", MOVING].choose(&mut world.chance).unwrap();
    let Some((unit, decision_id)) = earlier_decision(world, experiment) else { return };
    let order = Message { unit, decision_id, ..new_order(world, experiment) };
    let reward = -(order.reward / 2.0).ceil();
    let (name, adds) = (format!("{} back", order.name), vec![(reward_sum(experiment), reward)]);
    let mut both = [Message { name, adds, reward, ..order.clone() }, order];
    both.rotate_left(world.chance.random_range(0..2));
    both.into_iter().for_each(|message| send_new(world, message));
}

/// By id, and again by unit or by the id of a later visit.
pub fn order_by_two_routes(world: &mut World) {
    let unit = format!("unit-{}", world.chance.random_range(0..3));
    let Some(first) = choose(world, MOVING, &unit) else { return };
    let order = Message { unit: unit.clone(), ..new_order(world, MOVING) };
    send_new(world, Message { decision_id: first.id, ..order.clone() });
    move_units(world);
    let later = choose(world, MOVING, &unit).filter(|_| world.chance.random());
    send_new(world, Message { decision_id: later.map(|it| it.id).unwrap_or_default(), ..order });
}

fn move_units(world: &mut World) {
    let arm = vec!["b".to_owned()];
    match world.chance.random_range(0..4) {
        0 => make_edit(world, MOVING, Edit::DisableArms(arm)),
        1 => make_edit(world, MOVING, Edit::EnableArms(arm)),
        2 => roll_out(world),
        _ => {}
    }
    let pause = *[0, 20, 600].choose(&mut world.chance).unwrap();
    world.pass(pause);
}

/// One pod's file gains an arm.
fn roll_out(world: &mut World) {
    let Some(pod) = world.any_pod().filter(|pod| !world.pods[*pod].file.is_empty()) else { return };
    let mut file = events::file();
    let definition = file.remove(MOVING).unwrap().with_arms(&["c"]).unwrap();
    file.insert(MOVING.into(), definition);
    give_file(world, pod, file);
}

/// Pods show the same arms only once they have the same file.
pub fn roll_back(world: &mut World) {
    for pod in 0..world.pods.len() {
        if !world.pods[pod].file.is_empty() && world.pods[pod].file != events::file() {
            give_file(world, pod, events::file());
        }
    }
    world.pass(100);
    // A pod that was killed with the other file holds that up for 15 seconds.
    for _ in 0..20 {
        let mut processes = world.pods.iter().filter_map(|pod| pod.process.as_ref());
        let is_waiting = processes.any(|process| {
            let catalog = &process.parts.writer.journal().state().catalog;
            catalog.is_reallocated_in_file(ExperimentId::of(MOVING))
        });
        world.pass(if is_waiting { 1_000 } else { 50 });
        if !is_waiting {
            break;
        }
    }
}

fn give_file(world: &mut World, pod: usize, file: Definitions) {
    world.tell(format_args!("pod {pod} gets a file with {} arms", file[MOVING].arms().len()));
    world.pods[pod].file = file.clone();
    world.call(pod, |engine| async move {
        engine.define(file).await.ok();
        Box::new(|_: &mut World| {}) as Step
    });
}
