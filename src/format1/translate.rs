//! Turns each record of format 1 into its counterpart in format 2.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use bytes::Buf;
use serde_json::json;
use twofloat::TwoFloat;

use super::records::{self as old, take};
use crate::bandit::{
    ArmId, CellKey, Cohort, Edit, ExperimentId, Generation, LagBin, Notice, RewardKind, Tally, Time,
};
use crate::record::{
    self, Address, Change, Claim, DecisionToken, Events, EvidenceId, Override, Patch, Report,
    Serial, UnitKey, UnitRecord, UnitReport, wire,
};

/// Takes each change as it is translated.
pub type Emit<'a> = &'a mut dyn FnMut(Change) -> anyhow::Result<()>;

impl old::SnapshotEntry {
    pub fn translate(self, now: Time) -> (wire::Experiment, wire::Evidence) {
        (experiment(self.experiment, now), evidence(self.evidence))
    }
}

/// Reads a list of revisions and a list of evidence, an item at a time.
pub fn base(bytes: &mut &[u8], now: Time, emit: Emit) -> anyhow::Result<()> {
    for _ in 0..take::<usize>(bytes)? {
        emit(revision(take(bytes)?, now))?;
    }
    for _ in 0..take::<usize>(bytes)? {
        emit(stored_evidence(take(bytes)?)?)?;
    }
    Ok(())
}

/// Translates a page of the fleet's log. Returns the last parcel of each pod that added to it.
pub fn page(
    is_edit: bool,
    mut body: &[u8],
    now: Time,
    emit: Emit,
) -> anyhow::Result<BTreeMap<u64, u64>> {
    let (mut deltas, mut receipts) = (Vec::new(), BTreeMap::new());
    if is_edit {
        return base(&mut body, now, emit).map(|()| receipts);
    }
    while !body.is_empty() {
        let (name, value): (Vec<u8>, Vec<u8>) = take(&mut body)?;
        match name.split_first() {
            Some((b'f', mut field)) => {
                deltas.push((address(take(&mut field)?).to_bytes(), page_tally(&value)?));
            }
            Some((_, pod)) => receipts.extend([receipt(pod, &value)?]),
            None => {}
        }
    }
    emit(Change::Deltas(deltas)).map(|()| receipts)
}

/// A pod, and the number of its last parcel.
pub fn receipt(pod: &[u8], mut value: &[u8]) -> anyhow::Result<(u64, u64)> {
    Ok((u64::from_str_radix(str::from_utf8(pod)?, 16)?, value.try_get_f64_le()? as u64))
}

/// Format 1's script summed distances from the first value, and further orders apart.
fn page_tally(mut bytes: &[u8]) -> anyhow::Result<Tally> {
    let numbers = [(); 7].map(|()| bytes.try_get_f64_le().unwrap_or(0.0));
    ensure!(numbers.iter().all(|n| n.abs() < 1e100), "the fleet's log holds an impossible sum");
    let [decisions, rewards, first, distances, squares, orders, order_squares] = numbers;
    let at_first = TwoFloat::new_mul(rewards, first);
    Ok(Tally {
        decisions: decisions as i64,
        rewards: rewards as i64,
        sum: at_first + distances + orders,
        squares: (at_first + 2.0 * distances) * first + squares + order_squares,
    })
}

pub fn revision(revision: old::Revision, now: Time) -> Change {
    Change::Revise(Box::new(Patch::whole(wire::Revision {
        id: revision.id,
        edited: revision.edited,
        generation: revision.generation,
        experiment: revision.experiment.map(|it| experiment(it, now)),
        ..Default::default()
    })))
}

/// Format 1 did not say when the shares last changed, nor whether a prior or weights were stated.
fn experiment(old: old::Experiment, now: Time) -> wire::Experiment {
    let span = |millis: u64| format!("{millis}ms");
    let settings = json!({
        "policy": old.policy,
        "reward": old.reward,
        "minimize": old.minimize,
        "window": span(old.window_ms),
        "sticky_for": span(old.sticky_for_ms),
        "half_life": old.half_life_ms.map(span),
        "prior": (old.prior != [1.0, 1.0]).then_some(old.prior),
        "epsilon": old.epsilon,
        "ucb_c": old.ucb_c,
        "floor": old.floor,
    });
    let arm = |old::Arm { name, payload, weight }| wire::Arm { name, payload, weight };
    wire::Experiment {
        breaches: Default::default(),
        metrics_since: Default::default(),
        measured_by: Default::default(),
        name: old.name,
        weights_given: old.arms.iter().any(|arm| arm.weight != 1.0),
        arms: old.arms.into_iter().map(arm).collect(),
        settings: settings.to_string(),
        from_file: old.from_file,
        started: old.started,
        reallocated: now.0,
        pin: old.pin.map(|(arm, since)| wire::Pin { arm, since }),
        disabled: old.disabled,
        history: old.history.into_iter().map(|(arm, it)| (arm, tally(it))).collect(),
    }
}

pub fn stored_evidence((stream, old): (old::Stream, old::Evidence)) -> anyhow::Result<Change> {
    let evidence = record::evidence::from_wire(evidence(old)).context("evidence is damaged")?;
    Ok(Change::Evidence(evidence_id(stream), Box::new(evidence)))
}

fn evidence(old: old::Evidence) -> wire::Evidence {
    let cell = |(start, slot, it): (u64, u8, _)| wire::Cell {
        start,
        slot: slot.into(),
        magnitude: 0,
        tally: Some(tally(it)),
    };
    let arm = |arm: old::ArmEvidence| {
        let (id, name) = match arm.arm {
            old::ArmLabel::Id(id) => (id, String::new()),
            old::ArmLabel::Name(name) => (String::new(), name),
        };
        let (pinned, cells) = (Some(tally(arm.pinned)), arm.cells.into_iter().map(cell).collect());
        wire::ArmEvidence { id, name, last_active: arm.last_active, pinned, cells }
    };
    let id = |label| match label {
        old::ArmLabel::Id(id) => id,
        old::ArmLabel::Name(name) => record::evidence::id_to_wire(ArmId::of(&name)),
    };
    let pair = |(first, second, [lead, expected, observed]): (_, _, [f64; 3])| wire::Pair {
        first: id(first),
        second: id(second),
        lead,
        expected,
        observed,
    };
    // The kinds of notice have the same numbers in both formats.
    let notices =
        |old::Notices { notice, count, last }| wire::Notices { notice: notice as i32, count, last };
    wire::Evidence {
        measures: None,
        context: None,
        freed: None,
        refunds: Default::default(),
        refund_lags: Default::default(),
        arms: old.arms.into_iter().map(arm).collect(),
        lags: old.lags.into_iter().map(|(bin, count)| (bin.into(), count)).collect(),
        notices: old.notices.into_iter().map(notices).collect(),
        pairs_since: old.pairs_since,
        pairs_closed: old.pairs_closed,
        pairs: old.pairs.into_iter().map(pair).collect(),
    }
}

fn tally(old::Tally(decisions, rewards, sums): old::Tally) -> wire::Tally {
    let [decisions, rewards] = [decisions, rewards].map(|it| it.try_into().unwrap_or(i64::MAX));
    wire::Tally { decisions, rewards, sums: sums.map(Vec::from).unwrap_or_default() }
}

pub fn overrides(emergencies: Vec<(u64, old::Emergency)>) -> Change {
    let overrides = emergencies.into_iter().filter_map(|(experiment, emergency)| {
        let edit = match emergency {
            old::Emergency::Pin(arm) => Edit::Pin(arm),
            old::Emergency::Disable(arms) => Edit::DisableArms(arms),
        };
        Override::new(ExperimentId(experiment), &edit, "anonymous")
    });
    Change::Overrides(overrides.collect())
}

pub fn events(old: old::Events) -> Events {
    let claim = |old::Claim { unit, ticket, keep_until, replaces, counts }| {
        let record = UnitRecord::new(token(ticket));
        Claim { counts, ..Claim::new(UnitKey(unit), record, Time(keep_until), Time(replaces)) }
    };
    let report = |old::Report { ticket, value, event, received, earlier }| Report {
        earlier,
        ..Report::new(token(ticket), value, event, Time(received))
    };
    Events {
        counts: old.counts.into_iter().map(|(field, count)| (address(field), count)).collect(),
        claims: old.claims.into_iter().map(claim).collect(),
        reports: old.reports.into_iter().map(report).collect(),
    }
}

pub fn deferred(reports: Vec<old::UnitReport>) -> Change {
    let reports = reports.into_iter().map(|report| UnitReport {
        unit: UnitKey(report.unit),
        pinned: report.pinned.map(UnitKey),
        order: report.order.map(UnitKey),
        shown: report.shown.map(token),
        period: 0,
        event_id: None,
        value: report.value,
        event: report.event,
        received: Time(report.received),
        metric: None,
        is_sighting: false,
    });
    Change::Defer(reports.collect())
}

fn token(ticket: old::Ticket) -> DecisionToken {
    DecisionToken {
        evidence: evidence_id(ticket.stream),
        arm: ArmId(ticket.arm),
        slot: ticket.slot,
        cohort: if ticket.pinned { Cohort::Pinned } else { Cohort::Policy },
        strata: Default::default(),
        issued: Time(ticket.issued),
        deadline: Time(ticket.deadline),
        serial: Serial { issuer: ticket.issuer, number: ticket.number },
        provisional: ticket.provisional,
        awaits_link: false,
        counts_when_seen: false,
        owner: None,
        context: Default::default(),
    }
}

fn address(field: old::Field) -> Address {
    let key = match field.key {
        old::Key::Trial { arm, slot, at } => CellKey::decisions(ArmId(arm), slot, Time(at)),
        old::Key::Pinned { arm } => CellKey::Pinned { arm: ArmId(arm) },
        old::Key::Lag(bin) => CellKey::Lag(LagBin(bin)),
        old::Key::Notice(old::Notice::LateReward) => CellKey::Notice(Notice::LateReward),
        old::Key::Notice(old::Notice::UnknownArm) => CellKey::Notice(Notice::UnknownArm),
        old::Key::Notice(old::Notice::Restricted) => CellKey::Notice(Notice::Restricted),
    };
    Address { evidence: evidence_id(field.stream), key }
}

fn evidence_id(stream: old::Stream) -> EvidenceId {
    let reward = match stream.reward {
        old::RewardKind::Conversion => RewardKind::Conversion,
        old::RewardKind::Revenue => RewardKind::Revenue,
        old::RewardKind::PassFail => RewardKind::PassFail,
        old::RewardKind::Score => RewardKind::Score,
    };
    let experiment = ExperimentId(stream.experiment);
    EvidenceId { experiment, generation: Generation(stream.generation), reward }
}
