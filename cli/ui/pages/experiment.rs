//! What the pages of one experiment share: its heading, its tabs and what can be done to it.

use banditd::proto::{ArmResult, InspectResponse};
use maud::{Markup, html};

use super::icons::Icon;
use super::{Page, capitalised, parts};
use crate::output::inspect::subtitle;
use crate::ui::action::Action;
use crate::ui::link::Link;
use crate::ui::visit::Visit;

const TABS: [(&str, &str); 4] =
    [("", "Results"), ("/arms", "Arms"), ("/settings", "Settings"), ("/history", "History")];

pub struct Experiment<'a> {
    pub visit: &'a Visit,
    pub answer: &'a InspectResponse,
}

impl Experiment<'_> {
    pub fn page(&self, tab: &str, content: Markup) -> Page {
        let name = &self.answer.name;
        let digest = self.visit.dashboard.digests.note(self.answer, None);
        let body = html! {
            a.back href="/" { "Experiments" }
            div.heading {
                div {
                    div.named { h1 { (name) } (parts::badge(digest.state)) }
                    p.subtitle { (capitalised(&subtitle(self.answer))) }
                }
                div.actions { (self.actions()) }
            }
            nav.tabs aria-label="This experiment" {
                @for (path, label) in TABS {
                    a href=(Link::experiment(name, path)) aria-current=[(path == tab).then_some("page")] { (label) }
                }
            }
            (content)
        };
        Page::new(name, body)
    }

    pub fn offers(&self, action: Action) -> bool {
        self.visit.has_role(action.role()) && action.is_possible(self.answer)
    }

    /// A link to the page that asks before it does `action`. Nothing, if that is not on offer.
    pub fn link(&self, action: Action, arm: &str, class: &str, label: Markup) -> Markup {
        let link = Link::change(&self.answer.name, action).with("arm", arm);
        html! { @if self.offers(action) { a class=(class) href=(link) data-dialog { (label) } } }
    }

    /// Says why something cannot be changed here, if it cannot.
    pub fn why_not(&self, action: Action) -> Markup {
        html! {
            @if self.answer.from_file {
                (parts::callout("info", Icon::File, html! {
                    strong { "The experiments file defines this experiment." }
                    p {
                        "Its arms, payloads and settings change only in the file that is given to "
                        code { "banditd --experiments" } ". Here it can still be shipped, stopped or \
                        reset, and its arms can be disabled."
                    }
                }))
            } @else if !self.visit.has_role(action.role()) {
                (parts::callout("info", Icon::Info, format!("To change this, you need the role {}.", action.role())))
            }
        }
    }

    /// An arm's name, and what is special about it.
    pub fn arm_name(&self, arm: &ArmResult) -> Markup {
        let leader = self.answer.verdict.as_ref().and_then(|verdict| verdict.leader.as_ref());
        html! {
            span.title { (arm.name) }
            @if self.answer.pin.as_ref() == Some(&arm.name) { span.tag.accent { "Pinned" } }
            @else if leader == Some(&arm.name) { span.tag.good { "Leader" } }
            @if self.answer.arms[0].name == arm.name { span.tag { "Baseline" } }
            @if !arm.enabled { span.tag.warn { "Disabled" } }
        }
    }

    /// `row` tells it from the other menus of the page.
    pub fn arm_menu(&self, arm: &ArmResult, row: usize) -> Markup {
        let item = |action, class, icon: Icon, label| {
            self.link(action, &arm.name, class, html! { (icon) (label) })
        };
        html! {
            @if self.offers(Action::Disable) {
                button.plain type="button" popovertarget={ "arm-" (row) } aria-label={ "Actions for " (arm.name) } { (Icon::More) }
                div.menu id={ "arm-" (row) } popover {
                    @if arm.enabled {
                        (item(Action::Ship, "", Icon::Flag, "Ship to everyone"))
                        (item(Action::Disable, "", Icon::Off, "Disable"))
                    } @else {
                        (item(Action::Enable, "", Icon::Play, "Enable"))
                    }
                    (item(Action::Payload, "", Icon::Edit, "Edit the payload"))
                    (item(Action::Remove, "danger", Icon::Trash, "Remove"))
                }
            }
        }
    }

    fn actions(&self) -> Markup {
        let answer = self.answer;
        let download = |format| Link::experiment(&answer.name, "/download").with("format", format);
        let safest = answer.arms.iter().find(|arm| arm.enabled);
        let winner = answer.verdict.as_ref().and_then(|verdict| verdict.arm.as_ref());
        html! {
            @if let Some(arm) = safest.filter(|arm| answer.pin.as_ref() != Some(&arm.name)) {
                (self.link(Action::Stop, &arm.name, "button danger", html! { (Icon::Stop) "Stop" }))
            }
            @if answer.pin.is_some() {
                (self.link(Action::Unpin, "", "button primary", html! { (Icon::Play) "Resume" }))
            } @else if let Some(arm) = winner {
                (self.link(Action::Ship, arm, "button primary", html! { (Icon::Flag) span { "Ship " (arm) } }))
            }
            button.button.square type="button" popovertarget="more" aria-label="More actions" { (Icon::More) }
            div.menu #more popover {
                a href=(download("csv")) download { (Icon::Download) "Download totals (CSV)" }
                a href=(download("json")) download { (Icon::Download) "Download a snapshot (JSON)" }
                (self.link(Action::Reset, "", "danger", html! { (Icon::Reset) "Reset" }))
                (self.link(Action::Delete, "", "danger", html! { (Icon::Trash) "Delete" }))
            }
        }
    }
}
