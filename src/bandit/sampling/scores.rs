//! One score for each arm, and the choice of the largest, with ties broken at random.

use std::cmp::Reverse;

use multiversion::multiversion;
use rand::RngExt;

use super::noise::Generator;

/// It keeps its memory from one decision to the next.
#[derive(Debug, Clone, Default)]
pub struct Scores {
    pub(super) scores: Vec<f64>,
    heights: Vec<i64>,
    ranking: Vec<usize>,
}

impl Scores {
    /// The scores of the last draw, to read or adjust.
    pub fn values(&mut self) -> &mut [f64] {
        &mut self.scores
    }

    /// For scores that are computed rather than drawn.
    pub fn set(&mut self, scores: impl IntoIterator<Item = f64>) {
        self.scores.clear();
        self.scores.extend(scores);
    }

    /// The index of the largest score; 0 if there are none.
    pub fn best(&self, rng: &mut Generator) -> usize {
        let Peak { height, ties, index } = peak(&self.scores);
        if ties <= 1 {
            return index;
        }
        let mut tied = (0..self.scores.len()).filter(|&i| order(self.scores[i]) == height);
        tied.nth(rng.random_range(0..ties)).unwrap_or(index)
    }

    /// The indices of the `k` largest scores, or of all if there are fewer, largest first.
    pub fn top(&mut self, k: usize, rng: &mut Generator) -> &[usize] {
        let Self { scores, ranking, heights } = self;
        let k = k.min(scores.len());
        if k == 0 {
            return &[];
        }
        shortlist(scores, k, heights, ranking);
        ranking.sort_unstable_by_key(|&i| Reverse(order(scores[i])));
        // Shuffle each run of equal scores, as far as it reaches into the top.
        let mut run_end = 0;
        for slot in 0..k {
            if slot == run_end {
                let height = order(scores[ranking[slot]]);
                run_end +=
                    ranking[slot..].iter().take_while(|&&i| order(scores[i]) == height).count();
            }
            if run_end - slot > 1 {
                ranking.swap(slot, rng.random_range(slot..run_end));
            }
        }
        &ranking[..k]
    }
}

/// An integer that sorts as the score does. Unlike floats, integers have a maximum that the
/// compiler may take in any order, and so vectorise.
#[inline(always)]
fn order(score: f64) -> i64 {
    let bits = score.to_bits().cast_signed();
    if bits < 0 { i64::MIN.wrapping_sub(bits) } else { bits }
}

struct Peak {
    height: i64,
    ties: usize,
    /// Of the last score at that height.
    index: usize,
}

#[multiversion(targets = "simd")]
fn peak(scores: &[f64]) -> Peak {
    let height = scores.iter().fold(i64::MIN, |height, &score| height.max(order(score)));
    let (mut ties, mut index) = (0, 0);
    for (i, &score) in scores.iter().enumerate() {
        let tied = usize::from(order(score) == height);
        ties += tied;
        index = index.max(tied * i);
    }
    Peak { height, ties, index }
}

/// Lists the top `k`, all that tie with them and few others. The scores are dealt into groups, and
/// whatever is below the best of `k` groups is out.
#[multiversion(targets = "simd")]
fn shortlist(scores: &[f64], k: usize, heights: &mut Vec<i64>, listed: &mut Vec<usize>) {
    let groups = (2 * k).next_multiple_of(16);
    heights.clear();
    heights.resize(groups, i64::MIN);
    for round in scores.chunks(groups) {
        for (height, &score) in heights.iter_mut().zip(round) {
            *height = order(score).max(*height);
        }
    }
    heights.sort_unstable();
    let bar = heights[groups - k];
    listed.clear();
    for (start, chunk) in (0..).step_by(64).zip(scores.chunks(64)) {
        let mut passed = 0_u64;
        for (i, &score) in chunk.iter().enumerate() {
            passed |= u64::from(order(score) >= bar) << i;
        }
        while passed != 0 {
            listed.push(start + passed.trailing_zeros() as usize);
            passed &= passed - 1;
        }
    }
}
