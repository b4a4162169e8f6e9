//! What needs an operator, and the command for it.

use std::time::Duration;

use super::measures;
use crate::bandit::analysis::Analysis;
use crate::bandit::{Experiment, Notice, Policy, RewardKind, Source, Span, Tally, Time, limits};
use crate::engine::Reading;
use crate::proto::Warning;
use crate::words::{amount, chance, command, count, moment, plural, some_of};

/// What has not happened for this long has been seen to.
const LATELY: Duration = Duration::from_secs(86_400);
/// Fewer decisions than this often have no reward among them.
const ENOUGH_DECISIONS: i64 = 100;
/// Some rewards are late whatever the window: up to one in this many.
const STRAGGLERS: u64 = 1000;

pub fn all(reading: &Reading, analysis: &Analysis, totals: &[Tally], now: Time) -> Vec<Warning> {
    let total: Tally = totals.iter().sum();
    if reading.is_abandoned {
        return vec![not_serving()];
    }
    let warnings = [
        no_arms(&reading.experiment),
        guardrail(&reading.experiment),
        idle_guardrail(&reading.experiment),
        pinned(&reading.experiment),
        rollout(reading),
        no_rewards(&total),
        unreported(&reading.experiment, analysis),
        outlier(&reading.experiment, analysis),
        ratio_mismatch(&reading.experiment, analysis),
        late_rewards(reading, &total, now),
        unknown_arms(reading, now),
        unknown_attributes(reading, now),
        bad_numbers(reading, now),
    ];
    warnings.into_iter().flatten().collect()
}

fn warning(kind: &str, message: String, advice: &str, command: String) -> Warning {
    Warning { kind: kind.into(), message, advice: advice.into(), command: Some(command) }
}

/// A warning whose cure lies outside banditd.
fn without_command(kind: &str, message: String, advice: &str) -> Warning {
    Warning { kind: kind.into(), message, advice: advice.into(), command: None }
}

/// Swaps the command for an edit of the file, if that is what defines the experiment.
fn or_in_file(warning: Warning, experiment: &Experiment, edit: &str) -> Warning {
    if experiment.source != Source::File {
        return warning;
    }
    let advice = format!("{}: {edit} in the experiments file", warning.advice);
    Warning { advice, command: None, ..warning }
}

fn not_serving() -> Warning {
    let message =
        "No pod's experiments file has it now, so it is not served. Its evidence is kept.";
    without_command("not-serving", message.into(), "To serve it again, put it back in the file")
}

fn no_arms(experiment: &Experiment) -> Option<Warning> {
    let first = experiment.arms().first()?;
    let enable = command("arm enable", &[&experiment.name, &first.name], "");
    let message = "Every arm is disabled, so every Choose fails.".into();
    let none = !experiment.arms().iter().any(|arm| experiment.is_enabled(arm));
    none.then(|| warning("no-arms", message, "To serve one", enable))
}

fn guardrail(experiment: &Experiment) -> Option<Warning> {
    let stopped = measures::stopped(experiment);
    let ((arm, breach), others) = stopped.split_first()?;
    let mut message = measures::breach_in_words(experiment, arm, breach);
    if !others.is_empty() {
        let names: Vec<String> = others.iter().map(|(arm, _)| arm.name.clone()).collect();
        message += &format!(" Guardrails have also disabled {}.", some_of(&names));
    }
    let enable = command("arm enable", &[&experiment.name, &arm.name], "");
    Some(warning("guardrail", message, "To serve it all the same", enable))
}

fn idle_guardrail(experiment: &Experiment) -> Option<Warning> {
    let (first, settings) = (&experiment.arms()[0], experiment.settings());
    settings.guardrails.first()?;
    let message =
        |state| format!("{} {state}, so the guardrails have nothing to compare with.", first.name);
    if !experiment.is_enabled(first) {
        let enable = command("arm enable", &[&experiment.name, &first.name], "");
        return Some(warning("guardrail-idle", message("is disabled"), "To guard again", enable));
    }
    let is_unserved = settings.policy == Policy::Split && first.weight + settings.floor == 0.0;
    let advice = "To guard again, give it a weight";
    is_unserved.then(|| without_command("guardrail-idle", message("has a weight of 0"), advice))
}

fn pinned(experiment: &Experiment) -> Option<Warning> {
    let (arm, since) = experiment.pin.as_ref()?;
    let served = experiment.arms().iter().any(|a| a.name == *arm && experiment.is_enabled(a));
    let effect = if served { "so nothing is learned" } else { "but cannot be served" };
    let message = format!("{arm} has been pinned since {} UTC, {effect}.", moment(*since));
    Some(warning(
        "pinned",
        message,
        "To let the policy choose",
        command("unpin", &[&experiment.name], ""),
    ))
}

fn rollout(Reading { rollout_waits_for: pods, .. }: &Reading) -> Option<Warning> {
    let message = format!(
        "The pods' experiments files differ in its arms or weights. Units keep the earlier ones, \
         and wait for {}.",
        some_of(pods)
    );
    let advice = "Finish the rollout, or roll it back";
    (!pods.is_empty()).then(|| without_command("rollout", message, advice))
}

fn no_rewards(total: &Tally) -> Option<Warning> {
    let decisions = plural(total.decisions as u64, "decision");
    let message = format!("{decisions} and no reward. Does the application call Report?");
    let report = "banditctl report DECISION_ID 1".into();
    let silent = total.decisions >= ENOUGH_DECISIONS && total.rewards == 0;
    silent.then(|| warning("no-rewards", message, "To try one of its ids", report))
}

fn unreported(experiment: &Experiment, analysis: &Analysis) -> Option<Warning> {
    let (&first, others) = analysis.faults.unreported.split_first()?;
    let shortfall = analysis.ranking.arms[first].estimate.shortfall?;
    let name = |arm: &usize| experiment.arms()[*arm].name.clone();
    let (reports, decisions) = (count(shortfall.reports), count(shortfall.decisions));
    let mut message = format!(
        "Only {reports} of the last {decisions} decisions for {} were reported, a smaller share \
         than for other arms.",
        name(&first)
    );
    if !others.is_empty() {
        message +=
            &format!(" So it is with {}.", some_of(&others.iter().map(name).collect::<Vec<_>>()));
    }
    let settings = experiment.settings();
    if settings.missing_reward.is_some() {
        let advice = "The others will get the missing reward once their window closes";
        return Some(without_command("unreported", message, advice));
    }
    let (advice, value) = match (settings.reward, settings.minimize) {
        (RewardKind::PassFail, false) => ("If silence is a failure", "0"),
        (RewardKind::PassFail, true) => ("If silence is an error", "1"),
        _ => ("To give silence a score", "SCORE"),
    };
    let update = command("update", &[&experiment.name], &format!("--missing-reward {value}"));
    let warning = warning("unreported", message, advice, update);
    Some(or_in_file(warning, experiment, &format!("set missing_reward = {value}")))
}

fn outlier(experiment: &Experiment, analysis: &Analysis) -> Option<Warning> {
    let (arm, value) = analysis.faults.outlier?;
    let message = format!(
        "One reward of {} for {} decides which arm leads on plain totals. The totals hold it, and \
         the estimates do not.",
        amount(value),
        experiment.arms()[arm].name
    );
    let advice = "Check whether it is real. If more like it come, they will be believed";
    Some(without_command("outlier", message, advice))
}

fn ratio_mismatch(experiment: &Experiment, analysis: &Analysis) -> Option<Warning> {
    let mismatch = analysis.faults.mismatch?;
    let (counts, advice) = match mismatch.is_in_history {
        true => (
            "warm start's trials",
            "Find out whether that test lost or doubled visitors, or had other weights",
        ),
        false => ("decisions", "Check that every pod has the same arms and weights"),
    };
    let message = format!(
        "{} has {} of the {counts}, but the weights give it {}. That is beyond chance.",
        experiment.arms()[mismatch.arm].name,
        chance(mismatch.share),
        chance(mismatch.expected_share)
    );
    Some(without_command("ratio-mismatch", message, advice))
}

fn late_rewards(
    Reading { experiment, evidence, .. }: &Reading,
    total: &Tally,
    now: Time,
) -> Option<Warning> {
    let (late, window) = (evidence.notices(Notice::LateReward), experiment.settings().window);
    let longer = Span((2 * window).min(limits::LONGEST_WINDOW));
    if late.count <= total.rewards as u64 / STRAGGLERS
        || now.since(late.last) > LATELY
        || longer.0 == window
    {
        return None;
    }
    let (rewards, window) = (plural(late.count, "reward"), Span(window));
    let message = format!("{rewards} came after the {window} window and did not count.");
    let flag = format!("--window {}", longer.to_string().replace(' ', ""));
    let update = command("update", &[&experiment.name], &flag);
    let warning = warning("late-rewards", message, "To wait longer", update);
    Some(or_in_file(warning, experiment, &format!("set window = \"{longer}\"")))
}

/// A mistake that calls have made lately.
struct Mistake {
    /// How often, and with which names: `3 times: a, b`.
    detail: String,
    /// Empty if only other pods have seen it.
    names: Vec<String>,
}

fn mistake(reading: &Reading, notice: Notice, now: Time) -> Option<Mistake> {
    let notices = reading.evidence.notices(notice);
    let names = reading.mistaken_names.iter().filter(|(kind, _)| *kind == notice);
    let names: Vec<String> = names.map(|(_, name)| name.clone()).collect();
    let such_as = if names.is_empty() { String::new() } else { format!(": {}", some_of(&names)) };
    let detail = format!("{}{such_as}", plural(notices.count, "time"));
    (notices.count > 0 && now.since(notices.last) <= LATELY).then_some(Mistake { detail, names })
}

fn unknown_attributes(reading: &Reading, now: Time) -> Option<Warning> {
    let Mistake { detail, names } = mistake(reading, Notice::UnknownAttribute, now)?;
    let (kind, settings) = ("unknown-attributes", reading.experiment.settings());
    let message = format!("Calls sent an attribute that is not declared, {detail}.");
    let mut context: Vec<String> = settings.context.clone().into();
    context.extend(if names.is_empty() { vec!["ATTRIBUTE".into()] } else { names });
    if context.len() > limits::ATTRIBUTES
        || !matches!(settings.policy, Policy::Auto | Policy::Split)
    {
        return Some(without_command(kind, message, "It is passed over, so it need not be sent"));
    }
    let flag = format!("--context={}", shlex::try_quote(&context.join(",")).ok()?);
    let update = command("update", &[&reading.experiment.name], &flag);
    let warning = warning(kind, message, "To learn from it", update);
    Some(or_in_file(warning, &reading.experiment, "add it to context"))
}

fn bad_numbers(reading: &Reading, now: Time) -> Option<Warning> {
    let Mistake { detail, .. } = mistake(reading, Notice::BadNumber, now)?;
    let message = format!("A :number attribute was not a number and counted as missing, {detail}.");
    Some(without_command("bad-numbers", message, "Send it as 59.9, with no unit or separator"))
}

fn unknown_arms(reading: &Reading, now: Time) -> Option<Warning> {
    let Mistake { detail, mut names } = mistake(reading, Notice::UnknownArm, now)?;
    let message = format!("eligible_arms named an arm that is not here, {detail}.");
    if names.is_empty() {
        names.push("ARM".into());
    }
    let words: Vec<&str> =
        [&reading.experiment.name].into_iter().chain(&names).map(String::as_str).collect();
    let warning =
        warning("unknown-arms", message, "If it should be", command("arm add", &words, ""));
    Some(or_in_file(warning, &reading.experiment, "add it to arms"))
}
