//! The latest verdict and warnings of each experiment, for the list.
//!
//! They cost the sidecar an analysis each. So all visitors share them, and they are fetched at
//! a bounded pace, the stalest first.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use banditd::proto::{ExperimentSummary, InspectRequest, InspectResponse, Warning};
use parking_lot::Mutex;

use super::pace::Pace;
use crate::output::inspect::figures;
use crate::remote::AdminClient;

/// How long a page waits for fresh digests before it goes with what there is.
const PATIENCE: Duration = Duration::from_millis(100);
/// For one turn. No page is refreshed during the rest that follows it.
const WORK: Duration = Duration::from_millis(100);
/// A verdict can change without traffic. It is trusted for this long for each experiment that there is.
const KEPT_PER_EXPERIMENT: Duration = Duration::from_millis(10);

/// In the order of the list.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Attention,
    Winner,
    Settled,
    Learning,
    Unknown,
    Pinned,
    Idle,
}

pub struct Digest {
    pub state: State,
    /// The first warning, or else the verdict.
    pub headline: String,
    /// The arm that has most of the traffic now, and its share.
    pub favourite: Option<(String, f64)>,
    pub leaders_lift: Option<f64>,
}

#[derive(Default)]
pub struct Digests {
    known: Mutex<HashMap<String, Known>>,
    /// Held while a fetch runs or waits for its turn.
    fetching: Arc<tokio::sync::Mutex<()>>,
}

struct Known {
    digest: Arc<Digest>,
    fetched: Instant,
    /// What the list said then. `None` if the digest came from elsewhere.
    summary: Option<ExperimentSummary>,
}

impl Digest {
    pub fn of(answer: &InspectResponse) -> Digest {
        let verdict = answer.verdict.clone().unwrap_or_default();
        let warning = answer.warnings.iter().find(|warning| needs_attention(answer, warning));
        let is_idle = answer.arms.iter().all(|arm| arm.decisions == 0 && arm.trials == 0.0);
        let answered = figures::sentences(&verdict).0.to_owned();
        let (state, headline) = match (warning, served_pin(answer), verdict.status.as_str()) {
            (Some(warning), ..) => (State::Attention, warning.message.clone()),
            (_, Some(arm), _) => (State::Pinned, format!("Everyone is served {arm}.")),
            (.., "winner") => (State::Winner, answered),
            (.., "settled") => (State::Settled, answered),
            _ => (if is_idle { State::Idle } else { State::Learning }, answered),
        };
        let served = answer.arms.iter().filter(|arm| arm.current_share > 0.0);
        let favourite = served.max_by(|a, b| a.current_share.total_cmp(&b.current_share));
        let favourite = favourite.map(|arm| (arm.name.clone(), arm.current_share));
        let favourite = served_pin(answer).map(|arm| (arm.clone(), 1.0)).or(favourite);
        let leaders_lift = figures::leader(answer).and_then(|arm| arm.lift);
        Digest { state, headline, favourite, leaders_lift }
    }
}

/// To ship an arm is to pin it, so that alone is no cause for alarm.
pub fn needs_attention(answer: &InspectResponse, warning: &Warning) -> bool {
    warning.kind != "pinned" || served_pin(answer).is_none()
}

/// The pinned arm, unless it has been disabled since.
fn served_pin(answer: &InspectResponse) -> Option<&String> {
    answer.pin.as_ref().filter(|pin| answer.arms.iter().any(|arm| arm.name == **pin && arm.enabled))
}

impl Digests {
    /// One for each experiment, where there is one yet.
    pub async fn of(
        self: &Arc<Self>,
        experiments: &[ExperimentSummary],
        client: AdminClient,
        pace: &Pace,
    ) -> Vec<Option<Arc<Digest>>> {
        if let Ok(fetching) = self.fetching.clone().try_lock_owned() {
            let (digests, stale, pace) = (self.clone(), self.stale(experiments), pace.clone());
            let free_turn = pace.turn_if_free();
            let starts_now = free_turn.is_some();
            let fetch = tokio::spawn(async move {
                let turn = match free_turn {
                    Some(turn) => turn,
                    None => pace.turn().await,
                };
                digests.fetch(stale, client, Instant::now() + WORK).await;
                drop((turn, fetching));
            });
            if starts_now {
                tokio::time::timeout(PATIENCE, fetch).await.ok();
            }
        }
        let known = self.known.lock();
        experiments.iter().map(|it| known.get(&it.name).map(|known| known.digest.clone())).collect()
    }

    /// Takes an answer that was fetched for another page.
    pub fn note(
        &self,
        answer: &InspectResponse,
        summary: Option<ExperimentSummary>,
    ) -> Arc<Digest> {
        let digest = Arc::new(Digest::of(answer));
        let known = Known { digest: digest.clone(), fetched: Instant::now(), summary };
        self.known.lock().insert(answer.name.clone(), known);
        digest
    }

    /// Those whose totals have moved take turns with the quiet ones, so neither kind waits for ever.
    fn stale(&self, experiments: &[ExperimentSummary]) -> Vec<ExperimentSummary> {
        let mut known = self.known.lock();
        let names: HashSet<&String> = experiments.iter().map(|it| &it.name).collect();
        known.retain(|name, _| names.contains(name));
        let (mut moved, mut quiet) = (Vec::new(), Vec::new());
        let kept = KEPT_PER_EXPERIMENT * experiments.len() as u32;
        for summary in experiments {
            let known = known.get(&summary.name);
            let order = (known.map(|known| known.fetched), Reverse(summary.decisions));
            if known.map_or(summary.decisions > 0, |known| known.summary.as_ref() != Some(summary))
            {
                moved.push((order, summary));
            } else if known.is_none_or(|known| known.fetched.elapsed() > kept) {
                quiet.push((order, summary));
            }
        }
        let mut stale = Vec::new();
        for mut kind in [quiet, moved] {
            kind.sort_by_key(|(order, _)| *order);
            stale.extend(kind.into_iter().enumerate());
        }
        stale.sort_by_key(|(place, _)| *place);
        stale.into_iter().map(|(_, (_, summary))| summary.clone()).collect()
    }

    async fn fetch(&self, stale: Vec<ExperimentSummary>, mut client: AdminClient, until: Instant) {
        for summary in stale.into_iter().take_while(|_| Instant::now() < until) {
            let request = InspectRequest { name: summary.name.clone(), ..Default::default() };
            if let Ok(answer) = client.inspect(request).await {
                self.note(answer.get_ref(), Some(summary));
            }
        }
    }
}
