//! Evidence as it is stored.

use std::borrow::Cow;
use std::collections::HashMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use twofloat::TwoFloat;

use super::event::NoticeRecord;
use crate::bandit::{
    ArmEvidence, ArmId, Cell, Comparison, Evidence, Invalid, LagBin, MergeCorrection, Notice,
    Notices, Tally, Time, limits,
};
use crate::require;

/// Far above what a snapshot may bring, so that whatever is accepted can be stored and read back.
const MOST_SUM: f64 = 1e200;

/// Evidence that is turned into its record only while it is written, one experiment at a time.
#[derive(Debug)]
pub struct StoredEvidence<'a>(pub Cow<'a, Evidence>);

impl Serialize for StoredEvidence<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        EvidenceRecord::new(&self.0, &HashMap::new()).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for StoredEvidence<'_> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let evidence = EvidenceRecord::deserialize(deserializer)?.check();
        evidence.map(|evidence| StoredEvidence(Cow::Owned(evidence))).map_err(de::Error::custom)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct EvidenceRecord {
    arms: Vec<ArmRecord>,
    lags: Vec<(u8, u64)>,
    notices: Vec<NoticesRecord>,
    pairs_since: Time,
    pairs_closed: Vec<Time>,
    pairs: Vec<(ArmLabel, ArmLabel, [f64; 3])>,
}

/// A snapshot names the arms that it can. An id is in hex, since JSON tools round large numbers.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum ArmLabel {
    Name(String),
    Id(String),
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct ArmRecord {
    arm: ArmLabel,
    last_active: Time,
    pinned: TallyRecord,
    /// The start of a bucket, the slot, and the tally.
    cells: Vec<(Time, u8, TallyRecord)>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct NoticesRecord {
    #[serde(with = "NoticeRecord")]
    notice: Notice,
    count: u64,
    last: Time,
}

/// Decisions, rewards, then the high and low halves of the sum and of the sum of squares. Those
/// are left out where every reward is 1.
#[derive(Serialize, Deserialize)]
pub(super) struct TallyRecord(u64, u64, Option<[f64; 4]>);

impl TallyRecord {
    pub(super) fn new(tally: &Tally) -> TallyRecord {
        let sums = [tally.sum.hi(), tally.sum.lo(), tally.squares.hi(), tally.squares.lo()];
        let (decisions, rewards) = (tally.decisions as u64, tally.rewards as u64);
        TallyRecord(decisions, rewards, (sums != ones(rewards)).then_some(sums))
    }

    pub(super) fn check(self) -> Result<Tally, Invalid> {
        let TallyRecord(decisions, rewards, sums) = self;
        let sums = check_sums(sums.unwrap_or(ones(rewards)))?;
        Ok(Tally {
            decisions: decisions as i64,
            rewards: rewards as i64,
            sum: TwoFloat::new_add(sums[0], sums[1]),
            squares: TwoFloat::new_add(sums[2], sums[3]),
        })
    }
}

fn ones(rewards: u64) -> [f64; 4] {
    [rewards as f64, 0.0, rewards as f64, 0.0]
}

impl EvidenceRecord {
    pub(super) fn new(evidence: &Evidence, names: &HashMap<ArmId, &str>) -> EvidenceRecord {
        let label = |id: &ArmId| match names.get(id) {
            Some(name) => ArmLabel::Name(name.to_string()),
            None => ArmLabel::Id(format!("{:016x}", id.0)),
        };
        let arms = evidence.arms.iter().map(|(id, arm)| ArmRecord {
            arm: label(id),
            last_active: arm.last_active,
            pinned: TallyRecord::new(&arm.pinned),
            cells: arm
                .cells
                .iter()
                .map(|c| (c.start, c.slot, TallyRecord::new(&c.tally)))
                .collect(),
        });
        let notices = evidence.notices.iter();
        let pairs = evidence.merge_correction.pairs.iter();
        EvidenceRecord {
            arms: arms.collect(),
            lags: evidence.lags.iter().map(|(bin, count)| (bin.0, *count)).collect(),
            notices: notices
                .map(|(&notice, &Notices { count, last })| NoticesRecord { notice, count, last })
                .collect(),
            pairs_since: evidence.merge_correction.since,
            pairs_closed: evidence.merge_correction.closed.iter().copied().collect(),
            pairs: pairs
                .map(|((a, b), c)| (label(a), label(b), [c.lead, c.expected, c.observed]))
                .collect(),
        }
    }

    /// The arms that it knows by name.
    pub(super) fn names(&self) -> Vec<&str> {
        let names = self.arms.iter().filter_map(|record| match &record.arm {
            ArmLabel::Name(name) => Some(name.as_str()),
            ArmLabel::Id(_) => None,
        });
        names.collect()
    }

    pub(super) fn check(self) -> Result<Evidence, Invalid> {
        let closed = self.pairs_closed.into_iter().map(check_time).collect::<Result<_, _>>()?;
        let carried = MergeCorrection {
            since: check_time(self.pairs_since)?,
            closed,
            ..MergeCorrection::default()
        };
        let mut evidence = Evidence { merge_correction: carried, ..Evidence::default() };
        for record in self.arms {
            let known = evidence.arms.insert(record.arm.id()?, record.check()?);
            require!(known.is_none(), "an arm's evidence is there twice");
        }
        for (bin, count) in self.lags {
            require!(
                LagBin(bin) <= LagBin::of(std::time::Duration::MAX),
                "there is no lag bin {bin}"
            );
            evidence.lags.insert(LagBin(bin), count);
        }
        for NoticesRecord { notice, count, last } in self.notices {
            let notices = Notices { count, last: check_time(last)? };
            evidence.notices.insert(notice, notices);
        }
        for (a, b, sums) in self.pairs {
            let [lead, expected, observed] = check_sums(sums)?;
            evidence
                .merge_correction
                .pairs
                .insert((a.id()?, b.id()?), Comparison { lead, expected, observed });
        }
        Ok(evidence)
    }
}

impl ArmLabel {
    fn id(&self) -> Result<ArmId, Invalid> {
        match self {
            ArmLabel::Name(name) => Ok(ArmId::of(name)),
            ArmLabel::Id(hex) => u64::from_str_radix(hex, 16)
                .map(ArmId)
                .map_err(|_| Invalid(format!("{hex:?} is not the id of an arm"))),
        }
    }
}

impl ArmRecord {
    fn check(self) -> Result<ArmEvidence, Invalid> {
        let mut cells = Vec::with_capacity(self.cells.len());
        for (start, slot, tally) in self.cells {
            require!(usize::from(slot) < limits::SLOTS, "there is no slot {slot}");
            cells.push(Cell {
                start: check_time(start)?,
                slot,
                magnitude: Default::default(),
                tally: tally.check()?,
            });
        }
        cells.sort_by_key(Cell::order);
        let last_active = check_time(self.last_active)?;
        Ok(ArmEvidence { cells, pinned: self.pinned.check()?, last_active })
    }
}

fn check_sums<const N: usize>(sums: [f64; N]) -> Result<[f64; N], Invalid> {
    require!(sums.iter().all(|sum| sum.abs() <= MOST_SUM), "the sums {sums:?} are impossible");
    Ok(sums)
}

pub(super) fn check_time(time: Time) -> Result<Time, Invalid> {
    require!(time.0 < 1 << 47, "{} is not a time in milliseconds since 1970", time.0);
    Ok(time)
}
