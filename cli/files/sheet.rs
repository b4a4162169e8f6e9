//! A table as spreadsheets save it: with any separator, titles above the header, empty rows, and
//! a last row of totals. It is read a row at a time.

use std::io::{Cursor, Read};

use anyhow::{bail, ensure};
use csv::StringRecord;

pub const SEPARATORS: [u8; 4] = *b",;\t|";
/// The header must be this near to the start.
const HEAD_BYTES: u64 = 256 << 10;
const TOTALS: [&str; 6] = ["total", "totals", "grandtotal", "sum", "all", "overall"];

/// The names that a column may have. The first is the product's own, and wins over the others.
pub type Names<'a> = &'a [&'a str];

pub const ARM: Names = &["arm", "variant", "variation", "group", "treatment", "version", "action"];
pub const TRIALS: Names =
    &["trials", "visitors", "users", "sessions", "impressions", "views", "decisions", "n"];
pub const SUCCESSES: Names = &["successes", "conversions", "clicks", "rewards"];

pub struct Header {
    pub separator: u8,
    /// How many rows are above it.
    pub row: usize,
    cells: StringRecord,
}

#[derive(Default)]
pub struct Row {
    pub line: u64,
    pub is_last: bool,
    cells: StringRecord,
}

pub struct Sheet<'a> {
    pub header: Header,
    /// The rows below the header, as far as the search for it has read.
    first_rows: Vec<StringRecord>,
    reader: csv::Reader<Box<dyn Read + 'a>>,
    /// The row that was last given out, and the one after it, if there is one.
    current: Row,
    ahead: Row,
    has_more: bool,
}

impl Header {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(str::trim)
    }

    pub fn has(&self, names: Names) -> bool {
        self.names().any(|cell| names.iter().any(|name| is_same_name(cell, name)))
    }

    /// Where a column is. It is an error if two could be meant.
    pub fn find(&self, names: Names) -> anyhow::Result<Option<usize>> {
        let names = if self.has(&names[..1]) { &names[..1] } else { names };
        let is_meant = |(_, cell): &(usize, &str)| names.iter().any(|it| is_same_name(cell, it));
        let mut found = self.names().enumerate().filter(is_meant);
        match (found.next(), found.next()) {
            (Some((_, one)), Some((_, other))) => bail!(
                "the columns {one:?} and {other:?} could both be {0}; name just one of them {0}",
                names[0]
            ),
            (only, _) => Ok(only.map(|(column, _)| column)),
        }
    }
}

/// Letter case, spaces and punctuation make no difference.
fn is_same_name(one: &str, other: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        name.chars()
            .filter(|c| !c.is_whitespace() && !"_-.:".contains(*c))
            .flat_map(char::to_lowercase)
    }
    letters(one).eq(letters(other))
}

impl Row {
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).unwrap_or_default().trim()
    }

    pub fn cells(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(str::trim)
    }

    /// Whether it is the last row, and has a label such as "Total". That could also be an arm's
    /// name, so the caller should look for a second sign.
    pub fn may_be_totals(&self) -> bool {
        self.is_last && self.cells().any(|cell| TOTALS.iter().any(|it| is_same_name(cell, it)))
    }
}

impl<'a> Sheet<'a> {
    /// The header is the first row that passes `is_header` under some separator. `None` if none does.
    pub fn open(
        mut text: impl Read + 'a,
        is_header: impl Fn(&Header) -> bool,
    ) -> anyhow::Result<Option<Sheet<'a>>> {
        let mut head = Vec::new();
        text.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
        let line_end: &[u8] = if head.contains(&b'\n') { b"\n" } else { b"\r" };
        let reader = |separator| {
            let mut reader = csv::ReaderBuilder::new();
            reader.delimiter(separator).terminator(csv::Terminator::Any(line_end[0]));
            reader.has_headers(false).flexible(true).buffer_capacity(64 << 10);
            reader
        };
        let rows = |separator| {
            let rows = reader(separator).from_reader(&head[..]).into_byte_records().flatten();
            rows.map(StringRecord::from_byte_record_lossy)
        };
        let header_under = |separator| {
            let rows = rows(separator).enumerate();
            rows.map(|(row, cells)| Header { separator, row, cells }).find(&is_header)
        };
        // Of equals, the first separator is taken.
        let header = SEPARATORS.into_iter().filter_map(header_under).min_by_key(|it| it.row);
        let Some(header) = header else { return Ok(None) };
        let mut first_rows: Vec<_> = rows(header.separator).skip(header.row + 1).collect();
        // It may be cut short.
        first_rows.truncate(
            first_rows.len().saturating_sub(usize::from(head.len() as u64 == HEAD_BYTES)),
        );

        let text: Box<dyn Read> = Box::new(Cursor::new(head).chain(text).chain(line_end));
        let mut reader = reader(header.separator).from_reader(text);
        for _ in 0..=header.row {
            reader.read_byte_record(&mut csv::ByteRecord::new())?;
        }
        let (current, ahead) = Default::default();
        let mut sheet = Sheet { header, first_rows, reader, current, ahead, has_more: false };
        sheet.read_ahead()?;
        Ok(Some(sheet))
    }

    /// What these columns hold in the first rows.
    pub fn first_cells(&self, columns: &[usize]) -> Vec<String> {
        let cells =
            self.first_rows.iter().flat_map(|row| columns.iter().filter_map(|&at| row.get(at)));
        cells.map(|cell| cell.trim().into()).collect()
    }

    /// The next row that holds anything.
    pub fn next_row(&mut self) -> anyhow::Result<Option<&Row>> {
        if !self.has_more {
            return Ok(None);
        }
        std::mem::swap(&mut self.current, &mut self.ahead);
        self.read_ahead()?;
        self.current.is_last = !self.has_more;
        let Row { line, is_last, cells } = &self.current;
        ensure!(
            !(*is_last && cells.as_slice().ends_with('\n')),
            "a quote that is opened near line {line} is never closed"
        );
        ensure!(
            cells.len() <= self.header.cells.len()
                || self.current.cells().skip(self.header.cells.len()).all(str::is_empty),
            "line {line} has more cells than the header; quote a cell that holds {:?}",
            char::from(self.header.separator)
        );
        Ok(Some(&self.current))
    }

    /// Passes over empty rows, and over the header where joined files repeat it.
    fn read_ahead(&mut self) -> csv::Result<()> {
        let row = &mut self.ahead;
        loop {
            self.has_more = self.reader.read_record(&mut row.cells)?;
            let is_idle = row.cells().all(str::is_empty) || row.cells == self.header.cells;
            if !self.has_more || !is_idle {
                break;
            }
        }
        // The reader counts line feeds, those within cells too. An old Mac's file has none.
        let end = self.reader.position();
        let within = row.cells.as_slice().bytes().filter(|byte| *byte == b'\n').count() as u64;
        row.line = (end.line() - within - 1).max(end.record());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(text: &str) -> anyhow::Result<Vec<String>> {
        let mut sheet = Sheet::open(text.as_bytes(), |it| it.has(&["arm"]))?.unwrap();
        let column = sheet.header.find(&["arm", "variant"])?.unwrap();
        let mut rows = Vec::new();
        while let Some(row) = sheet.next_row()? {
            rows.push(format!("{}: {}", row.line, row.cell(column)));
        }
        Ok(rows)
    }

    #[test]
    fn a_row_knows_its_line() {
        assert_eq!(rows("Title\n\nn,Arm\n\"1\n1\",a\n\n2,b").unwrap(), ["4: a", "7: b"]);
        assert_eq!(rows("n;arm\r\n\r\n1;\"a\"\r\nn;arm\r\n2;b\r\n").unwrap(), ["3: a", "5: b"]);
        assert_eq!(rows("arm\tvariant\ra\t1\rb\t2\r").unwrap(), ["2: a", "3: b"]);
    }

    #[test]
    fn what_would_lose_rows_or_misplace_cells_is_refused() {
        for (text, cause) in [
            ("arm,note\na,\"5 inch\nb,c\n", "near line 2 is never closed"),
            ("arm,n\na,1,000", "line 2 has more cells"),
            ("arm,ARM\na,b", "could both be arm"),
        ] {
            let error = rows(text).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
