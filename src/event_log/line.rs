//! The JSON of each kind of event. `docs/event-log.md` describes the keys.

use std::time::{Duration, UNIX_EPOCH};

use serde::{Serialize, Serializer};

use super::{Decided, Reported};
use crate::bandit::{Cohort, CountWhen, Experiment, MetricId, RewardKind, Settings, Time};
use crate::record::{DecisionToken, Secrets};
use crate::words::visible;

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "lowercase")]
enum Line<'a> {
    Decision {
        time: &'a str,
        experiment: &'a str,
        decision_id: &'a str,
        arm: Option<&'a str>,
        slot: u8,
        probability: Option<f64>,
        cohort: &'a str,
        context: Attributes<'a>,
        unit: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        count_when: Option<CountWhen>,
        #[serde(skip_serializing_if = "Option::is_none")]
        missing_reward: Option<f64>,
        #[serde(skip_serializing_if = "is_false")]
        queued: bool,
    },
    Seen {
        time: &'a str,
        experiment: Option<&'a str>,
        decision_id: &'a str,
        arm: Option<&'a str>,
        unit: Option<&'a str>,
        #[serde(skip_serializing_if = "is_false")]
        queued: bool,
    },
    Reward {
        time: &'a str,
        experiment: Option<&'a str>,
        decision_id: &'a str,
        arm: Option<&'a str>,
        reward: f64,
        metric: Option<&'a str>,
        kind: RewardKind,
        event_id: Option<&'a str>,
        unit: Option<&'a str>,
        #[serde(skip_serializing_if = "is_false")]
        minimize: bool,
        #[serde(skip_serializing_if = "is_false")]
        queued: bool,
    },
    Dropped {
        time: &'a str,
        count: u64,
    },
}

fn is_false(flag: &bool) -> bool {
    !flag
}

/// The declared attributes that a call sent.
struct Attributes<'a>(&'a Decided);

impl Serialize for Attributes<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let declared = self.0.experiment.settings().context.iter().zip(&self.0.attributes);
        serializer.collect_map(declared.filter_map(|(it, text)| Some((&it.name, text.as_ref()?))))
    }
}

/// Lines that have yet to be written.
#[derive(Default)]
pub struct Lines {
    pub bytes: Vec<u8>,
    /// Most events have the time of the one before.
    time: (Time, String),
}

impl Lines {
    pub fn decision(&mut self, decided: &Decided, probability: Option<f64>, secrets: &Secrets) {
        let Decided { experiment, token, unit_id, is_queued, .. } = decided;
        let hash = unit_hash(token);
        let line = Line::Decision {
            time: text_of(token.issued, &mut self.time),
            experiment: &experiment.name,
            decision_id: &secrets.sign(token),
            arm: arm_name(experiment, decided.arm),
            slot: token.slot,
            probability,
            cohort: match token.cohort {
                Cohort::Policy => "policy",
                Cohort::Holdout => "holdout",
                Cohort::Pinned => "pinned",
            },
            context: Attributes(decided),
            unit: unit_id.as_deref().or(hash.as_deref()),
            count_when: token.counts_when_seen.then_some(CountWhen::Seen),
            missing_reward: experiment.settings().missing_reward,
            queued: *is_queued,
        };
        push(&mut self.bytes, &line);
    }

    pub fn report(&mut self, reported: &Reported, secrets: &Secrets) {
        let Reported { experiment, report, arm, names, is_queued: queued } = reported;
        let (token, queued) = (&report.token, *queued);
        let (decision_id, hash) = (&secrets.sign(token), unit_hash(token));
        let time = text_of(report.received, &mut self.time);
        let arm = experiment.as_ref().and_then(|it| arm_name(it, *arm));
        let settings = experiment.as_ref().map(|it| it.settings());
        let metric = report.metric.map_or(Some(""), |id| metric_name(settings?, id));
        let minimize = report.metric.is_none() && settings.is_some_and(|it| it.minimize);
        let experiment = experiment.as_ref().map(|it| it.name.as_str());
        let unit = names.unit_id.as_deref().or(hash.as_deref());
        let line = match report.is_sighting {
            true => Line::Seen { time, experiment, decision_id, arm, unit, queued },
            false => Line::Reward {
                time,
                experiment,
                decision_id,
                arm,
                reward: report.value,
                metric,
                kind: report.kind(),
                event_id: names.event_id.as_deref(),
                unit,
                minimize,
                queued,
            },
        };
        push(&mut self.bytes, &line);
    }

    pub fn dropped(&mut self, count: u64, now: Time) {
        push(&mut self.bytes, &Line::Dropped { time: text_of(now, &mut self.time), count });
    }
}

fn push(bytes: &mut Vec<u8>, line: &Line) {
    let start = bytes.len();
    serde_json::to_writer(&mut *bytes, line).expect("a line holds only plain data");
    if !bytes[start..].is_ascii() {
        let line = bytes.split_off(start);
        bytes.extend(visible(&String::from_utf8_lossy(&line)).bytes());
    }
    bytes.push(b'\n');
}

fn arm_name(experiment: &Experiment, arm: Option<usize>) -> Option<&str> {
    Some(&experiment.arms().get(arm?)?.name)
}

fn metric_name(settings: &Settings, id: MetricId) -> Option<&str> {
    let mut names = settings.metrics.iter().map(|metric| metric.name.as_str());
    names.find(|name| settings.metric(name) == Some(id))
}

fn unit_hash(token: &DecisionToken) -> Option<String> {
    let mut bytes = [0; 16];
    bytes[4..].copy_from_slice(&token.owner?.0);
    Some(format!("{:024x}", u128::from_be_bytes(bytes)))
}

fn text_of(time: Time, last: &mut (Time, String)) -> &str {
    if last.0 != time || last.1.is_empty() {
        let moment = UNIX_EPOCH + Duration::from_millis(time.0);
        *last = (time, humantime::format_rfc3339_millis(moment).to_string());
    }
    &last.1
}
