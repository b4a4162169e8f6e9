use std::{fs, path::PathBuf};

use anyhow::Context;
use banditd::proto::{self, edit_request::Edit};
use banditd::words::plural;

use super::change::{Changed, edit};
use crate::history_csv;
use crate::remote::Remote;

/// Set what arms earned before the experiment. Running it twice changes nothing
#[derive(clap::Args)]
#[command(after_help = "Example:\n  banditctl warm-start checkout-button last-year.csv")]
pub struct WarmStart {
    name: String,
    /// With the columns arm,trials,successes or, for numbers, arm,trials,mean,variance
    #[arg(value_name = "FILE.csv")]
    file: PathBuf,
}

impl WarmStart {
    pub async fn run(self, remote: &Remote) -> anyhow::Result<Changed> {
        let file = || self.file.display().to_string();
        let text = fs::read_to_string(&self.file).with_context(file)?;
        let arms = history_csv::parse(&text).with_context(file)?;
        let trials = arms.values().map(|history| history.trials).fold(0, u64::saturating_add);
        let (trials, counted) = (plural(trials, "trial"), plural(arms.len() as u64, "arm"));
        let message = format!("Set the history of {counted} in {}: {trials}.", self.name);
        edit(remote, self.name, Edit::WarmStart(proto::WarmStart { arms }), message).await
    }
}
