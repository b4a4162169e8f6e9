//! The measures that an experiment has beside its reward, and the bounds that are set on them.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::{fmt, str::FromStr};

use clap::ValueEnum;
use serde::{Deserialize, Deserializer};
use siphasher::sip::SipHasher24;

use super::{Invalid, RewardKind, limits, share};
use crate::require;

const OFF: &str = "off";
const NEVER_ZERO: NonZeroU32 = NonZeroU32::new(1 << 2).expect("it is 4");

/// Written `refund=conversion`.
#[derive(Debug, Clone, PartialEq)]
pub struct Metric {
    pub id: MetricId,
    pub name: String,
}

/// A hash of a metric's name, with its kind in the two lowest bits. So a report says how it counts,
/// and a metric that changes its kind starts afresh.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MetricId(pub NonZeroU32);

/// A bound on how far an arm may move a metric from the first arm's. Written `refund<=+10%`.
#[derive(Debug, Clone, PartialEq)]
pub struct Guardrail {
    pub metric: String,
    pub is_upper: bool,
    /// As a part of the first arm's mean.
    pub bound: f64,
}

impl MetricId {
    /// Their order is stored.
    const KINDS: [RewardKind; 4] =
        [RewardKind::Conversion, RewardKind::Revenue, RewardKind::PassFail, RewardKind::Score];

    pub fn of(name: &str, kind: RewardKind) -> MetricId {
        let hash = SipHasher24::new().hash(name.as_bytes()) as u32;
        let kind = Self::KINDS.iter().position(|it| *it == kind).unwrap_or_default();
        MetricId(NEVER_ZERO | hash << 2 | kind as u32)
    }

    pub fn kind(self) -> RewardKind {
        Self::KINDS[self.0.get() as usize & 0b11]
    }
}

/// `metrics` with each of `changes` made: `NAME=KIND` adds or replaces one, `NAME=off` removes one,
/// and `off` removes all.
pub(super) fn change_metrics(
    metrics: &[Metric],
    changes: &[String],
) -> Result<Vec<Metric>, Invalid> {
    let metrics = change(metrics, changes, |it| &it.name, |a, b| a.name == b.name)?;
    let (count, limit) = (metrics.len(), limits::METRICS);
    require!(count <= limit, "that makes {count} metrics; the limit is {limit}");
    Ok(metrics)
}

/// As [`change_metrics`]. A metric has at most one bound on each side.
pub(super) fn change_guardrails(
    guardrails: &[Guardrail],
    changes: &[String],
    metrics: &[Metric],
) -> Result<Vec<Guardrail>, Invalid> {
    let is_same = |a: &Guardrail, b: &Guardrail| (&a.metric, a.is_upper) == (&b.metric, b.is_upper);
    let guardrails = change(guardrails, changes, |it| &it.metric, is_same)?;
    for guardrail in &guardrails {
        require!(
            metrics.iter().any(|metric| metric.name == guardrail.metric),
            "guardrail {guardrail} needs a metric named {:?}, so have both or neither; {}",
            guardrail.metric,
            list(metrics)
        );
    }
    Ok(guardrails)
}

fn change<T: Clone + FromStr<Err = Invalid>>(
    items: &[T],
    changes: &[String],
    name_of: impl Fn(&T) -> &str,
    is_same: impl Fn(&T, &T) -> bool,
) -> Result<Vec<T>, Invalid> {
    let limit = 8 * limits::METRICS;
    require!(changes.len() <= limit, "over {limit} metrics or guardrails are listed");
    let mut items = items.to_vec();
    for text in changes {
        require!(text.len() <= 2 * limits::NAME_BYTES, "a metric or a guardrail is too long");
        match text.split_once('=').map(|(name, value)| (name.trim(), value.trim())) {
            None if text.trim() == OFF => items.clear(),
            Some((name, OFF)) if is_name(name) => items.retain(|item| name_of(item) != name),
            _ => {
                let new: T = text.parse()?;
                match items.iter_mut().find(|item| is_same(item, &new)) {
                    Some(item) => *item = new,
                    None => items.push(new),
                }
            }
        }
    }
    Ok(items)
}

/// As they are written. `None` if there are none.
pub(super) fn texts(items: &[impl ToString]) -> Option<Vec<String>> {
    (!items.is_empty()).then(|| items.iter().map(ToString::to_string).collect())
}

/// For an error: `its metrics are a, b`.
pub fn list(metrics: &[Metric]) -> String {
    let names: Vec<&str> = metrics.iter().map(|metric| metric.name.as_str()).collect();
    match names[..] {
        [] => "it has no metrics".into(),
        _ => format!("its metrics are {}", names.join(", ")),
    }
}

/// In a file, one text stands for a list of one, and `{ refund = "conversion" }` for its pairs.
pub(super) fn deserialize<'de, D: Deserializer<'de>>(
    value: D,
) -> Result<Option<Vec<String>>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a list of strings")]
    enum Written {
        One(String),
        List(Vec<String>),
        Table(BTreeMap<String, String>),
    }
    let pair = |(name, value): (String, String)| match value.trim().starts_with(['<', '>']) {
        true => format!("{name}{value}"),
        false => format!("{name}={value}"),
    };
    Ok(Option::deserialize(value)?.map(|written| match written {
        Written::One(text) => vec![text],
        Written::List(texts) => texts,
        Written::Table(pairs) => pairs.into_iter().map(pair).collect(),
    }))
}

fn is_name(name: &str) -> bool {
    (1..=limits::NAME_BYTES).contains(&name.len())
        && !name.contains(|c: char| c.is_control() || "=<>,".contains(c))
}

fn name(text: &str) -> Result<String, Invalid> {
    require!(
        is_name(text.trim()),
        "{text:?} is no name for a metric: that has 1 to {} bytes, and none of = < > ,",
        limits::NAME_BYTES
    );
    Ok(text.trim().to_owned())
}

impl FromStr for Metric {
    type Err = Invalid;
    fn from_str(text: &str) -> Result<Metric, Invalid> {
        let parts = text.split_once('=').and_then(|(name, kind)| {
            Some((name, <RewardKind as ValueEnum>::from_str(kind.trim(), true).ok()?))
        });
        let (name, kind) = parts.ok_or_else(|| {
            Invalid(format!(
                "metric {text:?} is not NAME=KIND, such as refund=conversion; the kinds are \
                 conversion, revenue, pass-fail and score"
            ))
        })?;
        let name = self::name(name)?;
        Ok(Metric { id: MetricId::of(&name, kind), name })
    }
}

impl fmt::Display for Metric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.name, self.id.kind())
    }
}

impl FromStr for Guardrail {
    type Err = Invalid;
    fn from_str(text: &str) -> Result<Guardrail, Invalid> {
        let parts = text.split_once("<=").or_else(|| text.split_once(">="));
        let parts = parts.filter(|(_, bound)| bound.trim() != OFF);
        let parts = parts.and_then(|(name, bound)| Some((name, share::parse(bound).ok()?)));
        let (metric, bound) = parts.ok_or_else(|| {
            Invalid(format!("guardrail {text:?} is not a bound such as refund<=+10% or spend>=-5%"))
        })?;
        // `latency<=100` would allow a rise of 10,000%.
        require!(
            bound.abs() < 1.0 || text.trim_end().ends_with('%'),
            "guardrail {text:?}: the bound is a change from the first arm's mean, so give it in \
             percent, as in refund<=+10%"
        );
        require!(
            bound > -1.0 && bound <= 100.0,
            "guardrail {text:?}: the bound must be above -100%, and at most +10000%"
        );
        let is_upper = text.contains("<=");
        // `spend>=95%` would disable every arm that does not nearly double it.
        require!(
            is_upper || bound <= 0.0 || text[metric.len()..].contains('+'),
            "guardrail {text:?}: the bound is a change from the first arm's mean, so give it a \
             sign, as in spend>=-5%"
        );
        Ok(Guardrail { metric: name(metric)?, is_upper, bound })
    }
}

impl fmt::Display for Guardrail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let side = if self.is_upper { "<=" } else { ">=" };
        write!(f, "{}{side}{:+}%", self.metric, share::percent(self.bound))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(texts: &[&str]) -> Vec<String> {
        texts.iter().map(|text| text.to_string()).collect()
    }

    #[test]
    fn a_change_leaves_the_metrics_that_it_does_not_name() {
        let after = |changes: &[&str]| {
            let before = change_metrics(&[], &texts(&["a=score", "b = Pass-Fail"])).unwrap();
            let after = change_metrics(&before, &texts(changes)).unwrap();
            after.iter().map(Metric::to_string).collect::<Vec<_>>()
        };
        assert_eq!(after(&["c=revenue"]), ["a=score", "b=pass-fail", "c=revenue"]);
        assert_eq!(after(&["a=conversion"]), ["a=conversion", "b=pass-fail"]);
        assert_eq!(after(&["a=off"]), ["b=pass-fail"]);
        assert_eq!(after(&["off", "c=score"]), ["c=score"]);
    }

    #[test]
    fn a_guardrail_is_read_as_people_write_it() {
        for (written, meant) in [
            ("refund<=+10%", "refund<=+10%"),
            (" refund <= 0.1 ", "refund<=+10%"),
            ("page views>=-0.7%", "page views>=-0.7%"),
            ("refund<=0", "refund<=+0%"),
        ] {
            assert_eq!(written.parse::<Guardrail>().unwrap().to_string(), meant);
        }
        for bad in ["refund", "refund<10%", "<=+1%", "a>=-100%", "a<=+NaN", "a<=off", "a>=95%"] {
            assert!(bad.parse::<Guardrail>().is_err(), "{bad}");
        }
        assert!("latency<=100".parse::<Guardrail>().unwrap_err().0.contains("in percent"));
        assert_eq!("latency<=100%".parse::<Guardrail>().unwrap().bound, 1.0);
    }
}
