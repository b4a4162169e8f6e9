//! An attribute of a scenario's visitors, as people write it.

use std::str::FromStr;

use serde::Deserialize;

use super::plan::check;
use crate::bandit::Invalid;
use crate::bandit::context::Attributes;
use crate::require;

const MOST_VALUES: f64 = 10_000.0;

/// It has one of `values`, `number` and `unique`. Its effects multiply an arm's rate, and each run
/// draws them anew.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Attribute {
    pub name: String,
    /// A category with this many values. The nth is 1/n as common as the first.
    pub values: Option<usize>,
    /// All its values are equally common.
    #[serde(default)]
    pub even: bool,
    /// Its value is the sum of these earlier categories' values, modulo its own number of values.
    #[serde(default)]
    pub follows: Vec<String>,
    /// The share of visitors for whom it does not follow them.
    #[serde(default)]
    pub strays: f64,
    pub number: Option<Number>,
    /// A new category for each visitor.
    #[serde(default)]
    pub unique: bool,
    /// It has its effects, but the policy is not told of it.
    #[serde(default)]
    pub hidden: bool,
    /// On the logarithm of every arm's rate alike: the deviation of a category's effects, or a
    /// number's effect for each of its own deviations.
    #[serde(default)]
    pub level: f64,
    /// Likewise, the deviation of each arm's own effects.
    #[serde(default)]
    pub interaction: f64,
    /// A number's interaction is a step at this value, and not a slope.
    pub step: Option<f64>,
    pub niche: Option<Niche>,
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
#[serde(expecting = "expected { from, to }, { mean, sd }, { median, sigma } or { start, step }")]
pub enum Number {
    /// Whole numbers, all equally common.
    Whole {
        from: i32,
        to: i32,
    },
    Normal {
        mean: f64,
        sd: f64,
    },
    Lognormal {
        median: f64,
        sigma: f64,
    },
    /// It grows with each visitor, as a clock does, and has no effect.
    Counter {
        start: f64,
        step: f64,
    },
}

/// For one `value`, counted from 1, the arm of this `rank` has `factor` times the best arm's rate.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Niche {
    pub value: usize,
    pub rank: usize,
    pub factor: f64,
}

impl FromStr for Attribute {
    type Err = Invalid;
    fn from_str(text: &str) -> Result<Attribute, Invalid> {
        let parse = || {
            let (name, rest) = text.split_once('=')?;
            let (values, interaction) = rest.split_once(':').unwrap_or((rest, "0"));
            let (values, interaction) =
                (values.trim().parse().ok(), interaction.trim().parse().ok());
            let name = name.trim().to_owned();
            Some(Attribute {
                name,
                values: Some(values?),
                interaction: interaction?,
                ..Default::default()
            })
        };
        parse().ok_or_else(|| Invalid("write it as device=3:0.3, or device=3 for no effect".into()))
    }
}

impl Attribute {
    /// `earlier` are the attributes before it, and `arms` the fewest that a run starts with.
    pub(super) fn check(&self, earlier: &[Attribute], arms: usize) -> Result<(), Invalid> {
        let Attribute { name, values, number, unique, .. } = self;
        let field = |field| format!("the {field} of attribute {name:?}");
        let kinds = [values.is_some(), number.is_some(), *unique];
        require!(
            kinds.into_iter().filter(|given| *given).count() == 1,
            "attribute {name:?} needs exactly one of values, number and unique"
        );
        check(&field("values"), values.unwrap_or(1) as f64, 1.0..=MOST_VALUES)?;
        check(&field("strays"), self.strays, 0.0..=1.0)?;
        check(&field("level"), self.level, -4.0..=4.0)?;
        check(&field("interaction"), self.interaction, 0.0..=4.0)?;
        for followed in &self.follows {
            require!(
                values.is_some()
                    && earlier.iter().any(|it| it.name == *followed && it.values.is_some()),
                "attribute {name:?} follows {followed:?}; both must have values, and that must come first"
            );
        }
        match *number {
            Some(Number::Whole { from, to }) => {
                check(&field("to"), to.into(), f64::from(from) + 1.0..=1e9)?
            }
            Some(Number::Lognormal { sigma, .. }) => check(&field("sigma"), sigma, 0.0..=4.0)?,
            _ => {}
        }
        if let Some(Niche { value, rank, factor }) = self.niche {
            check(&field("niche.value"), value as f64, 1.0..=values.unwrap_or(0) as f64)?;
            check(&field("niche.rank"), rank as f64, 1.0..=arms as f64)?;
            check(&field("niche.factor"), factor, 0.0..=100.0)?;
        }
        Ok(())
    }

    /// Those that the policy is told of, as an experiment would declare them.
    pub(super) fn declared(all: &[Attribute]) -> Result<Attributes, Invalid> {
        let declare =
            |it: &Attribute| format!("{}:{}", it.name, it.number.map_or("category", |_| "number"));
        let declared: Vec<String> = all.iter().filter(|it| !it.hidden).map(declare).collect();
        Attributes::new(declared.iter().map(String::as_str))
    }
}
