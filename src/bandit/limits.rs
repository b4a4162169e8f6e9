//! The stated limits. Past one, the refusal is quick and names it.

use std::time::Duration;

pub const EXPERIMENTS: usize = 10_000;
pub const ARMS: usize = 10_000;
/// Above this many arms, pairs are not compared and no winner is proven.
pub const COMPARED_ARMS: usize = 32;
pub const SLOTS: usize = 100;
pub const ATTRIBUTES: usize = 16;
pub const METRICS: usize = 8;
pub const BATCH: usize = 1_000;
pub const NAME_BYTES: usize = 128;
pub const PAYLOAD_BYTES: usize = 4096;
/// For a `unit_id` or an `event_id`.
pub const ID_BYTES: usize = 1024;
pub const REWARD: f64 = 1e12;
/// For one arm's warm start.
pub const PAST_TRIALS: u64 = 1_000_000_000_000;
pub const SHORTEST_WINDOW: Duration = Duration::from_secs(1);
pub const LONGEST_WINDOW: Duration = Duration::from_secs(90 * 86_400);
/// A refund counts for this long after its window has closed.
pub const REFUND_WINDOW: Duration = Duration::from_secs(30 * 86_400);
/// For `sticky_for` and `half_life`.
pub const LONGEST_SPAN: Duration = Duration::from_secs(3650 * 86_400);
