//! What the attributes do: a sentence for those that matter, and the table of `--by`.

use banditd::proto::{InspectResponse, Segment, SegmentArm};
use banditd::words::{chance, command, count, plural, some_of};
use console::{style, truncate_str};

use super::scale::Scale;
use crate::output::table::Table;
use crate::output::{Screen, plain};

const SEGMENTS_SHOWN: usize = 12;
const ARMS_SHOWN: usize = 3;
const NAME_COLUMNS: usize = 16;
/// An attribute that is less likely than this to matter gets no sentence of its own.
const WORTH_A_SENTENCE: f64 = 0.5;

/// Nothing for an experiment without context, or without trials.
pub fn in_words(answer: &InspectResponse, screen: Screen) -> Option<String> {
    let first = answer.attributes.first().filter(|_| answer.has_odds)?;
    let (told, rest): (Vec<_>, Vec<_>) =
        answer.attributes.iter().partition(|it| it.probability >= WORTH_A_SENTENCE);
    let mut text: String = told.iter().map(|it| screen.wrap(&it.summary)).collect();
    if !rest.is_empty() {
        let names = some_of(&rest.iter().map(|it| it.name.clone()).collect::<Vec<_>>());
        text +=
            &screen.wrap(&format!("So far nothing shows that the best arm depends on {names}."));
    }
    if first.matters && answer.segments.is_empty() {
        let by = format!("--by={}", shlex::try_quote(&first.name).ok()?);
        text += &format!("For the figures: {}\n", command("inspect", &[&answer.name], &by));
    }
    Some(text)
}

/// The table for the attribute `by`, then a line on what it leaves out.
pub fn table(answer: &InspectResponse, by: &str, all: bool, screen: Screen) -> Vec<String> {
    if answer.segments.is_empty() {
        return vec![screen.wrap(&format!("There are no trials with {by} yet."))];
    }
    let (most_segments, most_arms) =
        if all { (usize::MAX, usize::MAX) } else { (SEGMENTS_SHOWN, ARMS_SHOWN) };
    let shown: Vec<_> = answer
        .segments
        .iter()
        .take(most_segments)
        .map(|it| (it, best_first(it, most_arms)))
        .collect();
    let widths = shown.iter().flat_map(|(_, arms)| arms).filter_map(|arm| interval(arm));
    let scale =
        Scale::of(answer, widths.map(|[low, high]| high - low).fold(f64::INFINITY, f64::min));
    let (heading, noun) = (format!("<{}", short(&by.to_uppercase())), scale.noun().to_uppercase());
    let mut table =
        Table::new(&[&heading, "SHARE", "<  ARM", "DECISIONS", &noun, "95% INTERVAL", "P(BEST)"]);
    for (segment, arms) in &shown {
        let value = plain(&segment.value);
        let mut lead = Some([
            if all { value } else { short(&value) },
            format!("{:.0}%", 100.0 * segment.share),
        ]);
        for arm in arms {
            let name = match segment.best.as_ref() == Some(&arm.name) {
                true => style(format!("▸ {}", short(&arm.name))).bold().to_string(),
                false => format!("  {}", short(&arm.name)),
            };
            let figures = [
                arm.mean.map(|mean| scale.value(mean)),
                interval(arm).map(|ends| scale.interval(ends)),
                segment.best.as_ref().map(|_| chance(arm.prob_best)),
            ];
            let mut row = Vec::from(lead.take().unwrap_or_default());
            row.extend([name, count(arm.decisions as f64)]);
            row.extend(figures.map(|figure| figure.unwrap_or_else(|| "-".into())));
            table.row(row);
        }
    }
    let hidden = [
        (answer.segments.len(), most_segments, "more value"),
        (answer.arms.len(), most_arms, "more arm"),
    ];
    let hidden = hidden.into_iter().filter(|(all, most, _)| all > most);
    let hidden: Vec<String> =
        hidden.map(|(all, most, noun)| plural((all - most) as u64, noun)).collect();
    let note = (!hidden.is_empty())
        .then(|| screen.wrap(&format!("And {}; see --all.", hidden.join(" and "))));
    [table.to_string()].into_iter().chain(note).collect()
}

fn best_first(segment: &Segment, most: usize) -> Vec<&SegmentArm> {
    let mut arms: Vec<&SegmentArm> = segment.arms.iter().collect();
    let is_best = |arm: &SegmentArm| segment.best.as_ref() == Some(&arm.name);
    arms.sort_by(|a, b| is_best(b).cmp(&is_best(a)).then(b.prob_best.total_cmp(&a.prob_best)));
    arms.truncate(most);
    arms
}

fn interval(arm: &SegmentArm) -> Option<[f64; 2]> {
    arm.interval[..].try_into().ok()
}

fn short(text: &str) -> String {
    truncate_str(text, NAME_COLUMNS, "…").into_owned()
}
