//! Right answers on ordinary traffic: outliers, silence, outages, sales and catalogues.
//!
//! The server's draws have no seed, so each bound is far from what usually happens, and no arm has
//! a lucky or an unlucky start. What those cost is measured by the simulator.

mod context;
mod screen;
mod traffic;

use std::collections::BTreeMap;
use std::time::Duration;

use banditd::bandit::Generator;
use banditd::proto::{ArmResult, InspectResponse, ReportBatchRequest};
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

use crate::harness::*;

/// An application that chooses and reports in batches.
struct Player<'a> {
    sidecar: &'a Sidecar,
    experiment: String,
    luck: Luck,
    batch: usize,
    /// Evidence tells times apart only to 32 ms, so a test of what happens over time must take some.
    pause: Duration,
}

/// How many decisions each arm had.
#[derive(Debug, Default)]
struct Served(BTreeMap<String, usize>);

impl Served {
    fn share(&self, arm: &str) -> f64 {
        self.0.get(arm).copied().unwrap_or(0) as f64 / self.0.values().sum::<usize>() as f64
    }
}

impl<'a> Player<'a> {
    /// `definition` is what follows `banditctl create`.
    async fn create(sidecar: &'a Sidecar, definition: &str) -> Player<'a> {
        sidecar.ctl(&format!("create {definition}")).await.ok();
        let experiment = definition.split(' ').next().unwrap().to_owned();
        let luck = Luck {
            rng: Generator::seed_from_u64(banditd::bandit::ArmId::of(&experiment).0),
            owed: BTreeMap::new(),
        };
        Player { sidecar, experiment, luck, batch: 100, pause: Duration::ZERO }
    }

    /// Reports what `reward` gives for each decision's arm.
    async fn play(
        &mut self,
        decisions: usize,
        mut reward: impl FnMut(&str, &mut Luck) -> Option<f64>,
    ) -> Served {
        let mut served = Served::default();
        for _ in 0..decisions / self.batch {
            let mut requests = Vec::new();
            for decision in self.sidecar.choose_many(&self.experiment, self.batch).await {
                let value = reward(&decision.arm, &mut self.luck);
                requests.extend(value.map(|value| report_request(&decision.id, value)));
                *served.0.entry(decision.arm).or_default() += 1;
            }
            self.sidecar.client().report_batch(ReportBatchRequest { requests }).await.unwrap();
            if !self.pause.is_zero() {
                tokio::time::sleep(self.pause).await;
            }
        }
        served
    }

    /// Reports one value for one more decision of an arm.
    async fn report_once(&self, arm: &str, value: f64) {
        let decision = self.sidecar.train(&self.experiment, arm, 1, 0).await.remove(0);
        self.sidecar.report(&decision.id, value).await;
    }

    async fn warm_start(&self, rows: &str) {
        std::fs::write(self.sidecar.path("past.csv"), format!("arm,trials,successes\n{rows}"))
            .unwrap();
        self.sidecar.ctl(&format!("warm-start {} past.csv", self.experiment)).await.ok();
    }

    async fn inspect(&self) -> Shown {
        Shown(self.sidecar.inspect(&self.experiment).await)
    }

    async fn screen(&self) -> String {
        self.sidecar.ctl(&format!("inspect {}", self.experiment)).await.ok()
    }
}

#[derive(Debug)]
struct Shown(InspectResponse);

impl Shown {
    fn arm(&self, name: &str) -> &ArmResult {
        self.0.arms.iter().find(|arm| arm.name == name).unwrap()
    }

    fn warnings(&self) -> Vec<&str> {
        self.0.warnings.iter().map(|warning| warning.kind.as_str()).collect()
    }

    fn status(&self) -> &str {
        &self.0.verdict.as_ref().unwrap().status
    }
}

struct Luck {
    rng: Generator,
    /// The part of a success that each arm has earned since its last.
    owed: BTreeMap<String, f64>,
}

impl Luck {
    /// Whether an arm succeeds. Its successes are evenly spread, at this rate.
    fn hits(&mut self, arm: &str, rate: f64) -> bool {
        let owed = self.owed.entry(arm.into()).or_insert(0.5);
        *owed += rate;
        let hits = *owed >= 1.0;
        *owed -= f64::from(hits);
        hits
    }

    fn converts(&mut self, arm: &str, rate: f64) -> Option<f64> {
        self.hits(arm, rate).then_some(1.0)
    }

    fn passes(&mut self, arm: &str, rate: f64) -> Option<f64> {
        Some(f64::from(self.hits(arm, rate)))
    }

    fn lognormal(&mut self, median: f64, sigma: f64) -> f64 {
        median * (sigma * self.rng.sample::<f64, _>(StandardNormal)).exp()
    }
}

/// The entry of `values` for an arm named `a`, `b`, `c` and so on.
fn of<T: Copy>(arm: &str, values: &[T]) -> T {
    values[usize::from(arm.as_bytes()[0] - b'a')]
}
