//! Made-up visitors. They call the sidecar as an application does.

use banditd::proto::bandit_service_client::BanditServiceClient;
use banditd::proto::{
    ChooseBatchRequest, ChooseRequest, Decision, ReportBatchRequest, ReportRequest, choose_result,
};
use rand::RngExt;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use tonic::transport::Channel;

const COUNTRIES: [&str; 4] = ["US", "DE", "BR", "JP"];

/// Those who meet one experiment.
pub struct Audience {
    pub experiment: &'static str,
    /// How long before the dashboard opens the experiment starts.
    pub days_old: u32,
    per_hour: f64,
    /// Whether the application tells the device and the country.
    has_context: bool,
}

pub const AUDIENCES: [Audience; 6] = [
    Audience { experiment: "checkout-button", days_old: 9, per_hour: 200.0, has_context: false },
    Audience { experiment: "homepage-hero", days_old: 8, per_hour: 150.0, has_context: true },
    Audience { experiment: "newsletter-subject", days_old: 5, per_hour: 200.0, has_context: false },
    Audience { experiment: "plan-price", days_old: 9, per_hour: 200.0, has_context: false },
    Audience { experiment: "onboarding-tour", days_old: 9, per_hour: 25.0, has_context: false },
    Audience { experiment: "shipping-banner", days_old: 0, per_hour: 900.0, has_context: false },
];

/// The chance that a visitor who is shown this arm converts. banditd is never told.
fn true_rate(arm: &str, is_mobile: bool) -> f64 {
    match (arm, is_mobile) {
        ("green", _) => 0.058,
        ("orange", _) => 0.05,
        ("pink", _) => 0.052,
        ("photo", _) => 0.06,
        ("video", false) | ("illustration", true) => 0.09,
        ("plain", _) => 0.11,
        ("question", _) => 0.12,
        ("first-name", _) => 0.145,
        ("last-chance", _) => 0.19,
        ("$19", _) => 0.06,
        ("$24", _) => 0.068,
        ("none", _) => 0.3,
        ("three-steps", _) => 0.38,
        ("free-over-50", _) => 0.09,
        ("free-returns", _) => 0.05,
        _ => 0.04,
    }
}

/// The chance that a reader of this subject line unsubscribes.
fn unsubscribe_rate(arm: &str) -> f64 {
    match arm {
        "last-chance" => 0.06,
        "plain" | "question" | "first-name" => 0.012,
        _ => 0.0,
    }
}

impl Audience {
    pub async fn visit(
        &self,
        hours: f64,
        client: &mut BanditServiceClient<Channel>,
        rng: &mut SmallRng,
    ) -> anyhow::Result<()> {
        let number = (self.per_hour * hours + rng.random::<f64>()) as usize;
        let on_mobile: Vec<bool> = (0..number).map(|_| rng.random_bool(0.55)).collect();
        let requests = on_mobile.iter().map(|is_mobile| self.request(*is_mobile, rng)).collect();
        let results =
            client.choose_batch(ChooseBatchRequest { requests }).await?.into_inner().results;
        let mut requests = Vec::new();
        for (item, is_mobile) in results.into_iter().zip(on_mobile) {
            // There is no decision if someone has deleted the experiment, or disabled every arm.
            if let Some(choose_result::Result::Decision(decision)) = item.result {
                requests.extend(reports(&decision, is_mobile, rng));
            }
        }
        client.report_batch(ReportBatchRequest { requests }).await?;
        Ok(())
    }

    fn request(&self, is_mobile: bool, rng: &mut SmallRng) -> ChooseRequest {
        let device = if is_mobile { "mobile" } else { "desktop" };
        let context = [("device", device), ("country", COUNTRIES.choose(rng).unwrap_or(&""))];
        let context = context.into_iter().filter(|_| self.has_context);
        ChooseRequest {
            experiment: self.experiment.into(),
            context: context.map(|(name, value)| (name.into(), value.into())).collect(),
            ..Default::default()
        }
    }
}

fn reports(decision: &Decision, is_mobile: bool, rng: &mut SmallRng) -> Vec<ReportRequest> {
    let report = |reward| ReportRequest {
        decision_id: decision.id.clone(),
        reward: Some(reward),
        ..Default::default()
    };
    let price = decision.arm.strip_prefix('$').and_then(|price| price.parse().ok());
    let converts = rng.random_bool(true_rate(&decision.arm, is_mobile));
    let reward = converts.then(|| report(price.unwrap_or(1.0)));
    let unsubscribes = rng.random_bool(unsubscribe_rate(&decision.arm));
    let unsubscribe =
        unsubscribes.then(|| ReportRequest { metric: "unsubscribe".into(), ..report(1.0) });
    reward.into_iter().chain(unsubscribe).collect()
}
