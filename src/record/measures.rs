//! The evidence of the holdout, the metrics and the guardrails, as it is stored.

use std::num::{NonZeroU8, NonZeroU16, NonZeroU32};

use super::address::lag_from_wire;
use super::check::{self, each, unreadable};
use super::evidence::{self, cell_from_wire, cell_to_wire, id_from_wire, id_to_wire};
use super::evidence::{tally_from_wire, tally_to_wire};
use super::wire::{self, measure::Cell};
use crate::bandit::{
    ArmEvidence, ArmId, ArmTag, Breach, ControlShare, HoldoutShare, Invalid, MeasureKey, Measures,
    MetricId, Side,
};
use crate::require;

/// `None` if there are none. `name_of` is as for [`evidence::to_wire`].
pub fn to_wire<'a>(
    measures: &Measures,
    name_of: &dyn Fn(ArmId) -> Option<&'a str>,
) -> Option<wire::Measures> {
    let cohorts = measures.cohorts.iter().map(|(&(share, is_holdout), cohort)| {
        let cells = cohort.cells.iter().map(cell_to_wire).collect();
        wire::CohortEvidence { share: share.0.get().into(), is_holdout, cells }
    });
    let metrics = measures.metrics.iter().map(|(id, values)| wire::MetricEvidence {
        id: id.0.get(),
        name: String::new(),
        evidence: Some(evidence::to_wire(values, name_of)),
    });
    let compared =
        measures.compared.iter().map(|(&(side, share, metric), tally)| wire::ComparedEvidence {
            side: Some(side_to_wire(side, share)),
            metric: metric_to_wire(metric),
            tally: Some(tally_to_wire(tally)),
        });
    (*measures != Measures::default()).then(|| wire::Measures {
        cohorts: cohorts.collect(),
        metrics: metrics.collect(),
        compared: compared.collect(),
    })
}

pub fn from_wire(record: wire::Measures) -> Result<Measures, Invalid> {
    let cohort = |wire::CohortEvidence { share, is_holdout, cells }| {
        let mut cells: Vec<_> = each(cells, cell_from_wire)?;
        cells.sort_by_key(crate::bandit::Cell::order);
        Ok(((holdout_share(share)?, is_holdout), ArmEvidence { cells, ..Default::default() }))
    };
    let metric = |wire::MetricEvidence { id, evidence, .. }| {
        let values = evidence.unwrap_or_default();
        require!(values.measures.is_none(), "a metric has no measures of its own");
        Ok((metric_id(id)?, evidence::from_wire(values)?))
    };
    let compared = |wire::ComparedEvidence { side, metric, tally }| {
        let (side, share) = side_from_wire(side.unwrap_or_default())?;
        Ok(((side, share, metric_from_wire(metric)), tally_from_wire(tally.unwrap_or_default())?))
    };
    Ok(Measures {
        cohorts: each(record.cohorts, cohort)?,
        metrics: each(record.metrics, metric)?,
        compared: each(record.compared, compared)?,
    })
}

pub fn key_to_wire(key: MeasureKey) -> wire::Measure {
    let cell = match key {
        MeasureKey::Cohort { share, is_holdout, at } => {
            Cell::Cohort(wire::Cohort { share: share.0.get().into(), is_holdout, at: at.0 })
        }
        MeasureKey::Trial { arm, slot, at, magnitude, .. } => Cell::Trial(wire::Trial {
            arm: arm.0,
            slot: slot.into(),
            at: at.0,
            magnitude: magnitude.0.into(),
        }),
        MeasureKey::Pinned { arm, .. } => Cell::PinnedArm(arm.0),
        MeasureKey::Lag { bin, .. } => Cell::LagBin(bin.0.into()),
        MeasureKey::Compared { side, share, .. } => Cell::Side(side_to_wire(side, share)),
    };
    wire::Measure { metric: metric_to_wire(key.metric()), cell: Some(cell) }
}

pub fn key_from_wire(record: wire::Measure) -> Result<MeasureKey, Invalid> {
    let metric = || metric_id(record.metric);
    Ok(match record.cell.ok_or_else(|| unreadable("an address names no cell"))? {
        Cell::Cohort(wire::Cohort { share, is_holdout, at }) => {
            MeasureKey::Cohort { share: holdout_share(share)?, is_holdout, at: check::time(at)? }
        }
        Cell::Trial(trial) => MeasureKey::Trial {
            metric: metric()?,
            arm: ArmId(trial.arm),
            slot: check::slot(trial.slot)?,
            at: check::time(trial.at)?,
            magnitude: check::magnitude(trial.magnitude)?,
        },
        Cell::PinnedArm(arm) => MeasureKey::Pinned { metric: metric()?, arm: ArmId(arm) },
        Cell::LagBin(bin) => MeasureKey::Lag { metric: metric()?, bin: lag_from_wire(bin)? },
        Cell::Side(side) => {
            let (side, share) = side_from_wire(side)?;
            MeasureKey::Compared { side, share, metric: metric_from_wire(record.metric) }
        }
    })
}

pub fn metric_to_wire(metric: Option<MetricId>) -> u32 {
    metric.map_or(0, |metric| metric.0.get())
}

pub fn metric_from_wire(metric: u32) -> Option<MetricId> {
    NonZeroU32::new(metric).map(MetricId)
}

pub fn metric_id(metric: u32) -> Result<MetricId, Invalid> {
    metric_from_wire(metric).ok_or_else(|| unreadable("a metric has no id"))
}

pub fn breach_to_wire(breach: &Breach) -> wire::Breach {
    let Breach { ref guardrail, at, mean, control_mean } = *breach;
    wire::Breach { guardrail: guardrail.to_string(), at: at.0, mean, control_mean }
}

pub fn breach_from_wire(record: wire::Breach) -> Result<Breach, Invalid> {
    let [mean, control_mean] = check::sums([record.mean, record.control_mean])?;
    Ok(Breach {
        guardrail: record.guardrail.parse()?,
        at: check::time(record.at)?,
        mean,
        control_mean,
    })
}

fn side_to_wire(side: Side, share: ControlShare) -> wire::Side {
    let (arm, control_for) = match side {
        Side::Arm(arm) => (id_to_wire(arm), 0),
        Side::Control(tag) => (String::new(), tag.0.get().into()),
    };
    wire::Side { arm, control_for, share: share as u32 }
}

fn side_from_wire(record: wire::Side) -> Result<(Side, ControlShare), Invalid> {
    let side = match record.control_for.try_into().ok().and_then(NonZeroU16::new) {
        Some(tag) => Side::Control(ArmTag(tag)),
        None => Side::Arm(id_from_wire(&record.arm)?),
    };
    let share = ControlShare::from_number(record.share);
    Ok((side, share.ok_or_else(|| unreadable("a share of controls is unknown"))?))
}

fn holdout_share(step: u32) -> Result<HoldoutShare, Invalid> {
    let share = step.try_into().ok().and_then(NonZeroU8::new).map(HoldoutShare);
    share.ok_or_else(|| unreadable("a holdout's share is unknown"))
}
