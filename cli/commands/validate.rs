use std::path::PathBuf;

use banditd::experiments_file;

use crate::files;
use crate::output::table::Table;
use crate::output::{Screen, View, count};

/// Check an experiments file; needs no server
#[derive(clap::Args)]
#[command(after_help = "Example:\n  banditctl validate experiments.toml")]
pub struct Validate {
    #[arg(value_name = "FILE.toml")]
    file: PathBuf,
}

#[derive(serde::Serialize)]
pub struct Valid {
    experiments: Vec<Defined>,
}

#[derive(serde::Serialize)]
struct Defined {
    name: String,
    policy: String,
    reward: String,
    arms: Vec<String>,
}

impl Validate {
    pub fn run(self) -> anyhow::Result<Valid> {
        let definitions = files::read(&self.file, experiments_file::parse)?;
        let experiments = definitions.into_iter().map(|(name, definition)| Defined {
            name,
            policy: definition.settings().policy.to_string(),
            reward: definition.settings().reward.to_string(),
            arms: definition.arms().iter().map(|arm| arm.name.clone()).collect(),
        });
        Ok(Valid { experiments: experiments.collect() })
    }
}

impl View for Valid {
    fn text(&self, screen: Screen) -> String {
        if self.experiments.is_empty() {
            return screen.wrap("The file is valid, but defines no experiment.");
        }
        let mut table = Table::new(&["<NAME", "<POLICY", "<REWARD", "ARMS"]);
        for Defined { name, policy, reward, arms } in &self.experiments {
            table.row(vec![name.clone(), policy.clone(), reward.clone(), count(arms.len() as f64)]);
        }
        format!("The file is valid.\n\n{table}")
    }
}
