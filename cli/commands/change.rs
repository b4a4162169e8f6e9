//! What the commands that change an experiment share.

use banditd::proto::{EditRequest, edit_request::Edit};

use crate::output::{Screen, View};
use crate::remote::Remote;

#[derive(serde::Serialize)]
pub struct Changed {
    pub name: String,
    pub message: String,
    pub this_pod_only: bool,
}

pub async fn edit(
    remote: &Remote,
    name: String,
    edit: Edit,
    message: String,
) -> anyhow::Result<Changed> {
    let request = EditRequest { name: name.clone(), edit: Some(edit) };
    let answer = remote.admin().await?.edit(request).await?.into_inner();
    let message = if answer.unchanged { message + " Nothing changed." } else { message };
    Ok(Changed { name, message, this_pod_only: answer.this_pod_only })
}

impl View for Changed {
    fn text(&self, screen: Screen) -> String {
        let mut text = screen.wrap(&self.message);
        if self.this_pod_only {
            text += &screen.warning(
                "Valkey is out of reach, so this holds at this pod only. It spreads when Valkey \
                 is back; until then, repeat it at each pod.",
            );
        }
        text
    }
}
