//! A new experiment.

use anyhow::{Result, ensure};
use banditd::proto::CreateRequest;
use maud::html;

use super::{Page, form, problem};
use crate::commands::lifecycle;
use crate::ui::fields;
use crate::ui::link::Link;
use crate::ui::visit::{Reply, Visit};

pub async fn show(visit: Visit) -> Result<Reply> {
    if !visit.is_post {
        return page(&visit, None).into();
    }
    create(&visit)
        .await
        .or_else(|error| page(&visit, Some(&error)).with_status(problem::status(&error)).into())
}

async fn create(visit: &Visit) -> Result<Reply> {
    let (name, arms) = (visit.name().trim().into(), visit.params.lines("arms"));
    // A name may have a comma, but one arm is no experiment.
    let is_one_line_list = matches!(&arms[..], [line] if line.contains(','));
    ensure!(!is_one_line_list, "put each arm on a line of its own");
    let request = CreateRequest { name, arms, settings: Some(fields::changed(&visit.params)?) };
    let created = lifecycle::create(visit.admin(), request).await?;
    Ok(Reply::Done(Link::experiment(&created.name, ""), created.message))
}

fn page(visit: &Visit, error: Option<&anyhow::Error>) -> Page {
    let name = html! {
        input #name name="name" value=(visit.name()) required placeholder="checkout-button"
            aria-describedby="name-help" autocomplete="off" autocapitalize="off" spellcheck="false";
    };
    let arms = html! {
        textarea #arms name="arms" rows="4" required placeholder="blue\ngreen\nred"
            aria-describedby="arms-help" autocapitalize="off" spellcheck="false" { (visit.params.get("arms")) }
    };
    let body = html! {
        a.back href="/" { "Experiments" }
        div.heading { h1 { "New experiment" } }
        (form::refusal(error))
        form.card method="post" action="/new" {
            (form::row("name", "Name", "Your application asks for decisions by this name.", name))
            (form::row("arms", "Arms", "The things to choose from, one on each line. Put what you show today first: the others are compared with it.", arms))
            (form::settings(&fields::defaults(), &visit.params, error))
            div.submit {
                p.help { "Visitors see no change until your application asks for this experiment." }
                a.button href="/" { "Cancel" }
                button.button.primary { "Create it" }
            }
        }
    };
    Page::new("New experiment", body)
}
