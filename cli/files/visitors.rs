//! The CSV of a past test, with a row for each visitor.

use std::io::Read;

use anyhow::{Context as _, bail, ensure};
use banditd::bandit::context::{Attribute, Code, Context};
use banditd::replay::{self, Recorder};
use banditd::words::some_of;

use super::number::Numbers;
use super::sheet::{ARM, Header, Names, Row, SUCCESSES, Sheet, TRIALS};

/// In a column with one of these names, but for the first, an empty cell is plainly 0.
const REWARD: Names =
    &["reward", "converted", "conversion", "conversions", "click", "clicked", "clicks", "revenue"];
const PROBABILITY: Names = &["probability", "propensity", "propensity_score", "pscore", "prob"];

#[derive(clap::Args)]
#[command(next_help_heading = "Columns of a CSV")]
pub struct Columns {
    /// The arm that was served [default: arm, or a name such as variant or group]
    #[arg(long, value_name = "NAME")]
    arm_column: Option<String>,
    /// What it earned [default: reward, or a name such as converted, click or revenue]
    #[arg(long, value_name = "NAME")]
    reward_column: Option<String>,
    /// The chance that the visitor had of that arm [default: probability or propensity, if
    /// there is one; otherwise the arms are taken to have had fixed shares]
    #[arg(long, value_name = "NAME")]
    probability_column: Option<String>,
}

/// Where each value stands in a row.
struct Places {
    arm: usize,
    reward: usize,
    probability: Option<usize>,
    attributes: Vec<(Attribute, usize)>,
}

/// Returns whether the name of the column of rewards shows that an empty one is 0.
pub fn read(text: impl Read, columns: &Columns, recorder: &mut Recorder) -> anyhow::Result<bool> {
    let Columns { arm_column, reward_column, probability_column } = columns;
    let given =
        [arm_column, reward_column, probability_column].map(|it| it.as_deref().map(|it| [it]));
    let names = |index: usize, usual| given[index].as_ref().map_or(usual, |name| &name[..]);
    let (arm, reward, probability) = (names(0, ARM), names(1, REWARD), names(2, PROBABILITY));
    let is_header =
        |header: &Header| header.names().count() > 1 && (header.has(arm) || header.has(reward));
    let mut sheet = Sheet::open(text, is_header)?.with_context(|| {
        format!(
            "no row names the columns {} and {}; --arm-column and --reward-column give other names",
            arm[0], reward[0]
        )
    })?;

    let header = &sheet.header;
    let place = |names: Names, flag: &str| {
        let found =
            header.find(names).map_err(|cause| anyhow::anyhow!("{cause}, or pass {flag}"))?;
        found.with_context(|| {
            let columns: Vec<String> = header.names().map(|name| format!("{name:?}")).collect();
            format!("there is no column {}, but {}; see {flag}", names[0], some_of(&columns))
        })
    };
    let attribute = |it: &Attribute| Ok((it.clone(), place(&[&it.name], "--context")?));
    let has_probability = probability_column.is_some() || header.has(probability);
    let places = Places {
        arm: place(arm, "--arm-column")?,
        reward: place(reward, "--reward-column")?,
        probability: has_probability
            .then(|| place(probability, "--probability-column"))
            .transpose()?,
        attributes: recorder.attributes().iter().map(attribute).collect::<anyhow::Result<_>>()?,
    };
    let has_totals =
        header.has(&["trials", "visitors"]) || (header.has(TRIALS) && header.has(SUCCESSES));
    ensure!(
        !has_totals || reward_column.is_some(),
        "it looks like a table of totals, and replay needs a row for each visitor. Totals can go \
         to warm-start. If each row is a visitor, name its reward with --reward-column"
    );
    let silence_is_zero = header.find(&REWARD[1..]).is_ok_and(|it| it == Some(places.reward));

    let mut numbers = Numbers::new(header.separator, sheet.first_cells(&places.of_numbers()));
    while let Some(row) = sheet.next_row()? {
        let arm = row.cell(places.arm);
        if row.is_last && !recorder.has_arm(arm) && (arm.is_empty() || row.may_be_totals()) {
            break;
        }
        let recorded = places.read(row, &mut numbers, recorder).and_then(|it| recorder.push(&it));
        recorded.with_context(|| format!("line {}", row.line))?;
    }
    Ok(silence_is_zero)
}

impl Places {
    fn of_numbers(&self) -> Vec<usize> {
        let attributes = self.attributes.iter().filter(|(it, _)| it.id.is_number());
        attributes.map(|(_, place)| *place).chain([self.reward]).chain(self.probability).collect()
    }

    fn read(
        &self,
        row: &Row,
        numbers: &mut Numbers,
        recorder: &mut Recorder,
    ) -> anyhow::Result<replay::Row> {
        let mut number = |place| number(row.cell(place), numbers);
        let mut context = Context::NONE;
        for (Attribute { name, id }, place) in &self.attributes {
            let code = match id.is_number() {
                true => number(*place).with_context(|| name.clone())?.map(Code::of_number),
                false => Code::of(*id, row.cell(*place)),
            };
            context.push(*id, code.unwrap_or(Code::MISSING));
        }
        let probability = self.probability.map(|place| number(place)?.context("it is empty"));
        Ok(replay::Row {
            probability: probability.transpose().context("the probability")?,
            reward: number(self.reward).context("the reward")?,
            arm: recorder.arm(row.cell(self.arm))?,
            context,
        })
    }
}

/// `None` for a cell that is empty, or holds what databases write for that.
fn number(cell: &str, numbers: &mut Numbers) -> anyhow::Result<Option<f64>> {
    if let Some(number) = numbers.read(cell)? {
        return Ok(Some(number));
    }
    Ok(match &*cell.to_lowercase() {
        "true" | "yes" | "t" | "y" => Some(1.0),
        "false" | "no" | "f" | "n" => Some(0.0),
        "" | "null" | "na" | "n/a" | "nan" | "none" | "\\n" | "-" => None,
        _ => bail!("{cell:?} is not a number"),
    })
}
