//! Small pieces that many pages use.

use banditd::proto::Difference;
use maud::{Markup, Render, html};

use super::icons::Icon;
use crate::ui::digests::State;
use crate::ui::fields;

/// A figure, or a dash where the evidence supports none.
pub fn figure(text: Option<String>) -> Markup {
    html! { @match text { Some(text) => (text), None => span.none { "–" } } }
}

pub fn badge(state: State) -> Markup {
    let (tone, icon, words) = match state {
        State::Attention => ("warn", Icon::Warning, "Needs attention"),
        State::Winner => ("good", Icon::Flag, "Winner"),
        State::Settled => ("good", Icon::Check, "Settled"),
        State::Learning => ("info", Icon::Trend, "Learning"),
        State::Unknown => ("", Icon::Clock, "Checking"),
        State::Pinned => ("accent", Icon::Pin, "Pinned"),
        State::Idle => ("", Icon::Clock, "No traffic yet"),
    };
    html! { span class={ "badge " (tone) } { (icon) (words) } }
}

/// `tone` is `info`, `warn` or `bad`.
pub fn callout(tone: &str, icon: Icon, content: impl Render) -> Markup {
    html! { div class={ "callout " (tone) } { (icon) div { (content) } } }
}

/// Why a form came back.
pub fn refusal(cause: Option<&str>) -> Markup {
    html! {
        @if let Some(cause) = cause {
            div role="alert" { (callout("bad", Icon::Warning, super::capitalised(cause))) }
        }
    }
}

/// Stands where there is nothing to list.
pub fn empty(icon: Icon, title: &str, content: impl Render) -> Markup {
    html! { div.empty { span.emblem { (icon) } h2 { (title) } (content) } }
}

pub fn differences(differences: &[Difference]) -> Markup {
    let side = |text: &str| html! { @if text.is_empty() { i { "none" } } @else { (text) } };
    let is_all_new = differences.len() > 1 && differences.iter().all(|it| it.before.is_empty());
    html! {
        dl.differences {
            @for Difference { subject, before, after } in differences {
                dt { (fields::label(subject)) }
                dd {
                    @if !is_all_new {
                        span.unseen { "from " } span.before { (side(before)) }
                        span.arrow aria-hidden="true" { "→" } span.unseen { " to " }
                    }
                    span.after { (side(after)) }
                }
            }
        }
    }
}

/// A table that may be wider than a phone.
pub fn scrolling(label: &str, table: Markup) -> Markup {
    html! { div.scrolling role="group" aria-label=(label) tabindex="0" { (table) } }
}
