//! A ridge regression of a table's cells on an effect for each row and one for each column.

use crate::bandit::model::cholesky::Cholesky;

/// A cell that has trials.
#[derive(Debug, Clone, Copy)]
pub struct Point {
    /// Its row and its column.
    pub place: [usize; 2],
    pub value: f64,
    pub precision: f64,
}

pub struct Solution {
    /// Of the rows, and of the columns.
    pub effects: [Vec<f64>; 2],
    /// But for a term that depends only on the points' precisions.
    pub ln_likelihood: f64,
}

/// The longer side is eliminated, which leaves as many equations as the shorter side has.
pub struct TwoWay {
    sizes: [usize; 2],
    long: usize,
    /// Sorted along the longer side, and then along the shorter.
    pub points: Vec<Point>,
}

impl TwoWay {
    pub fn new(sizes: [usize; 2], mut points: Vec<Point>) -> TwoWay {
        let long = usize::from(sizes[1] > sizes[0]);
        points.sort_by_key(|point| (point.place[long], point.place[1 - long]));
        TwoWay { sizes, long, points }
    }

    /// Each point counts by its weight. The effects have normal priors with these precisions.
    pub fn solve(&self, weights: &[f64], priors: [f64; 2]) -> Solution {
        let (long, short) = (self.long, 1 - self.long);
        let mut diagonal = [0, 1].map(|side| vec![priors[side]; self.sizes[side]]);
        let mut right = self.sizes.map(|size| vec![0.0; size]);
        let mut squares = 0.0;
        for (point, weight) in self.points.iter().zip(weights) {
            for side in [0, 1] {
                diagonal[side][point.place[side]] += weight;
                right[side][point.place[side]] += weight * point.value;
            }
            squares += weight * point.value * point.value;
        }

        let row = |(i, entry): (usize, &f64)| {
            (0..=i).map(|j| if j == i { *entry } else { 0.0 }).collect()
        };
        let mut matrix: Vec<Vec<f64>> = diagonal[short].iter().enumerate().map(row).collect();
        let (mut reduced, mut start) = (right[short].clone(), 0);
        for line in self.points.chunk_by(|a, b| a.place[long] == b.place[long]) {
            let (index, weights) = (line[0].place[long], &weights[start..start + line.len()]);
            start += line.len();
            for (seen, (point, weight)) in line.iter().zip(weights).enumerate() {
                let (part, row) = (weight / diagonal[long][index], &mut matrix[point.place[short]]);
                reduced[point.place[short]] -= part * right[long][index];
                for (other, weight) in line[..=seen].iter().zip(weights) {
                    row[other.place[short]] -= part * weight;
                }
            }
        }

        let cholesky = Cholesky::new(matrix);
        let mut effects = right.clone();
        effects[short] = cholesky.solve(reduced);
        for (point, weight) in self.points.iter().zip(weights) {
            effects[long][point.place[long]] -= weight * effects[short][point.place[short]];
        }
        effects[long].iter_mut().zip(&diagonal[long]).for_each(|(effect, entry)| *effect /= entry);

        let explained: f64 =
            effects.iter().flatten().zip(right.iter().flatten()).map(|(x, b)| x * b).sum();
        let ln_determinant = ln_product(diagonal[long].iter().map(|entry| entry / priors[long]))
            + cholesky.ln_determinant()
            - self.sizes[short] as f64 * libm::log(priors[short]);
        Solution { effects, ln_likelihood: 0.5 * (explained - squares - ln_determinant) }
    }
}

/// Of factors from 1 to 1e100. It takes a logarithm only before the product would overflow.
pub fn ln_product(factors: impl Iterator<Item = f64>) -> f64 {
    let (sum, product) = factors.fold((0.0, 1.0), |(sum, product), factor| match product > 1e200 {
        true => (sum + libm::log(product), factor),
        false => (sum, product * factor),
    });
    sum + libm::log(product)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The points are jointly normal, so their likelihood can be had from their own covariance.
    #[test]
    fn it_agrees_with_the_points_covariance_whichever_side_is_longer() {
        for sizes in [[3, 5], [5, 3]] {
            let places = (0..15).filter(|i| i % 4 != 1).map(|i| (i, [i / sizes[1], i % sizes[1]]));
            let point =
                |(i, place)| Point { place, value: (i * i % 7) as f64, precision: 1.0 + i as f64 };
            let table = TwoWay::new(sizes, places.map(point).collect());
            let (points, priors) = (&table.points, [2.0, 0.5]);
            let weights: Vec<f64> = points.iter().map(|point| point.precision).collect();
            let covariance = |i: usize, j: usize| {
                let shared =
                    |side: usize| f64::from(points[i].place[side] == points[j].place[side]);
                shared(0) / priors[0] + shared(1) / priors[1] + f64::from(i == j) / weights[i]
            };
            let rows = (0..points.len()).map(|i| (0..=i).map(|j| covariance(i, j)).collect());
            let cholesky = Cholesky::new(rows.collect());
            let expected = cholesky.quadratic_form(points.iter().map(|it| it.value).collect())
                + cholesky.ln_determinant()
                + ln_product(weights.iter().copied());
            assert!((table.solve(&weights, priors).ln_likelihood + 0.5 * expected).abs() < 1e-9);
        }
    }
}
