//! `lookup`: which arm a unit has.

use banditd::proto::{Decision, LookupRequest};

use super::decide::Chosen;
use crate::output::{Screen, View};
use crate::remote::Remote;

/// Show the arm that a unit was last served. It changes nothing
#[derive(clap::Args)]
#[command(after_help = "Example:\n  banditctl lookup banner user-42")]
pub struct Lookup {
    name: String,
    /// A user, say
    #[arg(value_name = "UNIT", required_unless_present = "unit")]
    id: Option<String>,
    /// The same, as `choose` and `report` take it
    #[arg(long, value_name = "ID", conflicts_with = "id")]
    unit: Option<String>,
}

#[derive(serde::Serialize)]
pub struct Found {
    decision: Option<Decision>,
}

impl Lookup {
    pub async fn run(self, remote: &Remote) -> anyhow::Result<Found> {
        let unit_id = self.id.or(self.unit).unwrap_or_default();
        let request = LookupRequest { experiment: self.name, unit_id };
        Ok(Found { decision: remote.bandit().await?.lookup(request).await?.into_inner().decision })
    }
}

impl View for Found {
    fn text(&self, screen: Screen) -> String {
        match self.decision.clone() {
            Some(decision) => Chosen::Decision(decision).text(screen),
            None => screen.wrap("This unit has no decision here."),
        }
    }
}
