//! Gathers an attribute's values into groups that are large enough to learn from.

use crate::bandit::context::{AttributeId, Code};

/// A number's values are cut into this many groups of equal traffic.
pub const NUMBER_GROUPS: usize = 16;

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
