//! What a visitor's context does to each arm's figures, laid out for a decision to read.

use super::draws::Valuation;
use super::index::bonus_multiplier;
use crate::bandit::context::{AttributeId, Code, Context};
use crate::bandit::model::{AttributeEffects, Effect, Effects, Groups, Link};
use crate::bandit::sampling::Among;

/// A cell's bonus is this many times what its variance alone would give it, since the attribute may
/// turn out to matter in its other cells too.
const CELL_BONUS: f64 = 1.5;

#[derive(Debug)]
pub struct Personal {
    link: Link,
    attributes: Vec<Rows>,
}

/// One attribute's adjustments, by group and then by arm.
#[derive(Debug)]
struct Rows {
    attribute: AttributeId,
    groups: Groups,
    adjustments: Vec<Adjustment>,
}

#[derive(Debug, Clone, Copy)]
pub struct Adjustment {
    /// The factor on the rarer outcome, or the shift of a score.
    size: f32,
    /// The square of the bonus for what is unknown of that.
    squared_bonus: f32,
}

impl Personal {
    /// `information` is each arm's horizon times the variance of a trial. `sign` is -1 where lower
    /// is better.
    pub fn new(effects: &Effects, information: f64, sign: f64) -> Personal {
        let (link, information) = (effects.link, information * effects.precision);
        let wants_more = (sign > 0.0) == (link == Link::Successes);
        let adjustment = |effect: &Effect, share: f64| {
            let multiplier = CELL_BONUS * bonus_multiplier(information * share * effect.variance);
            let bonus = multiplier * (effect.plausibility * effect.variance).sqrt();
            let bonus = match link {
                Link::Shift => bonus,
                _ => libm::expm1(if wants_more { bonus.min(5.0) } else { -bonus }),
            };
            Adjustment {
                size: link.size(effect.mean) as f32,
                squared_bonus: (bonus * bonus) as f32,
            }
        };
        let rows = |fit: &AttributeEffects| {
            let groups = fit.groups.shares.iter().enumerate();
            let cells = groups
                .flat_map(|(group, share)| fit.row(group).iter().map(|it| adjustment(it, *share)));
            Rows {
                attribute: fit.attribute,
                groups: fit.groups.clone(),
                adjustments: cells.collect(),
            }
        };
        Personal { link, attributes: effects.attributes.iter().map(rows).collect() }
    }

    /// Leaves in `sums` the adjustment for each arm of `among`, out of `all`.
    pub fn look_up(&self, context: &Context, among: Among, all: usize, sums: &mut Vec<Adjustment>) {
        let is_shift = self.link == Link::Shift;
        sums.clear();
        let none = Adjustment { size: f32::from(!is_shift), squared_bonus: 0.0 };
        sums.resize(among.map_or(all, <[_]>::len), none);
        let add = |(sum, cell): (&mut Adjustment, &Adjustment)| {
            sum.size = if is_shift { sum.size + cell.size } else { sum.size * cell.size };
            sum.squared_bonus += cell.squared_bonus;
        };
        for rows in &self.attributes {
            let code = context.get(rows.attribute).unwrap_or(Code::MISSING);
            let Some(group) = rows.groups.of(code) else { continue };
            let row = &rows.adjustments[group * all..][..all];
            match among {
                None => sums.iter_mut().zip(row).for_each(add),
                Some(arms) => sums.iter_mut().zip(arms.iter().map(|arm| &row[*arm])).for_each(add),
            }
        }
    }

    /// An arm's figures for a visitor, from its figures over all visitors.
    pub fn adjust(
        &self,
        arm: &Valuation,
        Adjustment { size, squared_bonus }: Adjustment,
    ) -> Valuation {
        let (size, squared_bonus) = (f64::from(size), f64::from(squared_bonus));
        let (change, scale) =
            if self.link == Link::Shift { (size, 1.0) } else { (size - 1.0, size) };
        Valuation {
            mean: arm.mean + arm.slope * change,
            bonus: scale * (arm.bonus * arm.bonus + arm.slope * arm.slope * squared_bonus).sqrt(),
            deviation: scale * arm.deviation,
            ..*arm
        }
    }
}
