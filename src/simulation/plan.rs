//! A scenario that has passed every check.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::attribute::Attribute;
use super::scenario::{Change, Length, Outliers, Scenario, Values};
use crate::bandit::context::Attributes;
use crate::bandit::{Definition, Invalid, Method, Options, RewardKind, Span, limits};
use crate::require;

const MOST_DECISIONS: f64 = 1e10;

/// What each run of a simulation does.
#[derive(Debug, Clone)]
pub struct Plan {
    pub decisions: u64,
    pub reward: RewardKind,
    /// The attributes that are not hidden.
    pub declared: Attributes,
    pub(super) rates: Values,
    pub(super) orders: Values,
    pub(super) noise: f64,
    pub(super) lognormal: bool,
    pub(super) first_score: f64,
    pub(super) outliers: Option<Outliers>,
    pub(super) per_second: f64,
    pub(super) delay: Duration,
    pub(super) changes: Vec<Change>,
    /// Its amplitude, and its period in decisions.
    pub(super) season: Option<(f64, f64)>,
    pub(super) attributes: Vec<Attribute>,
    /// The chance that each slot is seen.
    pub(super) slots: Vec<f64>,
    pub(super) method: Method,
    pub(super) update_every: u64,
    pub(super) options: Options,
}

impl Plan {
    /// An error names the field.
    pub fn new(scenario: Scenario) -> Result<Plan, Invalid> {
        let missing = |field| Invalid(format!("{field} is missing"));
        let per_second = scenario.per_second.unwrap_or(10.0);
        check("per_second", per_second, 0.001..=1e7)?;
        let span = |length: Length| Span(length.at(per_second));
        let in_decisions = |length: Length| length.at(per_second).as_secs_f64() * per_second;
        let is_revenue = scenario.reward == Some(RewardKind::Revenue);
        require!(scenario.orders.is_none() || is_revenue, "orders is for the revenue reward");
        let is_score = scenario.reward == Some(RewardKind::Score);
        require!(scenario.lognormal.is_none() || is_score, "lognormal is for the score reward");
        require!(scenario.first_score.is_none() || is_score, "first_score is for the score reward");
        require!(
            scenario.outliers.is_none() || is_revenue || is_score,
            "outliers is for the revenue and score rewards"
        );
        let declared = Attribute::declared(&scenario.attributes)?;
        let plan = Plan {
            slots: slots(&scenario)?,
            rates: scenario.rates.ok_or_else(|| missing("rates"))?,
            decisions: scenario.decisions.ok_or_else(|| missing("decisions"))?,
            reward: scenario.reward.unwrap_or_default(),
            orders: scenario.orders.unwrap_or(Values::Fixed(vec![50.0])),
            noise: scenario.noise.unwrap_or(1.0),
            lognormal: scenario.lognormal.unwrap_or(false),
            first_score: scenario.first_score.unwrap_or(1.0),
            outliers: scenario.outliers,
            per_second,
            delay: scenario.delay.map_or(Duration::ZERO, |delay| delay.at(per_second)),
            changes: scenario.change,
            season: scenario.season.map(|season| (season.amplitude, in_decisions(season.period))),
            declared: declared.clone(),
            attributes: scenario.attributes,
            method: scenario.method.unwrap_or_default(),
            update_every: scenario.update_every.unwrap_or(1),
            options: Options {
                reward: scenario.reward,
                minimize: scenario.minimize,
                context: Some(declared).filter(|_| scenario.no_context != Some(true)),
                window: scenario.window.map(span),
                half_life: scenario.half_life.map(span),
                prior: scenario.prior,
                epsilon: scenario.epsilon,
                ucb_c: scenario.ucb_c,
                floor: scenario.floor,
                ..Options::default()
            },
        };
        plan.check().map(|()| plan)
    }

    /// Arms are named by their place in the scenario, from 1.
    pub(super) fn arm_name(arm: usize) -> String {
        (arm + 1).to_string()
    }

    fn check(&self) -> Result<(), Invalid> {
        check("decisions", self.decisions as f64, 1.0..=MOST_DECISIONS)?;
        check("update_every", self.update_every as f64, 1.0..=MOST_DECISIONS)?;
        check("delay in seconds", self.delay.as_secs_f64(), 0.0..=1e9)?;
        let is_normal = self.reward == RewardKind::Score && !self.lognormal;
        check("noise", self.noise, 0.0..=if is_normal { 1e11 } else { 4.0 })?;
        check("first_score", self.first_score, -1e9..=1e9)?;
        if let Some(Outliers { share, factor }) = self.outliers {
            check("outliers.share", share, 0.0..=1.0)?;
            check("outliers.factor", factor, 0.0..=1e9)?;
        }
        if let Some((amplitude, period)) = self.season {
            check("season.amplitude", amplitude, -1.0..=1.0)?;
            require!(period > 0.0, "season.period is 0");
        }
        let arms = check_values("rates", &self.rates, self.rate_range())?;
        require!(*arms.start() > 0, "rates needs at least one arm");
        for (index, attribute) in self.attributes.iter().enumerate() {
            attribute.check(&self.attributes[..index], *arms.start())?;
        }
        let orders = check_values("orders", &self.orders, 1e-9..=1e11)?;
        let for_all = orders == (1..=1) || matches!(self.orders, Values::Drawn { arms: None, .. });
        require!(for_all || orders == arms, "orders needs one value, or one for each arm");
        let most = self.check_changes(*arms.end())?;
        let names: Vec<String> = (0..most).map(Plan::arm_name).collect();
        Definition::new(&names, &self.options).map(drop)
    }

    pub(super) fn rate_range(&self) -> RangeInclusive<f64> {
        match self.reward {
            RewardKind::Score => -limits::REWARD..=limits::REWARD,
            _ => 0.0..=1.0,
        }
    }

    /// Returns how many arms there can be in the end.
    fn check_changes(&self, mut arms: usize) -> Result<usize, Invalid> {
        let mut changes: Vec<&Change> = self.changes.iter().collect();
        changes.sort_by_key(|change| change.at.or(change.every));
        for Change { at, every, rates, swap, rise, join, silent } in changes {
            let kinds = [rates.is_some(), *swap, rise.is_some(), join.is_some(), silent.is_some()];
            let kinds = kinds.into_iter().filter(|given| *given).count();
            require!(
                kinds == 1,
                "a change needs exactly one of rates, swap, rise, join and silent"
            );
            let first =
                at.or(*every).ok_or_else(|| Invalid("a change needs at or every".into()))?;
            let end = self.decisions;
            require!(first < end, "a change at {first} would never come in {end} decisions");
            require!(*every != Some(0), "change.every is 0");
            if let Some(rates) = rates {
                let count = rates.len();
                require!(count >= arms, "the change at {first} has {count} rates for {arms} arms");
                rates
                    .iter()
                    .try_for_each(|rate| check("change.rates", *rate, self.rate_range()))?;
                arms = count;
            }
            for arm in silent.iter().flatten() {
                check("change.silent", *arm as f64, 1.0..=arms as f64)?;
                require!(
                    self.options.minimize != Some(true),
                    "change.silent does not go with minimize, under which earning 0 is best"
                );
            }
            rise.map_or(Ok(()), |factor| check("change.rise", factor, 0.0..=100.0))?;
            if let Some(factor) = join {
                check("change.join", *factor, 0.0..=100.0)?;
                arms += 1 + every.map_or(0, |every| (end - 1 - first) / every) as usize;
            }
            check("the number of arms after a change", arms as f64, 1.0..=limits::ARMS as f64)?;
        }
        Ok(arms)
    }
}

fn slots(scenario: &Scenario) -> Result<Vec<f64>, Invalid> {
    let bias = scenario.position_bias.as_deref();
    let k = scenario.top_k.or(bias.map(<[_]>::len)).unwrap_or(1);
    check("top_k", k as f64, 1.0..=limits::SLOTS as f64)?;
    let slots = bias.map_or(vec![1.0; k], <[_]>::to_vec);
    require!(slots.len() == k, "position_bias has {} values, but top_k is {k}", slots.len());
    slots.iter().try_for_each(|bias| check("position_bias", *bias, 0.0..=1.0))?;
    Ok(slots)
}

/// Returns the fewest and the most arms that it gives values for.
fn check_values(
    field: &str,
    values: &Values,
    range: RangeInclusive<f64>,
) -> Result<RangeInclusive<usize>, Invalid> {
    let lists = match values {
        Values::Fixed(list) => std::slice::from_ref(list),
        Values::InTurn(lists) => lists,
        Values::Drawn { arms, median, sigma } => {
            check(&format!("{field}.median"), *median, range)?;
            check(&format!("{field}.sigma"), *sigma, 0.0..=4.0)?;
            let arms = arms.unwrap_or(0);
            check(&format!("{field}.arms"), arms as f64, 0.0..=limits::ARMS as f64)?;
            return Ok(arms..=arms);
        }
    };
    lists.iter().flatten().try_for_each(|value| check(field, *value, range.clone()))?;
    let lengths = || lists.iter().map(Vec::len);
    Ok(lengths().min().unwrap_or(0)..=lengths().max().unwrap_or(0))
}

pub(super) fn check(field: &str, value: f64, range: RangeInclusive<f64>) -> Result<(), Invalid> {
    let (least, most) = (range.start(), range.end());
    require!(range.contains(&value), "{field} has {value}; it must be from {least} to {most}");
    Ok(())
}
