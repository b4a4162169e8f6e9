//! When each arm's mean last changed. Change `e` is one between epochs `e - 1` and `e`.

use super::counts::{Counts, Law};
use super::table::Table;

/// The changes to expect in a lifetime, over all arms, before any has been seen.
const CALM: f64 = 0.3;
/// The other arms that change at the same time as one that is seen to.
const COMPANY: f64 = 0.3;
/// What each expected change costs an account's support. A hazard that was known would cost 1; the
/// rest is for having learned it from the same data.
const HAZARD_COST: f64 = 4.0;
/// The probability from which a change is told to the operator.
const PROVEN: f64 = 0.9999;

#[derive(Debug, Clone)]
pub struct Past {
    /// The first epoch since its last change.
    pub since: usize,
    /// The probability of each change after that.
    pub chances: Vec<f64>,
    /// The changes that are more likely than not.
    cuts: Vec<Cut>,
}

#[derive(Debug, Clone, Copy)]
struct Cut {
    epoch: usize,
    chance: f64,
    is_fall: bool,
}

pub struct Changes {
    /// By arm.
    pub pasts: Vec<Past>,
    /// The logarithm of the Bayes factor against there being none.
    pub support: f64,
    /// How many to expect in as long again.
    pub rate: f64,
    /// How many of them are rises that no arm's fall gives away.
    pub unannounced: f64,
    /// The share of all trials around each change.
    shares: Vec<f64>,
    /// The number of arms that had each.
    company: Vec<f64>,
}

impl Changes {
    /// Looks twice. What the first look finds is the prior of the second.
    pub fn find(table: &Table, prior: Counts) -> Changes {
        let around = table.sizes.windows(2).map(|pair| (pair[0] + pair[1]) / 2.0 / table.total());
        let shares: Vec<f64> = std::iter::once(0.0).chain(around).collect();
        let company = vec![0.0; shares.len()];
        let blank = Past { since: 0, chances: company.clone(), cuts: Vec::new() };
        let pasts = vec![blank; table.rows().count()];
        let mut changes =
            Changes { pasts, support: 0.0, rate: CALM, unannounced: 0.0, shares, company };
        changes.look(table, prior);
        if changes.cuts().next().is_some() {
            changes.look(table, prior);
        }
        changes
    }

    /// The prior probability of a change: on its own, and because other arms changed then.
    pub fn hazard(&self, arm: usize, epoch: usize) -> [f64; 2] {
        let arms = self.pasts.len() as f64;
        let own = self.pasts[arm].cuts.iter().find(|cut| cut.epoch == epoch);
        let others = (self.company[epoch] - own.map_or(0.0, |cut| cut.chance)).max(0.0);
        [self.rate * self.shares[epoch] / arms, COMPANY * others / (arms - 1.0).max(1.0)]
    }

    pub fn last_proven(&self) -> Option<usize> {
        self.cuts().filter(|cut| cut.chance > PROVEN).map(|cut| cut.epoch).max()
    }

    fn cuts(&self) -> impl Iterator<Item = &Cut> {
        self.pasts.iter().flat_map(|past| &past.cuts)
    }

    fn look(&mut self, table: &Table, prior: Counts) {
        let mut splitter =
            Splitter { law: table.law, prior, hazards: Vec::new(), odds: Vec::new() };
        self.support = 0.0;
        for (arm, row) in table.rows().enumerate() {
            splitter.hazards.clear();
            splitter
                .hazards
                .extend((0..row.len()).map(|e| self.hazard(arm, e).iter().sum::<f64>()));
            let past = &mut self.pasts[arm];
            past.cuts.clear();
            self.support +=
                splitter.split(row, 0, past) - HAZARD_COST * splitter.hazards.iter().sum::<f64>();
            past.since = past.cuts.iter().map(|cut| cut.epoch).max().unwrap_or(0);
        }
        self.learn_hazards();
    }

    fn learn_hazards(&mut self) {
        let mut company = vec![0.0; self.shares.len()];
        let mut is_announced = vec![false; self.shares.len() + 1];
        for cut in self.cuts() {
            company[cut.epoch] += cut.chance;
            if cut.is_fall {
                is_announced[cut.epoch - 1..=cut.epoch + 1].fill(true);
            }
        }
        let mut elapsed = 0.0;
        (self.rate, self.unannounced) = (CALM, 0.0);
        for ((share, arms), is_announced) in self.shares.iter().zip(&company).zip(is_announced) {
            // What happened early on says little about now. The weights average 1.
            elapsed += share;
            self.rate += 2.0 * elapsed * arms;
            self.unannounced += if is_announced { 0.0 } else { 2.0 * elapsed * arms };
        }
        self.company = company;
    }
}

/// Binary segmentation: splits a stretch where a change is more likely than not, then each part.
struct Splitter {
    law: Law,
    prior: Counts,
    hazards: Vec<f64>,
    odds: Vec<f64>,
}

impl Splitter {
    /// `stretch` starts at epoch `first`. Returns the support for the changes in it.
    fn split(&mut self, stretch: &[Counts], first: usize, past: &mut Past) -> f64 {
        if stretch.len() < 2 {
            return 0.0;
        }
        let ln_scale = self.weigh(stretch, first);
        let (unchanged, changed) = (libm::exp(-ln_scale), self.odds.iter().sum::<f64>());
        let support = ln_scale + libm::log(unchanged + changed);
        if changed <= unchanged {
            for (chance, odds) in past.chances[first + 1..].iter_mut().zip(&self.odds) {
                *chance = odds / (unchanged + changed);
            }
            return support;
        }
        let mut below = 0.0;
        let is_median = |odds: &f64| {
            below += odds;
            below >= changed / 2.0
        };
        let (before, after) =
            stretch.split_at(1 + self.odds.iter().position(is_median).unwrap_or(0));
        let mean = |part: &[Counts]| (self.prior + part.iter().copied().sum()).mean();
        let (epoch, chance) = (first + before.len(), changed / (unchanged + changed));
        past.cuts.push(Cut { epoch, chance, is_fall: mean(after) < mean(before) });
        support + self.split(before, first, past) + self.split(after, epoch, past)
    }

    /// Sets the odds of each change against none. They are divided by a scale, so as not to
    /// overflow, whose logarithm is returned.
    fn weigh(&mut self, stretch: &[Counts], first: usize) -> f64 {
        let ln_mass = |counts| self.law.ln_mass(self.prior + self.law.possible(counts));
        let whole: Counts = stretch.iter().copied().sum();
        let unsplit = ln_mass(whole) + ln_mass(Counts::default());
        let (mut before, mut ln_factor) = (Counts::default(), 0.0);
        self.odds.clear();
        for counts in &stretch[..stretch.len() - 1] {
            if !counts.is_empty() {
                before += *counts;
                ln_factor = ln_mass(before) + ln_mass(whole - before) - unsplit;
            }
            self.odds.push(ln_factor);
        }
        let ln_scale = self.odds.iter().copied().fold(0.0, f64::max);
        for (odds, hazard) in self.odds.iter_mut().zip(&self.hazards[first + 1..]) {
            *odds = hazard.max(1e-12) * libm::exp(*odds - ln_scale);
        }
        ln_scale
    }
}
