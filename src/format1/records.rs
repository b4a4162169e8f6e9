//! The records of format 1. They are stored in postcard, which goes by position, so neither the
//! order of the fields nor that of the variants may change.

use std::collections::{BTreeMap, BTreeSet};

use roaring::RoaringBitmap;
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// Reads one value, and moves `bytes` past it.
pub fn take<T: DeserializeOwned>(bytes: &mut &[u8]) -> anyhow::Result<T> {
    let (value, rest) = postcard::take_from_bytes(bytes)?;
    *bytes = rest;
    Ok(value)
}

/// One experiment of a snapshot, which is JSON.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SnapshotEntry {
    pub(super) experiment: Experiment,
    pub(super) evidence: Evidence,
}

#[derive(Deserialize)]
pub enum Change {
    Events(Events),
    Edit(Vec<Revision>, Vec<(Stream, Evidence)>),
    Tidy,
    Keyring(Keyring),
    Seal,
    Sent { _parcel: u64, _page: u64 },
    Page { number: u64, _token: u64, is_edit: bool, body: Vec<u8> },
    Defer(Vec<UnitReport>),
    Undefer(usize),
    Emergencies(Vec<(u64, Emergency)>),
}

/// What follows the revisions and the evidence in a checkpoint.
#[derive(Deserialize)]
pub struct CheckpointEnd {
    pub emergencies: Vec<(u64, Emergency)>,
    pub floor: u64,
    /// By experiment, issuer and run of serial numbers.
    pub chunks: Vec<((u64, u64, u64), Chunk)>,
    pub keyring: Keyring,
    pub member: Option<Member>,
}

pub type Keyring = BTreeMap<[u8; 16], [u8; 32]>;

#[derive(Deserialize)]
pub enum Emergency {
    Pin(String),
    Disable(Vec<String>),
}

#[derive(Deserialize)]
pub struct Chunk {
    pub deadline: u64,
    pub reported: RoaringBitmap,
    pub earned: Vec<(u32, f64)>,
    pub orders: BTreeSet<(u32, u64)>,
}

#[derive(Deserialize)]
pub struct Member {
    pub pod: u64,
    pub prefix: String,
    /// When the fleet was founded, and when it was last restored.
    pub lineage: Option<(u64, u64)>,
    /// A page's number and its token.
    pub cursor: (u64, u64),
    /// For each pod, its last parcel and the page that has it.
    pub receipts: BTreeMap<u64, (u64, u64)>,
    pub deferred: Vec<UnitReport>,
    pub unsealed: Events,
    /// Each has its number, its events, and the page that took it.
    pub parcels: Vec<(u64, Events, Option<u64>)>,
    pub last_parcel: u64,
}

#[derive(Deserialize)]
pub struct Revision {
    pub id: u64,
    pub edited: u64,
    pub generation: u64,
    pub experiment: Option<Experiment>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Experiment {
    pub name: String,
    pub arms: Vec<Arm>,
    pub policy: Policy,
    pub reward: RewardKind,
    pub minimize: bool,
    pub window_ms: u64,
    pub sticky_for_ms: u64,
    pub half_life_ms: Option<u64>,
    pub prior: [f64; 2],
    pub epsilon: f64,
    pub ucb_c: f64,
    pub floor: f64,
    pub from_file: bool,
    #[serde(rename = "generation")]
    pub _generation: u64,
    pub started: u64,
    pub pin: Option<(String, u64)>,
    pub disabled: Vec<String>,
    pub history: BTreeMap<String, Tally>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Arm {
    pub name: String,
    pub payload: String,
    pub weight: f64,
}

#[derive(Deserialize, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Policy {
    Auto,
    Thompson,
    Ucb,
    EpsilonGreedy,
    Greedy,
    Split,
}

#[derive(Clone, Copy, Deserialize, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum RewardKind {
    Conversion,
    Revenue,
    PassFail,
    Score,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Evidence {
    pub arms: Vec<ArmEvidence>,
    pub lags: Vec<(u8, u64)>,
    pub notices: Vec<Notices>,
    pub pairs_since: u64,
    pub pairs_closed: Vec<u64>,
    pub pairs: Vec<(ArmLabel, ArmLabel, [f64; 3])>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ArmLabel {
    Name(String),
    Id(String),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ArmEvidence {
    pub arm: ArmLabel,
    pub last_active: u64,
    pub pinned: Tally,
    /// The start of a bucket, the slot, and the tally.
    pub cells: Vec<(u64, u8, Tally)>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Notices {
    pub notice: Notice,
    pub count: u64,
    pub last: u64,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Notice {
    LateReward,
    UnknownArm,
    Restricted,
}

/// Decisions, rewards, then the halves of the sum and of the sum of squares unless every reward is 1.
#[derive(Deserialize)]
pub struct Tally(pub u64, pub u64, pub Option<[f64; 4]>);

#[derive(Clone, Copy, Deserialize)]
pub struct Stream {
    pub experiment: u64,
    pub generation: u64,
    pub reward: RewardKind,
}

#[derive(Deserialize)]
pub struct Field {
    pub stream: Stream,
    pub key: Key,
}

#[derive(Deserialize)]
pub enum Key {
    Trial { arm: u64, slot: u8, at: u64 },
    Pinned { arm: u64 },
    Lag(u8),
    Notice(Notice),
}

#[derive(Deserialize)]
pub struct Events {
    pub counts: Vec<(Field, u64)>,
    pub claims: Vec<Claim>,
    pub reports: Vec<Report>,
}

#[derive(Deserialize)]
pub struct Ticket {
    pub stream: Stream,
    pub arm: u64,
    pub slot: u8,
    pub pinned: bool,
    pub issued: u64,
    pub deadline: u64,
    pub issuer: u64,
    pub number: u64,
    pub provisional: bool,
}

#[derive(Deserialize)]
pub struct Claim {
    pub unit: [u8; 12],
    pub ticket: Ticket,
    pub keep_until: u64,
    pub replaces: u64,
    pub counts: bool,
}

#[derive(Deserialize)]
pub struct Report {
    pub ticket: Ticket,
    pub value: f64,
    pub event: u64,
    pub received: u64,
    pub earlier: Option<f64>,
}

#[derive(Deserialize)]
pub struct UnitReport {
    pub unit: [u8; 12],
    pub pinned: Option<[u8; 12]>,
    pub order: Option<[u8; 12]>,
    pub shown: Option<Ticket>,
    pub value: f64,
    pub event: u64,
    pub received: u64,
}
