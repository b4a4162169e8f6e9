//! The entries of an experiment's history: who changed what, when, from what to what.

use super::{check, wire};
use crate::bandit::{ExperimentId, Invalid, Time};

/// Who has made the changes that no caller asked for.
pub const BY_FILE: &str = "experiments file";
pub const BY_GUARDRAIL: &str = "guardrail";

#[derive(Debug, Clone, PartialEq)]
pub struct HistoryEntry {
    pub experiment: String,
    /// That of the revision that it led to, so it differs between an experiment's entries.
    pub time: Time,
    pub by: String,
    /// What was done, in words: `pinned green`.
    pub change: String,
    pub differences: Vec<Difference>,
    pub topic: Topic,
}

/// One thing that a change altered. A side is empty where there was, or is, no such thing.
#[derive(Debug, Clone, PartialEq)]
pub struct Difference {
    pub subject: String,
    pub before: String,
    pub after: String,
}

/// Each topic has a bound of its own, so that a feed's many edits push out no other entry.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    Other,
    /// Arms were added or removed, or their payloads changed.
    Arms,
    /// Arms were disabled or enabled.
    Enabling,
}

impl Topic {
    pub const ALL: [Topic; 3] = [Topic::Other, Topic::Arms, Topic::Enabling];
}

impl HistoryEntry {
    pub fn id(&self) -> ExperimentId {
        ExperimentId::of(&self.experiment)
    }

    pub(super) fn to_wire(&self) -> wire::HistoryEntry {
        let HistoryEntry { experiment, time, by, change, differences, topic } = self.clone();
        let difference =
            |Difference { subject, before, after }| wire::Difference { subject, before, after };
        let differences = differences.into_iter().map(difference).collect();
        wire::HistoryEntry {
            experiment,
            time: time.0,
            by,
            change,
            differences,
            topic: topic as u32,
        }
    }

    pub(super) fn from_wire(record: wire::HistoryEntry) -> Result<HistoryEntry, Invalid> {
        let wire::HistoryEntry { experiment, time, by, change, differences, topic } = record;
        let difference =
            |wire::Difference { subject, before, after }| Difference { subject, before, after };
        Ok(HistoryEntry {
            experiment,
            time: check::time(time)?,
            by,
            change,
            differences: differences.into_iter().map(difference).collect(),
            topic: Topic::ALL.get(topic as usize).copied().unwrap_or(Topic::Other),
        })
    }
}
