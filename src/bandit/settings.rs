//! An experiment's settings. [`Options`] describes them once, for flags and for TOML.

use std::collections::BTreeMap;
use std::time::Duration;
use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::context::Attributes;
use super::{Guardrail, Invalid, Metric, MetricId, Reward, RewardKind, limits, metric, share};
use crate::require;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Policy {
    /// Loses the least while it learns, with nothing to tune
    #[default]
    Auto,
    /// Draws from each arm's posterior and takes the largest
    Thompson,
    /// Takes the largest upper confidence bound
    Ucb,
    /// Any arm with probability epsilon, otherwise greedy
    EpsilonGreedy,
    /// Tries each arm once, then takes the best mean
    Greedy,
    /// A classic A/B test, with fixed weights
    Split,
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// When a decision starts to count.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CountWhen {
    /// As soon as it is made
    #[default]
    Chosen,
    /// Once Seen or a reward names it, as for the slots of a feed
    Seen,
}

impl fmt::Display for CountWhen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A duration as people write it: `30m`, `1h 30m`, `7d`. `off` is zero.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Span(pub Duration);

impl FromStr for Span {
    type Err = Invalid;
    fn from_str(text: &str) -> Result<Span, Invalid> {
        match text.trim() {
            "off" => Ok(Span(Duration::ZERO)),
            text => humantime::parse_duration(text).map(Span).map_err(|cause| {
                Invalid(format!("{text:?} is not a duration such as 90s, 30m, 24h or 7d: {cause}"))
            }),
        }
    }
}

impl fmt::Display for Span {
    /// Stops at days, since a month has no fixed length.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let days = self.0.as_secs() / 86_400;
        let rest = self.0 - Duration::from_secs(days * 86_400);
        match (days, rest.is_zero()) {
            (0, _) => write!(f, "{}", humantime::format_duration(rest)),
            (1, true) => write!(f, "24h"),
            (_, true) => write!(f, "{days}d"),
            (_, false) => write!(f, "{days}d {}", humantime::format_duration(rest)),
        }
    }
}

impl TryFrom<String> for Span {
    type Error = Invalid;
    fn try_from(text: String) -> Result<Span, Invalid> {
        text.parse()
    }
}

impl From<Span> for String {
    fn from(span: Span) -> String {
        span.to_string()
    }
}

/// What an unreported decision is worth: a number, or `off` to make it no trial.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a number")]
pub enum MissingReward {
    Value(f64),
    #[serde(skip_deserializing)]
    Off,
}

impl MissingReward {
    pub fn value(self) -> Option<f64> {
        match self {
            MissingReward::Value(value) => Some(value),
            MissingReward::Off => None,
        }
    }
}

impl FromStr for MissingReward {
    type Err = Invalid;
    fn from_str(text: &str) -> Result<MissingReward, Invalid> {
        match text.trim() {
            "off" => Ok(MissingReward::Off),
            text => (text.parse().map(MissingReward::Value))
                .map_err(|_| Invalid(format!("{text:?} is neither a number nor \"off\""))),
        }
    }
}

/// The settings that someone gave. What is absent keeps its value, or takes its default.
#[derive(Debug, Clone, Default, PartialEq, clap::Args, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// How arms are chosen [default: auto, or split if weights are given]
    #[arg(long, ignore_case = true)]
    pub policy: Option<Policy>,
    /// What a reward is, and what silence means [default: conversion]
    #[arg(long, ignore_case = true)]
    pub reward: Option<RewardKind>,
    /// Lower rewards are better, as for latency, cost or an error rate
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_name = "false", hide_possible_values = true)]
    pub minimize: Option<bool>,
    /// The attributes of a visitor to learn from, such as device,country,cart:number. Each is a
    /// category unless it is marked :number [default: off]
    #[arg(long, value_name = "ATTRIBUTES")]
    pub context: Option<Attributes>,
    /// How long after a decision its reward counts, from 1s to 90d [default: 24h]
    #[arg(long, value_name = "DURATION")]
    pub window: Option<Span>,
    /// For score and pass-fail: the reward of a decision that is still unreported when its window
    /// closes [default: off, which makes it no trial]
    #[arg(long, value_name = "REWARD", allow_negative_numbers = true)]
    #[serde(alias = "missing-reward")]
    pub missing_reward: Option<MissingReward>,
    /// When a decision becomes a trial [default: chosen]
    #[arg(long, ignore_case = true, value_name = "WHEN")]
    #[serde(alias = "count-when")]
    pub count_when: Option<CountWhen>,
    /// How long a unit keeps its decision [default: 30d]
    #[arg(long, value_name = "DURATION")]
    #[serde(alias = "sticky-for")]
    pub sticky_for: Option<Span>,
    /// The Beta prior of a rate [default: pooled from three arms or more, otherwise 1,1]
    #[arg(long, value_name = "ALPHA,BETA", value_delimiter = ',', allow_hyphen_values = true)]
    pub prior: Option<Vec<f64>>,
    /// For epsilon-greedy: the share of decisions that explore [default: 0.1]
    #[arg(long, allow_hyphen_values = true, value_parser = share::parse)]
    #[serde(default, deserialize_with = "share::deserialize")]
    pub epsilon: Option<f64>,
    /// For ucb: the width of the bound [default: 1.414]
    #[arg(long, value_name = "C", allow_negative_numbers = true)]
    #[serde(alias = "ucb-c")]
    pub ucb_c: Option<f64>,
    /// For split: each arm's weight, in the order of the arms [default: equal]
    #[arg(long, value_name = "W,W…", value_delimiter = ',', allow_hyphen_values = true)]
    pub weights: Option<Vec<f64>>,
    /// The age at which evidence counts half [default: off]
    #[arg(long, value_name = "DURATION")]
    #[serde(alias = "half-life")]
    pub half_life: Option<Span>,
    /// The least share of decisions that each arm gets [default: 0]
    #[arg(long, value_name = "SHARE", allow_hyphen_values = true, value_parser = share::parse)]
    #[serde(default, deserialize_with = "share::deserialize")]
    pub floor: Option<f64>,
    /// The share of decisions, or of units, that always gets the first arm, which shows what the
    /// policy earns [default: 0]
    #[arg(long, value_name = "SHARE", allow_hyphen_values = true, value_parser = share::parse)]
    #[serde(default, deserialize_with = "share::deserialize")]
    pub holdout: Option<f64>,
    /// Another measure and its kind of reward, such as refund=conversion. May be repeated;
    /// NAME=off removes one
    #[arg(long, value_name = "NAME=KIND", value_delimiter = ',')]
    #[serde(default, alias = "metrics", deserialize_with = "metric::deserialize")]
    pub metric: Option<Vec<String>>,
    /// Disable an arm that is proven to move a metric too far from the first arm's, such as
    /// 'refund<=+10%' or 'spend>=-5%'. May be repeated; NAME=off removes one
    #[arg(long, value_name = "BOUND", value_delimiter = ',')]
    #[serde(default, alias = "guardrails", deserialize_with = "metric::deserialize")]
    pub guardrail: Option<Vec<String>>,
    /// Text to return with an arm, by its name.
    #[arg(skip)]
    #[serde(default)]
    pub payloads: BTreeMap<String, String>,
}

/// The settings in force.
#[derive(Debug, Clone, PartialEq)]
pub struct Settings {
    pub policy: Policy,
    pub reward: RewardKind,
    pub minimize: bool,
    pub context: Attributes,
    pub window: Duration,
    pub count_when: CountWhen,
    pub sticky_for: Duration,
    pub missing_reward: Option<f64>,
    /// The shapes of the Beta prior, if someone stated them.
    pub prior: Option<[f64; 2]>,
    pub epsilon: f64,
    pub ucb_c: f64,
    pub half_life: Option<Duration>,
    pub floor: f64,
    pub holdout: f64,
    pub metrics: Vec<Metric>,
    pub guardrails: Vec<Guardrail>,
    /// Whether someone gave the arms their weights.
    pub weights_given: bool,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            policy: Policy::default(),
            reward: RewardKind::default(),
            minimize: false,
            context: Attributes::default(),
            window: Duration::from_secs(86_400),
            count_when: CountWhen::default(),
            sticky_for: Duration::from_secs(30 * 86_400),
            missing_reward: None,
            prior: None,
            epsilon: 0.1,
            ucb_c: std::f64::consts::SQRT_2,
            half_life: None,
            floor: 0.0,
            holdout: 0.0,
            metrics: Vec::new(),
            guardrails: Vec::new(),
            weights_given: false,
        }
    }
}

impl Settings {
    pub const UNIFORM_PRIOR: [f64; 2] = [1.0, 1.0];

    /// These settings with `options` laid over them.
    pub fn with(&self, options: &Options) -> Result<Settings, Invalid> {
        let prior = match options.prior.as_deref() {
            None => self.prior,
            Some(&[alpha, beta]) => Some([alpha, beta]),
            Some(_) => return Err(Invalid("prior takes two numbers, such as 1,1".into())),
        };
        let half_life = options.half_life.map(|span| span.0).or(self.half_life);
        let reward = options.reward.unwrap_or(self.reward);
        let [metrics, guardrails] =
            [&options.metric, &options.guardrail].map(|it| it.as_deref().unwrap_or_default());
        let metrics = metric::change_metrics(&self.metrics, metrics)?;
        let settings = Settings {
            policy: options.policy.unwrap_or(self.policy),
            reward,
            minimize: options.minimize.unwrap_or(self.minimize),
            context: options.context.as_ref().unwrap_or(&self.context).clone(),
            window: options.window.map_or(self.window, |span| span.0),
            count_when: options.count_when.unwrap_or(self.count_when),
            sticky_for: options.sticky_for.map_or(self.sticky_for, |span| span.0),
            missing_reward: options
                .missing_reward
                .map_or(self.missing_reward, MissingReward::value),
            // Every experiment shows 1,1 among its settings, so a copy of those must be valid.
            prior: prior.filter(|prior| reward.is_binary() || *prior != Settings::UNIFORM_PRIOR),
            epsilon: options.epsilon.unwrap_or(self.epsilon),
            ucb_c: options.ucb_c.unwrap_or(self.ucb_c),
            half_life: half_life.filter(|span| !span.is_zero()),
            floor: options.floor.unwrap_or(self.floor),
            holdout: options.holdout.unwrap_or(self.holdout),
            guardrails: metric::change_guardrails(&self.guardrails, guardrails, &metrics)?,
            metrics,
            weights_given: self.weights_given || options.weights.is_some(),
        };
        settings.check()?;
        Ok(settings)
    }

    /// What a reward is multiplied by so that larger is better.
    pub fn sign(&self) -> f64 {
        if self.minimize { -1.0 } else { 1.0 }
    }

    pub fn metric(&self, name: &str) -> Option<MetricId> {
        self.metrics.iter().find(|metric| metric.name == name).map(|metric| metric.id)
    }

    /// Whether anything is measured against the first arm's own random share of the traffic.
    pub fn needs_first_arm(&self) -> bool {
        self.holdout > 0.0 || !self.guardrails.is_empty()
    }

    /// The options that give these settings.
    pub fn options(&self) -> Options {
        Options {
            policy: Some(self.policy),
            reward: Some(self.reward),
            minimize: Some(self.minimize),
            context: Some(self.context.clone()).filter(|context| !context.is_empty()),
            window: Some(Span(self.window)),
            count_when: Some(self.count_when),
            sticky_for: Some(Span(self.sticky_for)),
            missing_reward: self.missing_reward.map(MissingReward::Value),
            prior: self.prior.map(Vec::from),
            epsilon: Some(self.epsilon),
            ucb_c: Some(self.ucb_c),
            half_life: self.half_life.map(Span),
            floor: Some(self.floor),
            holdout: Some(self.holdout),
            metric: metric::texts(&self.metrics),
            guardrail: metric::texts(&self.guardrails),
            ..Options::default()
        }
    }

    fn check(&self) -> Result<(), Invalid> {
        let (second, millisecond) = (Duration::from_secs(1), Duration::from_millis(1));
        check_span("window", self.window, limits::SHORTEST_WINDOW, limits::LONGEST_WINDOW)?;
        check_span("sticky_for", self.sticky_for, second, limits::LONGEST_SPAN)?;
        if let Some(half_life) = self.half_life {
            check_span("half_life", half_life, millisecond, limits::LONGEST_SPAN)?;
        }
        for shape in self.prior.into_iter().flatten() {
            check_number("each number of prior", shape, 0.01, 1e9)?;
        }
        check_number("epsilon", self.epsilon, 0.0, 1.0)?;
        check_number("ucb_c", self.ucb_c, 0.0, 1000.0)?;
        check_number("floor", self.floor, 0.0, 1.0)?;
        require!(
            (0.0..1.0).contains(&self.holdout),
            "holdout is {:?}; it must be a share below 1, such as 0.05 or 5%",
            self.holdout
        );
        require!(
            self.context.is_empty() || matches!(self.policy, Policy::Auto | Policy::Split),
            "context is for the policies auto and split; {} does not use it",
            self.policy
        );
        if let Some(value) = self.missing_reward {
            require!(
                !self.reward.silence_is_zero(),
                "missing_reward is for score and pass-fail rewards; under {} an unreported \
                 decision is always 0",
                self.reward
            );
            Reward::new(self.reward, value)
                .map_err(|cause| Invalid(format!("missing_reward: {cause}")))?;
        }
        require!(
            self.reward.is_binary() || self.prior.is_none(),
            "prior is for conversion and pass-fail rewards, not {}; use warm-start instead",
            self.reward
        );
        Ok(())
    }
}

fn check_span(name: &str, span: Duration, least: Duration, most: Duration) -> Result<(), Invalid> {
    let [value, from, to] = [span, least, most].map(Span);
    require!((least..=most).contains(&span), "{name} is {value}; it must be from {from} to {to}");
    Ok(())
}

pub(super) fn check_number(name: &str, value: f64, least: f64, most: f64) -> Result<(), Invalid> {
    require!(
        (least..=most).contains(&value),
        "{name} is {value:?}; it must be from {least} to {most}"
    );
    Ok(())
}
