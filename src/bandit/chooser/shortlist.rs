//! Among many arms, finds the few that can be picked.
//!
//! `auto`'s draws are narrow and bounded. An arm whose highest possible score is below the lowest of
//! k others cannot be in the top k, so leaving it out changes no decision's distribution.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use crate::bandit::sampling::order;

/// With fewer arms it is quicker to draw for all.
pub const FEWEST_ARMS: usize = 256;
/// So it is too if more than one arm in this many can be picked.
const ONE_IN: usize = 6;
/// When this many arms have risen, all are sorted again.
const MOST_RISEN: usize = 48;

/// The enabled arms by a ceiling on one of their figures.
#[derive(Debug, Clone, Default)]
pub struct Ceilings {
    /// As of the last sort: each arm's ceiling and its position, highest first.
    sorted: Arc<[(f64, usize)]>,
    /// The same ceilings, by position. That of a disabled arm is infinite.
    by_arm: Arc<[f64]>,
    /// The arms that have since passed theirs.
    risen: Vec<usize>,
}

/// The lowest of the k best floors so far is on top.
pub type Floors = BinaryHeap<Reverse<i64>>;

impl Ceilings {
    /// Takes in that some of the `arms` have `changed`. One that has fallen keeps its place, which
    /// only costs a look at it.
    pub fn update(
        &mut self,
        changed: &[usize],
        arms: usize,
        enabled: impl Iterator<Item = usize>,
        ceiling: impl Fn(usize) -> f64,
    ) {
        if changed.len() < self.by_arm.len() / 2 {
            self.risen.extend(changed.iter().filter(|arm| ceiling(**arm) > self.by_arm[**arm]));
            self.risen.sort_unstable();
            self.risen.dedup();
            if self.risen.len() <= MOST_RISEN {
                return;
            }
        }
        let mut sorted: Vec<(f64, usize)> = enabled.map(|arm| (ceiling(arm), arm)).collect();
        sorted.sort_unstable_by_key(|(ceiling, arm)| (Reverse(order(*ceiling)), *arm));
        let mut by_arm = vec![f64::INFINITY; arms];
        sorted.iter().for_each(|&(ceiling, arm)| by_arm[arm] = ceiling);
        *self = Ceilings { sorted: sorted.into(), by_arm: by_arm.into(), risen: Vec::new() };
    }

    /// Adds to `list` every arm whose figure can be among the `k` largest, and maybe some twice.
    /// `floor` is the least that an arm's figure can be. Returns false if they are too many.
    pub fn list(
        &self,
        k: usize,
        floor: impl Fn(usize) -> f64,
        floors: &mut Floors,
        list: &mut Vec<usize>,
    ) -> bool {
        let (most, arms) = (self.sorted.len() / ONE_IN, &self.sorted);
        // As when no arm has been tried.
        if k > most || arms[most].0 >= arms[k - 1].0 {
            return false;
        }
        floors.clear();
        list.extend(&self.risen);
        for &(ceiling, arm) in &arms[..most] {
            let bar = floors.peek().filter(|_| floors.len() == k).map(|floor| floor.0);
            if bar.is_some_and(|bar| bar > order(ceiling)) {
                return true;
            }
            list.push(arm);
            let floor = Reverse(order(floor(arm)));
            if bar.is_none() {
                floors.push(floor);
            } else if let Some(mut lowest) = floors.peek_mut() {
                *lowest = floor.min(*lowest);
            }
        }
        false
    }
}
