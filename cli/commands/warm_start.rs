use std::path::PathBuf;

use banditd::proto::{self, edit_request::Edit};

use super::change::{Changed, edit};
use crate::files;
use crate::remote::Remote;

/// Set what arms earned before the experiment. Running it twice changes nothing
#[derive(clap::Args)]
#[command(after_help = "Example:\n  banditctl warm-start checkout-button last-year.csv")]
pub struct WarmStart {
    name: String,
    /// With the columns arm,trials,successes or, for numbers, arm,trials,mean,variance; - is
    /// standard input
    #[arg(value_name = "FILE.csv")]
    file: PathBuf,
}

impl WarmStart {
    pub async fn run(self, remote: &Remote) -> anyhow::Result<Changed> {
        let arms = files::read(&self.file, files::history::parse)?;
        edit(remote, self.name, Edit::WarmStart(proto::WarmStart { arms })).await
    }
}
