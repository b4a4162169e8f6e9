//! Numbers, times and commands as an operator reads them.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::Value;

use crate::bandit::{Options, Time};

/// A number rounded to a whole one, with its thousands apart: `18,420`.
pub fn count(number: f64) -> String {
    let mut text = format!("{:.0}", number.abs());
    for place in (1..text.len()).rev().skip(2).step_by(3) {
        text.insert(place, ',');
    }
    if number < -0.5 { format!("-{text}") } else { text }
}

/// `1 arm`, `1,200 arms`.
pub fn plural(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number as f64), if number == 1 { "" } else { "s" })
}

/// A probability, which rounding never makes a certainty.
pub fn chance(probability: f64) -> String {
    match probability {
        ..0.0005 => "<0.1%".into(),
        0.9995.. => ">99.9%".into(),
        _ => format!("{:.1}%", 100.0 * probability),
    }
}

/// `a 93.5% chance`, `an 86.5% chance`.
pub fn a_chance(probability: f64) -> String {
    let text = chance(probability);
    let vowel = ["8", "11.", "18."].iter().any(|start| text.starts_with(start));
    format!("{} {text} chance", if vowel { "an" } else { "a" })
}

/// `+42%`, or `-3.5%` for a small one.
pub fn signed_percent(share: f64) -> String {
    format!("{:+.*}%", usize::from(share.abs() < 0.0995), 100.0 * share)
}

/// An amount in at least three digits: `250,000`, `0.0312`.
pub fn amount(number: f64) -> String {
    match number.abs() {
        0.0 | 100.0.. => count(number),
        size => format!("{number:.*}", (2.0 - size.log10().floor()).min(12.0) as usize),
    }
}

/// The first few of some names: `a, b, c and 7 more`.
pub fn some_of(names: &[String]) -> String {
    let list = match names.split_at_checked(5) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    };
    visible(&list).into()
}

/// Spells out the characters that could steer a terminal, reorder a line or break an XML file, in
/// the way that JSON does. So it suits JSON as well. ASCII's own controls are left to the caller.
pub fn visible(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c| matches!(c, '\u{7f}'..='\u{9f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}');
    let spell = |c| if is_unsafe(c) { format!("\\u{:04x}", c as u32) } else { c.into() };
    if text.contains(is_unsafe) { text.chars().map(spell).collect() } else { text.into() }
}

/// `2027-01-02 14:35:24`, in UTC.
pub fn moment(time: Time) -> String {
    timestamp(time)[..19].replace('T', " ")
}

/// `2027-01-02T14:35:24.500Z`.
pub fn timestamp(time: Time) -> String {
    const LAST_OF_YEAR_9999: u64 = 253_402_300_799_000;
    let time = UNIX_EPOCH + Duration::from_millis(time.0.min(LAST_OF_YEAR_9999));
    humantime::format_rfc3339_millis(time).to_string()
}

/// The settings that are given, as their flags take them, by their keys in the experiments file.
pub fn settings(options: &Options) -> BTreeMap<String, String> {
    fn text(value: &Value) -> String {
        let pair = |(key, value): (&String, &Value)| format!("{key}={}", text(value));
        match value {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            Value::Bool(flag) => flag.to_string(),
            Value::Number(number) => number.as_f64().unwrap_or_default().to_string(),
            Value::Array(items) => items.iter().map(text).collect::<Vec<_>>().join(","),
            Value::Object(pairs) => pairs.iter().map(pair).collect::<Vec<_>>().join(","),
        }
    }
    let json = serde_json::to_value(options).unwrap_or_default();
    let all = json.as_object().into_iter().flatten().map(|(key, value)| (key.clone(), text(value)));
    all.filter(|(_, text)| !text.is_empty()).collect()
}

/// The two largest units of a duration: `3d 4h`.
pub fn roughly(duration: Duration) -> String {
    let s = duration.as_secs();
    let parts = [(s / 86_400, 'd'), (s / 3600 % 24, 'h'), (s / 60 % 60, 'm'), (s % 60, 's')];
    let first = parts.iter().position(|(number, _)| *number > 0).unwrap_or(3);
    let shown = parts[first..].iter().take(2).enumerate().filter(|(i, part)| *i == 0 || part.0 > 0);
    shown.map(|(_, (number, unit))| format!("{number}{unit}")).collect::<Vec<_>>().join(" ")
}

/// A banditctl command that is safe to paste into a POSIX shell, whatever the names hold.
pub fn command(verb: &str, names: &[&str], flags: &str) -> String {
    let quote = |name: &&str| shlex::try_quote(name).unwrap_or_default().into_owned();
    let quoted = names.iter().map(quote).collect::<Vec<_>>().join(" ");
    let parts = if names.iter().any(|name| name.starts_with('-')) {
        ["banditctl", verb, flags, "--", &quoted]
    } else {
        ["banditctl", verb, &quoted, flags, ""]
    };
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thousands_stand_apart() {
        let texts = [0.4, 999.0, 1000.0, -1234567.0].map(count);
        assert_eq!(texts, ["0", "999", "1,000", "-1,234,567"]);
    }

    #[test]
    fn a_duration_keeps_its_two_largest_units() {
        let texts = [0, 61, 3601, 274_000].map(|seconds| roughly(Duration::from_secs(seconds)));
        assert_eq!(texts, ["0s", "1m 1s", "1h", "3d 4h"]);
    }

    #[test]
    fn a_name_in_a_command_stays_a_name() {
        assert_eq!(command("pin", &["a b", "$(c)"], ""), "banditctl pin 'a b' '$(c)'");
        assert_eq!(command("update", &["-x"], "--floor 0"), "banditctl update --floor 0 -- -x");
    }
}
