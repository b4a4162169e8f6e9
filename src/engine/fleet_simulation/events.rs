//! What applications and operators do, and what each deed must add to the figures.
//!
//! To add a kind of event, write a function like [`reward`] and give it a line in [`EVENTS`]. Its
//! reports are then sent again, at any pod and through any fault.

use std::rc::Rc;

use futures_util::FutureExt;
use rand::RngExt;
use rand::seq::{IndexedRandom, IteratorRandom};

use super::customers::{self, MOVING};
use super::ledger::{Figure, Promise};
use super::measures;
use super::world::{Step, Weighted, World};
use crate::bandit::{Edit, Options};
use crate::engine::{Call, Decision, Definitions, Import, Outcome, ReportRequest, Target, Unit};
use crate::experiments_file;

pub const EVENTS: &[Weighted] = &[
    (6, reward),
    (4, order),
    (3, visit),
    (4, order_by_unit),
    (3, order_by_a_units_id),
    (2, customers::log_in),
    (2, customers::refund),
    (3, customers::order_by_two_routes),
    (3, measures::complaint),
    (2, measures::order_with_margin),
    (3, measures::slow_crowd),
    (8, retry),
    (2, edit),
    (4, churn),
];

/// These are in the pods' files, and never lose evidence.
const FILE: &str = "
[experiments.clicks]
arms = ['a', 'b', 'c']
policy = 'split'
[experiments.shop]
holdout = 0.3
metric = 'complaint=conversion'
arms = ['a', 'b']
policy = 'split'
reward = 'revenue'
[experiments.moving]
arms = ['a', 'b']
policy = 'split'
reward = 'revenue'
[experiments.guarded]
arms = ['a', 'b']
policy = 'split'
metric = 'wait=score'
guardrail = 'wait<=+25%'
[experiments.members]
holdout = 0.3
metric = 'margin=revenue'
arms = ['a', 'b']
policy = 'split'
reward = 'revenue'
";
/// This one is made by an operator, who does all manner of things to it. The pods need only agree.
const SCRATCH: &str = "[experiments.scratch]\narms = ['a', 'b']\npolicy = 'split'\nwindow = '1s'";

/// A report, and what it adds once.
#[derive(Clone, Default)]
pub struct Message {
    /// Tells it from others. Messages of one name are one deed, by different routes.
    pub name: String,
    pub adds: Vec<(Figure, f64)>,
    pub experiment: &'static str,
    /// If this is empty, it goes by `unit`.
    pub decision_id: String,
    pub unit: String,
    pub reward: f64,
    pub event_id: String,
    pub metric: &'static str,
}

pub fn decisions(experiment: &'static str) -> Figure {
    Figure { experiment, name: "decisions", read: |it| it.total().decisions as f64 }
}

pub fn reward_sum(experiment: &'static str) -> Figure {
    Figure { experiment, name: "as its sum of rewards", read: |it| it.total().sum.hi() }
}

/// Two pods that serve, and one that only takes payments.
pub fn set_up(world: &mut World) {
    for file in [file(), file(), Definitions::new()] {
        world.add_pod(file);
    }
    let definition = experiments_file::parse(SCRATCH).unwrap().remove("scratch").unwrap();
    world
        .ask(2, |engine| async move { engine.create("scratch", definition, "ann").await })
        .unwrap();
    world.pass(500);
}

pub fn file() -> Definitions {
    experiments_file::parse(FILE).unwrap()
}

fn reward(world: &mut World) {
    let Some(decision) = choose(world, "clicks", "") else { return };
    let (name, adds) = (fresh_name(world), vec![(reward_sum("clicks"), 1.0)]);
    send_new(
        world,
        Message { name, adds, decision_id: decision.id, reward: 1.0, ..Message::default() },
    );
}

/// For a new decision or an earlier one.
fn order(world: &mut World) {
    choose(world, "shop", "");
    let Some((_, decision_id)) = earlier_decision(world, "shop") else { return };
    let order = new_order(world, "shop");
    send_new(world, Message { decision_id, ..order });
}

fn visit(world: &mut World) {
    let unit = format!("unit-{}", world.chance.random_range(0..8));
    choose(world, "members", &unit);
}

fn order_by_unit(world: &mut World) {
    let Some((unit, _)) = earlier_decision(world, "members") else { return visit(world) };
    let order = new_order(world, "members");
    send_new(world, Message { unit, ..order });
}

fn order_by_a_units_id(world: &mut World) {
    let Some((unit, decision_id)) = earlier_decision(world, "members") else { return visit(world) };
    let order = new_order(world, "members");
    send_new(world, Message { decision_id, unit, ..order });
}

pub fn retry(world: &mut World) {
    if let Some(message) = world.ledger.messages.choose(&mut world.chance).cloned() {
        send(world, message);
    }
}

fn edit(world: &mut World) {
    let arm = ["a", "b", "c"].choose(&mut world.chance).unwrap().to_string();
    let edits = [
        Edit::Pin(arm.clone()),
        Edit::Unpin,
        Edit::DisableArms(vec![arm.clone()]),
        Edit::EnableArms(vec![arm]),
    ];
    let edit = edits.choose(&mut world.chance).unwrap().clone();
    make_edit(world, "clicks", edit);
}

fn churn(world: &mut World) {
    if let Some(decision) = choose(world, "scratch", "") {
        let name = fresh_name(world);
        send_new(
            world,
            Message { name, decision_id: decision.id, reward: 1.0, ..Message::default() },
        );
    }
    let definition = experiments_file::parse(SCRATCH).unwrap().remove("scratch").unwrap();
    let window = Options { window: Some("2s".parse().unwrap()), ..Options::default() };
    let (Some(pod), arms) = (world.any_pod(), vec!["b".to_owned()]) else { return };
    match world.chance.random_range(0..12) {
        0..4 => make_edit(world, "scratch", Edit::RemoveArms(arms)),
        4..6 => make_edit(world, "scratch", Edit::AddArms { arms, payload: None }),
        6 => make_edit(world, "scratch", Edit::Reset),
        7 => make_edit(world, "scratch", Edit::Update(window.into())),
        8 => world.call(pod, |it| async move { told("delete", it.delete("scratch", "ann").await) }),
        9 => world.call(pod, |it| async move {
            told("create", it.create("scratch", definition, "ann").await)
        }),
        10 => world.call(pod, |engine| async move {
            let mut import = Import::new(engine.data_dir());
            if let Ok(reading) = engine.read("scratch").await {
                import.add((*reading.experiment).clone(), reading.evidence).unwrap();
            }
            told("import", engine.import(import, true, "ann").await)
        }),
        _ => {}
    }
}

pub fn make_edit(world: &mut World, name: &'static str, edit: Edit) {
    let Some(pod) = world.any_pod() else { return };
    let story = format!("{edit:?} of {name} at pod {pod}");
    world.call(pod, |engine| async move { told(&story, engine.edit(name, edit, "ann").await) });
}

fn told(what: &str, result: impl std::fmt::Debug) -> Step {
    let story = format!("{what}: {result:?}");
    Box::new(move |world| world.tell(story))
}

/// Asks any pod that has the file. An empty `unit` is none.
pub fn choose(world: &mut World, experiment: &'static str, unit: &str) -> Option<Decision> {
    choose_for(world, experiment, Unit { id: unit, previous: "" })
}

/// The ledger knows a unit by its first id.
pub fn choose_for(world: &mut World, experiment: &'static str, ids: Unit) -> Option<Decision> {
    let unit = if ids.previous.is_empty() { ids.id } else { ids.previous };
    let pod = world.any_pod().filter(|pod| !world.pods[*pod].file.is_empty()).unwrap_or(0);
    let call = Call { experiment, eligible: &[], attributes: &Default::default() };
    let engine = world.pods[pod].engine()?.clone();
    let mut made = Box::pin(engine.decider(1).choose(call, ids).ok()?.made());
    let (runtime, process) = (world.runtime.clone(), world.pods[pod].process.as_mut()?);
    let _context = runtime.enter();
    // Now and then Valkey is so slow that the call goes ahead without it.
    let decision = match world.chance.random_ratio(1, 12) {
        true => runtime.block_on(made),
        false => loop {
            process.resolve_units();
            if let Some(decision) = made.as_mut().now_or_never() {
                break decision;
            }
        },
    };
    world.tell(format_args!("pod {pod} decides in {experiment} {}", ids.id));
    world.ledger.decisions.push((experiment, unit.to_owned(), decision.id.clone()));
    if experiment != "scratch" {
        let name = if unit.is_empty() { fresh_name(world) } else { format!("{experiment} {unit}") };
        world.ledger.attempt(
            &name,
            &[(decisions(experiment), 1.0)][..usize::from(experiment != MOVING)],
            world.disk(pod),
            Promise::InMemory,
        );
        world.ledger.deeds.get_mut(&name).unwrap().is_unit = !unit.is_empty();
    }
    Some(decision)
}

/// Its unit and its id.
pub fn earlier_decision(world: &mut World, experiment: &str) -> Option<(String, String)> {
    let decisions = world.ledger.decisions.iter().filter(|(name, ..)| *name == experiment);
    decisions.choose(&mut world.chance).map(|(_, unit, id)| (unit.clone(), id.clone()))
}

pub fn new_order(world: &mut World, experiment: &'static str) -> Message {
    let (name, reward) = (fresh_name(world), f64::from(world.chance.random_range(1..1000)));
    let adds = vec![(reward_sum(experiment), reward)];
    Message { event_id: name.clone(), name, adds, experiment, reward, ..Message::default() }
}

pub fn fresh_name(world: &mut World) -> String {
    format!("{:x}", world.chance.random::<u32>())
}

pub fn send_new(world: &mut World, message: Message) {
    let message = Rc::new(message);
    world.ledger.messages.push(message.clone());
    send(world, message);
}

fn send(world: &mut World, message: Rc<Message>) {
    let Some(pod) = world.any_pod() else { return };
    let attempt =
        world.ledger.attempt(&message.name, &message.adds, world.disk(pod), Promise::None);
    world.call(pod, |engine| async move {
        let Message { experiment, decision_id, unit, reward, event_id, metric, .. } = &*message;
        let target = match decision_id.as_str() {
            "" => Target::Unit { experiment, unit },
            id => Target::Decision(id),
        };
        let request = ReportRequest { target, reward: *reward, event_id, metric };
        let outcome = engine.report([Ok(request)].into_iter()).await.remove(0);
        Box::new(move |world: &mut World| {
            let Message { name, experiment, decision_id, unit, reward, .. } = &*message;
            let route = if decision_id.is_empty() { "unit" } else { "id" };
            world.tell(format_args!(
                "pod {pod}: {name} of {reward} by {route} {experiment} {unit}: {outcome:?}"
            ));
            let is_expected = message.adds.is_empty() || world.ledger.has_time_skipped;
            assert!(is_expected || !matches!(outcome, Ok(Outcome::Expired)), "{name} has expired");
            let attempt = &mut world.ledger.deeds.get_mut(name).unwrap().attempts[attempt];
            attempt.needs = (route == "unit").then(|| format!("{experiment} {unit}"));
            attempt.promise = match outcome {
                Ok(Outcome::UnknownUnit) => Promise::Refused,
                Ok(Outcome::Counted) => Promise::InValkey,
                Ok(Outcome::Queued) => Promise::OnDisk,
                _ => Promise::None,
            };
        }) as Step
    });
}
