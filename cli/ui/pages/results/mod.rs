//! All that `inspect` knows: what to see to, the verdict, and then the evidence for it.

mod curves;
mod metrics;
mod segments;
mod table;

use anyhow::Result;
use banditd::proto::{Gain, HistoryRequest, InspectResponse, Warning};
use banditd::words::{amount, count, plural, signed_percent};
use maud::{Markup, html};

use super::experiment::Experiment;
use super::icons::Icon;
use super::{parts, status, terms};
use crate::output::inspect::figures;
use crate::ui::action::Action;
use crate::ui::digests::needs_attention;
use crate::ui::link::Link;
use crate::ui::visit::{Reply, Visit};

pub async fn show(visit: Visit) -> Result<Reply> {
    let (answer, cut_off) = tokio::try_join!(segments::inspect(&visit), status::cut_off(&visit))?;
    let answer = &answer;
    let history = visit.admin().history(HistoryRequest { name: Some(answer.name.clone()) }).await?;
    let experiment = Experiment { visit: &visit, answer };
    let content = html! {
        div.warnings { (cut_off) @for it in &answer.warnings { (warning(&experiment, it)) } }
        section.card.verdict { (verdict(answer)) (totals(answer)) }
        (table::arms(&experiment))
        (metrics::card(answer))
        (segments::card(&visit, answer))
        (curves::cards(answer, &history.get_ref().changes))
    };
    experiment.page("", content).live().into()
}

fn warning(experiment: &Experiment, warning: &Warning) -> Markup {
    let (tone, icon) = match needs_attention(experiment.answer, warning) {
        true => ("warn", Icon::Warning),
        false => ("accent", Icon::Pin),
    };
    let tab = |action, tab, label: &str| {
        let link = Link::experiment(&experiment.answer.name, tab);
        experiment.offers(action).then(|| html! { a href=(link) { (label) } })
    };
    let ask = |action, label: &str| {
        experiment.offers(action).then(|| experiment.link(action, "", "", html! { (label) }))
    };
    // What the command would do, where the dashboard can do it too.
    let verb = warning.command.as_ref().and_then(|command| command.split(' ').nth(1));
    let remedy = match verb {
        Some("unpin") => ask(Action::Unpin, "resume it"),
        Some("delete") => ask(Action::Delete, "delete it"),
        Some("update") => tab(Action::Update, "/settings", "change the settings"),
        Some("arm") => tab(Action::Enable, "/arms", "go to the arms"),
        _ => None,
    };
    let content = html! {
        strong { (warning.message) }
        p {
            (warning.advice)
            @match (&warning.command, remedy) {
                (Some(command), Some(remedy)) => { ", " (remedy) " or run " code { (command) } }
                (Some(command), None) => { ": " code { (command) } }
                (None, _) => ".",
            }
        }
    };
    parts::callout(tone, icon, content)
}

fn verdict(answer: &InspectResponse) -> Markup {
    let verdict = answer.verdict.clone().unwrap_or_default();
    let (first, rest) = figures::sentences(&verdict);
    html! {
        div.answer {
            h2.label { (terms::VERDICT.label("Verdict")) }
            p.summary { (first) }
            p.notes { (rest) " " (verdict.notes.join(" ")) }
            @for attribute in answer.attributes.iter().filter(|it| it.matters) { p.finding { (attribute.summary) } }
            @if let Some(gain) = &answer.gain { p.finding { (gain.summary) } }
        }
    }
}

fn totals(answer: &InspectResponse) -> Markup {
    let sum = |figure: &dyn Fn(&_) -> f64| answer.arms.iter().map(figure).sum::<f64>();
    let (decisions, rewards) =
        (sum(&|arm| arm.decisions as f64), sum(&|arm| figures::rewards(answer, arm)));
    let reward = answer.settings.as_ref().map_or("", |settings| settings.reward());
    let leader = figures::leader(answer);
    let rewards_note = match reward {
        "revenue" => format!("worth {} in all", amount(sum(&|arm| arm.reward_sum))),
        _ if decisions > 0.0 => format!("{} of the decisions", figures::share(rewards / decisions)),
        _ => String::new(),
    };
    let lift_note = leader.and_then(figures::lift_interval).map(|range| format!("95%: {range}"));
    let has_holdout = answer.settings.as_ref().is_some_and(|settings| settings.holdout() > 0.0);
    let why_no_gain = if has_holdout { "not measured yet" } else { "a holdout would measure it" };
    let arms = plural(answer.arms.len() as u64, "arm");
    html! {
        dl.totals {
            @if let Some(gain) = &answer.gain { (self::gain(gain, reward)) }
            @else { (total(terms::GAIN.label("Gain"), "–".into(), why_no_gain)) }
            @if let Some(lift) = leader.and_then(|arm| arm.lift) {
                (total(terms::LIFT.label("Leader’s lift"), signed_percent(lift), &lift_note.unwrap_or_default()))
            }
            (total(terms::DECISIONS.label("Decisions"), count(decisions), &format!("among {arms}")))
            (total(terms::REWARDS.label("Rewards"), count(rewards), &rewards_note))
        }
    }
}

fn gain(gain: &Gain, reward: &str) -> Markup {
    let number = if matches!(reward, "conversion" | "pass-fail") { count } else { amount };
    let ends: Vec<String> = gain.interval.iter().copied().map(number).collect();
    let value = format!("{}{}", if gain.total > 0.0 { "+" } else { "" }, number(gain.total));
    total(terms::GAIN.label("Gain"), value, &format!("95%: {}", ends.join(" to ")))
}

fn total(label: Markup, value: String, note: &str) -> Markup {
    html! { div { dt.label { (label) } dd.value { (value) } dd.help { (note) } } }
}
