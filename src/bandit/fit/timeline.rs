//! The buckets that an experiment's evidence lies in.

use std::time::Duration;

use crate::bandit::{Bucket, Cell, Time};

/// Every bucket from the first trial until now, oldest first. There is at least one.
#[derive(Debug, Clone)]
pub struct Timeline {
    pub starts: Vec<Time>,
    /// Of each one's middle.
    pub ages: Vec<Duration>,
}

impl Timeline {
    pub fn new(first: Time, now: Time) -> Timeline {
        let mut timeline = Timeline { starts: Vec::new(), ages: Vec::new() };
        let mut at = first.min(now);
        loop {
            let bucket = Bucket::of(at, now);
            let twice_age = now.0 - at.0 + now.0.saturating_sub(bucket.end.0);
            timeline.starts.push(bucket.start);
            timeline.ages.push(Duration::from_millis(twice_age / 2));
            if bucket.end > now || bucket.end <= at {
                return timeline;
            }
            at = bucket.end;
        }
    }

    /// Each of an arm's cells with the number of its bucket. What a faster clock has put in the
    /// future is in the last.
    pub fn place<'a>(&'a self, cells: &'a [Cell]) -> impl Iterator<Item = (usize, &'a Cell)> {
        cells.iter().scan(0, |bucket, cell| Some((self.advance(bucket, cell.start), cell)))
    }

    /// Moves the number of a `bucket` on to the one that holds `time`, and returns it.
    pub fn advance(&self, bucket: &mut usize, time: Time) -> usize {
        while self.starts.get(*bucket + 1).is_some_and(|next| *next <= time) {
            *bucket += 1;
        }
        *bucket
    }
}
