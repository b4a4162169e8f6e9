//! One arm's evidence: a tally for each time bucket, slot and magnitude.

use std::ops::Range;

use super::{Bucket, Magnitude, Tally, Time};

/// One arm's trials in one slot and bucket: its decisions, or its rewards of one magnitude.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Cell {
    pub start: Time,
    pub slot: u8,
    pub magnitude: Magnitude,
    pub tally: Tally,
}

impl Cell {
    /// The order that an arm's cells are kept in.
    pub fn order(&self) -> (Time, u8, Magnitude) {
        (self.start, self.slot, self.magnitude)
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct ArmEvidence {
    /// Sorted by [`Cell::order`]. Several may lie in one bucket until they are next aged.
    pub cells: Vec<Cell>,
    pub pinned: Tally,
    /// When it was last added to.
    pub last_active: Time,
}

impl ArmEvidence {
    /// All its live traffic, pinned or not.
    pub fn total(&self) -> Tally {
        self.cells.iter().map(|cell| &cell.tally).chain([&self.pinned]).sum()
    }

    /// The cells that start within `span`.
    pub fn cells_in(&self, span: &Range<Time>) -> &[Cell] {
        let before = |time| self.cells.partition_point(|cell| cell.start < time);
        self.cells.get(before(span.start)..before(span.end)).unwrap_or_default()
    }

    /// The start of the cell for a decision made at `at`. If its bucket still has several cells
    /// that are due to merge, that is the one that holds the decision, so that its reward joins it.
    pub(super) fn start_for(&self, at: Time, slot: u8, now: Time) -> Time {
        let bucket = Bucket::of(at, now).start;
        let end = match self.cells.last() {
            Some(last) if last.start <= at => self.cells.len(),
            _ => self.cells.partition_point(|cell| cell.start <= at),
        };
        let mut in_bucket = self.cells[..end].iter().rev().take_while(|cell| cell.start >= bucket);
        in_bucket.find(|cell| cell.slot == slot).map_or(bucket, |cell| cell.start)
    }

    pub(super) fn add(&mut self, cell: Cell) {
        match self.cells.binary_search_by_key(&cell.order(), Cell::order) {
            Ok(index) => {
                self.cells[index].tally += &cell.tally;
                if self.cells[index].tally.is_empty() {
                    self.cells.remove(index);
                }
            }
            Err(index) => self.cells.insert(index, cell),
        }
    }

    pub(super) fn age(&mut self, now: Time) {
        let mut bucket = Bucket { start: Time(0), end: Time(0) };
        for cell in &mut self.cells {
            if cell.start >= bucket.end {
                bucket = Bucket::of(cell.start, now);
            }
            cell.start = bucket.start;
        }
        self.cells.sort_by_key(Cell::order);
        self.cells.dedup_by(|cell, kept| {
            let same = cell.order() == kept.order();
            if same {
                kept.tally += &cell.tally;
            }
            same
        });
        self.cells.retain(|cell| !cell.tally.is_empty());
    }

    /// A further order or a refund takes the earlier value out of its bin. Format 1 had no bins, so
    /// this charges what a bin never held to the sums that have none.
    pub(super) fn mend_bins(&mut self) {
        let is_overdrawn =
            |cell: &Cell| cell.magnitude != Magnitude::NONE && cell.tally.rewards <= 0;
        for overdrawn in self.cells.extract_if(.., |cell| is_overdrawn(cell)).collect::<Vec<_>>() {
            let unbinned = Cell { magnitude: Magnitude::NONE, ..overdrawn };
            let holds = |cell: &Cell| cell.order() == unbinned.order() && cell.tally.rewards > 0;
            self.add(if self.cells.iter().any(holds) { unbinned } else { overdrawn });
        }
    }
}
