//! What the commands that change an experiment share.

use banditd::proto::{EditRequest, edit_request::Edit};
use banditd::words::{plural, some_of};

use crate::output::{Screen, View};
use crate::remote::{AdminClient, Remote};

#[derive(serde::Serialize)]
pub struct Changed {
    pub name: String,
    pub message: String,
    pub this_pod_only: bool,
}

pub async fn edit(remote: &Remote, name: String, edit: Edit) -> anyhow::Result<Changed> {
    make(remote.admin().await?, name, edit).await
}

pub async fn make(mut client: AdminClient, name: String, edit: Edit) -> anyhow::Result<Changed> {
    let message = in_words(&name, &edit);
    let answer =
        client.edit(EditRequest { name: name.clone(), edit: Some(edit) }).await?.into_inner();
    let message = if answer.unchanged { message + " Nothing changed." } else { message };
    let message = match answer.reassignment {
        Some(units) => format!("{message} {}", units.message),
        None => message,
    };
    Ok(Changed { name, message, this_pod_only: answer.this_pod_only })
}

/// What an edit has done.
fn in_words(name: &str, edit: &Edit) -> String {
    match edit {
        Edit::Update(_) => format!("Updated {name}."),
        Edit::AddArms(new) => format!("Added {} to {name}.", some_of(&new.arms)),
        Edit::RemoveArms(names) => format!("Removed {} from {name}.", some_of(&names.arms)),
        Edit::DisableArms(names) => format!("Disabled {} in {name}.", some_of(&names.arms)),
        Edit::EnableArms(names) => format!("Enabled {} in {name}.", some_of(&names.arms)),
        Edit::SetArms(list) => {
            let names: Vec<String> = list.arms.iter().map(|arm| arm.name.clone()).collect();
            format!("{name} has {}: {}.", plural(names.len() as u64, "arm"), some_of(&names))
        }
        Edit::Pin(arm) => format!("Pinned {name}: it serves {arm} to everyone."),
        Edit::Unpin(_) => format!("Unpinned {name}: its policy chooses."),
        Edit::Reset(_) => {
            format!("Reset {name}. Rewards for its earlier decisions will not count.")
        }
        Edit::WarmStart(start) => {
            let trials = start.arms.values().map(|past| past.trials).fold(0, u64::saturating_add);
            let (trials, arms) = (plural(trials, "trial"), plural(start.arms.len() as u64, "arm"));
            format!("Set the history of {arms} in {name}: {trials}.")
        }
    }
}

impl Changed {
    pub fn warning(&self) -> Option<&'static str> {
        self.this_pod_only.then_some(
            "Valkey is out of reach, so this holds at this pod only. It spreads when Valkey is \
             back; until then, repeat it at each pod.",
        )
    }
}

impl View for Changed {
    fn text(&self, screen: Screen) -> String {
        screen.wrap(&self.message)
            + &self.warning().map(|it| screen.warning(it)).unwrap_or_default()
    }
}
