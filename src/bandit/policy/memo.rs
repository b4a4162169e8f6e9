//! Remembers integrals, since the decisions between two refreshes mostly need the same one.

use std::hash::BuildHasher;

use foldhash::HashMap;

/// It starts afresh once it holds this many numbers.
const MOST_SHARES: usize = 100_000;

#[derive(Debug, Default)]
pub struct Memo {
    /// By a hash of the distributions that they are for.
    shares: HashMap<u64, Vec<f64>>,
    held: usize,
}

impl Memo {
    /// The shares of arms whose distributions have these parameters.
    pub(super) fn shares<const N: usize>(
        &mut self,
        parameters: impl Iterator<Item = [f64; N]>,
        integrate: impl FnOnce() -> Vec<f64>,
    ) -> Vec<f64> {
        if self.held > MOST_SHARES {
            *self = Memo::default();
        }
        let bits: Vec<u64> = parameters.flatten().map(f64::to_bits).collect();
        let key = self.shares.hasher().hash_one((N, bits));
        let shares = self.shares.entry(key).or_insert_with(|| {
            let shares = integrate();
            self.held += shares.len() + 8;
            shares
        });
        shares.clone()
    }
}
