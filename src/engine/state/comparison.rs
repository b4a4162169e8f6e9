//! How one state of an experiment differs from the next, in the words of its history.
//!
//! Settings are compared in the form that the experiments file has, so a new one needs no code here.
//! However large the change, its description stays within a few kilobytes.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use crate::bandit::{Arm, ArmId, Experiment, Settings, Source, Time};
use crate::record::{BY_GUARDRAIL, Difference, HistoryEntry, Topic};
use crate::words::{self, plural, some_of};

const SHOWN_PAYLOADS: usize = 5;
const SHOWN_CHARACTERS: usize = 300;

#[derive(Default)]
pub struct Comparison {
    /// What was done, a clause for each part.
    clauses: Vec<String>,
    topics: BTreeSet<Topic>,
    pub differences: Vec<Difference>,
}

impl Comparison {
    /// A side is `None` while the experiment does not exist.
    pub fn of(before: Option<&Experiment>, after: Option<&Experiment>) -> Comparison {
        let mut comparison = Comparison::default();
        match (before, after) {
            (Some(before), Some(after)) => comparison.edited(before, after),
            (None, Some(after)) => comparison.created(after),
            (Some(before), None) => comparison.deleted(before),
            (None, None) => {}
        }
        comparison
    }

    /// Starts the description with something that the two states do not show.
    pub fn led_by(mut self, clause: &str) -> Comparison {
        self.topics.insert(Topic::Other);
        self.clauses.insert(0, clause.into());
        self
    }

    /// `None` if nothing differs.
    pub fn entry(self, experiment: &str, by: &str, time: Time) -> Option<HistoryEntry> {
        let topic = *self.topics.first()?;
        Some(HistoryEntry {
            experiment: experiment.into(),
            time,
            by: by.into(),
            change: self.clauses.join("; "),
            differences: self.differences,
            topic: if by == BY_GUARDRAIL { Topic::Other } else { topic },
        })
    }

    fn created(&mut self, experiment: &Experiment) {
        let arms = names(experiment.arms());
        self.say(Topic::Other, format!("created it with {arms}"));
        self.differ("arms", "", &arms);
        let defaults = settings(&Settings::default());
        for (key, value) in settings(experiment.settings()) {
            if defaults.get(&key) != Some(&value) {
                self.differ(&key, "", &value);
            }
        }
    }

    fn deleted(&mut self, experiment: &Experiment) {
        self.created(experiment);
        self.clauses = vec!["deleted it".into()];
        self.differences.iter_mut().for_each(|it| std::mem::swap(&mut it.before, &mut it.after));
    }

    fn edited(&mut self, before: &Experiment, after: &Experiment) {
        if (before.source, after.source) == (Source::Cli, Source::File) {
            self.say(Topic::Other, "took over its definition".into());
        }
        self.settings(before.settings(), after.settings());
        let old: HashMap<ArmId, &Arm> = before.arms().iter().map(|arm| (arm.id, arm)).collect();
        let kept = after.arms().iter().filter_map(|arm| Some((*old.get(&arm.id)?, arm)));
        let kept: Vec<(&Arm, &Arm)> = kept.collect();
        self.arms(before.arms(), after.arms());
        self.payloads(&kept);
        if kept.iter().any(|(old, new)| old.weight != new.weight) {
            self.value("weights", &weights(before.arms()), &weights(after.arms()));
        }
        self.disabled(before, after);
        self.pin(before, after);
        if before.history != after.history && before.arms().len() == kept.len() {
            self.value("warm start", &past_trials(before), &past_trials(after));
        }
    }

    fn settings(&mut self, before: &Settings, after: &Settings) {
        let (before, after) = (settings(before), settings(after));
        for key in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
            let [old, new] = [&before, &after].map(|side| side.get(key).map_or("", String::as_str));
            if old != new {
                self.value(key, old, new);
            }
        }
    }

    fn arms(&mut self, before: &[Arm], after: &[Arm]) {
        if before.iter().map(|arm| arm.id).eq(after.iter().map(|arm| arm.id)) {
            return;
        }
        let [old, new] = [before, after].map(|arms| arms.iter().map(|arm| &arm.name).collect());
        if !self.sets(Topic::Arms, ["added", "removed"], &old, &new) {
            self.say(Topic::Arms, "reordered the arms".into());
        }
        self.differ("arms", &names(before), &names(after));
    }

    fn payloads(&mut self, kept: &[(&Arm, &Arm)]) {
        let changed: Vec<_> = kept.iter().filter(|(old, new)| old.payload != new.payload).collect();
        if changed.is_empty() {
            return;
        }
        let arms: Vec<String> = changed.iter().map(|(arm, _)| arm.name.clone()).collect();
        self.say(Topic::Arms, format!("changed the payload of {}", some_of(&arms)));
        for (old, new) in changed.into_iter().take(SHOWN_PAYLOADS) {
            self.differ(&format!("payload of {}", new.name), &old.payload, &new.payload);
        }
    }

    fn disabled(&mut self, before: &Experiment, after: &Experiment) {
        // A disabled arm that was removed has not been enabled.
        let [old, new] = [before, after].map(|side| {
            after.arms().iter().filter(|arm| !side.is_enabled(arm)).map(|arm| &arm.name).collect()
        });
        if self.sets(Topic::Enabling, ["disabled", "enabled"], &old, &new) {
            let [old, new] =
                [old, new].map(|arms| some_of(&Vec::from_iter(arms.into_iter().cloned())));
            self.differ("disabled arms", &old, &new);
        }
        let breaches = after.breaches.iter().filter(|(arm, _)| !before.breaches.contains_key(*arm));
        let bounds: BTreeSet<String> = breaches.map(|(_, it)| it.guardrail.to_string()).collect();
        if !bounds.is_empty() {
            self.say(Topic::Enabling, format!("proven past {}", some_of(&Vec::from_iter(bounds))));
        }
    }

    fn pin(&mut self, before: &Experiment, after: &Experiment) {
        let [old, new] = [before, after].map(|side| side.pin.as_ref().map_or("", |(arm, _)| arm));
        if old != new {
            let clause =
                if new.is_empty() { format!("unpinned {old}") } else { format!("pinned {new}") };
            self.say(Topic::Other, clause);
            self.differ("pin", old, new);
        }
    }

    /// Names what has come into a set and what has left it. False if nothing has.
    fn sets(
        &mut self,
        topic: Topic,
        [came, left]: [&str; 2],
        old: &BTreeSet<&String>,
        new: &BTreeSet<&String>,
    ) -> bool {
        for (verb, names) in [(came, new.difference(old)), (left, old.difference(new))] {
            let names: Vec<String> = names.map(ToString::to_string).collect();
            if !names.is_empty() {
                self.say(topic, format!("{verb} {}", some_of(&names)));
            }
        }
        old != new
    }

    fn value(&mut self, subject: &str, before: &str, after: &str) {
        let clause = match (shortened(before), shortened(after)) {
            (_, new) if before.is_empty() => format!("set {subject} to {new}"),
            (old, _) if after.is_empty() => format!("cleared {subject}, which was {old}"),
            (old, new) if old == new => format!("changed {subject}"),
            (old, new) => format!("changed {subject} from {old} to {new}"),
        };
        self.say(Topic::Other, clause);
        self.differ(subject, before, after);
    }

    fn say(&mut self, topic: Topic, clause: String) {
        self.topics.insert(topic);
        self.clauses.push(clause);
    }

    fn differ(&mut self, subject: &str, before: &str, after: &str) {
        let (before, after) = (shortened(before), shortened(after));
        self.differences.push(Difference { subject: subject.into(), before, after });
    }
}

fn settings(settings: &Settings) -> BTreeMap<String, String> {
    words::settings(&settings.options())
}

fn names(arms: &[Arm]) -> String {
    some_of(&arms.iter().map(|arm| arm.name.clone()).collect::<Vec<_>>())
}

fn weights(arms: &[Arm]) -> String {
    arms.iter().map(|arm| arm.weight.to_string()).collect::<Vec<_>>().join(",")
}

fn past_trials(experiment: &Experiment) -> String {
    match experiment.history.values().map(|tally| tally.decisions as u64).sum() {
        0 => String::new(),
        trials => plural(trials, "trial"),
    }
}

fn shortened(text: &str) -> String {
    match text.char_indices().nth(SHOWN_CHARACTERS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}
