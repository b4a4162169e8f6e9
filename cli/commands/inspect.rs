use std::{fs, path::PathBuf};

use anyhow::Context;
use banditd::proto::InspectRequest;

use crate::output::inspect::{Inspection, plot};
use crate::remote::Remote;

/// Show what is winning, whether to stop, and whether anything is broken
#[derive(clap::Args)]
#[command(after_help = "Example:\n  banditctl inspect checkout-button --plot button.svg")]
pub struct Inspect {
    name: String,
    /// Show the arms for each value of this attribute of the experiment's context
    #[arg(long, value_name = "ATTRIBUTE")]
    by: Option<String>,
    /// Redraw every second, until Ctrl-C
    #[arg(long)]
    pub watch: bool,
    /// Draw the posteriors, and each arm's share and rate over time
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
    /// Show every arm, not just the best 10
    #[arg(long)]
    all: bool,
    /// Show the arms' payloads too
    #[arg(long)]
    payloads: bool,
}

impl Inspect {
    pub async fn run(&self, remote: &Remote) -> anyhow::Result<Inspection> {
        let (name, payloads) = (self.name.clone(), self.payloads);
        let by = self.by.clone().unwrap_or_default();
        let request = InspectRequest { name, payloads, by, plot: self.plot.is_some() };
        let answer = remote.admin().await?.inspect(request).await?.into_inner();
        if let Some(path) = &self.plot {
            let written = fs::write(path, plot::svg(&answer)?);
            written.with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(Inspection { answer, all_arms: self.all, by: self.by.clone() })
    }
}
