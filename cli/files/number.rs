//! Numbers as spreadsheets write them.

/// A number with this decimal mark, and perhaps another mark between its thousands.
pub fn number(text: &str, mark: char) -> Option<f64> {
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

/// Reads the numbers of a file that is too long to look through first.
pub struct Numbers {
    /// The decimal mark, once some number has shown it.
    mark: Option<char>,
}

impl Numbers {
    /// Looks for the decimal mark among some of the `first` numbers.
    pub fn new(separator: u8, first: impl IntoIterator<Item = String>) -> Numbers {
        let mut numbers = Numbers { mark: None };
        first.into_iter().for_each(|cell| drop(numbers.read(&cell)));
        // Commas part the cells only where the decimal mark is a point.
        Numbers { mark: numbers.mark.or((separator == b',').then_some('.')) }
    }

    /// `None` if it is no number. It may have a sign for a currency, or for per cent.
    pub fn read(&mut self, cell: &str) -> anyhow::Result<Option<f64>> {
        if (self.mark == Some('.') || !cell.contains('.'))
            && let Ok(number) = cell.parse::<f64>()
        {
            return Ok(number.is_finite().then_some(number));
        }
        let (text, parts) = cell.strip_suffix('%').map_or((cell, 1.0), |text| (text, 100.0));
        let text = text.replace(['$', '€', '£', '¥'], "");
        let [point, comma] = ['.', ','].map(|mark| number(text.trim(), mark));
        let (number, mark) = match (point, comma, self.mark) {
            (_, _, Some(mark)) => (if mark == '.' { point } else { comma }, self.mark),
            _ if point == comma => (point, None),
            (Some(point), Some(comma), None) => anyhow::bail!(
                "{cell:?} could be {point} or {comma}; save the numbers without thousands \
                 separators, or with a fourth decimal"
            ),
            (Some(_), ..) => (point, Some('.')),
            _ => (comma, Some(',')),
        };
        self.mark = mark;
        Ok(number.map(|number| number / parts))
    }
}
