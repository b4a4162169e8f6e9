//! The rows of a past test, in a temporary file, and what one pass over them shows.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};

use anyhow::{Context as _, bail, ensure};
use bytes::{Buf, BufMut};
use foldhash::HashMap;
use rand::{Rng, SeedableRng};

use super::Sorter;
use crate::bandit::context::{Attributes, Code, Context};
use crate::bandit::{Generator, Invalid, Reward, RewardKind, limits};

const ROWS_AT_ONCE: usize = 4096;
/// Probabilities that differ by less than this share of themselves are one, rounded.
const ROUNDING: f64 = 1e-3;
/// Rows are taken to be sorted if the arm changes under this share as often as chance has it.
const SORTED_CHANGES: f64 = 0.2;
/// A steep ramp changes arm as seldom. But over this share of its changes leave a row that stands
/// alone between other arms' rows.
const SORTED_LONE_ROWS: f64 = 0.1;
/// Fewer rows may look sorted by chance.
const FEWEST_SORTED: u64 = 50;

/// One decision and what came of it.
#[derive(Debug, Clone, Copy)]
pub struct Row {
    /// As [`Recorder::arm`] gave it.
    pub arm: usize,
    /// The chance that this decision had of that arm. Without one, it is the arm's share of all.
    pub probability: Option<f64>,
    /// `None` if nothing was reported.
    pub reward: Option<f64>,
    pub context: Context,
}

impl Row {
    pub fn write(&self, bytes: &mut Vec<u8>) {
        bytes.put_u32_le(self.arm as u32);
        bytes.put_f64_le(self.probability.unwrap_or(f64::NAN));
        bytes.put_f64_le(self.reward.unwrap_or(f64::NAN));
        self.context.iter().for_each(|(_, code)| bytes.put_u32_le(code.0));
    }

    /// Takes a row from the front of `bytes`.
    pub fn read(bytes: &mut &[u8], attributes: &Attributes) -> Row {
        let arm = bytes.get_u32_le() as usize;
        let [probability, reward] =
            [(); 2].map(|()| Some(bytes.get_f64_le()).filter(|it| !it.is_nan()));
        let mut context = Context::NONE;
        attributes.iter().for_each(|it| context.push(it.id, Code(bytes.get_u32_le())));
        Row { arm, probability, reward, context }
    }

    fn bytes(attributes: &Attributes) -> usize {
        20 + 4 * attributes.len()
    }
}

#[derive(Debug)]
pub(super) struct LoggedArm {
    pub name: String,
    pub rows: u64,
    /// The least and the most that its rows state.
    probabilities: Option<[f64; 2]>,
}

/// Which values the rewards take.
#[derive(Default)]
struct Rewards {
    has_silence: bool,
    has_zero: bool,
    has_negative: bool,
    /// One that is neither 0 nor 1.
    amount: Option<f64>,
    has_risen: bool,
    has_fallen: bool,
}

/// The runs of rows that have the same arm.
#[derive(Default)]
struct Runs {
    ended: u64,
    of_one_row: u64,
    current_rows: u64,
}

pub struct Recorder {
    attributes: Attributes,
    file: BufWriter<File>,
    bytes: Vec<u8>,
    arms: Vec<LoggedArm>,
    positions: HashMap<String, usize>,
    rewards: Rewards,
    last: Option<(usize, f64)>,
    runs: Runs,
    /// The reward of each row from now on that has none.
    pub missing_reward: Option<f64>,
    /// Remarks for whoever reads the result.
    pub notes: Vec<String>,
}

pub(super) struct Record {
    pub attributes: Attributes,
    pub arms: Vec<LoggedArm>,
    pub rows: u64,
    pub reward: RewardKind,
    pub notes: Vec<String>,
    file: File,
}

impl Recorder {
    pub fn new(attributes: Attributes) -> anyhow::Result<Recorder> {
        Ok(Recorder {
            attributes,
            file: temporary_file()?,
            bytes: Vec::new(),
            arms: Vec::new(),
            positions: HashMap::default(),
            rewards: Rewards::default(),
            last: None,
            runs: Runs::default(),
            missing_reward: None,
            notes: Vec::new(),
        })
    }

    pub fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    pub fn has_arm(&self, name: &str) -> bool {
        self.positions.contains_key(name)
    }

    /// The number that stands for an arm in a [`Row`].
    pub fn arm(&mut self, name: &str) -> anyhow::Result<usize> {
        if let Some(&position) = self.positions.get(name) {
            return Ok(position);
        }
        Invalid::check_name("arm", name)?;
        ensure!(self.arms.len() < limits::ARMS, "there are over {} arms, the limit", limits::ARMS);
        self.positions.insert(name.into(), self.arms.len());
        self.arms.push(LoggedArm { name: name.into(), rows: 0, probabilities: None });
        Ok(self.arms.len() - 1)
    }

    /// Takes the rows in the order of their time.
    pub fn push(&mut self, row: &Row) -> anyhow::Result<()> {
        let row = &Row { reward: row.reward.or(self.missing_reward), ..*row };
        let arm = &mut self.arms[row.arm];
        arm.rows += 1;
        if let Some(chance) = row.probability {
            ensure!(
                chance > 0.0 && chance <= 1.0,
                "the probability is {chance}; it must be above 0 and at most 1"
            );
            let [least, most] = arm.probabilities.unwrap_or([chance; 2]);
            arm.probabilities = Some([least.min(chance), most.max(chance)]);
        }
        let value = Reward::new(RewardKind::Score, row.reward.unwrap_or(0.0))?.value();
        let (last_arm, last_value) =
            self.last.replace((row.arm, value)).unwrap_or((row.arm, value));
        self.runs.add(row.arm != last_arm);
        let rewards = &mut self.rewards;
        rewards.has_silence |= row.reward.is_none();
        rewards.has_zero |= row.reward == Some(0.0);
        rewards.has_negative |= value < 0.0;
        rewards.amount = rewards.amount.or((value != 0.0 && value != 1.0).then_some(value));
        rewards.has_risen |= value > last_value;
        rewards.has_fallen |= value < last_value;
        self.bytes.clear();
        row.write(&mut self.bytes);
        Ok(self.file.write_all(&self.bytes)?)
    }

    pub fn rows(&self) -> u64 {
        self.arms.iter().map(|arm| arm.rows).sum()
    }

    /// The kind of reward under which an empty one is 0, if there is such a kind for these values.
    pub fn kind_if_silence_is_zero(&self) -> Option<RewardKind> {
        let Rewards { amount, has_negative, has_silence, .. } = self.rewards;
        let kind = if amount.is_some() { RewardKind::Revenue } else { RewardKind::Conversion };
        (has_silence && !has_negative).then_some(kind)
    }

    pub(super) fn finish(self, kind: Option<RewardKind>, seed: u64) -> anyhow::Result<Record> {
        let rows = self.rows();
        ensure!(rows > 0, "there is no row to replay. {}", self.notes.join(" "));
        let stated =
            self.arms.iter().filter(|arm| arm.rows > 0).map(|it| it.probabilities.is_some());
        ensure!(
            stated.clone().all(|it| it) || stated.clone().all(|it| !it),
            "some of the files have probabilities and some have none"
        );
        let is_by_arm = self.runs.look_sorted(&self.arms, rows as f64);
        let is_by_reward = self.rewards.has_risen != self.rewards.has_fallen;
        let mut record = Record {
            reward: self.rewards.kind(kind)?,
            attributes: self.attributes,
            arms: self.arms,
            rows,
            notes: self.notes,
            file: self.file.into_inner()?,
        };
        if rows >= FEWEST_SORTED && (is_by_arm || is_by_reward) && record.has_fixed_probabilities()
        {
            record.shuffle(seed)?;
            let order = if is_by_arm { "arm" } else { "reward" };
            record.notes.push(format!(
                "The rows are sorted by {order}, so they were shuffled. The figures hold only if \
                 the split never changed."
            ));
        }
        if self.rewards.has_silence && !record.reward.silence_is_zero() {
            let note = "Rows without a reward are no trials; --missing-reward gives them one.";
            record.notes.push(note.into());
        }
        Ok(record)
    }
}

impl Runs {
    fn add(&mut self, is_new_arm: bool) {
        if is_new_arm {
            self.ended += 1;
            self.of_one_row += u64::from(self.current_rows == 1);
            self.current_rows = 0;
        }
        self.current_rows += 1;
    }

    fn look_sorted(&self, arms: &[LoggedArm], rows: f64) -> bool {
        let same_by_chance: f64 = arms.iter().map(|arm| (arm.rows as f64 / rows).powi(2)).sum();
        let changes = self.ended as f64;
        changes < SORTED_CHANGES * rows * (1.0 - same_by_chance)
            && self.of_one_row as f64 <= arms.len() as f64 + SORTED_LONE_ROWS * changes
    }
}

impl Rewards {
    fn kind(&self, given: Option<RewardKind>) -> anyhow::Result<RewardKind> {
        let kind = match (given, self.amount) {
            (Some(kind), _) => kind,
            (None, amount) if self.has_silence && (self.has_zero || amount.is_some()) => {
                let [zero, no_trial] = match amount {
                    Some(_) if self.has_negative => ["--missing-reward 0", "score"],
                    Some(_) => ["--reward revenue", "score"],
                    None => ["--reward conversion", "pass-fail"],
                };
                bail!(
                    "some rewards are empty. If that means 0, pass {zero}; if such a row \
                     is no trial, --reward {no_trial}"
                )
            }
            (None, None) => RewardKind::Conversion,
            (None, Some(_)) if self.has_zero && !self.has_negative => RewardKind::Revenue,
            (None, Some(_)) => RewardKind::Score,
        };
        self.amount.map(|value| Reward::new(kind, value)).transpose()?;
        ensure!(
            kind == RewardKind::Score || !self.has_negative,
            "some rewards are below 0, which only --reward score allows"
        );
        Ok(kind)
    }
}

impl Record {
    pub fn states_probabilities(&self) -> bool {
        self.arms.iter().any(|arm| arm.probabilities.is_some())
    }

    pub fn has_fixed_probabilities(&self) -> bool {
        let mut ranges = self.arms.iter().filter_map(|arm| arm.probabilities);
        ranges.all(|[least, most]| most - least <= ROUNDING * most)
    }

    /// An arm's chance in every row, if probabilities are fixed.
    pub fn fixed_probability(&self, arm: &LoggedArm) -> f64 {
        arm.probabilities.map_or(arm.rows as f64 / self.rows as f64, |[least, _]| least)
    }

    /// Hands out all the rows in order, some at a time. A reward is `None` only in what is no trial.
    pub fn read(
        &mut self,
        mut each: impl FnMut(&[Row]) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        self.file.rewind()?;
        let (mut file, mut bytes, mut rows) = (BufReader::new(&self.file), Vec::new(), Vec::new());
        let silence = self.reward.silence_is_zero().then_some(0.0);
        let length = (ROWS_AT_ONCE * Row::bytes(&self.attributes)) as u64;
        while file.by_ref().take(length).read_to_end(&mut bytes)? > 0 {
            let mut rest = &bytes[..];
            while !rest.is_empty() {
                let row = Row::read(&mut rest, &self.attributes);
                rows.push(Row { reward: row.reward.or(silence), ..row });
            }
            each(&rows)?;
            bytes.clear();
            rows.clear();
        }
        Ok(())
    }

    fn shuffle(&mut self, seed: u64) -> anyhow::Result<()> {
        let (mut sorter, mut rng) = (Sorter::new()?, Generator::seed_from_u64(seed));
        let mut bytes = Vec::new();
        self.read(|rows| {
            rows.iter().try_for_each(|row| {
                bytes.clear();
                row.write(&mut bytes);
                Ok(sorter.insert(rng.next_u64(), &bytes)?)
            })
        })?;
        let mut file = temporary_file()?;
        sorter.drain(|_, row| Ok(file.write_all(row)?))?;
        self.file = file.into_inner().map_err(io::IntoInnerError::into_error)?;
        Ok(())
    }
}

pub(super) fn temporary_file() -> anyhow::Result<BufWriter<File>> {
    let file = tempfile::tempfile().context("cannot make a temporary file; TMPDIR says where")?;
    Ok(BufWriter::with_capacity(64 << 10, file))
}
