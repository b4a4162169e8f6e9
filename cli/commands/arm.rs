//! `arm`, `pin` and `unpin`: which arms are served.

use std::path::PathBuf;

use banditd::proto::{self, ArmList, ArmNames, ListedArm, NewArms, edit_request::Edit};
use banditd::words::some_of;

use super::change::{Changed, edit};
use crate::confirm::Consent;
use crate::files;
use crate::remote::Remote;

/// Add, remove, set, disable or enable arms; the others keep their evidence
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  banditctl arm disable checkout-button red")]
pub enum Arm {
    /// Add arms
    #[command(
        after_help = "Example:\n  banditctl arm add checkout-button teal --payload '#008080'"
    )]
    Add {
        #[command(flatten)]
        which: Arms,
        /// Text to return with each of them
        #[arg(long, value_name = "TEXT")]
        payload: Option<String>,
    },
    /// Remove arms, and free their evidence once their decisions have expired
    #[command(after_help = "Example:\n  banditctl arm remove checkout-button red teal --yes")]
    Remove(Arms),
    /// Make the arms exactly these, by adding and removing. Running it twice changes nothing
    #[command(after_help = "Example:\n  banditctl arm set front-page --file stories.csv")]
    Set {
        /// The experiment
        name: String,
        /// Those that it has already keep their payloads
        #[arg(value_name = "ARM", required_unless_present = "file", conflicts_with = "file")]
        arms: Vec<String>,
        /// A CSV with the columns arm and payload, a JSON list, or one name a line; - is standard input
        #[arg(long)]
        file: Option<PathBuf>,
    },
    /// Stop serving arms, and keep their evidence
    #[command(after_help = "Example:\n  banditctl arm disable checkout-button red")]
    Disable(Arms),
    /// Serve disabled arms again
    #[command(after_help = "Example:\n  banditctl arm enable checkout-button red")]
    Enable(Arms),
}

#[derive(clap::Args)]
pub struct Arms {
    /// The experiment
    name: String,
    #[arg(required = true, value_name = "ARM")]
    arms: Vec<String>,
}

/// Serve one arm to everyone, to ship a winner or to stop in a hurry
#[derive(clap::Args)]
#[command(after_help = "Example:\n  banditctl pin checkout-button green")]
pub struct Pin {
    name: String,
    arm: String,
}

/// Hand the decisions back to the policy
#[derive(clap::Args)]
#[command(after_help = "Example:\n  banditctl unpin checkout-button")]
pub struct Unpin {
    name: String,
}

impl Arm {
    pub async fn run(self, remote: &Remote, consent: Consent) -> anyhow::Result<Changed> {
        let (name, change) = match self {
            Arm::Add { which: Arms { name, arms }, payload } => {
                (name, Edit::AddArms(NewArms { arms, payload }))
            }
            Arm::Remove(Arms { name, arms }) => {
                let listed = some_of(&arms);
                consent
                    .ask(&format!("drop the evidence of {listed:?}, which `arm disable` keeps"))?;
                (name, Edit::RemoveArms(ArmNames { arms }))
            }
            Arm::Set { name, arms, file } => {
                let arms = match file {
                    Some(file) => files::read(&file, files::arms::parse)?,
                    None => {
                        arms.into_iter().map(|name| ListedArm { name, payload: None }).collect()
                    }
                };
                (name, Edit::SetArms(ArmList { arms }))
            }
            Arm::Disable(Arms { name, arms }) => (name, Edit::DisableArms(ArmNames { arms })),
            Arm::Enable(Arms { name, arms }) => (name, Edit::EnableArms(ArmNames { arms })),
        };
        edit(remote, name, change).await
    }
}

impl Pin {
    pub async fn run(self, remote: &Remote) -> anyhow::Result<Changed> {
        edit(remote, self.name, Edit::Pin(self.arm)).await
    }
}

impl Unpin {
    pub async fn run(self, remote: &Remote) -> anyhow::Result<Changed> {
        edit(remote, self.name, Edit::Unpin(proto::Unpin {})).await
    }
}
