//! What goes wrong. Each fault also sets the time at which it is mended.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rand::RngExt;
use rand::seq::IndexedRandom;

use super::events;
use super::server::Network;
use super::world::{Weighted, World};

pub const FAULTS: &[Weighted] = &[
    (2, pause_a_pod),
    (3, cut_off_a_pod),
    (2, cut_off_all),
    (3, lose_a_reply),
    (3, kill),
    (2, restart_cleanly),
    (3, lose_a_disk),
    (5, go_back_to_an_older_dump),
    (3, come_back_empty),
    (2, damage_a_key),
    (1, run_out_of_memory),
    (2, set_a_clock_wrong),
    (1, rotate_the_secret),
    (1, let_hours_pass),
    (1, add_a_pod),
];

const DAY: i64 = 86_400_000;

/// How long a fault lasts, in milliseconds.
fn span(world: &mut World) -> u64 {
    *[60, 400, 1500, 4000, 7000].choose(&mut world.chance).unwrap()
}

fn victim(world: &mut World, what: &str) -> usize {
    let pod = world.chance.random_range(0..world.pods.len());
    world.tell(format_args!("pod {pod} {what}"));
    pod
}

fn pause_a_pod(world: &mut World) {
    let (pod, span) = (victim(world, "is paused"), span(world));
    world.pods[pod].is_paused = true;
    world.after(span, move |world| world.pods[pod].is_paused = false);
}

fn cut(world: &mut World, pod: usize, span: u64) {
    *world.pods[pod].link.network.lock() = Network::Cut;
    world.after(span, move |world| *world.pods[pod].link.network.lock() = Network::Sound);
}

fn cut_off_a_pod(world: &mut World) {
    let (pod, span) = (victim(world, "is cut off"), span(world));
    cut(world, pod, span);
}

fn cut_off_all(world: &mut World) {
    let (_, span) = (victim(world, "and all others are cut off"), span(world));
    (0..world.pods.len()).for_each(|pod| cut(world, pod, span));
}

fn lose_a_reply(world: &mut World) {
    let network = *[Network::LosesReply, Network::Delays].choose(&mut world.chance).unwrap();
    let (pod, span) = (victim(world, &format!("{network:?}")), span(world));
    *world.pods[pod].link.network.lock() = network;
    world.after(span, move |world| {
        world.server.take_stray_calls();
        *world.pods[pod].link.network.lock() = Network::Sound;
    });
}

fn start_later(world: &mut World, pod: usize) {
    let span = span(world);
    world.after(span, move |world| world.start(pod));
}

fn kill(world: &mut World) {
    let pod = victim(world, "is killed");
    world.kill(pod);
    start_later(world, pod);
}

fn restart_cleanly(world: &mut World) {
    let pod = victim(world, "stops");
    world.stop(pod);
    start_later(world, pod);
}

/// The pod is replaced by a new one, after a kill or a clean stop.
fn lose_a_disk(world: &mut World) {
    let (pod, is_clean) = (world.chance.random_range(0..world.pods.len()), world.chance.random());
    world.tell(format_args!(
        "pod {pod} loses its disk, {}",
        if is_clean { "having stopped" } else { "killed" }
    ));
    if is_clean {
        world.stop(pod)
    } else {
        world.kill(pod)
    }
    world.ledger.note_lost_disk(world.disk(pod));
    world.pods[pod].disk += 1;
    start_later(world, pod);
}

fn lose_data(world: &mut World, what: &str) {
    world.tell(format_args!("Valkey {what}"));
    world.server.restart();
    note_lost_data(world);
}

fn note_lost_data(world: &mut World) {
    world.lost_data = Some(world.time.instant());
    world.ledger.note_lost_data(world.witnesses());
}

/// Retries come at once, as they do after a failover.
fn go_back_to_an_older_dump(world: &mut World) {
    world.tell("Valkey saves");
    with_room(world, |world| world.server.save());
    let span = span(world) / 2;
    world.after(span, |world| {
        with_room(world, |world| world.server.load());
        lose_data(world, "goes back to its dump");
        (0..3).for_each(|_| events::retry(world));
    });
}

fn come_back_empty(world: &mut World) {
    world.server.command("FLUSHDB");
    lose_data(world, "comes back empty");
}

/// It shows at the latest when a new pod reads the key.
fn damage_a_key(world: &mut World) {
    let script = "
        local key, bit = '{fleet}:' .. ARGV[1], tonumber(ARGV[2])
        local function flip(text)
          local at = bit % #text + 1
          return text:sub(1, at - 1) .. string.char((text:byte(at) + 1) % 256) .. text:sub(at + 1)
        end
        if bit % 3 == 0 or ARGV[1] == 'sent' or redis.call('EXISTS', key) == 0 then
          redis.call('DEL', key)
        elseif ARGV[1] == 'base-parts' then
          redis.call('LSET', key, 0, flip(redis.call('LINDEX', key, 0)))
        elseif ARGV[1] == 'unit-key' then
          redis.call('SET', key, flip(redis.call('GET', key)))
        else
          local field = ARGV[1] == 'meta' and 'numbers' or 1 + bit % 5
          redis.call('HSET', key, field, flip(redis.call('HGET', key, field) or 'none'))
        end";
    let key = *["meta", "log", "base-parts", "unit-key", "sent"].choose(&mut world.chance).unwrap();
    let bit: u16 = world.chance.random();
    with_room(world, |world| world.server.eval(script, (key, bit)));
    world.tell(format_args!("the key {key} is damaged"));
    note_lost_data(world);
}

/// A full server would refuse the simulation's own writes too.
fn with_room(world: &mut World, work: impl FnOnce(&mut World)) {
    world.server.command("CONFIG SET maxmemory 0");
    work(world);
}

fn run_out_of_memory(world: &mut World) {
    world.tell("Valkey is full");
    world.server.command("CONFIG SET maxmemory 1");
    let span = span(world);
    world.after(span, |world| world.server.command("CONFIG SET maxmemory 0"));
}

/// One clock at a time is wrong.
fn set_a_clock_wrong(world: &mut World) {
    if world.server_skew != 0 || world.pods.iter().any(|pod| pod.skew.load(Relaxed) != 0) {
        return;
    }
    let skew = *[2 * DAY, DAY * 7 / 24, -2 * DAY].choose(&mut world.chance).unwrap();
    let (pod, span) = (world.any_pod().filter(|_| world.chance.random()), span(world));
    world.tell(format_args!("the clock of {pod:?} is {skew} ms ahead"));
    let set = move |world: &mut World, skew| match pod {
        Some(pod) => world.pods[pod].skew.store(skew, Relaxed),
        None => world.server_skew = skew,
    };
    set(world, skew);
    world.after(span, move |world| set(world, 0));
}

/// The first two steps, each rolled out to all pods. The last must wait for a window to pass.
fn rotate_the_secret(world: &mut World) {
    let (old, new) =
        (world.secrets.clone(), format!("the secret number {}", events::fresh_name(world)));
    world.tell("the secret is rotated");
    for secrets in [format!("{old}\n{new}"), format!("{new}\n{old}")] {
        world.secrets = secrets;
        for pod in 0..world.pods.len() {
            if world.pods[pod].process.is_some() {
                world.stop(pod);
                world.start(pod);
            }
        }
    }
}

fn let_hours_pass(world: &mut World) {
    let hours = *[1, 7].choose(&mut world.chance).unwrap();
    world.tell(format_args!("{hours} hours pass"));
    world.ledger.has_time_skipped = true;
    world.skip(Duration::from_hours(hours));
}

/// It may start cut off, and so have to guess the key for units.
fn add_a_pod(world: &mut World) {
    let (span, is_cut_off) = (span(world), world.chance.random());
    let pod = world.add_stopped_pod(events::file());
    if is_cut_off {
        cut(world, pod, span);
    }
    world.start(pod);
}
