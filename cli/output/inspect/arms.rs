//! The table of arms. Columns that the screen has no room for go on in a table below.

use banditd::proto::{ArmResult, InspectResponse, Recent};
use banditd::words::{a_chance, chance, count, plural};
use console::{measure_text_width, style, truncate_str};

use super::{axis::Axis, scale::Scale};
use crate::output::{Screen, table::Table};

const SHOWN: usize = 10;
const AXIS_COLUMNS: std::ops::RangeInclusive<usize> = 16..=32;
const GAP: usize = 2;

#[derive(Clone)]
struct Column {
    heading: String,
    cells: Vec<String>,
}

impl Column {
    fn of(heading: &str, arms: &[&ArmResult], cell: impl Fn(&ArmResult) -> String) -> Column {
        Column { heading: heading.into(), cells: arms.iter().map(|arm| cell(arm)).collect() }
    }

    fn width(&self) -> usize {
        let heading = measure_text_width(self.heading.trim_start_matches('<'));
        self.cells.iter().map(|cell| measure_text_width(cell)).fold(heading, usize::max)
    }
}

pub fn tables(answer: &InspectResponse, all_arms: bool, screen: Screen) -> Vec<String> {
    let mut arms: Vec<&ArmResult> = answer.arms.iter().collect();
    let odds =
        |arm: &ArmResult| arm.recent.as_ref().map_or(arm.prob_best, |recent| recent.prob_best);
    arms.sort_by(|a, b| {
        let by_odds = b.enabled.cmp(&a.enabled).then(odds(b).total_cmp(&odds(a)));
        by_odds.then(a.expected_loss.total_cmp(&b.expected_loss))
    });
    let (shown, hidden) = arms.split_at(if all_arms { arms.len() } else { arms.len().min(SHOWN) });
    let narrowest = shown.iter().map(|arm| ends(&arm.interval)).map(|[low, high]| high - low);
    let scale = Scale::of(answer, narrowest.fold(f64::INFINITY, f64::min));
    let names = names(answer, shown, screen);

    let mut columns = overall(shown, scale);
    // The axis goes beside the intervals, in the room that the first five columns leave.
    let used: usize = columns[..5].iter().map(|column| column.width() + GAP).sum();
    let room = screen.columns.saturating_sub(names.width() + used + GAP);
    let alone = screen.columns.saturating_sub(names.width() + GAP).max(2);
    let (place, room) =
        if room >= *AXIS_COLUMNS.start() { (4, room) } else { (columns.len(), alone) };
    columns.insert(place, axis(answer, shown, room.min(*AXIS_COLUMNS.end())));

    let mut blocks = pack(&names, columns, screen);
    if answer.changed_ms.is_some() {
        blocks.extend(pack(&names, recent(shown, scale), screen));
    }
    if !hidden.is_empty() {
        let (more, odds) =
            (plural(hidden.len() as u64, "more arm"), hidden.iter().map(|arm| odds(arm)));
        let odds = a_chance(odds.sum());
        blocks.push(
            screen.wrap(&format!("And {more}, with {odds} of being best in all; see --all.")),
        );
    }
    blocks
}

fn names(answer: &InspectResponse, arms: &[&ArmResult], screen: Screen) -> Column {
    let verdict = answer.verdict.as_ref().and_then(|verdict| verdict.arm.as_ref());
    let leader = arms.first().filter(|arm| arm.enabled && arm.trials > 0.0).map(|arm| &arm.name);
    Column::of("<  ARM", arms, |arm| {
        let name = shortened(&arm.name, (screen.columns / 3).max(8));
        match verdict.or(leader) == Some(&arm.name) {
            true => style(format!("▸ {name}")).bold().to_string(),
            false => format!("  {name}"),
        }
    })
}

/// Keeps the end, which is where long names tend to differ.
fn shortened(name: &str, columns: usize) -> String {
    if measure_text_width(name) <= columns {
        return name.into();
    }
    let end = name.char_indices().rev().take(columns / 4).last().map_or(0, |(at, _)| at);
    truncate_str(name, columns, &format!("…{}", &name[end..])).into_owned()
}

fn overall(arms: &[&ArmResult], scale: Scale) -> Vec<Column> {
    let lift = |lift: f64| format!("{:+.*}%", usize::from(lift.abs() < 1.0), 100.0 * lift);
    vec![
        Column::of("TRIALS", arms, |arm| count(arm.trials)),
        Column::of("SHARE", arms, |arm| format!("{:.1}%", 100.0 * arm.share)),
        Column::of(&scale.noun().to_uppercase(), arms, |arm| scale.value(arm.mean)),
        Column::of("95% INTERVAL", arms, |arm| scale.interval(ends(&arm.interval))),
        Column::of("P(BEST)", arms, |arm| prob_best(arm, arm.prob_best)),
        Column::of("EXP. LOSS", arms, |arm| scale.value(arm.expected_loss)),
        Column::of("LIFT", arms, |arm| arm.lift.map_or("-".into(), lift)),
    ]
}

fn recent(arms: &[&ArmResult], scale: Scale) -> Vec<Column> {
    let column = |heading: &str, cell: &dyn Fn(&ArmResult, &Recent) -> String| {
        let cell =
            |arm: &ArmResult| arm.recent.as_ref().map(|it| cell(arm, it)).unwrap_or_default();
        Column::of(&format!("RECENT {heading}"), arms, cell)
    };
    vec![
        column("TRIALS", &|_, recent| count(recent.trials)),
        column(&scale.noun().to_uppercase(), &|_, recent| scale.value(recent.mean)),
        column("INTERVAL", &|_, recent| scale.interval(ends(&recent.interval))),
        column("P(BEST)", &|arm, recent| prob_best(arm, recent.prob_best)),
    ]
}

fn axis(answer: &InspectResponse, arms: &[&ArmResult], columns: usize) -> Column {
    let axis = Axis::over(&arms.iter().map(|arm| ends(&arm.interval)).collect::<Vec<_>>());
    let [from, to] =
        [axis.from, axis.to].map(|end| Scale::of(answer, axis.to - axis.from).value(end));
    let between = columns.saturating_sub(from.len() + to.len());
    let heading =
        if between > 0 { format!("{from}{}{to}", " ".repeat(between)) } else { String::new() };
    Column::of(&heading, arms, |arm| {
        style(axis.bar(arm.mean, ends(&arm.interval), columns)).cyan().to_string()
    })
}

/// Tables that fit the screen, each led by the arms' names.
fn pack(names: &Column, columns: Vec<Column>, screen: Screen) -> Vec<String> {
    let mut tables: Vec<Vec<Column>> = Vec::new();
    for column in columns {
        let width = |table: &[Column]| table.iter().map(|it| it.width() + GAP).sum::<usize>();
        match tables.last_mut() {
            Some(table) if width(table) + column.width() <= screen.columns => table.push(column),
            _ => tables.push(vec![names.clone(), column]),
        }
    }
    let render = |columns: Vec<Column>| {
        let mut table = Table::new(&columns.iter().map(|it| &*it.heading).collect::<Vec<_>>());
        for row in 0..names.cells.len() {
            table.row(columns.iter().map(|column| column.cells[row].clone()).collect());
        }
        table.to_string()
    };
    tables.into_iter().map(render).collect()
}

fn prob_best(arm: &ArmResult, probability: f64) -> String {
    if arm.enabled { chance(probability) } else { "disabled".into() }
}

fn ends(interval: &[f64]) -> [f64; 2] {
    interval.try_into().unwrap_or_default()
}
