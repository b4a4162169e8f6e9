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
