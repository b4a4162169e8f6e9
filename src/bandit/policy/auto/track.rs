//! One quantity of every arm, followed over time.

use super::changes::Changes;
use super::counts::Counts;
use super::doubt::Doubt;
use super::hope::{Hope, Outlook};
use super::level::Level;
use super::prior;
use super::reading::Reading;
use super::table::{Table, Window};
use crate::bandit::fit::{Trials, Weight};
use crate::bandit::{Tally, Time};

#[derive(Debug, Clone)]
pub struct Track {
    reading: Reading,
    outlook: Outlook,
    /// The prior of an arm that has changed.
    rival: Counts,
    /// Each arm's trials since its last change.
    current: Vec<Window>,
    doubts: Vec<Option<Doubt>>,
    pub last_change: Option<Time>,
}

impl Track {
    /// `stated` is added to each arm's counts.
    pub fn fit(trials: &Trials, reading: Reading, stated: Counts) -> Track {
        let law = reading.law();
        let (table, changes, unrest) = explain(Table::new(trials, &reading));
        let since_change = table.rows().zip(&changes.pasts).map(|(row, past)| Window {
            since: table.starts[past.since],
            counts: stated + row[past.since..].iter().copied().sum(),
        });
        let current: Vec<Window> = since_change.collect();
        let counts: Vec<Counts> =
            current.iter().map(|window| law.possible(window.counts)).collect();
        let wide = prior::wide(law, &counts);
        let (prior, rival) = (prior::fitted(law, wide, &counts), prior::rival(wide, &counts));
        let doubt = |(arm, row)| Doubt::find(arm, row, &table, &changes, rival);
        Track {
            reading,
            outlook: Outlook::new(law, prior, table.total(), counts.len(), unrest),
            rival,
            current,
            doubts: table.rows().enumerate().map(doubt).collect(),
            last_change: changes.last_proven().map(|epoch| table.starts[epoch]),
        }
    }

    pub fn add(&mut self, arm: usize, at: Time, tally: &Tally, weight: Weight) {
        let counts = self.reading.counts(arm, tally, weight);
        self.current[arm].add(at, counts);
        if let Some(doubt) = &mut self.doubts[arm] {
            doubt.window.add(at, counts);
        }
    }

    /// `pending` is the number of the arm's outcomes that are on their way.
    pub fn hope(&self, arm: usize, pending: f64) -> Hope {
        let precision = self.reading.precision(arm);
        let mut hope = self.outlook.hope(self.current[arm].counts, pending * precision);
        if let Some(doubt) = &self.doubts[arm] {
            let (reach, trials) = doubt.reach(self.outlook.law, self.rival, pending * precision);
            hope = hope.reaching(reach, trials);
        }
        Hope { trials: hope.trials / precision, ..hope }
    }
}

/// The better supported of two accounts: that the level stands still, or that it may move.
/// With it comes the [`Level::unrest`].
fn explain(table: Table) -> (Table, Changes, f64) {
    let wide = |table: &Table| prior::wide(table.law, &table.totals());
    let prior = wide(&table);
    let changes = Changes::find(&table, prior);
    if let Some(level) = Level::find(&table, prior) {
        let levelled = level.remove(&table);
        let rest = Changes::find(&levelled, wide(&levelled));
        if level.support() + rest.support > changes.support {
            return (levelled, rest, level.unrest());
        }
    }
    (table, changes, 0.0)
}
