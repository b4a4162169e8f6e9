//! A warm start's CSV, as spreadsheets save it.

use std::collections::BTreeMap;

use anyhow::{Context, bail, ensure};
use banditd::proto::History;

const COUNTS: &[&str] = &["trials", "successes"];
const AMOUNTS: &[&str] = &["trials", "mean", "variance"];

struct Sheet {
    separator: u8,
    /// The columns of numbers: [`COUNTS`] or [`AMOUNTS`].
    columns: &'static [&'static str],
    rows: Vec<Row>,
}

struct Row {
    line: u64,
    arm: String,
    cells: Vec<String>,
}

pub fn parse(text: &str) -> anyhow::Result<BTreeMap<String, History>> {
    let sheet = b",;\t|".iter().find_map(|separator| Sheet::read(text, *separator).transpose());
    let sheet = sheet.context(
        "no row names the columns arm, trials and successes, or arm, trials, mean and variance",
    )??;
    ensure!(!sheet.rows.is_empty(), "there is no row below the header");
    let mut arms = BTreeMap::new();
    for (Row { line, arm, .. }, numbers) in sheet.rows.iter().zip(sheet.numbers()?) {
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

impl Sheet {
    /// `None` if no row is a header under this separator. Rows above the header are titles.
    fn read(text: &str, separator: u8) -> anyhow::Result<Option<Sheet>> {
        let mut reader = csv::ReaderBuilder::new();
        reader.delimiter(separator).has_headers(false).flexible(true).trim(csv::Trim::All);
        let mut records = reader.from_reader(text.as_bytes()).into_records();
        let header = records.by_ref().flatten().find_map(|record| Some((places(&record)?, record)));
        let Some(((columns, places), header)) = header else { return Ok(None) };
        let mut rows = Vec::new();
        for record in records {
            let record = record?;
            let line = record.position().map_or(0, |position| line_of(text, position));
            ensure!(
                record.iter().skip(header.len()).all(str::is_empty),
                "line {line} has more cells than the header; quote a number that holds a comma"
            );
            if !record.iter().all(str::is_empty) {
                let mut cells =
                    places.iter().map(|&at| record.get(at).unwrap_or_default().to_owned());
                rows.push(Row {
                    line,
                    arm: cells.next().unwrap_or_default(),
                    cells: cells.collect(),
                });
            }
        }
        Ok(Some(Sheet { separator, columns, rows }))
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
                let (line, column) = (row.line, self.columns[index]);
                ensure!(
                    self.separator == b',' && !(COUNTS.contains(&column) && cell.contains('.')),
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
            let read = |(cell, column): (&String, &&str)| match number(cell, mark) {
                Some(number) if !COUNTS.contains(column) => Ok(number),
                Some(count) if count >= 0.0 && count.fract() == 0.0 => Ok(count),
                Some(_) => {
                    bail!("line {line}: {column} is {cell:?}; it must be a whole number, 0 or more")
                }
                None => bail!("line {line}: {column} is {cell:?}, which is not a plain number"),
            };
            cells.iter().zip(self.columns).map(read).collect()
        };
        self.rows.iter().map(read).collect()
    }
}

/// If this row is a header: the columns that it has, and where `arm` and each of them stand.
fn places(row: &csv::StringRecord) -> Option<(&'static [&'static str], Vec<usize>)> {
    let place = |name: &&str| row.iter().position(|cell| cell.eq_ignore_ascii_case(name));
    [AMOUNTS, COUNTS].into_iter().find_map(|columns| {
        Some((columns, ["arm"].iter().chain(columns).map(place).collect::<Option<_>>()?))
    })
}

/// The reader's own line number stops short of the line ends that come before a record.
fn line_of(text: &str, position: &csv::Position) -> u64 {
    let ends =
        text.bytes().skip(position.byte() as usize).take_while(|byte| b"\r\n".contains(byte));
    position.line() + ends.filter(|byte| *byte == b'\n').count() as u64
}

/// A number with this decimal mark, and perhaps another mark between its thousands.
fn number(text: &str, mark: char) -> Option<f64> {
    let text = text.replace('−', "-");
    let (whole, fraction) = text.split_once(mark).map_or((&*text, None), |(w, f)| (w, Some(f)));
    let groups: Vec<&str> =
        whole.split(|c: char| c.is_whitespace() || ".,'’".contains(c)).collect();
    if let [first, rest @ .., _] = &groups[..] {
        let first = first.trim_start_matches(['-', '+']);
        let leads = (1..=3).contains(&first.len()) && !first.starts_with('0');
        let last = groups[groups.len() - 1];
        (leads && rest.iter().all(|group| matches!(group.len(), 2 | 3)) && last.len() == 3)
            .then_some(())?;
    }
    let plain = groups.concat() + &fraction.map(|digits| format!(".{digits}")).unwrap_or_default();
    plain.parse().ok().filter(|number: &f64| number.is_finite())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_are_the_same_however_they_were_saved() {
        let clean = parse("arm,trials,successes\na,12500,40\nb,900,0\n").unwrap();
        assert_eq!((clean["a"].trials, clean["a"].successes), (12_500, Some(40)));
        for text in [
            "\u{feff}Arm;Trials;Successes\r\na;12.500;40\r\n;;\r\nb;900;0\r\n",
            "Last year\n\nsuccesses\tnote\tARM\ttrials\n40\tgood\ta\t12 500\n0\t\tb\t900.0",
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
            ("arm,views,clicks\na,10,1", "no row names the columns"),
        ] {
            let error = parse(text).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
