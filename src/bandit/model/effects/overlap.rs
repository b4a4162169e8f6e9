//! How the values of two attributes go together.

use super::groups::Groups;
use crate::bandit::context::{AttributeId, PairCounts};

/// Two groups are taken to be independent until their decisions outweigh this many.
const INDEPENDENCE: f64 = 2.0;

/// For each group of one attribute and then each of another: how many times as often they come
/// together as they would by chance.
pub struct Overlap {
    ratios: Vec<f64>,
    others: usize,
}

impl Overlap {
    pub fn new(pairs: Option<&PairCounts>, own: (AttributeId, &Groups), other: &Groups) -> Overlap {
        let (sides, others) = ([own.1, other], other.count());
        let Some(pairs) = pairs else {
            return Overlap { ratios: vec![1.0; own.1.count() * others], others };
        };
        let first = usize::from(pairs.attributes[0] != own.0);
        let mut counts = vec![0.0; own.1.count() * others];
        let mut margins = sides.map(|groups| vec![0.0; groups.count()]);
        for (key, count) in &pairs.counts {
            if let (Some(row), Some(column)) =
                (own.1.of_folded(key.0[first]), other.of_folded(key.0[1 - first]))
            {
                let count = (*count).max(0) as f64;
                counts[row * others + column] += count;
                margins[0][row] += count;
                margins[1][column] += count;
            }
        }
        let total = margins[0].iter().sum::<f64>().max(1.0);
        // Where the pairs' codes are the coarser, one group has the counts of several.
        let [rows, columns] = sides.map(|groups| {
            let codes = groups.typical_codes().into_iter();
            codes
                .map(|code| groups.of_folded(code.folded(pairs.shift)).unwrap_or(0))
                .collect::<Vec<_>>()
        });
        let ratio = |row: usize, column: usize| {
            let by_chance = margins[0][row] * margins[1][column] / total;
            let doubt = INDEPENDENCE * margins[1][column].max(1.0) / total;
            (counts[row * others + column] + doubt) / (by_chance + doubt)
        };
        let ratios = rows.iter().flat_map(|&row| columns.iter().map(move |&it| ratio(row, it)));
        Overlap { ratios: ratios.collect(), others }
    }

    /// Among the visitors of one `group`, the mean of some `values` of the other attribute's
    /// groups. Among all visitors, those groups have the `weights`.
    pub fn mean(&self, group: usize, weights: &[f64], values: &[f64]) -> Option<f64> {
        let ratios = &self.ratios[group * self.others..][..self.others];
        let (mut sum, mut total) = (0.0, 0.0);
        for ((ratio, weight), value) in ratios.iter().zip(weights).zip(values) {
            sum += ratio * weight * value;
            total += ratio * weight;
        }
        (total > 1e-12).then(|| sum / total)
    }
}
