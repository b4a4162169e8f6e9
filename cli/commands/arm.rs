//! `arm`, `pin` and `unpin`: which arms are served.

use banditd::proto::{self, ArmNames, NewArms, edit_request::Edit};
use banditd::words::some_of;

use super::change::{Changed, edit};
use crate::confirm::Consent;
use crate::remote::Remote;

/// Add, remove, disable or enable arms; the others keep their evidence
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
        let (Arm::Add { which, .. }
        | Arm::Remove(which)
        | Arm::Disable(which)
        | Arm::Enable(which)) = &self;
        let (name, arms, listed) = (which.name.clone(), which.arms.clone(), some_of(&which.arms));
        let (change, message) = match self {
            Arm::Add { payload, .. } => {
                (Edit::AddArms(NewArms { arms, payload }), format!("Added {listed} to {name}."))
            }
            Arm::Remove(_) => {
                consent
                    .ask(&format!("drop the evidence of {listed:?}, which `arm disable` keeps"))?;
                (Edit::RemoveArms(ArmNames { arms }), format!("Removed {listed} from {name}."))
            }
            Arm::Disable(_) => {
                (Edit::DisableArms(ArmNames { arms }), format!("Disabled {listed} in {name}."))
            }
            Arm::Enable(_) => {
                (Edit::EnableArms(ArmNames { arms }), format!("Enabled {listed} in {name}."))
            }
        };
        edit(remote, name, change, message).await
    }
}

impl Pin {
    pub async fn run(self, remote: &Remote) -> anyhow::Result<Changed> {
        let message = format!("Pinned {}: it serves {} to everyone.", self.name, self.arm);
        edit(remote, self.name, Edit::Pin(self.arm), message).await
    }
}

impl Unpin {
    pub async fn run(self, remote: &Remote) -> anyhow::Result<Changed> {
        let message = format!("Unpinned {}: its policy chooses.", self.name);
        edit(remote, self.name, Edit::Unpin(proto::Unpin {}), message).await
    }
}
