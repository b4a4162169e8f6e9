//! All that a decision reads.

use std::sync::Arc;

use rand::RngExt;

use super::policy::{Knowledge, Rule, position};
use super::{Chance, Experiment};

/// How several slots are filled (Komiyama, Honda and Nakagawa 2015).
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    /// The k largest draws, in order
    #[default]
    MpTs,
    /// The k - 1 best means, then the largest draw among the rest
    ImpTs,
}

/// A policy with what it has learned so far.
#[derive(Debug, Clone)]
pub struct Chooser {
    rule: Rule,
    /// Each arm's expected score.
    means: Vec<f64>,
    /// `None` if all are.
    enabled: Option<Arc<[usize]>>,
    floor: f64,
}

impl Chooser {
    pub(super) fn new(experiment: &Experiment) -> Chooser {
        let arms = experiment.arms();
        let enabled = (0..arms.len()).filter(|&arm| experiment.is_enabled(&arms[arm]));
        Chooser {
            rule: Rule::new(experiment),
            means: vec![0.0; arms.len()],
            enabled: (!experiment.disabled.is_empty()).then(|| enabled.collect()),
            floor: experiment.settings().floor,
        }
    }

    pub(super) fn learn(&mut self, arm: usize, knowledge: &Knowledge) {
        self.means[arm] = self.rule.learn(arm, knowledge);
    }

    /// Fills `out` with up to `k` distinct arms, best first. Arms are positions in the experiment.
    ///
    /// `eligible` holds distinct enabled arms; `None` is all the enabled ones. `waiting` counts an
    /// arm's decisions since this chooser was made.
    pub fn choose(
        &self,
        eligible: Option<&[usize]>,
        k: usize,
        method: Method,
        waiting: impl Fn(usize) -> u64,
        chance: &mut Chance,
        out: &mut Vec<usize>,
    ) {
        out.clear();
        let among = eligible.or(self.enabled.as_deref());
        let count = among.map_or(self.means.len(), <[_]>::len);
        let k = k.min(count);
        if k == 0 {
            return;
        }
        // Until the end, `out` holds indices into `among`.
        if self.floor > 0.0 && chance.random::<f64>() < self.floor * count as f64 {
            out.push(chance.random_range(0..count));
        }
        if method == Method::ImpTs && out.len() + 1 < k {
            chance.set_scores((0..count).map(|index| self.means[position(among, index)]));
            fill(out, k - 1, chance);
        }
        if out.len() < k {
            self.rule.score(among, &self.means, &waiting, chance);
            let taken = out.len();
            fill(out, k, chance);
            if let Rule::Auto(draws) = &self.rule
                && draws.temper(&out[taken..], among, &self.means, waiting, chance)
            {
                out.truncate(taken);
                fill(out, k, chance);
            }
        }
        for index in out {
            *index = position(among, *index);
        }
    }
}

/// Brings `out` to `k` entries with the largest scores that it lacks.
fn fill(out: &mut Vec<usize>, k: usize, chance: &mut Chance) {
    if k == 1 {
        return out.push(chance.best());
    }
    let taken = out.len();
    for &index in chance.top(k) {
        if out.len() < k && !out[..taken].contains(&index) {
            out.push(index);
        }
    }
}
