//! Gathers an attribute's values into groups that are large enough to learn from.

use std::collections::BTreeMap;

use crate::bandit::context::{AttributeId, Code, PairCounts};

/// A number's values are cut into this many groups of equal traffic.
pub const NUMBER_GROUPS: usize = 16;
/// A value's trials stand for its traffic until the sampled decisions outweigh this many.
const SAMPLE_DOUBT: f64 = 2.0;

/// A code in the evidence, which stands for all up to `end`.
#[derive(Debug, Clone, Copy)]
pub struct Value {
    pub code: Code,
    pub end: Code,
    pub trials: f64,
}

/// What a group holds.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Missing,
    Category(Code),
    /// The rare categories, and those that have not been seen.
    Other,
    /// The numbers from `first` to `last`. `rank` is below [`NUMBER_GROUPS`].
    Numbers {
        first: Code,
        last: Code,
        rank: usize,
    },
}

#[derive(Debug, Clone)]
pub struct Groups {
    pub kinds: Vec<Kind>,
    /// Each group's part of the trials.
    pub shares: Vec<f64>,
    is_number: bool,
    /// In order, each with its group.
    values: Vec<(Value, usize)>,
    other: Option<usize>,
}

impl Groups {
    /// `values` are in order. A category has a group of its own if it has the `fewest` trials and is
    /// among the `most` common.
    pub fn new(attribute: AttributeId, values: &[Value], fewest: f64, most: usize) -> Groups {
        let kinds = match attribute.is_number() {
            true => numbers(values),
            false => categories(values, fewest, most),
        };
        let total: f64 = values.iter().map(|value| value.trials).sum();
        let mut groups = Groups {
            kinds: Vec::new(),
            shares: Vec::new(),
            is_number: attribute.is_number(),
            values: Vec::with_capacity(values.len()),
            other: None,
        };
        for (&value, kind) in values.iter().zip(kinds) {
            let group = groups.join(kind);
            groups.shares[group] += value.trials / total.max(1e-9);
            groups.values.push((value, group));
        }
        groups
    }

    pub fn count(&self) -> usize {
        self.kinds.len()
    }

    /// The group of the value with this index.
    pub fn of_index(&self, index: usize) -> usize {
        self.values[index].1
    }

    /// The group for a call with this code. A new number goes with the next one up.
    pub fn of(&self, code: Code) -> Option<usize> {
        match self.at_or_after(code)? {
            (value, group) if (value.code..value.end).contains(&code) => Some(group),
            (value, group) if self.is_number => {
                (code != Code::MISSING && value.code != Code::MISSING).then_some(group)
            }
            _ => self.other,
        }
    }

    /// The group that stands for all the codes from this one on, when codes have been folded.
    pub fn of_folded(&self, code: Code) -> Option<usize> {
        self.at_or_after(code).map(|(_, group)| group)
    }

    /// For each group, the code of its most common value.
    pub fn typical_codes(&self) -> Vec<Code> {
        let mut typical = vec![(f64::NEG_INFINITY, Code::MISSING); self.count()];
        for &(value, group) in &self.values {
            if value.trials > typical[group].0 {
                typical[group] = (value.trials, value.code);
            }
        }
        typical.into_iter().map(|(_, code)| code).collect()
    }

    fn at_or_after(&self, code: Code) -> Option<(Value, usize)> {
        let index = self.values.partition_point(|(value, _)| value.end <= code);
        self.values.get(index).or(self.values.last()).copied()
    }

    fn join(&mut self, kind: Kind) -> usize {
        match (kind, self.kinds.last_mut(), self.other) {
            (Kind::Other, _, Some(other)) => return other,
            (Kind::Other, _, None) => self.other = Some(self.kinds.len()),
            (
                Kind::Numbers { last, rank, .. },
                Some(Kind::Numbers { last: end, rank: open, .. }),
                _,
            ) if rank == *open => {
                *end = last;
                return self.kinds.len() - 1;
            }
            _ => {}
        }
        self.kinds.push(kind);
        self.shares.push(0.0);
        self.kinds.len() - 1
    }
}

/// Shares the trials out among the `values` as the traffic is. `pairs` are those of the audience and
/// this attribute, which count the visitors of every arm that there has been.
pub fn match_traffic(values: &mut [Value], pairs: &PairCounts) {
    let mut sampled = BTreeMap::<Code, f64>::new();
    for (key, count) in &pairs.counts {
        *sampled.entry(key.0[1]).or_default() += (*count).max(0) as f64;
    }
    let trials = |values: &[Value]| values.iter().map(|value| value.trials).sum::<f64>();
    let (before, all_sampled) = (trials(values).max(1e-9), sampled.values().sum::<f64>());
    let coarse = |value: &Value| value.code.folded(pairs.shift);
    for run in values.chunk_by_mut(|a, b| coarse(a) == coarse(b)) {
        let codes = coarse(&run[0])..run[run.len() - 1].end;
        let found: f64 = sampled.range(codes).map(|(_, count)| count).sum();
        let expected = all_sampled * trials(run) / before;
        let ratio = (found + SAMPLE_DOUBT) / (expected + SAMPLE_DOUBT);
        run.iter_mut().for_each(|value| value.trials *= ratio);
    }
    let scale = before / trials(values).max(1e-9);
    values.iter_mut().for_each(|value| value.trials *= scale);
}

fn categories(values: &[Value], fewest: f64, most: usize) -> Vec<Kind> {
    let mut trials: Vec<f64> = values.iter().map(|value| value.trials).collect();
    trials.sort_by(|a, b| b.total_cmp(a));
    let too_rare = trials.get(most).copied().unwrap_or(0.0);
    let kind = |value: &Value| match value.code {
        _ if value.trials < fewest || value.trials <= too_rare => Kind::Other,
        Code::MISSING if value.end == Code(1) => Kind::Missing,
        code => Kind::Category(code),
    };
    values.iter().map(kind).collect()
}

fn numbers(values: &[Value]) -> Vec<Kind> {
    let numbers = values.iter().filter(|value| value.code != Code::MISSING);
    let (total, mut below) = (numbers.map(|value| value.trials).sum::<f64>().max(1e-9), 0.0);
    let kind = |value: &Value| {
        if value.code == Code::MISSING {
            return Kind::Missing;
        }
        let middle = (below + value.trials / 2.0) / total;
        below += value.trials;
        let rank = ((middle * NUMBER_GROUPS as f64) as usize).min(NUMBER_GROUPS - 1);
        Kind::Numbers { first: value.code, last: Code(value.end.0 - 1), rank }
    };
    values.iter().map(kind).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bandit::context::PairKey;

    #[test]
    fn values_that_the_pairs_cannot_tell_apart_keep_their_proportions() {
        let value = |(code, trials)| Value { code: Code(code), end: Code(code + 1), trials };
        let mut values = [(4, 600.0), (5, 300.0), (9, 100.0)].map(value);
        let counts = [(0, 4, 3000), (8, 4, 3000), (0, 8, 4000)];
        let counts = counts.map(|(a, b, count)| (PairKey([Code(a), Code(b)]), count)).into();
        let attributes = [AttributeId::AUDIENCE, AttributeId(2)];
        match_traffic(&mut values, &PairCounts { attributes, shift: 2, counts });
        assert_eq!(values.map(|value| value.trials.round()), [400.0, 200.0, 400.0]);
    }
}
