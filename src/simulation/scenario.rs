//! A scenario as people write it. [`Scenario`] describes it once, for flags and for TOML.

use std::str::FromStr;
use std::time::Duration;

use serde::Deserialize;

use super::attribute::Attribute;
use crate::bandit::{Invalid, Method, RewardKind, Span};

#[derive(Debug, Clone, Default, clap::Args, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    /// Each arm's true rate, or its mean score
    #[arg(long, value_name = "R,R…", allow_hyphen_values = true)]
    pub rates: Option<Values>,
    /// How many decisions a run makes
    #[arg(long, value_name = "N")]
    pub decisions: Option<u64>,
    /// Decisions a second [default: 10]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    #[serde(alias = "per-second")]
    pub per_second: Option<f64>,
    /// What a reward is [default: conversion]
    #[arg(long)]
    pub reward: Option<RewardKind>,
    /// For revenue: each arm's median order, or one for all [default: 50]
    #[arg(long, value_name = "V,V…", allow_hyphen_values = true)]
    pub orders: Option<Values>,
    /// The standard deviation of a score, or of the logarithm of an order [default: 1]
    #[arg(long, value_name = "SD", allow_negative_numbers = true)]
    pub noise: Option<f64>,
    /// For score: scores are lognormal, as latencies are, and each rate is a median
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub lognormal: Option<bool>,
    /// For score: each arm's first score is this many times as large [default: 1]
    #[arg(long, value_name = "FACTOR", allow_negative_numbers = true)]
    #[serde(alias = "first-score")]
    pub first_score: Option<f64>,
    #[arg(skip)]
    pub outliers: Option<Outliers>,
    /// The mean of a reward's exponential delay, such as 500s or "5000 decisions" [default: 0s]
    #[arg(long, value_name = "DURATION")]
    pub delay: Option<Length>,
    /// New rates from decision AT on; a longer list adds arms. May be repeated
    #[arg(long, value_name = "AT=RATES")]
    #[serde(default)]
    pub change: Vec<Change>,
    #[arg(skip)]
    pub season: Option<Season>,
    /// A category with so many VALUES. Each moves each arm's rate by about EFFECT, such as 0.3 for
    /// 30%. May be repeated
    #[arg(long = "attribute", value_name = "NAME=VALUES:EFFECT")]
    #[serde(default)]
    pub attributes: Vec<Attribute>,
    /// Do not tell auto of the attributes, to see what they are worth
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[serde(alias = "no-context")]
    pub no_context: Option<bool>,
    /// Arms to serve in each decision [default: 1, or one for each position bias]
    #[arg(long, value_name = "K")]
    #[serde(alias = "top-k")]
    pub top_k: Option<usize>,
    /// How the slots are filled [default: mp-ts]
    #[arg(long)]
    pub method: Option<Method>,
    /// The chance that each slot is seen [default: 1 for all]
    #[arg(long, value_name = "B,B…", value_delimiter = ',', allow_hyphen_values = true)]
    #[serde(alias = "position-bias")]
    pub position_bias: Option<Vec<f64>>,
    /// Let the policy learn only once in this many decisions [default: as the server does]
    #[arg(long, value_name = "N")]
    #[serde(alias = "update-every")]
    pub update_every: Option<u64>,
    /// How long after a decision its reward counts [default: 24h]
    #[arg(long, value_name = "DURATION", help_heading = SETTINGS)]
    pub window: Option<Length>,
    /// The age at which evidence counts half [default: off]
    #[arg(long, value_name = "DURATION", help_heading = SETTINGS)]
    #[serde(alias = "half-life")]
    pub half_life: Option<Length>,
    /// Lower rewards are better
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(help_heading = SETTINGS)]
    pub minimize: Option<bool>,
    /// The Beta prior of a rate
    #[arg(long, value_name = "ALPHA,BETA", value_delimiter = ',', allow_hyphen_values = true)]
    #[arg(help_heading = SETTINGS)]
    pub prior: Option<Vec<f64>>,
    /// For epsilon-greedy: the share of decisions that explore [default: 0.1]
    #[arg(long, allow_negative_numbers = true, help_heading = SETTINGS)]
    pub epsilon: Option<f64>,
    /// For ucb: the width of the bound [default: 1.414]
    #[arg(long, value_name = "C", allow_negative_numbers = true, help_heading = SETTINGS)]
    #[serde(alias = "ucb-c")]
    pub ucb_c: Option<f64>,
    /// The least share of decisions that each arm gets [default: 0]
    #[arg(long, value_name = "SHARE", allow_negative_numbers = true, help_heading = SETTINGS)]
    pub floor: Option<f64>,
}

const SETTINGS: &str = "Settings, as for create";

impl Scenario {
    /// Reads a scenario file. An error shows the line.
    pub fn parse(text: &str) -> Result<Scenario, Invalid> {
        toml::from_str(text).map_err(|error: toml::de::Error| {
            // It quotes the file, and is bound for a terminal.
            Invalid(
                error.to_string().trim_end().replace(|c: char| c != '\n' && c.is_control(), " "),
            )
        })
    }

    /// This scenario, with what it leaves out taken from `base`.
    pub fn or(self, base: Scenario) -> Scenario {
        Scenario {
            rates: self.rates.or(base.rates),
            decisions: self.decisions.or(base.decisions),
            per_second: self.per_second.or(base.per_second),
            reward: self.reward.or(base.reward),
            orders: self.orders.or(base.orders),
            noise: self.noise.or(base.noise),
            lognormal: self.lognormal.or(base.lognormal),
            first_score: self.first_score.or(base.first_score),
            outliers: self.outliers.or(base.outliers),
            delay: self.delay.or(base.delay),
            change: if self.change.is_empty() { base.change } else { self.change },
            season: self.season.or(base.season),
            attributes: if self.attributes.is_empty() { base.attributes } else { self.attributes },
            no_context: self.no_context.or(base.no_context),
            top_k: self.top_k.or(base.top_k),
            method: self.method.or(base.method),
            position_bias: self.position_bias.or(base.position_bias),
            update_every: self.update_every.or(base.update_every),
            window: self.window.or(base.window),
            half_life: self.half_life.or(base.half_life),
            minimize: self.minimize.or(base.minimize),
            prior: self.prior.or(base.prior),
            epsilon: self.epsilon.or(base.epsilon),
            ucb_c: self.ucb_c.or(base.ucb_c),
            floor: self.floor.or(base.floor),
        }
    }
}

/// A number for each arm.
#[derive(Debug, Clone, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
#[serde(expecting = "expected [0.1, 0.2], a list of such lists, or { arms, median, sigma }")]
pub enum Values {
    Fixed(Vec<f64>),
    /// Each run takes the next list.
    InTurn(Vec<Vec<f64>>),
    /// `median * exp(sigma * z)`, drawn anew for each run.
    Drawn {
        arms: Option<usize>,
        median: f64,
        sigma: f64,
    },
}

impl FromStr for Values {
    type Err = Invalid;
    fn from_str(text: &str) -> Result<Values, Invalid> {
        numbers(text).map(Values::Fixed)
    }
}

fn numbers(text: &str) -> Result<Vec<f64>, Invalid> {
    let number =
        |text: &str| text.parse().map_err(|_| Invalid(format!("{text:?} is not a number")));
    text.split(',').map(str::trim).map(number).collect()
}

/// Something that happens to the arms. It has one of `rates`, `swap`, `rise`, `join` and `silent`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Change {
    /// The number of decisions before it.
    pub at: Option<u64>,
    /// It repeats after this many decisions.
    pub every: Option<u64>,
    pub rates: Option<Vec<f64>>,
    /// The best arm swaps rates with another.
    #[serde(default)]
    pub swap: bool,
    /// A loser goes to this many times the best.
    pub rise: Option<f64>,
    /// An arm joins at this many times the best.
    pub join: Option<f64>,
    /// From now on just these arms, counted from 1, are never reported and earn 0.
    pub silent: Option<Vec<usize>>,
}

impl FromStr for Change {
    type Err = Invalid;
    fn from_str(text: &str) -> Result<Change, Invalid> {
        let parts =
            text.split_once('=').and_then(|(at, rates)| Some((at.trim().parse().ok()?, rates)));
        let (at, rates) = parts.ok_or_else(|| Invalid("write it as 50000=0.3,0.2,0.1".into()))?;
        Ok(Change { at: Some(at), rates: Some(numbers(rates)?), ..Change::default() })
    }
}

/// This share of orders or scores, of any arm, is `factor` times as large. Regret leaves that out.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Outliers {
    pub share: f64,
    pub factor: f64,
}

/// All rates are multiplied by `1 + amplitude * sin(2π t / period)`.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Season {
    pub amplitude: f64,
    pub period: Length,
}

/// A duration, or the time that a number of decisions takes, so that a scenario suits any traffic.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub enum Length {
    Time(Duration),
    Decisions(u32),
}

impl Length {
    pub(super) fn at(self, per_second: f64) -> Duration {
        match self {
            Length::Time(duration) => duration,
            Length::Decisions(count) => Duration::from_secs_f64(f64::from(count) / per_second),
        }
    }
}

impl FromStr for Length {
    type Err = Invalid;
    fn from_str(text: &str) -> Result<Length, Invalid> {
        let Some(count) = text.trim().strip_suffix("decisions").map(str::trim) else {
            return text.parse().map(|Span(duration)| Length::Time(duration));
        };
        let invalid = |_| Invalid(format!("{count:?} is not a whole number of decisions"));
        count.parse().map(Length::Decisions).map_err(invalid)
    }
}

impl TryFrom<String> for Length {
    type Error = Invalid;
    fn try_from(text: String) -> Result<Length, Invalid> {
        text.parse()
    }
}
