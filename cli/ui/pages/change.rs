//! A change takes up to three steps: a form, a page that says what it will do, and the change.
//! Each step carries all that was typed, so going back or being refused loses nothing.

use anyhow::{Context, Result, ensure};
use banditd::proto::{
    EditRequest, InspectRequest, InspectResponse, PreviewRequest, PreviewResponse,
};
use maud::{Markup, html};

use super::icons::Icon;
use super::{Page, form, parts, problem, settings, status};
use crate::commands::{change, lifecycle};
use crate::ui::action::Action;
use crate::ui::link::Link;
use crate::ui::visit::{Reply, Visit};

pub async fn show(visit: Visit) -> Result<Reply> {
    let action = Action::named(visit.params.get("action")).context("there is no such action")?;
    let step = if visit.is_post { visit.params.get("step") } else { "back" };
    // A stop must not wait for an analysis, so the change is tried first.
    let refusal = match step {
        "apply" => match apply(&visit, action).await {
            Ok(done) => return Ok(done),
            Err(error) => Some(error),
        },
        _ => None,
    };
    let request = InspectRequest { payloads: action == Action::Payload, ..Default::default() };
    let (answer, cut_off) = tokio::try_join!(visit.inspect(request), status::cut_off(&visit))?;
    let change = Change { answer: &answer, visit: &visit, action, cut_off };
    let preview = match refusal {
        Some(error) => Err(error),
        None if step == "back" && action.has_form() => return change.form(None)?.into(),
        None => change.preview().await,
    };
    match preview {
        Ok(preview) => change.question(&preview, None),
        Err(error) if action.has_form() => {
            change.form(Some(&error))?.with_status(problem::status(&error))
        }
        Err(error) => {
            change.question(&Default::default(), Some(&error)).with_status(problem::status(&error))
        }
    }
    .into()
}

async fn apply(visit: &Visit, action: Action) -> Result<Reply> {
    let name = visit.name();
    let is_confirmed =
        !action.destroys_evidence() || visit.params.get("typed").trim() == name.trim();
    ensure!(is_confirmed, "type the experiment's name to go on");
    let Some(edit) = action.edit(&visit.params)? else {
        let deleted = lifecycle::delete(visit.admin(), name.into()).await?;
        return Ok(Reply::Done(Link::to("/"), deleted.message));
    };
    let changed = change::make(visit.admin(), name.into(), edit).await?;
    let message = [Some(changed.message.as_str()), changed.warning()].into_iter().flatten();
    Ok(Reply::Done(home(name, action), message.collect::<Vec<_>>().join(" ")))
}

/// The page that shows what the action changes.
fn home(name: &str, action: Action) -> Link {
    let tab = match action {
        Action::Add | Action::Payload | Action::Remove => "/arms",
        Action::Update => "/settings",
        _ => "",
    };
    Link::experiment(name, tab)
}

/// Each as `NAME=KIND`: one whose kind changes starts anew too.
fn removed_metrics(preview: &PreviewResponse) -> impl Iterator<Item = &str> {
    preview.differences.iter().filter(|it| it.subject == "metric").flat_map(|it| {
        it.before.split_terminator(',').filter(|old| it.after.split(',').all(|new| new != *old))
    })
}

struct Change<'a> {
    visit: &'a Visit,
    answer: &'a InspectResponse,
    action: Action,
    cut_off: Markup,
}

impl Change<'_> {
    async fn preview(&self) -> Result<PreviewResponse> {
        let Some(edit) = self.action.edit(&self.visit.params)? else {
            return Ok(Default::default());
        };
        let edit = Some(EditRequest { name: self.answer.name.clone(), edit: Some(edit) });
        let preview = self.visit.admin().preview(PreviewRequest { edit }).await?.into_inner();
        ensure!(
            !self.action.has_form() || !preview.differences.is_empty(),
            "that would change nothing"
        );
        Ok(preview)
    }

    fn form(&self, error: Option<&anyhow::Error>) -> Result<Page> {
        let (params, arm) = (&self.visit.params, self.visit.params.get("arm"));
        if self.action == Action::Update {
            return settings::page(self.visit, self.answer, error);
        }
        let stored = self.answer.settings.as_ref().and_then(|settings| settings.payloads.get(arm));
        let payload = params.sent("payload").or(stored.map(String::as_str)).unwrap_or_default();
        let is_add = self.action == Action::Add;
        let content = html! {
            (form::refusal(error))
            @if is_add {
                div.field {
                    label for="arms" { "Names, one on each line" }
                    textarea #arms name="arms" rows="3" required autofocus autocapitalize="off" { (params.get("arms")) }
                }
            }
            div.field {
                label for="payload" { "Payload" @if is_add { " (optional)" } }
                // A browser drops the first line break in a text area.
                textarea.code #payload name="payload" rows="4" spellcheck="false" { "\n" (payload) }
                p.help { "Your application gets this text with the arm." }
            }
            div.buttons { (self.cancel()) button.button.primary { "Review" } }
        };
        let title = if is_add { "Add arms".into() } else { format!("The payload of {arm}") };
        Ok(self.sheet(title, content))
    }

    fn question(&self, preview: &PreviewResponse, error: Option<&anyhow::Error>) -> Page {
        let (action, name, arm) = (self.action, &self.answer.name, self.visit.params.get("arm"));
        let (question, yes) = action.question(name, &self.visit.params);
        let content = html! {
            (form::refusal(error))
            (self.visit.params.hidden())
            @if action.has_form() { (parts::differences(&preview.differences)) }
            ul.effects {
                @for effect in action.effects(self.answer, arm) { li { (effect) } }
                @for metric in removed_metrics(preview) { li { strong { "The figures of " (metric) " are dropped." } } }
                @if let Some(units) = &preview.reassignment { li { strong { (units.message) } } }
            }
            @if let Some(caution) = action.caution(self.answer, arm) { (parts::callout("warn", Icon::Warning, caution)) }
            (self.cut_off)
            @if action.destroys_evidence() {
                div.field {
                    label for="typed" { "Type " code { (name) } " to go on" }
                    input #typed name="typed" value=(self.visit.params.get("typed")) required autofocus
                        autocomplete="off" autocapitalize="off" spellcheck="false";
                }
            }
            div.buttons {
                @if action.has_form() { button.button name="step" value="back" { "Back" } } @else { (self.cancel()) }
                button.button.primary.danger[action.is_dangerous()] name="step" value="apply" { (yes) }
            }
        };
        self.sheet(question, content)
    }

    fn cancel(&self) -> Markup {
        html! { a.button href=(home(&self.answer.name, self.action)) data-close { "Cancel" } }
    }

    fn sheet(&self, title: String, content: Markup) -> Page {
        let link =
            Link::change(&self.answer.name, self.action).with("arm", self.visit.params.get("arm"));
        let body = html! { form.card.sheet method="post" action=(link) { h1 #question { (title) } (content) } };
        Page::new(title, body)
    }
}
