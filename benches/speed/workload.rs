//! The posteriors that both sides start from, and the requests that banditd is sent.

use banditd::bandit::Generator;
use banditd::proto::{ChooseBatchRequest, ChooseRequest};
use rand::RngExt;
use rand::SeedableRng;

/// The experiment that a row measures.
pub const NAME: &str = "checkout-button";

pub struct Arm {
    pub name: String,
    pub trials: u64,
    pub successes: u64,
}

/// Rates of 2 to 10%, on 100 to 10,000 trials.
pub fn arms(count: usize) -> Vec<Arm> {
    let mut rng = Generator::seed_from_u64(1);
    let arm = |index| {
        let trials = 10_f64.powf(rng.random_range(2.0..4.0));
        let successes = trials * rng.random_range(0.02..0.1);
        Arm { name: format!("arm-{index}"), trials: trials as u64, successes: successes as u64 }
    };
    (0..count).map(arm).collect()
}

pub fn choose(experiment: &str) -> ChooseRequest {
    ChooseRequest { experiment: experiment.into(), ..Default::default() }
}

pub fn batch(experiment: &str, len: usize) -> ChooseBatchRequest {
    ChooseBatchRequest { requests: vec![choose(experiment); len] }
}
