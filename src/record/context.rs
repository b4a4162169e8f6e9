//! The sums by attribute as they are stored.

use super::check::{self, unreadable};
use super::evidence::{id_from_wire, id_to_wire};
use super::wire::{self, address::Cell};
use crate::bandit::context::{
    AttributeId, Code, ContextEvidence, ContextKey, LabelPart, Outcomes, PairKey, ValueKey,
    ValueSeries,
};
use crate::bandit::{ArmId, Invalid, Tally, Time};
use crate::require;

pub fn key_to_wire(key: ContextKey) -> Cell {
    match key {
        ContextKey::Value { attribute, key, shift, at } => Cell::Value(wire::Value {
            attribute: attribute.0.into(),
            code: key.code.0,
            shift: shift.into(),
            arm: key.arm.0,
            slot: key.slot.into(),
            at: at.0,
        }),
        ContextKey::Pair { attributes: [first, second], key: PairKey([x, y]), shift } => {
            Cell::ValuePair(wire::ValuePair {
                first_attribute: first.0.into(),
                second_attribute: second.0.into(),
                first_code: x.0,
                second_code: y.0,
                shift: shift.into(),
            })
        }
        ContextKey::Label(part) => Cell::Label(label_to_wire(part)),
    }
}

pub fn value_from_wire(record: wire::Value) -> Result<ContextKey, Invalid> {
    Ok(ContextKey::Value {
        attribute: attribute(record.attribute)?,
        key: ValueKey::new(code(record.code)?, ArmId(record.arm), check::slot(record.slot)?),
        shift: shift(record.shift)?,
        at: check::time(record.at)?,
    })
}

pub fn pair_from_wire(record: wire::ValuePair) -> Result<ContextKey, Invalid> {
    Ok(ContextKey::Pair {
        attributes: [attribute(record.first_attribute)?, attribute(record.second_attribute)?],
        key: PairKey([code(record.first_code)?, code(record.second_code)?]),
        shift: shift(record.shift)?,
    })
}

pub fn label_from_wire(record: wire::Label) -> Result<ContextKey, Invalid> {
    require!((record.index as usize) < LabelPart::MOST, "a label has no part {}", record.index);
    Ok(ContextKey::Label(LabelPart {
        attribute: attribute(record.attribute)?,
        code: code(record.code)?,
        index: record.index as u8,
        text: check::array(&record.text)?,
    }))
}

/// `None` if there are no such sums.
pub fn to_wire(evidence: &ContextEvidence) -> Option<wire::ContextEvidence> {
    let series = evidence.attributes().into_iter().flat_map(|id| evidence.series(id));
    let series = series.map(|ValueSeries { attribute, key, shift, outcomes }| {
        let is_plain = outcomes.iter().all(|(_, it)| it.sum == it.rewards as f64);
        wire::ValueSeries {
            attribute: attribute.0.into(),
            code: key.code.0,
            shift: shift.into(),
            arm: id_to_wire(key.arm),
            slot: key.slot.into(),
            starts: outcomes.iter().map(|(start, _)| start.0).collect(),
            decisions: outcomes.iter().map(|(_, it)| it.decisions).collect(),
            rewards: outcomes.iter().map(|(_, it)| it.rewards).collect(),
            sums: outcomes.iter().filter(|_| !is_plain).map(|(_, it)| it.sum).collect(),
        }
    });
    let pairs = evidence.pairs().map(|pairs| wire::PairCounts {
        first_attribute: pairs.attributes[0].0.into(),
        second_attribute: pairs.attributes[1].0.into(),
        shift: pairs.shift.into(),
        first_codes: pairs.counts.iter().map(|(key, _)| key.0[0].0).collect(),
        second_codes: pairs.counts.iter().map(|(key, _)| key.0[1].0).collect(),
        counts: pairs.counts.iter().map(|(_, count)| *count).collect(),
    });
    let record = wire::ContextEvidence {
        series: series.collect(),
        pairs: pairs.collect(),
        labels: evidence.label_parts().map(label_to_wire).collect(),
    };
    (record != wire::ContextEvidence::default()).then_some(record)
}

pub fn from_wire(record: wire::ContextEvidence) -> Result<ContextEvidence, Invalid> {
    let mut evidence = ContextEvidence::default();
    for series in record.series {
        let (arm, slot) = (id_from_wire(&series.arm)?, check::slot(series.slot)?);
        evidence.add_series(ValueSeries {
            attribute: attribute(series.attribute)?,
            key: ValueKey::new(code(series.code)?, arm, slot),
            shift: shift(series.shift)?,
            outcomes: &outcomes(&series)?,
        });
    }
    // Neither a pair nor a label has a time.
    let mut add =
        |key, decisions| evidence.add(key, &Tally { decisions, ..Tally::default() }, Time(0));
    for pairs in record.pairs {
        let wire::PairCounts { first_attribute, second_attribute, shift, .. } = pairs;
        same_lengths([pairs.counts.len(), pairs.first_codes.len(), pairs.second_codes.len()])?;
        let codes = pairs.first_codes.into_iter().zip(pairs.second_codes);
        for ((first_code, second_code), count) in codes.zip(pairs.counts) {
            let pair = wire::ValuePair {
                first_attribute,
                second_attribute,
                first_code,
                second_code,
                shift,
            };
            add(pair_from_wire(pair)?, count);
        }
    }
    for label in record.labels {
        add(label_from_wire(label)?, 1);
    }
    Ok(evidence)
}

fn outcomes(series: &wire::ValueSeries) -> Result<Vec<(Time, Outcomes)>, Invalid> {
    let wire::ValueSeries { starts, decisions, rewards, sums, .. } = series;
    same_lengths([starts.len(), decisions.len(), rewards.len()])?;
    check::each(0..starts.len(), |i| {
        let [sum] = check::sums([sums.get(i).copied().unwrap_or(rewards[i] as f64)])?;
        Ok((
            check::time(starts[i])?,
            Outcomes { decisions: decisions[i], rewards: rewards[i], sum },
        ))
    })
}

fn label_to_wire(LabelPart { attribute, code, index, text }: LabelPart) -> wire::Label {
    wire::Label {
        attribute: attribute.0.into(),
        code: code.0,
        index: index.into(),
        text: text.into(),
    }
}

fn same_lengths([a, b, c]: [usize; 3]) -> Result<(), Invalid> {
    require!(a == b && b == c, "the lists of an attribute's sums differ in length");
    Ok(())
}

fn attribute(id: u32) -> Result<AttributeId, Invalid> {
    u16::try_from(id).map(AttributeId).map_err(unreadable)
}

fn code(code: u32) -> Result<Code, Invalid> {
    require!(code >> Code::BITS == 0, "{code} is not the code of an attribute's value");
    Ok(Code(code))
}

fn shift(shift: u32) -> Result<u8, Invalid> {
    require!(shift <= Code::BITS.into(), "a code cannot lose {shift} bits");
    Ok(shift as u8)
}
