//! How a visitor's attributes move each arm's mean.
//!
//! Each value of each attribute has an effect on each arm: on the logarithm of a rate or of a score
//! such as a latency, or added to any other score.
//! The effect is a level that the arms share, and an interaction that is the arm's own. Both
//! are about zero unless the evidence says otherwise. `docs/model.md` has the equations.
//!
//! 1. [`observed`] lays an attribute's sums out by arm, and by the [`groups`] of its values.
//! 2. The attributes are taken one at a time, the strongest first. [`overlap`] tells how much of one
//!    the earlier ones explain, so that near copies such as device and system count once.
//! 3. [`interaction`] fits what is left, by a [`two_way`] regression.
//! 4. [`exposure`] tells the rest of the model what visitors each arm has had.

mod attribute;
mod exposure;
mod groups;
mod interaction;
mod observed;
mod overlap;
mod two_way;

pub use attribute::{AttributeEffects, Effect};
pub use exposure::Exposures;
pub use groups::{Groups, Kind};
pub use observed::Observations;

use super::offset::Link;
use crate::bandit::context::{AttributeId, ContextEvidence};
use attribute::Sweep;

/// An arm that is served by several attributes gets a value that suits it badly only beside others
/// that suit it well. So its effects seem smaller than they are, however many trials it has. The
/// error in its mean has about this share of what its visitors gave it, less for fewer attributes.
const SELECTION: f64 = 0.6;

#[derive(Debug, Clone)]
pub struct Effects {
    pub link: Link,
    /// What a trial says of an effect, over what it says of the main factor.
    pub precision: f64,
    /// In the order in which they were fitted.
    pub attributes: Vec<AttributeEffects>,
}

impl Effects {
    /// `counts` says whether an arm's trials in a bucket are to be used.
    pub fn fit(observations: &Observations, counts: impl Fn(usize, usize) -> bool) -> Effects {
        let tables = observations.attributes.iter().map(|it| it.table(observations, &counts));
        let mut tables: Vec<_> = tables.map(|table| (table.strength(), table)).collect();
        // What a call may be given is settled before its other attributes count.
        let is_declared = |table: &observed::Table| table.attribute != AttributeId::AUDIENCE;
        tables.sort_by(|(a, first), (b, second)| {
            is_declared(first).cmp(&is_declared(second)).then(b.total_cmp(a))
        });
        let mut sweep = Sweep::new(observations);
        for (_, table) in tables {
            sweep.fit(table);
        }
        let precision = observations.score_mean.map_or(1.0, |mean| mean * mean);
        Effects { link: observations.link, precision, attributes: sweep.finish() }
    }

    /// By group and then by arm: the factor or the shift among the visitors of each of an attribute's
    /// groups, with what their other attributes add.
    pub fn sizes(&self, fit: &AttributeEffects, evidence: &ContextEvidence) -> Vec<f64> {
        let mut levels: Vec<f64> = fit.cells.iter().map(|cell| cell.mean).collect();
        for other in self.attributes.iter().filter(|other| other.attribute != fit.attribute) {
            let offsets =
                other.among((fit.attribute, &fit.groups), evidence, self.link, |share, _| share);
            for (level, offset) in levels.iter_mut().zip(offsets.into_iter().flatten()) {
                *level += offset.level();
            }
        }
        levels.into_iter().map(|level| self.link.size(level)).collect()
    }

    /// What the doubt about the visitors that an arm has hardly had adds to its mean's variance, on
    /// the scale of the effects.
    pub fn variance(&self, arm: usize) -> f64 {
        let gains = || self.attributes.iter().map(|fit| fit.gain(arm).abs());
        let (sum, squares) = (gains().sum::<f64>(), gains().map(|gain| gain * gain).sum::<f64>());
        let selection = SELECTION * (sum - squares / sum.max(1e-300));
        self.attributes.iter().map(|fit| fit.arm_variance(arm)).sum::<f64>() + selection * selection
    }

    pub fn of(&self, attribute: AttributeId) -> Option<&AttributeEffects> {
        self.attributes.iter().find(|it| it.attribute == attribute)
    }
}
