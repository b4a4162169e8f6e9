//! The result of `simulate`.

pub mod plot;

use banditd::bandit::Policy;
use banditd::simulation::Summary;
use serde::Serialize;

use super::table::Table;
use super::{Screen, View, count};

/// The text gives the pulls of this many arms.
const ARMS_SHOWN: usize = 12;

#[derive(Serialize)]
#[serde(untagged)]
pub enum Simulation {
    One(Comparison),
    Suite {
        scenarios: Vec<Comparison>,
        /// The geometric mean of the ratio of their mean regrets.
        auto_over_thompson: Option<f64>,
    },
}

/// Some policies on one scenario.
#[derive(Serialize)]
pub struct Comparison {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<&'static str>,
    pub runs: u64,
    pub decisions: u64,
    pub policies: Vec<Summary>,
}

impl Simulation {
    pub fn suite(scenarios: Vec<Comparison>) -> Simulation {
        let ln_ratio = |it: &Comparison| Some(it.over_thompson(it.of(Policy::Auto)?)?.ln());
        let sum: Option<f64> = scenarios.iter().map(ln_ratio).sum();
        let auto_over_thompson = sum.map(|sum| (sum / scenarios.len() as f64).exp());
        Simulation::Suite { scenarios, auto_over_thompson }
    }
}

impl View for Simulation {
    fn text(&self, screen: Screen) -> String {
        match self {
            Simulation::One(comparison) => comparison.text(screen),
            Simulation::Suite { scenarios, auto_over_thompson } => {
                let mut table =
                    Table::new(&["<SCENARIO", "<POLICY", "REGRET", "± SE", "P95", "÷ THOMPSON"]);
                for scenario in scenarios {
                    let mut name = scenario.name;
                    for summary in &scenario.policies {
                        let ratio = scenario.over_thompson(summary).map(|it| format!("{it:.2}"));
                        let mut row = vec![name.take().unwrap_or_default().to_owned()];
                        row.extend(regret_cells(summary));
                        row.push(ratio.unwrap_or_default());
                        table.row(row);
                    }
                }
                let mean =
                    |mean| format!("\nThe geometric mean of auto ÷ thompson is {mean:.3}.\n");
                format!("{table}{}", auto_over_thompson.map(mean).unwrap_or_default())
            }
        }
    }
}

impl Comparison {
    pub fn title(&self) -> String {
        let runs = if self.runs == 1 { "run" } else { "runs" };
        format!("{} {runs} of {} decisions", count(self.runs as f64), count(self.decisions as f64))
    }

    fn of(&self, policy: Policy) -> Option<&Summary> {
        self.policies.iter().find(|summary| summary.policy == policy)
    }

    fn over_thompson(&self, summary: &Summary) -> Option<f64> {
        Some(summary.regret_mean / self.of(Policy::Thompson)?.regret_mean)
            .filter(|it| it.is_finite())
    }

    fn text(&self, screen: Screen) -> String {
        let mut regrets = Table::new(&["<POLICY", "REGRET", "± SE", "P95", "REWARD"]);
        for summary in &self.policies {
            regrets.row(regret_cells(summary).chain([figure(summary.reward_mean)]).collect());
        }
        let names: Vec<_> =
            self.policies.iter().map(|it| it.policy.to_string().to_uppercase()).collect();
        let headings: Vec<&str> =
            ["<PULLS"].into_iter().chain(names.iter().map(String::as_str)).collect();
        let mut pulls = Table::new(&headings);
        let arms = self.policies.first().map_or(0, |summary| summary.pulls.len());
        let mut add = |name: String, arms: std::ops::Range<usize>| {
            let sum = |summary: &Summary| count(summary.pulls[arms.clone()].iter().sum());
            pulls.row([name].into_iter().chain(self.policies.iter().map(sum)).collect());
        };
        (0..arms.min(ARMS_SHOWN)).for_each(|arm| add(format!("arm {}", arm + 1), arm..arm + 1));
        if arms > ARMS_SHOWN {
            add(format!("{} more", count((arms - ARMS_SHOWN) as f64)), ARMS_SHOWN..arms);
        }
        let head = format!("{}. Regret is what the best arm would have earned more.", self.title());
        format!("{}\n{regrets}\n{pulls}", screen.wrap(&head))
    }
}

fn regret_cells(summary: &Summary) -> impl Iterator<Item = String> {
    let figures = [summary.regret_mean, summary.regret_se, summary.regret_p95].map(figure);
    [summary.policy.to_string()].into_iter().chain(figures)
}

/// Three digits at least, at any scale.
fn figure(number: f64) -> String {
    match number.abs() {
        0.0 | 99.95.. => count(number),
        9.995.. => format!("{number:.1}"),
        0.01.. => format!("{number:.2}"),
        _ => format!("{number:.1e}"),
    }
}
