//! The `auto` policy.
//!
//! It starts from trials that allow for delay and slot. A fit then takes these steps:
//!
//! 1. [`reading`] and [`table`] lay out one quantity, free of any scale, by arm and epoch.
//! 2. [`level`] takes out what moves all arms together, which [`walk`] follows.
//! 3. [`changes`] finds when each arm last changed. Only the trials since then count.
//! 4. [`prior`] pools a prior over the arms.
//! 5. [`doubt`] finds the change that each arm may have had unseen.
//!
//! From these [`hope`] gives each arm a narrow, optimistic normal, and [`draws`] makes decisions.

mod changes;
mod counts;
mod doubt;
mod draws;
mod hope;
mod level;
mod prior;
mod reading;
mod table;
mod track;
mod walk;

use counts::Counts;
pub use draws::Draws;
use hope::Hope;
use reading::Reading;
use track::Track;

use crate::bandit::fit::{Pool, Sums, Trials, Weight};
use crate::bandit::{RewardKind, Tally, Time};

#[derive(Debug, Clone)]
pub struct Auto {
    /// The rate, or the score.
    main: Track,
    /// For revenue, which is a rate times an order's value.
    orders: Option<Track>,
    /// The share of decisions that are trials. Each arm counts for it by its trials, so one that is
    /// never reported does not lower what it owes.
    reported: f64,
}

impl Auto {
    pub fn fit(trials: &Trials, arms: &[Sums], pool: &Pool) -> Auto {
        let settings = &trials.subject.settings;
        let reading = match settings.reward {
            RewardKind::Conversion | RewardKind::Revenue => Reading::Rewarded,
            RewardKind::PassFail => Reading::Passed,
            RewardKind::Score => Reading::scores(arms, pool, settings.minimize),
        };
        // What a stated prior says beyond the uniform one.
        let [passes, fails] =
            settings.prior.unwrap_or_default().map(|shape| (shape - 1.0).max(0.0));
        let stated = Counts { trials: passes + fails, sum: passes };
        let orders = || Track::fit(trials, Reading::orders(arms), Counts::default());
        let sum = |term: fn(&Sums) -> f64| arms.iter().map(term).sum::<f64>() + 1.0;
        let weighted_share = |arm: &Sums| arm.trials() * (arm.trials() / arm.decisions().max(1e-9));
        Auto {
            main: Track::fit(trials, reading, stated),
            orders: (settings.reward == RewardKind::Revenue).then(orders),
            reported: sum(weighted_share) / sum(Sums::trials),
        }
    }

    pub fn add(&mut self, arm: usize, at: Time, tally: &Tally, weight: Weight) {
        self.main.add(arm, at, tally, weight);
        if let Some(orders) = &mut self.orders {
            orders.add(arm, at, tally, weight);
        }
    }

    /// When some arm's mean last changed beyond doubt.
    pub fn last_change(&self) -> Option<Time> {
        self.main.last_change.max(self.orders.as_ref().and_then(|orders| orders.last_change))
    }

    fn hope(&self, arm: usize, sums: &Sums) -> Hope {
        // Counting the reports that it owes keeps an arm that is never reported from taking all.
        let unreported = (self.reported * sums.decisions() - sums.trials()).max(0.0);
        let pending = sums.immature() + unreported;
        let main = self.main.hope(arm, pending);
        let revenue = |orders: &Track| main.times_order(orders.hope(arm, pending * main.mean));
        self.orders.as_ref().map_or(main, revenue)
    }
}
