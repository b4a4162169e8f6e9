//! The settings as a form, for a new experiment and for one that runs.

use maud::{Markup, html};

use super::{capitalised, problem};
use crate::ui::fields::{self, Field, Input, Mistake, Values};
use crate::ui::params::Params;

/// Shows what was typed, or else `values`. `error` is why the form came back.
pub fn settings(values: &Values, params: &Params, error: Option<&anyhow::Error>) -> Markup {
    let mistake = error.and_then(|error| error.downcast_ref::<Mistake>());
    let (advanced, usual): (Vec<Field>, _) =
        fields::all().into_iter().partition(Field::is_advanced);
    let original = |field: &Field| {
        let stored = values.get(&field.key).map_or("", String::as_str);
        params.sent(&field.key_of_original()).unwrap_or(stored)
    };
    let row = |field: &Field| {
        let cause = mistake.filter(|it| it.key == field.key).map(|it| it.cause.as_str());
        html! {
            input type="hidden" name=(field.key_of_original()) value=(original(field));
            (input(field, field.typed(params).unwrap_or(original(field)), cause))
        }
    };
    let is_edited =
        |field: &Field| field.typed(params).is_some_and(|typed| typed != original(field));
    html! {
        @for field in &usual { (row(field)) }
        details.advanced open[advanced.iter().any(is_edited)] {
            summary { "Advanced" span.help.advanced-help { "The defaults suit most experiments." } }
            @for field in &advanced { (row(field)) }
        }
    }
}

pub fn refusal(error: Option<&anyhow::Error>) -> Markup {
    super::parts::refusal(error.map(problem::cause).as_deref())
}

/// A label and its explanation, beside a control whose id is `key`.
pub fn row(key: &str, label: &str, help: &str, control: Markup) -> Markup {
    html! {
        div.setting {
            div { label id={ (key) "-label" } for=(key) { (label) } p.help id={ (key) "-help" } { (help) } }
            div { (control) }
        }
    }
}

fn input(field: &Field, value: &str, mistake: Option<&str>) -> Markup {
    let (key, help) = (&field.key, format!("{}-help", field.key));
    let control = html! {
        @match &field.input {
            Input::Text => {
                input id=(key) name=(key) value=(value) placeholder=(field.default) aria-describedby=(help)
                    aria-invalid=[mistake.map(|_| "true")] autofocus[mistake.is_some()]
                    autocomplete="off" autocapitalize="off" spellcheck="false";
            }
            Input::Switch => {
                input.switch id=(key) type="checkbox" name=(key) value="true" checked[value == "true"] aria-describedby=(help);
            }
            Input::Choice(choices) => div.choices role="radiogroup" aria-labelledby={ (key) "-label" } {
                @for (choice, meaning) in choices {
                    label {
                        input.choice type="radio" name=(key) value=(choice) checked[choice == value];
                        span { strong { (choice) } small { (meaning) } }
                    }
                }
            }
        }
        @if let Some(mistake) = mistake { p.mistake { (capitalised(mistake)) } }
    };
    row(key, &fields::label(key), &field.help, control)
}
