//! The TOML file that `banditd --experiments` serves and `banditctl validate` checks.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue, ValueDeserializer};

use crate::bandit::{Definition, Invalid, Options, limits};

/// The experiments that `text` defines. An error names the line.
pub fn parse(text: &str) -> Result<BTreeMap<String, Definition>, Invalid> {
    experiments(text).map_err(|Fault { at, cause }| {
        let line = 1 + text.bytes().take(at).filter(|byte| *byte == b'\n').count();
        // A message may quote the file, and is bound for a log or a terminal.
        Invalid(format!("line {line}: {}", cause.replace(char::is_control, " ")))
    })
}

/// What is wrong, and at which byte.
struct Fault {
    at: usize,
    cause: String,
}

impl Fault {
    fn new(span: Range<usize>, cause: impl ToString) -> Fault {
        Fault { at: span.start, cause: cause.to_string() }
    }
}

impl From<toml::de::Error> for Fault {
    fn from(error: toml::de::Error) -> Fault {
        // `Options` knows every key but this one.
        let cause = error.message().replace("one of `policy`", "one of `arms`, `policy`");
        Fault::new(error.span().unwrap_or_default(), cause)
    }
}

fn experiments(text: &str) -> Result<BTreeMap<String, Definition>, Fault> {
    let mut root = DeTable::parse(text)?.into_inner();
    let experiments = root.remove("experiments");
    if let Some(key) = root.keys().next() {
        let cause = format!("unknown key `{key}`; an experiment begins with [experiments.NAME]");
        return Err(Fault::new(key.span(), cause));
    }
    let experiments = experiments.map(table).transpose()?.unwrap_or_default();
    if let Some(name) = experiments.keys().nth(limits::EXPERIMENTS) {
        let (count, most) = (experiments.len(), limits::EXPERIMENTS);
        let cause = format!("there are {count} experiments; the limit is {most}");
        return Err(Fault::new(name.span(), cause));
    }
    let define = |(name, keys): (Spanned<std::borrow::Cow<str>>, _)| {
        let (span, name) = (name.span(), name.into_inner().into_owned());
        Invalid::check_name("experiment", &name).map_err(|e| Fault::new(span.clone(), e))?;
        match definition(span, keys) {
            Ok(definition) => Ok((name, definition)),
            Err(Fault { at, cause }) => {
                Err(Fault { at, cause: format!("experiment {name:?}: {cause}") })
            }
        }
    };
    experiments.into_iter().map(define).collect()
}

fn definition(header: Range<usize>, keys: Spanned<DeValue>) -> Result<Definition, Fault> {
    let mut keys = table(keys)?;
    let places: Vec<_> = keys.keys().map(|key| (key.to_string(), key.span())).collect();
    let arms = keys.remove("arms");
    for key in ["policy", "reward"] {
        if let Some(DeValue::String(word)) = keys.get_mut(key).map(Spanned::get_mut) {
            word.to_mut().make_ascii_lowercase();
        }
    }
    let rest = Spanned::new(header.clone(), DeValue::Table(keys));
    let options = Options::deserialize(ValueDeserializer::from(rest))?;
    let arms = arms.ok_or_else(|| Fault::new(header.clone(), r#"it needs arms = ["a", "b"]"#))?;
    let arms = Vec::<String>::deserialize(ValueDeserializer::from(arms))?;
    Definition::new(&arms, &options)
        .map_err(|cause| Fault::new(first_named(&cause, places).unwrap_or(header), cause))
}

/// The place of the key that a broken rule speaks of first.
fn first_named(cause: &Invalid, places: Vec<(String, Range<usize>)>) -> Option<Range<usize>> {
    let named = places.into_iter().filter_map(|(key, span)| {
        Some((cause.0.find(key.replace('-', "_").trim_end_matches('s'))?, span))
    });
    named.min_by_key(|(position, _)| *position).map(|(_, span)| span)
}

fn table(value: Spanned<DeValue>) -> Result<DeTable, Fault> {
    match (value.span(), value.into_inner()) {
        (_, DeValue::Table(table)) => Ok(table),
        (span, other) => {
            let found = other.type_str();
            Err(Fault::new(span, format!("expected a table [experiments.NAME], found {found}")))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bandit::Policy;

    const HEAD: &str = "# Ours\n[experiments.button]\narms = [\"blue\", \"green\"]\n";

    #[test]
    fn keys_are_the_flags_of_create() {
        let keys = "policy = 'UCB'\nucb-c = 2\nsticky_for = '1h'\npayloads = { blue = '#00f' }";
        let button = &parse(&format!("\u{feff}{HEAD}{keys}")).unwrap()["button"];
        assert_eq!((button.settings().policy, button.settings().ucb_c), (Policy::Ucb, 2.0));
        assert_eq!(button.settings().sticky_for.as_secs(), 3600);
        assert_eq!(&*button.arms()[0].payload, "#00f");
    }

    #[test]
    fn an_error_names_its_line_and_cause() {
        for (fourth_line, cause) in [
            ("polcy = 'ucb'", "unknown field `polcy`, expected one of `arms`, `policy`"),
            ("policy = 'best'", "unknown variant `best`"),
            ("window = 'soon'", "not a duration"),
            ("window = '91d'", "must be from 1s to 90d"),
            ("floor = 0.6", "at most 1/2"),
            ("weights = [1]", "1 weights for 2 arms"),
            ("floor = ", "quoted"),
            ("[experiments.other]", "needs arms"),
            ("[experiment.other]", "unknown key `experiment`"),
            ("[experiments.button]", "duplicate"),
        ] {
            let error = parse(&format!("{HEAD}{fourth_line}\n")).unwrap_err().0;
            assert!(error.starts_with("line 4: ") && error.contains(cause), "{error}");
        }
    }
}
