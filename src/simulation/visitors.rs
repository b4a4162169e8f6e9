//! The visitors of one run, and what their attributes do to each arm's rate.

use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_distr::weighted::WeightedAliasIndex;
use rand_xoshiro::Xoshiro256PlusPlus;

use super::attribute::{Attribute, Niche, Number};
use crate::bandit::context::{AttributeId, Code, Context};

pub struct Visitors<'a> {
    random: Xoshiro256PlusPlus,
    traits: Vec<Trait<'a>>,
    /// How many have come.
    count: u64,
    /// For the present visitor: what each arm's rate is multiplied by.
    factors: Vec<f64>,
}

/// One attribute in one run.
struct Trait<'a> {
    attribute: &'a Attribute,
    /// The places of the attributes that it follows.
    follows: Vec<usize>,
    /// Of a category's values.
    frequencies: Option<WeightedAliasIndex<f64>>,
    /// A category's factor for each value.
    levels: Vec<f64>,
    /// By arm: a category's factor for each value, or a number's one slope.
    interactions: Vec<Vec<f64>>,
    /// The present visitor's: a number, or a category's place among its values.
    value: f64,
}

impl<'a> Visitors<'a> {
    pub fn new(attributes: &'a [Attribute], seed: u64) -> Visitors<'a> {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let new_trait = |attribute: &'a Attribute| {
            let values = attribute.values.unwrap_or(0);
            let frequency = |rank: usize| if attribute.even { 1.0 } else { 1.0 / rank as f64 };
            let place = |name: &String| attributes.iter().position(|it| it.name == *name);
            Trait {
                attribute,
                follows: attribute.follows.iter().filter_map(place).collect(),
                frequencies: WeightedAliasIndex::new((1..=values).map(frequency).collect()).ok(),
                levels: factors(values, attribute.level, &mut random),
                interactions: Vec::new(),
                value: 0.0,
            }
        };
        let traits = attributes.iter().map(new_trait).collect();
        Visitors { random, traits, count: 0, factors: Vec::new() }
    }

    /// Draws the effects of a new arm.
    pub fn add_arm(&mut self) {
        for Trait { attribute, interactions, .. } in &mut self.traits {
            interactions.push(match attribute.values {
                Some(values) => factors(values, attribute.interaction, &mut self.random),
                None => vec![attribute.interaction * self.random.sample::<f64, _>(StandardNormal)],
            });
        }
        self.factors.push(1.0);
    }

    /// Gives the niches to their arms, which have these `rates`.
    pub fn add_niches(&mut self, rates: &[f64]) {
        let mut ranking: Vec<usize> = (0..rates.len()).collect();
        ranking.sort_by(|a, b| rates[*b].total_cmp(&rates[*a]));
        for Trait { attribute, interactions, .. } in &mut self.traits {
            if let Some(Niche { value, rank, factor }) = attribute.niche {
                let (best, arm) = (ranking[0], ranking[rank - 1]);
                interactions[arm][value - 1] = factor * rates[best] / rates[arm].max(1e-9);
            }
        }
    }

    pub fn swap_arms(&mut self, a: usize, b: usize) {
        self.traits.iter_mut().for_each(|it| it.interactions.swap(a, b));
    }

    /// Moves on to the next visitor.
    pub fn advance(&mut self) {
        self.factors.fill(1.0);
        for index in 0..self.traits.len() {
            let followed = self.traits[index].follows.iter().map(|it| self.traits[*it].value).sum();
            self.traits[index].draw(followed, self.count, &mut self.random, &mut self.factors);
        }
        self.count += 1;
    }

    pub fn factor(&self, arm: usize) -> f64 {
        self.factors[arm]
    }

    /// The present visitor's values, without the hidden ones. A category's is its place, from 0.
    pub fn values(&self) -> impl Iterator<Item = f64> {
        self.traits.iter().filter(|it| !it.attribute.hidden).map(|it| it.value)
    }

    /// `declared` are the attributes of [`Visitors::values`].
    pub fn context(&self, declared: impl Iterator<Item = AttributeId>) -> Context {
        let mut context = Context::NONE;
        for (id, value) in declared.zip(self.values()) {
            let category = || Code::of_category(id, &value.to_le_bytes());
            context.push(id, if id.is_number() { Code::of_number(value) } else { category() });
        }
        context
    }
}

impl Trait<'_> {
    /// `followed` is the sum of the values that it follows.
    fn draw(
        &mut self,
        followed: f64,
        count: u64,
        random: &mut Xoshiro256PlusPlus,
        factors: &mut [f64],
    ) {
        let Attribute { number, strays, level, step, .. } = *self.attribute;
        let arms = factors.iter_mut().zip(&self.interactions);
        if let Some(frequencies) = &self.frequencies {
            let is_following = !self.follows.is_empty() && !random.random_bool(strays);
            let value = if is_following {
                followed as usize % self.levels.len()
            } else {
                random.sample(frequencies)
            };
            arms.for_each(|(factor, own)| *factor *= self.levels[value] * own[value]);
            self.value = value as f64;
        } else if let Some(number) = number {
            let (value, deviations) = number.draw(count, random);
            let side = step.map_or(deviations, |step| if value > step { 1.0 } else { -1.0 });
            if level != 0.0 || self.attribute.interaction != 0.0 {
                arms.for_each(|(factor, own)| {
                    *factor *= libm::exp(level * deviations + own[0] * side)
                });
            }
            self.value = value;
        } else {
            self.value = count as f64;
        }
    }
}

impl Number {
    /// The value for visitor number `count`, and how many deviations it is from the usual one.
    fn draw(self, count: u64, random: &mut Xoshiro256PlusPlus) -> (f64, f64) {
        let normal: f64 = random.sample(StandardNormal);
        match self {
            Number::Whole { from, to } => {
                let [value, from, to] = [random.random_range(from..=to), from, to].map(f64::from);
                (
                    value,
                    (value - (from + to) / 2.0) / (((to - from + 1.0).powi(2) - 1.0) / 12.0).sqrt(),
                )
            }
            Number::Normal { mean, sd } => (mean + sd * normal, normal),
            Number::Lognormal { median, sigma } => (median * libm::exp(sigma * normal), normal),
            Number::Counter { start, step } => (start + step * count as f64, 0.0),
        }
    }
}

fn factors(count: usize, sigma: f64, random: &mut Xoshiro256PlusPlus) -> Vec<f64> {
    (0..count).map(|_| libm::exp(sigma * random.sample::<f64, _>(StandardNormal))).collect()
}
