//! `choose` and `report`: an application's calls, by hand.

use banditd::bandit::Method;
use banditd::proto::{self, Decision, ReportOutcome, TopKMethod};

use crate::output::table::Table;
use crate::output::{Screen, View, plain};
use crate::remote::Remote;

/// Ask for a decision, as an application would. It counts as live traffic
#[derive(clap::Args)]
#[command(after_help = "Example:\n  banditctl choose checkout-button --unit user-42")]
pub struct Choose {
    name: String,
    /// Ask for a ranking of K arms
    #[arg(long, value_name = "K")]
    top_k: Option<u32>,
    /// How a ranking is filled [default: mp-ts]
    #[arg(long, requires = "top_k")]
    method: Option<Method>,
    /// A user, say, who gets the same decision each time
    #[arg(long, value_name = "ID", conflicts_with = "top_k")]
    unit: Option<String>,
    /// The id that the unit had before, such as a cookie
    #[arg(long, value_name = "ID", requires = "unit")]
    previous_unit: Option<String>,
    /// Choose among these arms only
    #[arg(long, value_name = "A,B,C", value_delimiter = ',')]
    eligible: Vec<String>,
    /// The visitor's attributes, such as device=mobile,cart=59.90
    #[arg(long, value_name = "NAME=VALUE", value_delimiter = ',', value_parser = attribute)]
    context: Vec<(String, String)>,
}

fn attribute(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as device=mobile")?;
    Ok((name.trim().into(), value.trim().into()))
}

/// Report a decision's reward, as an application would
#[derive(clap::Args)]
#[command(
    override_usage = "banditctl report <DECISION_ID> <REWARD>\n       banditctl report <NAME> <REWARD> --unit <ID>"
)]
#[command(
    after_help = "Example:\n  banditctl report banner 59.90 --unit user-42 --event-id order-1001"
)]
pub struct Report {
    /// The decision's id or, with --unit, the experiment's name
    #[arg(value_name = "DECISION_ID")]
    subject: String,
    #[arg(allow_negative_numbers = true)]
    reward: f64,
    /// Credit the decision that this unit was given
    #[arg(long, value_name = "ID")]
    unit: Option<String>,
    /// For revenue: an order number, say. Distinct ones add up, and a refund needs one
    #[arg(long, value_name = "ID")]
    event_id: Option<String>,
    /// Report one of the experiment's metrics instead of its reward
    #[arg(long, value_name = "NAME")]
    metric: Option<String>,
}

#[derive(serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Chosen {
    Decision(Decision),
    Decisions(Vec<Decision>),
}

#[derive(serde::Serialize)]
pub struct Reported {
    outcome: &'static str,
    message: &'static str,
}

impl Choose {
    pub async fn run(self, remote: &Remote) -> anyhow::Result<Chosen> {
        let mut client = remote.bandit().await?;
        let eligible_arms = self.eligible.iter().map(|arm| arm.trim().into()).collect();
        let (experiment, context) = (self.name, self.context.into_iter().collect());
        let Some(k) = self.top_k else {
            let unit_id = self.unit.unwrap_or_default();
            let previous_unit_id = self.previous_unit.unwrap_or_default();
            let request = proto::ChooseRequest {
                experiment,
                eligible_arms,
                unit_id,
                context,
                previous_unit_id,
            };
            let answer = client.choose(request).await?;
            return Ok(Chosen::Decision(answer.into_inner().decision.unwrap_or_default()));
        };
        let method = match self.method.unwrap_or_default() {
            Method::MpTs => TopKMethod::MpTs,
            Method::ImpTs => TopKMethod::ImpTs,
        };
        let request = proto::ChooseTopKRequest {
            experiment,
            k,
            method: method.into(),
            eligible_arms,
            context,
        };
        Ok(Chosen::Decisions(client.choose_top_k(request).await?.into_inner().decisions))
    }
}

impl Report {
    pub async fn run(self, remote: &Remote) -> anyhow::Result<Reported> {
        let (reward, event_id) = (Some(self.reward), self.event_id.unwrap_or_default());
        let metric = self.metric.unwrap_or_default();
        let request = proto::ReportRequest { reward, event_id, metric, ..Default::default() };
        let request = match self.unit {
            Some(unit_id) => proto::ReportRequest { experiment: self.subject, unit_id, ..request },
            None => proto::ReportRequest { decision_id: self.subject, ..request },
        };
        let (outcome, message) =
            match remote.bandit().await?.report(request).await?.get_ref().outcome() {
                ReportOutcome::Counted => ("counted", "the reward is stored"),
                ReportOutcome::Duplicate => ("duplicate", "this reward was reported before"),
                ReportOutcome::Expired => {
                    ("expired", "the window has closed, or the experiment was reset")
                }
                ReportOutcome::Queued => {
                    ("queued", "it is on this pod's disk until Valkey is back")
                }
                ReportOutcome::UnknownUnit => ("unknown-unit", "this unit has no decision here"),
                ReportOutcome::Unspecified => anyhow::bail!("banditd gave an unknown outcome"),
            };
        Ok(Reported { outcome, message })
    }
}

impl View for Chosen {
    fn text(&self, _: Screen) -> String {
        let decisions = match self {
            Chosen::Decision(decision) => std::slice::from_ref(decision),
            Chosen::Decisions(decisions) => decisions,
        };
        let any_payload = decisions.iter().any(|decision| !decision.payload.is_empty());
        let mut table =
            Table::new(&["<ARM", "<DECISION ID", if any_payload { "<PAYLOAD" } else { "" }]);
        for Decision { id, arm, payload } in decisions {
            table.row(vec![arm.clone(), id.clone(), plain(payload)]);
        }
        table.to_string()
    }
}

impl View for Reported {
    fn text(&self, screen: Screen) -> String {
        screen.wrap(&format!("{}: {}", self.outcome, self.message))
    }
}
