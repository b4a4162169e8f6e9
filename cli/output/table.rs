//! Columns that line up, whatever the script or colour of their text.

use std::fmt;

use banditd::words::visible;
use console::{Alignment, measure_text_width, pad_str, style};

pub struct Table {
    alignments: Vec<Alignment>,
    /// The headings come first.
    rows: Vec<Vec<String>>,
    heading_lines: usize,
}

impl Table {
    /// A column is aligned right, or left if its heading starts with `<`.
    pub fn new(headings: &[&str]) -> Table {
        let column = |heading: &&str| match heading.strip_prefix('<') {
            Some(heading) => (Alignment::Left, heading.to_owned()),
            None => (Alignment::Right, (*heading).to_owned()),
        };
        let (alignments, headings) = headings.iter().map(column).unzip();
        Table { alignments, rows: vec![headings], heading_lines: 1 }
    }

    /// Adds a line above the headings.
    pub fn heading_above(&mut self, cells: Vec<String>) {
        self.rows.insert(0, cells);
        self.heading_lines += 1;
    }

    pub fn row(&mut self, cells: Vec<String>) {
        self.rows.push(cells.iter().map(|cell| visible(cell).into()).collect());
    }

    fn widths(&self) -> Vec<usize> {
        let cells = |column| self.rows.iter().filter_map(move |row| row.get::<usize>(column));
        let widest = |column| cells(column).map(|cell| measure_text_width(cell)).max();
        (0..self.alignments.len()).map(|column| widest(column).unwrap_or(0)).collect()
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let widths = self.widths();
        for (index, row) in self.rows.iter().enumerate() {
            let cells = row.iter().zip(&widths).zip(&self.alignments);
            let cells = cells.map(|((cell, width), side)| pad_str(cell, *width, *side, None));
            let line = cells.collect::<Vec<_>>().join("  ");
            let line = style(line.trim_end());
            writeln!(f, "{}", if index < self.heading_lines { line.dim() } else { line })?;
        }
        Ok(())
    }
}
