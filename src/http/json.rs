//! Reads JSON in bounded memory.

use serde::de::DeserializeSeed;
use serde_json::Value;

use crate::api::Error;
use crate::bandit::limits;

const DEPTH: usize = 64;
/// Decoded, an object of two bytes can take 700, and any other value about 100.
const OBJECTS: usize = 2 * limits::ARMS;
const VALUES: usize = 25 * limits::ARMS;
/// The parser's messages quote the text at fault, which may be megabytes long.
const MESSAGE_CHARS: usize = 300;

/// Parses the whole of `text`. For a type that is `Deserialize`, the seed is `PhantomData`.
pub fn parse<'a, S: DeserializeSeed<'a>>(seed: S, text: &'a [u8]) -> Result<S::Value, Error> {
    check_size(text)?;
    let mut parser = serde_json::Deserializer::from_slice(text);
    let parsed = seed.deserialize(&mut parser).and_then(|value| parser.end().map(|()| value));
    parsed.map_err(unreadable)
}

pub fn unreadable(cause: serde_json::Error) -> Error {
    let cause: String = cause.to_string().chars().take(MESSAGE_CHARS).collect();
    Error::invalid(format!("cannot read the request's JSON: {cause}"))
}

/// An attribute's value. A number or a boolean stands for its text, and `null` for a missing one.
pub fn as_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        Value::Null => Some(String::new()),
        Value::Array(_) | Value::Object(_) => None,
    }
}

/// Counts the punctuation outside of strings, before any memory is spent on what it holds.
fn check_size(text: &[u8]) -> Result<(), Error> {
    let (mut depth, mut objects, mut values) = (0_usize, 0, 0);
    let (mut bytes, mut in_string) = (text.iter(), false);
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => _ = bytes.next(),
            _ if in_string => {}
            b'{' => (depth, objects) = (depth + 1, objects + 1),
            b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            b',' => values += 1,
            _ => {}
        }
        if depth > DEPTH {
            return Err(Error::invalid(format!("the JSON is nested over {DEPTH} levels deep")));
        }
    }
    if objects > OBJECTS || values > VALUES {
        return Err(Error::invalid(format!(
            "the JSON holds over {OBJECTS} objects or {VALUES} values; the limit is {} for a \
             batch and {} for arms",
            limits::BATCH,
            limits::ARMS
        )));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn what_a_string_holds_neither_counts_nor_hides_what_follows(text in r#"[\\"\[{,]{0,300}"#) {
            let string = serde_json::to_string(&text).unwrap();
            let nested = |depth: usize| format!("[{string},{}", "[".repeat(depth - 1));
            prop_assert!(check_size(nested(DEPTH).as_bytes()).is_ok());
            prop_assert!(check_size(nested(DEPTH + 1).as_bytes()).is_err());
        }
    }
}
