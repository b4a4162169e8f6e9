//! Evidence as it is stored.

use twofloat::TwoFloat;

use super::address::{lag_from_wire, notice_from_wire, notice_to_wire};
use super::check::{self, each, unreadable};
use super::{context, measures, wire};
use crate::bandit::{
    ArmEvidence, ArmId, Cell, Comparison, Evidence, Invalid, MergeCorrection, Notices, Refunds,
    Tally,
};
use crate::require;

/// An arm is stored by the name that `name_of` gives it, or else by its id.
pub fn to_wire<'a>(
    evidence: &Evidence,
    name_of: impl Fn(ArmId) -> Option<&'a str>,
) -> wire::Evidence {
    let arms = evidence.arms.iter().map(|(&id, arm)| {
        let name = name_of(id);
        wire::ArmEvidence {
            id: if name.is_some() { String::new() } else { id_to_wire(id) },
            name: name.unwrap_or_default().into(),
            last_active: arm.last_active.0,
            pinned: Some(tally_to_wire(&arm.pinned)),
            cells: arm.cells.iter().map(cell_to_wire).collect(),
        }
    });
    let notices = evidence.notices.iter().map(|(&notice, &Notices { count, last })| {
        wire::Notices { notice: notice_to_wire(notice), count, last: last.0 }
    });
    let (correction, refunds) = (&evidence.merge_correction, &evidence.refunds);
    let pairs = correction.pairs.iter().map(|(&(first, second), comparison)| {
        let Comparison { lead, expected, observed } = *comparison;
        let (first, second) = (id_to_wire(first), id_to_wire(second));
        wire::Pair { first, second, lead, expected, observed }
    });
    wire::Evidence {
        arms: arms.collect(),
        freed: (!evidence.freed.is_empty()).then(|| tally_to_wire(&evidence.freed)),
        lags: evidence.lags.iter().map(|(bin, count)| (bin.0.into(), *count)).collect(),
        refunds: refunds.arms.iter().map(|(id, it)| (id_to_wire(*id), tally_to_wire(it))).collect(),
        refund_lags: refunds.lags.iter().map(|(bin, count)| (bin.0.into(), *count)).collect(),
        notices: notices.collect(),
        context: context::to_wire(&evidence.context),
        measures: measures::to_wire(&evidence.measures, &name_of),
        pairs_since: correction.since.0,
        pairs_closed: correction.closed.iter().map(|start| start.0).collect(),
        pairs: pairs.collect(),
    }
}

pub fn from_wire(record: wire::Evidence) -> Result<Evidence, Invalid> {
    let notices = |wire::Notices { notice, count, last }| {
        Ok((notice_from_wire(notice)?, Notices { count, last: check::time(last)? }))
    };
    let pair = |pair: wire::Pair| {
        let [lead, expected, observed] = check::sums([pair.lead, pair.expected, pair.observed])?;
        let arms = (id_from_wire(&pair.first)?, id_from_wire(&pair.second)?);
        Ok((arms, Comparison { lead, expected, observed }))
    };
    let arms = record.arms.len();
    let evidence = Evidence {
        arms: each(record.arms, arm_from_wire)?,
        freed: tally_from_wire(record.freed.unwrap_or_default())?,
        lags: each(record.lags, |(bin, count)| Ok((lag_from_wire(bin)?, count)))?,
        refunds: Refunds {
            arms: each(record.refunds, |(id, it)| Ok((id_from_wire(&id)?, tally_from_wire(it)?)))?,
            lags: each(record.refund_lags, |(bin, count)| Ok((lag_from_wire(bin)?, count)))?,
        },
        notices: each(record.notices, notices)?,
        context: context::from_wire(record.context.unwrap_or_default())?,
        measures: measures::from_wire(record.measures.unwrap_or_default())?,
        merge_correction: MergeCorrection {
            since: check::time(record.pairs_since)?,
            closed: each(record.pairs_closed, check::time)?,
            pairs: each(record.pairs, pair)?,
        },
    };
    require!(evidence.arms.len() == arms, "an arm's evidence is there twice");
    Ok(evidence)
}

fn arm_from_wire(record: wire::ArmEvidence) -> Result<(ArmId, ArmEvidence), Invalid> {
    let id = match record.name.as_str() {
        "" => id_from_wire(&record.id)?,
        name => ArmId::of(name),
    };
    // Cells are most of a pod's memory, so their list gets no room to spare.
    let mut cells = Vec::with_capacity(record.cells.len());
    for cell in record.cells {
        cells.push(cell_from_wire(cell)?);
    }
    cells.sort_by_key(Cell::order);
    let pinned = tally_from_wire(record.pinned.unwrap_or_default())?;
    Ok((id, ArmEvidence { cells, pinned, last_active: check::time(record.last_active)? }))
}

pub(super) fn cell_from_wire(cell: wire::Cell) -> Result<Cell, Invalid> {
    Ok(Cell {
        start: check::time(cell.start)?,
        slot: check::slot(cell.slot)?,
        magnitude: check::magnitude(cell.magnitude)?,
        tally: tally_from_wire(cell.tally.unwrap_or_default())?,
    })
}

pub(super) fn cell_to_wire(cell: &Cell) -> wire::Cell {
    wire::Cell {
        start: cell.start.0,
        slot: cell.slot.into(),
        magnitude: cell.magnitude.0.into(),
        tally: Some(tally_to_wire(&cell.tally)),
    }
}

pub(super) fn tally_to_wire(tally: &Tally) -> wire::Tally {
    let sums = [tally.sum.hi(), tally.sum.lo(), tally.squares.hi(), tally.squares.lo()];
    let sums = if sums == sums_of_ones(tally.rewards) { Vec::new() } else { sums.into() };
    wire::Tally { decisions: tally.decisions, rewards: tally.rewards, sums }
}

pub(super) fn tally_from_wire(record: wire::Tally) -> Result<Tally, Invalid> {
    let sums = match record.sums[..] {
        [] => sums_of_ones(record.rewards),
        [a, b, c, d] => check::sums([a, b, c, d])?,
        _ => return Err(unreadable("a tally needs four sums")),
    };
    Ok(Tally {
        decisions: record.decisions,
        rewards: record.rewards,
        sum: TwoFloat::new_add(sums[0], sums[1]),
        squares: TwoFloat::new_add(sums[2], sums[3]),
    })
}

fn sums_of_ones(rewards: i64) -> [f64; 4] {
    [rewards as f64, 0.0, rewards as f64, 0.0]
}

pub fn id_to_wire(id: ArmId) -> String {
    format!("{:016x}", id.0)
}

pub(super) fn id_from_wire(hex: &str) -> Result<ArmId, Invalid> {
    let id = u64::from_str_radix(hex, 16);
    id.map(ArmId).map_err(|_| Invalid(format!("{hex:?} is not the id of an arm")))
}
