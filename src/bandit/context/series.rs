//! One arm's outcomes for one value of an attribute, by time bucket.

use std::ops::AddAssign;

use crate::bandit::{Bucket, Tally, Time};

/// A [`Tally`] without its squares and its extra precision, since there are many of these.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Outcomes {
    pub decisions: i64,
    pub rewards: i64,
    pub sum: f64,
}

impl From<&Tally> for Outcomes {
    fn from(tally: &Tally) -> Outcomes {
        Outcomes { decisions: tally.decisions, rewards: tally.rewards, sum: tally.sum.hi() }
    }
}

impl From<Outcomes> for Tally {
    fn from(Outcomes { decisions, rewards, sum }: Outcomes) -> Tally {
        Tally { decisions, rewards, sum: sum.into(), squares: 0.0.into() }
    }
}

impl AddAssign for Outcomes {
    fn add_assign(&mut self, other: Outcomes) {
        self.decisions = self.decisions.saturating_add(other.decisions);
        self.rewards = self.rewards.saturating_add(other.rewards);
        self.sum += other.sum;
    }
}

/// Sorted by the buckets' starts. Several may lie in one bucket until they are next aged.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Series(pub Vec<(Time, Outcomes)>);

impl Series {
    pub fn add(&mut self, start: Time, outcomes: Outcomes) {
        let index = match self.0.last() {
            Some((last, _)) if *last == start => Ok(self.0.len() - 1),
            Some((last, _)) if *last < start => Err(self.0.len()),
            _ => self.0.binary_search_by_key(&start, |(start, _)| *start),
        };
        match index {
            Ok(index) => self.0[index].1 += outcomes,
            Err(index) => self.0.insert(index, (start, outcomes)),
        }
    }

    pub fn age(&mut self, now: Time) {
        for (start, _) in &mut self.0 {
            *start = Bucket::of(*start, now).start;
        }
        self.0.dedup_by(|(start, outcomes), kept| {
            if *start == kept.0 {
                kept.1 += *outcomes;
            }
            *start == kept.0
        });
        self.0.retain(|(_, it)| it.decisions != 0 || it.rewards != 0 || it.sum != 0.0);
        self.0.shrink_to(2 * self.0.len());
    }
}

impl AddAssign for Series {
    fn add_assign(&mut self, other: Series) {
        other.0.into_iter().for_each(|(start, outcomes)| self.add(start, outcomes));
    }
}
