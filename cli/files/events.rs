//! The event log, as rows for a replay.
//!
//! A reward may stand in any pod's file, long after its decision. So the events are sorted on disk
//! by their decision, joined, and sorted again by time.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::io::BufRead;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context as _, bail, ensure};
use banditd::bandit::context::{Attribute, Attributes, Context};
use banditd::bandit::{Reward, RewardKind};
use banditd::replay::{Recorder, Row, Sorter};
use banditd::words::{plural, some_of};
use bytes::{Buf, BufMut};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

/// What a sorted value holds, which its first byte tells.
const DECISION: u8 = 0;
const DECISION_IF_SEEN: u8 = 1;
const LEFT_OUT: u8 = 2;
const SEEN: u8 = 3;
const REWARD: u8 = 4;

#[derive(Deserialize)]
struct Line<'a, C> {
    #[serde(borrow)]
    event: Cow<'a, str>,
    #[serde(borrow, default)]
    time: Cow<'a, str>,
    #[serde(borrow)]
    experiment: Option<Text<'a>>,
    #[serde(borrow, default)]
    decision_id: Cow<'a, str>,
    #[serde(borrow)]
    arm: Option<Text<'a>>,
    #[serde(default)]
    slot: u8,
    probability: Option<f64>,
    #[serde(borrow, default)]
    cohort: Cow<'a, str>,
    #[serde(borrow, default)]
    count_when: Cow<'a, str>,
    missing_reward: Option<f64>,
    context: Option<C>,
    reward: Option<f64>,
    kind: Option<RewardKind>,
    #[serde(default)]
    minimize: bool,
    /// `null` for a metric that has been removed.
    #[serde(borrow, default = "the_reward")]
    metric: Option<Text<'a>>,
    #[serde(borrow)]
    event_id: Option<Text<'a>>,
    #[serde(default)]
    count: u64,
}

/// Within an `Option`, a plain `Cow` would always be copied.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

fn the_reward<'a>() -> Option<Text<'a>> {
    Some(Text("".into()))
}

/// A line's `context`. Without attributes to replay, it is not worth parsing.
trait Sent: DeserializeOwned {
    fn text(&self, _: &Attribute) -> Option<&str> {
        None
    }
}

impl Sent for IgnoredAny {}

impl Sent for BTreeMap<String, Value> {
    fn text(&self, attribute: &Attribute) -> Option<&str> {
        self.get(&attribute.name)?.as_str()
    }
}

pub struct Events {
    /// The one to replay: as asked for, or else the first that was found.
    experiment: Option<String>,
    is_asked_for: bool,
    others: BTreeSet<String>,
    pub kind: Option<RewardKind>,
    pub minimize: bool,
    /// The newest decision's time and `missing_reward`. As in the server, that holds for all before.
    newest: (SystemTime, Option<f64>),
    by_decision: Sorter,
    bytes: Vec<u8>,
    /// How many events were passed over, by the reason.
    left_out: BTreeMap<&'static str, u64>,
    found_attributes: BTreeSet<String>,
}

impl Events {
    pub fn new(experiment: Option<String>) -> anyhow::Result<Events> {
        Ok(Events {
            is_asked_for: experiment.is_some(),
            experiment,
            others: BTreeSet::new(),
            kind: None,
            minimize: false,
            newest: (UNIX_EPOCH, None),
            by_decision: Sorter::new()?,
            bytes: Vec::new(),
            left_out: BTreeMap::new(),
            found_attributes: BTreeSet::new(),
        })
    }

    pub fn read(&mut self, mut text: impl BufRead, recorder: &mut Recorder) -> anyhow::Result<()> {
        let (mut line, mut number) = (String::new(), 0);
        while text.read_line(&mut line)? > 0 {
            number += 1;
            let taken = match recorder.attributes().is_empty() {
                _ if line.trim().is_empty() => Ok(()),
                true => self.take::<IgnoredAny>(&line, recorder),
                false => self.take::<BTreeMap<String, Value>>(&line, recorder),
            };
            // banditd may be in the middle of writing the last line.
            let is_cut = |error: &anyhow::Error| {
                !line.ends_with('\n') && error.downcast_ref().is_some_and(serde_json::Error::is_eof)
            };
            if !taken.as_ref().is_err_and(is_cut) {
                taken.with_context(|| format!("line {number}"))?;
            }
            line.clear();
        }
        Ok(())
    }

    fn take<C: Sent>(&mut self, line: &str, recorder: &mut Recorder) -> anyhow::Result<()> {
        let line: Line<C> = serde_json::from_str(line).context("it is not an event")?;
        if line.event == "dropped" {
            *self
                .left_out
                .entry("that banditd could not write, which may bias every figure")
                .or_default() += line.count;
        }
        let Some(Text(name)) = &line.experiment else { return Ok(()) };
        if *self.experiment.get_or_insert_with(|| name.to_string()) != *name {
            if !self.others.contains(&**name) {
                self.others.insert(name.to_string());
            }
            return Ok(());
        }
        self.bytes.clear();
        match &*line.event {
            "decision" => self.decision(&line, recorder)?,
            "seen" => self.bytes.put_u8(SEEN),
            "reward" if line.metric.as_ref().is_some_and(|it| it.0.is_empty()) => {
                let reward = line.reward.context("the event has no reward")?;
                Reward::new(RewardKind::Score, reward)?;
                (self.kind, self.minimize) = (line.kind.or(self.kind), line.minimize);
                let event = line.event_id.as_ref().map_or(&line.time, |it| &it.0);
                self.bytes.put_u8(REWARD);
                self.bytes.put_u64_le(hash((event, reward < 0.0)));
                self.bytes.put_f64_le(reward);
            }
            _ => return Ok(()),
        }
        ensure!(!line.decision_id.is_empty(), "the event has no decision_id");
        Ok(self.by_decision.insert(hash(&line.decision_id), &self.bytes)?)
    }

    fn decision(&mut self, line: &Line<impl Sent>, recorder: &mut Recorder) -> anyhow::Result<()> {
        let unusable = match line.probability {
            _ if line.cohort == "pinned" => Some("for pinned decisions"),
            _ if line.slot > 0 => Some("for slots after the first"),
            None => Some("for decisions without a probability"),
            Some(_) => None,
        };
        if let Some(reason) = unusable {
            *self.left_out.entry(reason).or_default() += 1;
            self.bytes.put_u8(LEFT_OUT);
            return Ok(());
        }
        let time = humantime::parse_rfc3339_weak(line.time.trim_end_matches("+00:00"))
            .with_context(|| {
                format!("the time {:?} is not as RFC 3339 has it, in UTC", line.time)
            })?;
        if time >= self.newest.0 {
            self.newest = (time, line.missing_reward);
        }
        let sent = |attribute: &Attribute| {
            let text = line.context.as_ref()?.text(attribute)?;
            if !self.found_attributes.contains(&attribute.name) {
                self.found_attributes.insert(attribute.name.clone());
            }
            Some(text)
        };
        let context = Context::read(recorder.attributes(), sent, |_| ());
        let arm = recorder.arm(&line.arm.as_ref().context("the decision has no arm")?.0)?;
        self.bytes.put_u8(if line.count_when == "seen" { DECISION_IF_SEEN } else { DECISION });
        self.bytes.put_u64(time.duration_since(UNIX_EPOCH)?.as_micros() as u64);
        Row { arm, probability: line.probability, reward: None, context }.write(&mut self.bytes);
        Ok(())
    }

    /// Hands over a row for each decision, in the order of their time.
    pub fn record(mut self, recorder: &mut Recorder) -> anyhow::Result<()> {
        if !self.is_asked_for && !self.others.is_empty() {
            let names: Vec<String> = self.experiment.into_iter().chain(self.others).collect();
            bail!("the log holds {}; pick one with --experiment", some_of(&names));
        }
        let attributes = recorder.attributes().clone();
        let (mut by_time, mut rewards, mut rows) = (Sorter::new()?, Vec::new(), 0);
        let mut join_and_sort = |events: &[u8]| {
            match join(events, &attributes, self.kind, &mut rewards) {
                Ok((time, row)) => {
                    rows += 1;
                    self.bytes.clear();
                    row.write(&mut self.bytes);
                    by_time.insert(time, &self.bytes)?;
                }
                Err(Some(reason)) => *self.left_out.entry(reason).or_default() += 1,
                Err(None) => {}
            }
            anyhow::Ok(())
        };
        let (mut last_id, mut events) = (None, Vec::new());
        self.by_decision.drain(|id, event| {
            if last_id.replace(id).is_some_and(|last| last != id) {
                join_and_sort(&events)?;
                events.clear();
            }
            events.extend_from_slice(event);
            Ok(())
        })?;
        last_id.map(|_| join_and_sort(&events)).transpose()?;
        if rows == 0 && self.left_out.is_empty() && !self.others.is_empty() {
            let others: Vec<String> = self.others.into_iter().collect();
            bail!("the log has no such experiment, but {}", some_of(&others));
        }
        for Attribute { name, .. } in attributes.iter().filter(|_| rows > 0) {
            ensure!(self.found_attributes.contains(name), "no decision has the attribute {name:?}");
        }
        for (reason, count) in self.left_out {
            recorder.notes.push(format!("Left out: {} {reason}.", plural(count, "event")));
        }
        recorder.missing_reward = recorder.missing_reward.or(self.newest.1);
        by_time.drain(|_, mut row| recorder.push(&Row::read(&mut row, &attributes)))
    }
}

/// One decision's events as its time and its row, or else the reason to give for leaving it out.
/// An event that is in the files twice counts once.
fn join(
    mut events: &[u8],
    attributes: &Attributes,
    kind: Option<RewardKind>,
    rewards: &mut Vec<(u64, f64)>,
) -> Result<(u64, Row), Option<&'static str>> {
    let (mut decision, mut is_seen) =
        (Err(Some("for decisions that are not in these files")), false);
    rewards.clear();
    while !events.is_empty() {
        match events.get_u8() {
            SEEN => is_seen = true,
            REWARD => rewards.push((events.get_u64_le(), events.get_f64_le())),
            LEFT_OUT => decision = decision.or(Err(None)),
            tag => decision = Ok((tag, events.get_u64(), Row::read(&mut events, attributes))),
        }
    }
    let (tag, time, row) = decision?;
    if tag == DECISION_IF_SEEN && !is_seen && rewards.is_empty() {
        return Err(Some("for decisions that were never seen"));
    }
    rewards.sort_unstable_by_key(|(event, _)| *event);
    rewards.dedup_by_key(|(event, _)| *event);
    let values = rewards.iter().map(|(_, value)| *value);
    let reward = match kind {
        // Refunds take back no more than was earned.
        Some(RewardKind::Revenue) => values.reduce(|a, b| a + b).map(|net| net.max(0.0)),
        Some(_) => values.reduce(f64::max),
        None => values.reduce(|a, b| a + b),
    };
    Ok((time, Row { reward, ..row }))
}

fn hash(value: impl std::hash::Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}
