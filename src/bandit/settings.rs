//! An experiment's settings. [`Options`] describes them once, for flags and for TOML.

use std::collections::BTreeMap;
use std::time::Duration;
use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::{Invalid, RewardKind, limits};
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
    /// Lower scores are better, as for latency or cost
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_name = "false", hide_possible_values = true)]
    pub minimize: Option<bool>,
    /// How long after a decision its reward counts, from 1s to 90d [default: 24h]
    #[arg(long, value_name = "DURATION")]
    pub window: Option<Span>,
    /// How long a unit keeps its decision [default: 30d]
    #[arg(long, value_name = "DURATION")]
    #[serde(alias = "sticky-for")]
    pub sticky_for: Option<Span>,
    /// The Beta prior of a rate [default: 1,1]
    #[arg(long, value_name = "ALPHA,BETA", value_delimiter = ',', allow_hyphen_values = true)]
    pub prior: Option<Vec<f64>>,
    /// For epsilon-greedy: the share of decisions that explore [default: 0.1]
    #[arg(long, allow_negative_numbers = true)]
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
    #[arg(long, value_name = "SHARE", allow_negative_numbers = true)]
    pub floor: Option<f64>,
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
    pub window: Duration,
    pub sticky_for: Duration,
    pub prior: [f64; 2],
    pub epsilon: f64,
    pub ucb_c: f64,
    pub half_life: Option<Duration>,
    pub floor: f64,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            policy: Policy::default(),
            reward: RewardKind::default(),
            minimize: false,
            window: Duration::from_secs(86_400),
            sticky_for: Duration::from_secs(30 * 86_400),
            prior: [1.0, 1.0],
            epsilon: 0.1,
            ucb_c: std::f64::consts::SQRT_2,
            half_life: None,
            floor: 0.0,
        }
    }
}

impl Settings {
    /// These settings with `options` laid over them.
    pub fn with(&self, options: &Options) -> Result<Settings, Invalid> {
        let prior = match options.prior.as_deref() {
            None => self.prior,
            Some(&[alpha, beta]) => [alpha, beta],
            Some(_) => return Err(Invalid("prior takes two numbers, such as 1,1".into())),
        };
        let half_life = options.half_life.map(|span| span.0).or(self.half_life);
        let settings = Settings {
            policy: options.policy.unwrap_or(self.policy),
            reward: options.reward.unwrap_or(self.reward),
            minimize: options.minimize.unwrap_or(self.minimize),
            window: options.window.map_or(self.window, |span| span.0),
            sticky_for: options.sticky_for.map_or(self.sticky_for, |span| span.0),
            prior,
            epsilon: options.epsilon.unwrap_or(self.epsilon),
            ucb_c: options.ucb_c.unwrap_or(self.ucb_c),
            half_life: half_life.filter(|span| !span.is_zero()),
            floor: options.floor.unwrap_or(self.floor),
        };
        settings.check()?;
        Ok(settings)
    }

    /// The options that give these settings.
    pub fn options(&self) -> Options {
        Options {
            policy: Some(self.policy),
            reward: Some(self.reward),
            minimize: Some(self.minimize),
            window: Some(Span(self.window)),
            sticky_for: Some(Span(self.sticky_for)),
            prior: Some(self.prior.to_vec()),
            epsilon: Some(self.epsilon),
            ucb_c: Some(self.ucb_c),
            half_life: self.half_life.map(Span),
            floor: Some(self.floor),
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
        for shape in self.prior {
            check_number("each number of prior", shape, 0.01, 1e9)?;
        }
        check_number("epsilon", self.epsilon, 0.0, 1.0)?;
        check_number("ucb_c", self.ucb_c, 0.0, 1000.0)?;
        check_number("floor", self.floor, 0.0, 1.0)?;
        require!(
            !self.minimize || self.reward == RewardKind::Score,
            "minimize is for the score reward, not {}; report the opposite event instead",
            self.reward
        );
        require!(
            self.reward.is_binary() || self.prior == Settings::default().prior,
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
