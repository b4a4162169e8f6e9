//! Turns the attributes that a call sent into its context, and counts decisions by it.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use parking_lot::Mutex;

use crate::bandit::Time;
use crate::bandit::context::{Attributes, Context, ContextKey, UncollectedContexts};

/// A call's attributes, by name.
pub type Sent = BTreeMap<String, String>;

/// What was wrong with a call's attributes.
#[derive(Default)]
pub struct Mistakes<'a> {
    pub unknown: Vec<&'a str>,
    pub bad_numbers: Vec<&'a str>,
}

/// The text of each declared attribute, for the event log.
pub fn texts(declared: &Attributes, sent: &Sent) -> Vec<Option<Box<str>>> {
    declared.iter().map(|it| sent.get(&it.name).map(|text| text.as_str().into())).collect()
}

pub fn read<'a>(declared: &'a Attributes, sent: &'a Sent) -> (Context, Mistakes<'a>) {
    let (mut mistakes, mut found) = (Mistakes::default(), 0);
    let context = Context::read(
        declared,
        |attribute| sent.get(&attribute.name).inspect(|_| found += 1).map(String::as_str),
        |attribute| mistakes.bad_numbers.push(&attribute.name),
    );
    if found < sent.len() {
        let names = sent.keys().map(String::as_str);
        mistakes.unknown.extend(names.filter(|name| declared.named(name).is_none()));
    }
    (context, mistakes)
}

/// More than there are threads that decide at one instant, with the writer.
const SHARDS: usize = 16;

/// Decisions by context that the writer has not yet collected. A caller takes the first shard that
/// is free, so it waits for nobody.
#[derive(Default)]
pub struct ContextCounters(OnceLock<Box<[Mutex<UncollectedContexts>; SHARDS]>>);

impl ContextCounters {
    pub fn update(&self, change: impl FnOnce(&mut UncollectedContexts)) {
        let mut shards = self.0.get_or_init(Box::default).iter().cycle();
        if let Some(mut shard) = shards.find_map(Mutex::try_lock) {
            change(&mut shard);
        }
    }

    /// Takes out what has been counted, as decisions made at `at`.
    pub fn collect(&self, at: Time) -> Vec<(ContextKey, u64)> {
        let mut counts = Vec::new();
        for shard in self.0.get().into_iter().flat_map(|shards| shards.iter()) {
            shard.lock().collect(at, |key, count| counts.push((key, count)));
        }
        counts
    }
}
