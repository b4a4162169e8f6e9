//! Events of metrics and of a guardrail, and what must hold of those and of the holdout.

use std::collections::BTreeMap;

use futures_util::FutureExt;
use rand::RngExt;

use super::events::{Message, choose, earlier_decision, fresh_name, new_order, send_new};
use super::ledger::Figure;
use super::world::{Step, World};
use crate::bandit::{ArmEvidence, Evidence, MetricId, RewardKind, Tally};
use crate::engine::{Call, Reading, ReportRequest, Target, Unit};
use crate::record::BY_GUARDRAIL;

fn metric_sum(evidence: &Evidence, name: &str, kind: RewardKind) -> f64 {
    let values = evidence.measures.metrics.get(&MetricId::of(name, kind));
    values.map_or(0.0, |values| values.total().sum.hi())
}

/// A decision takes one, so each of its complaints is the same deed.
pub fn complaint(world: &mut World) {
    choose(world, "shop", "");
    let Some((_, decision_id)) = earlier_decision(world, "shop") else { return };
    let read = |it: &Evidence| metric_sum(it, "complaint", RewardKind::Conversion);
    let adds = vec![(Figure { experiment: "shop", name: "complaints", read }, 1.0)];
    let (name, metric) = (format!("complaint of {decision_id}"), "complaint");
    send_new(world, Message { name, adds, decision_id, metric, reward: 1.0, ..Message::default() });
}

/// An order's margin has the order's own event id. Each goes by the unit or by its id.
pub fn order_with_margin(world: &mut World) {
    let Some((unit, id)) = earlier_decision(world, "members") else { return };
    let order = new_order(world, "members");
    let read = |it: &Evidence| metric_sum(it, "margin", RewardKind::Revenue);
    let margin = Message {
        name: fresh_name(world),
        adds: vec![(Figure { experiment: "members", name: "as its margin", read }, 7.0)],
        experiment: "members",
        event_id: order.event_id.clone(),
        metric: "margin",
        reward: 7.0,
        ..Message::default()
    };
    for message in [order, margin] {
        let decision_id = if world.chance.random() { id.clone() } else { String::new() };
        send_new(world, Message { decision_id, unit: unit.clone(), ..message });
    }
}

/// Some visitors wait a hundred times as long for the second arm. Two such crowds prove it.
pub fn slow_crowd(world: &mut World) {
    let Some(pod) = world.any_pod().filter(|pod| !world.pods[*pod].file.is_empty()) else { return };
    world.tell(format_args!("pod {pod} serves a slow crowd"));
    world.call(pod, |engine| async move {
        let call = Call { experiment: "guarded", eligible: &[], attributes: &Default::default() };
        let decide = |_| {
            let choice = engine.decider(1).choose(call, Unit { id: "", previous: "" });
            choice.unwrap().made().now_or_never().unwrap()
        };
        let decisions: Vec<_> = (0..30).map(decide).collect();
        let reports = decisions.iter().map(|it| {
            let (target, reward) =
                (Target::Decision(&it.id), if it.arm == "a" { 1.0 } else { 100.0 });
            Ok(ReportRequest { target, metric: "wait", reward, event_id: "" })
        });
        engine.report(reports).await;
        Box::new(|_: &mut World| {}) as Step
    });
}

/// Once all is mended: sees to it that the guardrail has had its proof, at all pods at once.
pub fn finish(world: &mut World) {
    (0..12).for_each(|_| slow_crowd(world));
    world.heal();
}

pub fn check(world: &mut World, readings: &[BTreeMap<String, Reading>]) {
    for readings in readings {
        assert!(readings["guarded"].experiment.disabled.contains("b"), "the slow arm is served");
        for name in ["shop", "members"] {
            let evidence = &readings[name].evidence;
            let mut cohorts = Tally::default();
            evidence
                .measures
                .cohorts
                .values()
                .map(ArmEvidence::total)
                .for_each(|it| cohorts += &it);
            let [cohorts, arms] = [cohorts, evidence.total()].map(|it| (it.decisions, it.sum.hi()));
            assert_eq!(cohorts, arms, "the cohorts and the arms of {name} differ");
        }
    }
    for pod in 0..world.pods.len() {
        if world.pods[pod].engine().is_some() {
            let history = world
                .ask(pod, |engine| async move { engine.history(Some("guarded".into())).await });
            let history = history.unwrap();
            let changes = history.iter().filter(|entry| entry.by == BY_GUARDRAIL).count();
            assert_eq!(changes, 1, "pod {pod} has {history:?}");
        }
    }
}
