//! The JSON that `banditctl export` writes and `banditctl import` reads. It holds no secret.
//!
//! Both directions go an experiment at a time.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::io::{self, BufReader, Read, Seek};

use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use crate::bandit::{Evidence, Experiment, Invalid, RewardKind, Tally, Time, limits};
use crate::record::experiment::{arm_from_wire, arm_to_wire};
use crate::record::{self, wire};
use crate::{format1, require, text_file, words};

const FORMAT: u32 = 2;

/// A snapshot is this, then its entries, then [`END`].
pub const BEGINNING: &str = "{\"banditd_snapshot\":2,\"experiments\":[";
pub const END: &str = "\n]}\n";

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    experiment: wire::Experiment,
    evidence: wire::Evidence,
}

/// Adds one experiment's line to `json`.
pub fn write_entry(
    json: &mut Vec<u8>,
    experiment: &Experiment,
    evidence: &Evidence,
    is_first: bool,
) {
    let names: HashMap<_, _> = experiment.arms().iter().map(|arm| (arm.id, &*arm.name)).collect();
    let mut entry = Entry {
        experiment: wire::Experiment {
            arms: experiment.arms().iter().map(arm_to_wire).collect(),
            ..record::experiment::to_wire(experiment, &Default::default())
        },
        evidence: record::evidence::to_wire(evidence, |id| names.get(&id).copied()),
    };
    for stored in entry.evidence.measures.iter_mut().flat_map(|it| &mut it.metrics) {
        let metric =
            experiment.settings().metrics.iter().find(|metric| metric.id.0.get() == stored.id);
        stored.name = metric.map(|metric| metric.name.clone()).unwrap_or_default();
    }
    json.extend(if is_first { "\n" } else { ",\n" }.bytes());
    let line = serde_json::to_string(&entry).expect("a snapshot holds only plain data");
    json.extend(words::visible(&line).bytes());
}

/// Checks each experiment of a snapshot, and hands it to `each`. `now` stands in for the times that
/// an older format lacks.
pub fn read<E: From<Invalid>>(
    mut json: impl Read + Seek,
    now: Time,
    mut each: impl FnMut(Experiment, Evidence) -> Result<(), E>,
) -> Result<(), E> {
    let mut names = HashSet::new();
    let mut take = |entry: Entry| {
        let (name, limit) = (entry.experiment.name.clone(), limits::EXPERIMENTS);
        require!(names.insert(name.clone()), "the snapshot holds experiment {name:?} twice");
        require!(names.len() <= limit, "the snapshot holds over {limit} experiments, the limit");
        let checked =
            entry.check().map_err(|why| Invalid(format!("experiment {name:?}: {why}")))?;
        each(checked.0, checked.1)
    };
    let mut reader = Reader { format: None, has_read: false, now, take: &mut take, failure: None };
    // If the format comes after the experiments, as a JSON tool may leave it, a second pass reads them.
    for _ in 0..2 {
        let text = text_from_start(&mut json).map_err(serde_json::Error::io).map_err(unreadable)?;
        let mut parser = serde_json::Deserializer::from_reader(text);
        let parsed = parser.deserialize_map(&mut reader).and_then(|()| parser.end());
        reader.failure.take().map_or(Ok(()), Err)?;
        parsed.map_err(unreadable)?;
        if reader.has_read {
            return Ok(());
        }
    }
    Err(Invalid("this is not a snapshot from banditctl export".into()).into())
}

fn text_from_start(mut json: impl Read + Seek) -> io::Result<impl Read> {
    json.rewind()?;
    Ok(BufReader::new(text_file::decode(json)))
}

fn unreadable(cause: serde_json::Error) -> Invalid {
    Invalid(if cause.is_eof() {
        format!("the snapshot is cut short, at line {}; export or copy it again", cause.line())
    } else if cause.is_io() {
        io::Error::from(cause).to_string()
    } else {
        format!("this is not a snapshot from banditctl export: {cause}")
    })
}

struct Reader<'a, E> {
    format: Option<u32>,
    has_read: bool,
    now: Time,
    take: &'a mut dyn FnMut(Entry) -> Result<(), E>,
    /// Why the parser was stopped, if not by bad JSON.
    failure: Option<E>,
}

impl<E> Reader<'_, E> {
    fn stop<Error: de::Error>(&mut self, failure: E) -> Error {
        self.failure = Some(failure);
        Error::custom("stopped")
    }
}

impl<'de, E: From<Invalid>> Visitor<'de> for &mut Reader<'_, E> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object with a list of experiments")
    }

    /// The snapshot as a whole.
    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        while let Some(key) = fields.next_key::<String>()? {
            match key.as_str() {
                "banditd_snapshot" => match fields.next_value()? {
                    format @ 1..=FORMAT => self.format = Some(format),
                    format => {
                        let cause = format!(
                            "the snapshot has format {format}, but this banditd reads up to {FORMAT}"
                        );
                        return Err(self.stop(Invalid(cause).into()));
                    }
                },
                "experiments" if self.format.is_some() => fields.next_value_seed(&mut *self)?,
                _ => drop(fields.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }

    /// Its experiments.
    fn visit_seq<A: SeqAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        self.has_read = true;
        loop {
            let entry = match self.format {
                Some(1) => entries.next_element::<format1::SnapshotEntry>()?.map(|old| {
                    let (experiment, evidence) = old.translate(self.now);
                    Entry { experiment, evidence }
                }),
                _ => entries.next_element()?,
            };
            let Some(entry) = entry else { return Ok(()) };
            (self.take)(entry).map_err(|failure| self.stop::<A::Error>(failure))?;
        }
    }
}

impl<'de, E: From<Invalid>> DeserializeSeed<'de> for &mut Reader<'_, E> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, experiments: D) -> Result<(), D::Error> {
        experiments.deserialize_seq(self)
    }
}

impl Entry {
    fn check(mut self) -> Result<(Experiment, Evidence), Invalid> {
        let arms = std::mem::take(&mut self.experiment.arms).into_iter().map(arm_from_wire);
        let (experiment, newer) = record::experiment::from_wire(self.experiment, arms.collect())?;
        if let Some(setting) = newer.keys().next() {
            return Err(Invalid(format!("this banditd has no setting {setting:?}")));
        }
        // An arm renamed by hand in one place only would lose its evidence.
        let names = self.evidence.arms.iter().map(|arm| &arm.name).filter(|it| !it.is_empty());
        experiment.definition.check_known(&names.collect::<Vec<_>>())?;
        let evidence = record::evidence::from_wire(self.evidence)?;
        check_sizes(&experiment, &evidence)?;
        let totals = evidence.arms.values().map(|arm| arm.total()).chain([evidence.freed]);
        for total in totals.chain(experiment.history.values().copied()) {
            check_sum(&total, experiment.settings().reward)?;
        }
        for (metric, values) in &evidence.measures.metrics {
            check_sizes(&experiment, values)?;
            values.arms.values().try_for_each(|arm| check_sum(&arm.total(), metric.kind()))?;
        }
        Ok((experiment, evidence))
    }
}

/// Leaves room to merge the cells, and to go on adding to them.
fn check_sizes(experiment: &Experiment, evidence: &Evidence) -> Result<(), Invalid> {
    let arms = evidence.arms.values();
    let tallies =
        arms.flat_map(|arm| arm.cells.iter().map(|cell| &cell.tally).chain([&arm.pinned]));
    let cohorts = evidence.measures.cohorts.values().flat_map(|cohort| &cohort.cells);
    let tallies =
        tallies.chain(cohorts.map(|it| &it.tally)).chain(evidence.measures.compared.values());
    let (mut count, mut size) = (0.0, 0.0);
    for tally in tallies.chain([&evidence.freed]).chain(experiment.history.values()) {
        count += (tally.decisions as f64).abs() + (tally.rewards as f64).abs();
        size += tally.sum.hi().powi(2) + tally.squares.hi().abs();
    }
    let notices = evidence.notices.values().map(|notices| &notices.count);
    count += evidence.lags.values().chain(notices).map(|count| *count as f64).sum::<f64>();
    let pairs = evidence.merge_correction.pairs.values();
    size += pairs
        .map(|pair| pair.lead.powi(2) + pair.expected.abs() + pair.observed.abs())
        .sum::<f64>();
    let (context, mut by_value) = (&evidence.context, 0.0);
    let series = context.attributes().into_iter().flat_map(|id| context.series(id));
    for (_, outcomes) in series.flat_map(|series| series.outcomes) {
        by_value += (outcomes.decisions as f64).abs() + (outcomes.rewards as f64).abs();
        size += outcomes.sum.powi(2);
    }
    require!(
        count < 1e18 && by_value < 1e15 && size < 1e70,
        "its counts or sums are impossibly large"
    );
    Ok(())
}

fn check_sum(total: &Tally, kind: RewardKind) -> Result<(), Invalid> {
    require!(total.decisions >= 0 && total.rewards >= 0, "an arm has a count below 0");
    let (sum, rewards) = (total.sum.hi(), total.rewards as f64);
    let (least, most) = match kind {
        RewardKind::Conversion | RewardKind::PassFail => (0.0, rewards),
        RewardKind::Revenue => (-1.0, f64::MAX),
        RewardKind::Score => (-rewards * limits::REWARD - 1.0, rewards * limits::REWARD + 1.0),
    };
    require!((least..=most).contains(&sum), "{rewards} {kind} rewards cannot add up to {sum}");
    Ok(())
}
