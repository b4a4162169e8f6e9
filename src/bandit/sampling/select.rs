//! The largest scores, with ties broken at random.

use rand::RngExt;
use rand::seq::SliceRandom;

use super::Chance;

impl Chance {
    /// The index of the largest score; 0 if there are none.
    pub fn best(&mut self) -> usize {
        let largest = self.scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let mut ties = (0..self.scores.len()).filter(|&i| self.scores[i] == largest);
        let pick = match ties.clone().count() {
            0 | 1 => 0,
            count => self.rng.random_range(0..count),
        };
        ties.nth(pick).unwrap_or(0)
    }

    /// The indices of the `k` largest scores, or of all if there are fewer, largest first.
    pub fn top(&mut self, k: usize) -> &[usize] {
        self.ranking.clear();
        self.ranking.extend(0..self.scores.len());
        self.ranking.shuffle(&mut self.rng);
        self.ranking.sort_by(|&a, &b| self.scores[b].total_cmp(&self.scores[a]));
        self.ranking.truncate(k);
        &self.ranking
    }
}
