//! The screen of `banditctl inspect`: the answer in words, the arms, then what to do.

mod arms;
mod axis;
pub mod figures;
pub mod metrics;
pub mod plot;
mod scale;
mod segments;
#[cfg(test)]
mod tests;

use std::time::Duration;

use banditd::bandit::share;
use banditd::proto::{InspectResponse, Settings, Verdict, Warning};
use banditd::words::{plural, roughly};
use console::style;

use super::{Screen, View, plain};
pub use axis::Axis;
pub use scale::Scale;

#[derive(serde::Serialize)]
#[serde(transparent)]
pub struct Inspection {
    pub answer: InspectResponse,
    #[serde(skip)]
    pub all_arms: bool,
    /// The attribute whose segments were asked for.
    #[serde(skip)]
    pub by: Option<String>,
}

impl View for Inspection {
    fn text(&self, screen: Screen) -> String {
        let answer = &self.answer;
        let mut blocks = vec![heading(answer, screen)];
        blocks.extend(answer.verdict.iter().map(|it| verdict(it, screen)));
        blocks.extend(segments::in_words(answer, screen));
        blocks.extend(answer.gain.iter().map(|gain| screen.wrap(&gain.summary)));
        blocks.extend(arms::table(answer, self.all_arms, screen));
        blocks.extend(
            self.by.iter().flat_map(|by| segments::table(answer, by, self.all_arms, screen)),
        );
        blocks.extend(metrics::tables(answer, self.all_arms, screen));
        blocks.extend(answer.settings.iter().filter_map(payloads));
        blocks.extend(answer.warnings.iter().map(|it| warning(it, screen)));
        blocks.join("\n")
    }
}

/// `auto policy, conversions within 30m`, and whatever else is not the default.
pub fn settings_in_words(settings: &Settings) -> String {
    let rewards = match settings.reward() {
        "conversion" => "conversions",
        "pass-fail" => "pass or fail",
        "score" => "scores",
        other => other,
    };
    let parts = [
        Some(format!("{} policy", settings.policy())),
        Some(format!("{rewards} within {}", settings.window())),
        settings.minimize().then(|| "lower is better".into()),
        (!settings.context.is_empty()).then(|| plural(settings.context.len() as u64, "attribute")),
        settings.missing_reward.map(|reward| format!("{reward} if unreported")),
        settings.half_life.as_ref().map(|span| format!("half-life {span}")),
        (settings.floor() > 0.0).then(|| format!("floor {}", settings.floor())),
        (settings.holdout() > 0.0)
            .then(|| format!("{}% holdout", share::percent(settings.holdout()))),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// Its settings and its age.
pub fn subtitle(answer: &InspectResponse) -> String {
    let settings = answer.settings.as_ref().map(settings_in_words).unwrap_or_default();
    let age = roughly(Duration::from_millis(answer.now_ms.saturating_sub(answer.started_ms)));
    format!("{settings}, running for {age}")
}

fn heading(answer: &InspectResponse, screen: Screen) -> String {
    screen.wrap(&format!("{}   {}", style(&answer.name).bold(), subtitle(answer)))
}

fn verdict(verdict: &Verdict, screen: Screen) -> String {
    let summary = style(&verdict.summary);
    let summary = if verdict.arm.is_some() { summary.green().bold() } else { summary };
    let notes = verdict.notes.iter().map(|note| screen.wrap(note));
    screen.wrap(&summary.to_string()) + &notes.collect::<String>()
}

fn payloads(settings: &Settings) -> Option<String> {
    let line = |(arm, payload): (_, &String)| format!("  {arm} = {}\n", plain(payload));
    (!settings.payloads.is_empty()).then(|| settings.payloads.iter().map(line).collect())
}

/// A command is never wrapped, so that it can be copied.
fn warning(Warning { message, advice, command, .. }: &Warning, screen: Screen) -> String {
    let Some(command) = command else {
        return screen.warning(&format!("{message}\n{advice}."));
    };
    let line = format!("  {advice}: {command}\n");
    if console::measure_text_width(line.trim_end()) <= screen.columns {
        screen.warning(message) + &line
    } else {
        screen.warning(&format!("{message}\n{advice}:")) + &format!("  {command}\n")
    }
}
