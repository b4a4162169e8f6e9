//! The table of arms. It is one table at any width: a narrow screen gets fewer columns.

use std::ops::RangeInclusive;

use banditd::proto::{ArmResult, InspectResponse};
use banditd::words::{a_chance, count, plural, signed_percent};
use console::{measure_text_width, style};

use super::figures::{self, estimate, shortened};
use super::scale::Scale;
use crate::output::{Screen, table::Table};

const SHOWN: usize = 10;
const AXIS_WIDTH: RangeInclusive<usize> = 12..=32;
const GAP: usize = 2;
/// Stands where the evidence supports no figure.
const NO_FIGURE: &str = "-";

/// What a narrow screen leaves out, in the order in which it does. The last ones always stay.
#[derive(Clone, Copy, PartialEq)]
enum Need {
    IntervalEnds,
    LiftInterval,
    Axis,
    Lift,
    Rewards,
    Share,
    Always,
}

struct Column {
    need: Need,
    /// In two lines. The first is often empty.
    heading: [String; 2],
    cells: Vec<String>,
}

impl Column {
    fn width(&self) -> usize {
        let texts = self.heading.iter().chain(&self.cells);
        texts.map(|text| measure_text_width(text)).max().unwrap_or(0)
    }
}

/// The arms that are shown, best first.
struct Rows<'a> {
    answer: &'a InspectResponse,
    arms: &'a [&'a ArmResult],
}

/// The table, then a line on the arms that it leaves out.
pub fn table(answer: &InspectResponse, all_arms: bool, screen: Screen) -> Vec<String> {
    let arms = figures::best_first(&answer.arms);
    let (shown, hidden) = arms.split_at(if all_arms { arms.len() } else { arms.len().min(SHOWN) });
    let rows = Rows { answer, arms: shown };
    let mut blocks = vec![render(&rows.fitted(screen))];
    if !hidden.is_empty() {
        let more = plural(hidden.len() as u64, "more arm");
        let odds = a_chance(hidden.iter().map(|arm| arm.prob_best).sum());
        blocks.push(screen.wrap(&match answer.has_odds {
            true => format!("And {more}, with {odds} of being best in all; see --all."),
            false => format!("And {more}; see --all."),
        }));
    }
    blocks
}

impl Rows<'_> {
    /// The columns that fit. The axis takes the room that is left.
    fn fitted(&self, screen: Screen) -> Vec<Column> {
        let mut columns = self.columns(screen);
        let width =
            |columns: &[Column]| columns.iter().map(|it| it.width() + GAP).sum::<usize>() - GAP;
        use Need::*;
        for dropped in [IntervalEnds, LiftInterval, Axis, Lift, Rewards, Share] {
            if width(&columns) > screen.columns {
                columns.retain(|column| column.need != dropped);
            }
        }
        let room = screen.columns.saturating_sub(width(&columns));
        let has_ends = columns.iter().any(|column| column.need == IntervalEnds);
        if let Some(axis) = columns.iter_mut().find(|column| column.need == Axis) {
            *axis = self.axis((axis.width() + room).min(*AXIS_WIDTH.end()));
            if has_ends {
                axis.heading[0].clear();
            }
        }
        columns
    }

    fn columns(&self, screen: Screen) -> Vec<Column> {
        let scale = figures::scale(self.answer, self.arms);
        let [recent, all] =
            if self.answer.changed_ms.is_some() { ["RECENT", "ALL"] } else { ["", ""] };
        let mut columns = vec![
            self.names(screen),
            self.column(Need::Always, [recent, "TRIALS"], |arm| Some(count(arm.trials))),
        ];
        if self.answer.arms.iter().any(|arm| arm.decisions > 0 || arm.rewards > 0) {
            columns.extend([
                self.column(Need::Rewards, [all, "REWARDS"], |arm| {
                    Some(count(figures::rewards(self.answer, arm)))
                }),
                self.column(Need::Share, ["SHARE", "NOW"], |arm| {
                    Some(figures::share(arm.current_share))
                }),
            ]);
        }
        let noun = scale.noun().to_uppercase();
        columns.push(
            self.column(Need::Always, ["", &noun], |arm| Some(scale.value(estimate(arm)?.0))),
        );
        if self.arms.iter().any(|arm| estimate(arm).is_some()) {
            let ends = |arm: &ArmResult| Some(scale.interval(estimate(arm)?.1));
            columns.push(self.column(Need::IntervalEnds, ["", "95% INTERVAL"], ends));
            columns.push(self.axis(*AXIS_WIDTH.start()));
        }
        columns.push(
            self.column(Need::Always, ["", "P(BEST)"], |arm| figures::odds(self.answer, arm)),
        );
        if self.arms.iter().any(|arm| arm.lift.is_some()) {
            columns.push(self.column(Need::Lift, ["", "LIFT"], |arm| arm.lift.map(signed_percent)));
            columns.push(self.column(
                Need::LiftInterval,
                ["", "95% INTERVAL"],
                figures::lift_interval,
            ));
        }
        columns
    }

    fn column(
        &self,
        need: Need,
        heading: [&str; 2],
        cell: impl Fn(&ArmResult) -> Option<String>,
    ) -> Column {
        let cells = self.arms.iter().map(|arm| cell(arm).unwrap_or_else(|| NO_FIGURE.into()));
        Column { need, heading: heading.map(String::from), cells: cells.collect() }
    }

    fn names(&self, screen: Screen) -> Column {
        let named = self.answer.verdict.as_ref().and_then(|verdict| verdict.leader.as_ref());
        self.column(Need::Always, ["", "  ARM"], |arm| {
            let name = shortened(&arm.name, (screen.columns / 4).max(8));
            Some(match named == Some(&arm.name) {
                true => style(format!("▸ {name}")).bold().to_string(),
                false => format!("  {name}"),
            })
        })
    }

    fn axis(&self, width: usize) -> Column {
        let axis = figures::axis(self.arms);
        let scale = Scale::of(self.answer, axis.to - axis.from);
        let [from, to] = [axis.from, axis.to].map(|end| scale.value(end));
        let width = width.max(from.len() + 1 + to.len());
        let ends = format!("{from}{to:>0$}", width - from.len());
        let title = format!("{:^width$}", "95% INTERVAL");
        self.column(Need::Axis, [&title, &ends], |arm| {
            let bar = estimate(arm).map(|(mean, interval)| axis.bar(mean, interval, width));
            Some(style(bar.unwrap_or_default()).cyan().to_string())
        })
    }
}

fn render(columns: &[Column]) -> String {
    let line = |line: usize| columns.iter().map(move |column| column.heading[line].clone());
    let mut headings: Vec<String> = line(1).collect();
    headings[0].insert(0, '<');
    let mut table = Table::new(&headings.iter().map(String::as_str).collect::<Vec<_>>());
    if line(0).any(|heading| !heading.is_empty()) {
        table.heading_above(line(0).collect());
    }
    for row in 0..columns[0].cells.len() {
        table.row(columns.iter().map(|column| column.cells[row].clone()).collect());
    }
    table.to_string()
}
