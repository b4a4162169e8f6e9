//! `create`, `update`, `reset` and `delete`.

use anyhow::ensure;
use banditd::bandit::Options;
use banditd::proto::{self, edit_request::Edit};
use banditd::words::plural;

use super::change::{Changed, edit};
use crate::confirm::Consent;
use crate::failure::Usage;
use crate::output::inspect::settings_in_words;
use crate::remote::{AdminClient, Remote};

/// Start an experiment
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  banditctl create checkout-button --arms blue,green,red --window 30m"
)]
pub struct Create {
    name: String,
    /// The arms. Lift is measured against the first
    #[arg(long, required = true, value_name = "A,B,C", value_delimiter = ',')]
    arms: Vec<String>,
    #[command(flatten)]
    settings: Settings,
}

/// Change an experiment's settings, and keep its evidence
#[derive(clap::Args)]
#[command(after_help = "Example:\n  banditctl update checkout-button --window 1h --floor 0.05")]
pub struct Update {
    name: String,
    #[command(flatten)]
    settings: Settings,
}

/// Forget an experiment's evidence and warm start, and start it afresh
#[derive(clap::Args)]
#[command(after_help = "Example:\n  banditctl reset checkout-button --yes")]
pub struct Reset {
    name: String,
}

/// Remove an experiment and its evidence
#[derive(clap::Args)]
#[command(after_help = "Example:\n  banditctl delete checkout-button --yes")]
pub struct Delete {
    name: String,
}

#[derive(clap::Args)]
struct Settings {
    /// Text to return with an arm, such as a URL or JSON; may be repeated
    #[arg(long, value_name = "ARM=TEXT", value_parser = payload)]
    payload: Vec<(String, String)>,
    #[command(flatten)]
    options: Options,
}

fn payload(text: &str) -> Result<(String, String), &'static str> {
    let (arm, payload) = text.split_once('=').ok_or("expected ARM=TEXT")?;
    Ok((arm.into(), payload.into()))
}

impl From<Settings> for proto::Settings {
    fn from(Settings { payload, options }: Settings) -> proto::Settings {
        Options { payloads: payload.into_iter().collect(), ..options }.into()
    }
}

impl Create {
    pub async fn run(self, remote: &Remote) -> anyhow::Result<Changed> {
        let Create { name, arms, settings } = self;
        let arms = arms.iter().map(|arm| arm.trim().into()).collect();
        let request = proto::CreateRequest { name, arms, settings: Some(settings.into()) };
        create(remote.admin().await?, request).await
    }
}

pub async fn create(
    mut client: AdminClient,
    request: proto::CreateRequest,
) -> anyhow::Result<Changed> {
    let (name, arms) = (request.name.clone(), plural(request.arms.len() as u64, "arm"));
    let settings = client.create(request).await?.into_inner().settings;
    let settings = settings_in_words(&settings.unwrap_or_default());
    Ok(Changed {
        message: format!("Created {name}: {arms}, {settings}."),
        name,
        this_pod_only: false,
    })
}

impl Update {
    pub async fn run(self, remote: &Remote) -> anyhow::Result<Changed> {
        let settings = proto::Settings::from(self.settings);
        let nothing = Usage("name a setting to change; see banditctl update --help".into());
        ensure!(settings != proto::Settings::default(), nothing);
        edit(remote, self.name, Edit::Update(settings)).await
    }
}

impl Reset {
    pub async fn run(self, remote: &Remote, consent: Consent) -> anyhow::Result<Changed> {
        consent.ask(&format!("forget all evidence of {:?}", self.name))?;
        edit(remote, self.name, Edit::Reset(proto::Reset {})).await
    }
}

impl Delete {
    pub async fn run(self, remote: &Remote, consent: Consent) -> anyhow::Result<Changed> {
        let name = self.name;
        consent.ask(&format!("delete {name:?} and its evidence"))?;
        delete(remote.admin().await?, name).await
    }
}

pub async fn delete(mut client: AdminClient, name: String) -> anyhow::Result<Changed> {
    client.delete(proto::DeleteRequest { name: name.clone() }).await?;
    Ok(Changed { message: format!("Deleted {name}."), name, this_pod_only: false })
}
