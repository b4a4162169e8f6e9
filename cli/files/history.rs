//! A warm start's CSV, as spreadsheets save it.

use std::collections::BTreeMap;

use anyhow::{Context, bail, ensure};
use banditd::proto::History;

use super::number::number;
use super::sheet::{ARM, Header, Names, SUCCESSES, Sheet, TRIALS};

const COUNTS: &[Names] = &[TRIALS, SUCCESSES];
const AMOUNTS: &[Names] = &[TRIALS, &["mean", "average"], &["variance"]];

struct Table {
    separator: u8,
    /// The columns of numbers: [`COUNTS`] or [`AMOUNTS`].
    columns: &'static [Names<'static>],
    rows: Vec<Row>,
}

struct Row {
    line: u64,
    arm: String,
    cells: Vec<String>,
}

pub fn parse(text: &str) -> anyhow::Result<BTreeMap<String, History>> {
    let table = Table::read(text)?;
    ensure!(!table.rows.is_empty(), "there is no row below the header");
    let mut arms = BTreeMap::new();
    for (Row { line, arm, .. }, numbers) in table.rows.iter().zip(table.numbers()?) {
        ensure!(!arm.is_empty(), "line {line}: the arm has no name");
        let trials = numbers[0] as u64;
        let history = match numbers[1..] {
            [mean, variance] => {
                History { trials, mean: Some(mean), variance: Some(variance), successes: None }
            }
            _ => History { trials, successes: Some(numbers[1] as u64), ..History::default() },
        };
        ensure!(
            arms.insert(arm.clone(), history).is_none(),
            "line {line}: arm {arm:?} comes twice"
        );
    }
    Ok(arms)
}

impl Table {
    fn read(text: &str) -> anyhow::Result<Table> {
        let mut sheet = Sheet::open(text.as_bytes(), |it| columns_of(it).is_some())?.context(
            "no row names the columns arm, trials and successes, or arm, trials, mean and variance",
        )?;
        let columns = columns_of(&sheet.header).unwrap_or_default();
        let places = [ARM].iter().chain(columns).filter_map(|it| sheet.header.find(it).transpose());
        let places = places.collect::<anyhow::Result<Vec<usize>>>()?;
        let mut table = Table { separator: sheet.header.separator, columns, rows: Vec::new() };
        while let Some(row) = sheet.next_row()? {
            let arm = row.cell(places[0]).to_owned();
            let cells: Vec<String> = places[1..].iter().map(|&at| row.cell(at).into()).collect();
            let is_unnamed = row.may_be_totals() || (row.is_last && arm.is_empty());
            if !(is_unnamed && table.has_trials_in_all(&cells[0])) {
                table.rows.push(Row { line: row.line, arm, cells });
            }
        }
        Ok(table)
    }

    fn has_trials_in_all(&self, total: &str) -> bool {
        ['.', ','].into_iter().any(|mark| {
            let trials = self.rows.iter().map(|row| number(&row.cells[0], mark));
            trials.sum::<Option<f64>>().is_some_and(|sum| Some(sum) == number(total, mark))
        })
    }

    /// Each row's numbers, under the one decimal mark that makes sense of the whole file.
    fn numbers(&self) -> anyhow::Result<Vec<Vec<f64>>> {
        let (point, comma) = match (self.numbers_with('.'), self.numbers_with(',')) {
            (Ok(point), Ok(comma)) => (point, comma),
            (Err(_), Ok(comma)) => return Ok(comma),
            (point, Err(_)) => return point,
        };
        for (row, (point, comma)) in self.rows.iter().zip(point.iter().zip(&comma)) {
            for (index, cell) in
                row.cells.iter().enumerate().filter(|(i, _)| point[*i] != comma[*i])
            {
                // Commas part the cells only where the decimal mark is a point.
                let (line, column) = (row.line, self.columns[index][0]);
                ensure!(
                    self.separator == b',' && !(is_count(column) && cell.contains('.')),
                    "line {line}: {column} {cell:?} could be {} or {}; save the numbers without \
                     thousands separators, or with a fourth decimal",
                    point[index],
                    comma[index]
                );
            }
        }
        Ok(point)
    }

    fn numbers_with(&self, mark: char) -> anyhow::Result<Vec<Vec<f64>>> {
        let read = |Row { line, cells, .. }: &Row| {
            let read = |(cell, column): (&String, &str)| match number(cell, mark) {
                Some(number) if !is_count(column) => Ok(number),
                Some(count) if count >= 0.0 && count.fract() == 0.0 => Ok(count),
                Some(_) => {
                    bail!("line {line}: {column} is {cell:?}; it must be a whole number, 0 or more")
                }
                None => bail!("line {line}: {column} is {cell:?}, which is not a plain number"),
            };
            cells.iter().zip(self.columns.iter().map(|names| names[0])).map(read).collect()
        };
        self.rows.iter().map(read).collect()
    }
}

/// If this row is a header, the columns of numbers that it has.
fn columns_of(header: &Header) -> Option<&'static [Names<'static>]> {
    let has_all = |columns: &&[Names]| [ARM].iter().chain(*columns).all(|names| header.has(names));
    [AMOUNTS, COUNTS].into_iter().find(has_all)
}

fn is_count(column: &str) -> bool {
    COUNTS.iter().any(|names| names[0] == column)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_are_the_same_however_they_were_saved() {
        let clean = parse("arm,trials,successes\na,12500,40\nb,900,0\n").unwrap();
        assert_eq!((clean["a"].trials, clean["a"].successes), (12_500, Some(40)));
        for text in [
            "Arm;Trials;Successes\r\na;12.500;40\r\n;;\r\nb;900;0\r\n",
            "Last year\n\nsuccesses\tnote\tARM\ttrials\n40\tgood\ta\t12 500\n0\t\tb\t900.0",
            "Variant,Visitors,Conversions\na,12500,40\nb,900,0\nTotal,13400,40\n",
            "arm;trials;successes\na;12.500;40\nb;900;0\n;13.400;40\n",
            "arm, trials, successes,\na,\"12,500\",40,\n\nb,9E+02,0,\n",
        ] {
            assert_eq!(parse(text).unwrap(), clean, "{text:?}");
        }
    }

    #[test]
    fn the_decimal_mark_is_read_from_the_whole_file() {
        for text in
            ["arm;trials;mean;variance\na;10;1,234;0,5", "arm,trials,mean,variance\na,10,1.234,.5"]
        {
            let history = parse(text).unwrap()["a"];
            assert_eq!((history.mean, history.variance), (Some(1.234), Some(0.5)));
        }
    }

    #[test]
    fn what_is_wrong_or_ambiguous_is_named_with_its_line() {
        for (text, cause) in [
            (
                "arm;trials;mean;variance\na;10;1.234;2",
                "line 2: mean \"1.234\" could be 1.234 or 1234",
            ),
            (
                "arm,trials,successes\na,100.000,5",
                "line 2: trials \"100.000\" could be 100 or 100000",
            ),
            ("arm,trials,successes\na,1,000,5", "line 2 has more cells"),
            ("arm,trials,successes\r\n\r\na,10,2.5", "line 3: successes is \"2.5\""),
            ("arm,trials,successes\na,10,5%", "line 2: successes is \"5%\""),
            ("arm,trials,successes\na,10,1\na,10,2", "line 3: arm \"a\" comes twice"),
            ("arm,shown,sold\na,10,1", "no row names the columns"),
            ("arm,users,clicks,conversions\na,10,2,1", "could both be successes"),
        ] {
            let error = parse(text).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
