//! Rows that state no probability are taken to have had one split. This looks for signs that they
//! did not, since an arm's mean would then tell of its visitors as much as of the arm.

use super::record::{Record, Row};
use crate::bandit::context::Code;

/// The arms' shares are compared among this many groups of rows.
const GROUPS: usize = 8;
/// Without these bits of its code, a number is only its power of two.
const FRACTION_BITS: u8 = 15;
/// Pearson's test holds for counts that are expected to be at least this.
const FEWEST_EXPECTED: f64 = 5.0;

const RAMPED: &str = "the arms' shares change along the file, as in a ramp; add a probability column, or replay each period apart";
const TARGETED: &str = "the arms' shares differ with an attribute; add a probability column, or replay each kind of visitor apart";

/// Each arm's rows in each group.
type Counts = Vec<[f64; GROUPS]>;

pub struct Shares {
    rows: usize,
    added: usize,
    by_time: Counts,
    /// An attribute's first values have a group each, and the rest share the last.
    by_attribute: Vec<(Vec<Code>, Counts)>,
}

impl Shares {
    pub fn new(record: &Record) -> Shares {
        let by_time = vec![[0.0; GROUPS]; record.arms.len()];
        let by_attribute = vec![(Vec::new(), by_time.clone()); record.attributes.len()];
        Shares { rows: record.rows as usize, added: 0, by_time, by_attribute }
    }

    pub fn add(&mut self, row: &Row) {
        self.by_time[row.arm][self.added * GROUPS / self.rows] += 1.0;
        self.added += 1;
        for ((id, code), (values, counts)) in row.context.iter().zip(&mut self.by_attribute) {
            let value = if id.is_number() { code.folded(FRACTION_BITS) } else { code };
            let group = values.iter().position(|it| *it == value).unwrap_or(values.len());
            if group == values.len() && group < GROUPS - 1 {
                values.push(value);
            }
            counts[row.arm][group] += 1.0;
        }
    }

    /// How the split was not the same in all the rows, if that shows.
    pub fn unevenness(&self) -> Option<&'static str> {
        if differ(&self.by_time) {
            return Some(RAMPED);
        }
        self.by_attribute.iter().any(|(_, counts)| differ(counts)).then_some(TARGETED)
    }
}

/// Pearson's test of independence, with about one false alarm in a million.
fn differ(counts: &Counts) -> bool {
    let in_group: [f64; GROUPS] = std::array::from_fn(|i| counts.iter().map(|arm| arm[i]).sum());
    let all: f64 = in_group.iter().sum();
    let (mut misfit, mut freedom) = (0.0, 0.0);
    for arm in counts {
        let share = arm.iter().sum::<f64>() / all;
        for (seen, rows) in arm.iter().zip(in_group) {
            let expected = share * rows;
            if expected >= FEWEST_EXPECTED {
                misfit += (seen - expected).powi(2) / expected;
                // What chance alone adds to the misfit, on average.
                freedom += (1.0 - share) * (1.0 - rows / all);
            }
        }
    }
    // Wilson and Hilferty's cube root is nearly normal.
    let freedom = f64::max(freedom, 1.0);
    let variance = 2.0 / (9.0 * freedom);
    f64::cbrt(misfit / freedom) > 1.0 - variance + 4.75 * variance.sqrt()
}
