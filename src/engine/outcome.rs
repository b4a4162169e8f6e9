//! What became of a report.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Counted,
    Duplicate,
    Expired,
    Queued,
    UnknownUnit,
}

impl Outcome {
    pub const ALL: [Outcome; 5] =
        [Self::Counted, Self::Duplicate, Self::Expired, Self::Queued, Self::UnknownUnit];

    pub fn name(self) -> &'static str {
        ["counted", "duplicate", "expired", "queued", "unknown_unit"][self as usize]
    }
}
