//! An experiment's settings.

use anyhow::Result;
use banditd::proto::{InspectRequest, InspectResponse};
use maud::html;

use super::experiment::Experiment;
use super::{Page, form};
use crate::ui::action::Action;
use crate::ui::fields;
use crate::ui::link::Link;
use crate::ui::visit::{Reply, Visit};

pub async fn show(visit: Visit) -> Result<Reply> {
    page(&visit, &visit.inspect(InspectRequest::default()).await?, None)?.into()
}

pub fn page(
    visit: &Visit,
    answer: &InspectResponse,
    error: Option<&anyhow::Error>,
) -> Result<Page> {
    let experiment = Experiment { visit, answer };
    let may_change = experiment.offers(Action::Update);
    let content = html! {
        (experiment.why_not(Action::Update))
        (form::refusal(error))
        form.card method="post" action=(Link::change(&answer.name, Action::Update)) {
            fieldset disabled[!may_change] {
                legend.unseen { "Settings" }
                (form::settings(&fields::values(answer.settings.as_ref())?, &visit.params, error))
            }
            @if may_change {
                div.submit {
                    p.help { "Nothing changes until you have reviewed it." }
                    button.button.primary { "Review the changes" }
                }
            }
        }
    };
    Ok(experiment.page("/settings", content))
}
