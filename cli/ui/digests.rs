//! The latest verdict and warnings of each experiment, for the list.
//!
//! They cost the sidecar an analysis each. So all visitors share them, and they are fetched at
//! a bounded pace, the stalest first.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use banditd::proto::{ExperimentSummary, InspectRequest, InspectResponse};
use parking_lot::Mutex;

use super::pace::Pace;
use crate::output::inspect::figures;
use crate::remote::AdminClient;

/// How long a page waits for fresh digests before it goes with what there is.
const PATIENCE: Duration = Duration::from_millis(100);
const WORK: Duration = Duration::from_millis(500);
/// Even without traffic, a verdict can change as windows close.
const LONGEST_KEPT: Duration = Duration::from_secs(60);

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
    pace: Pace,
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
        // To ship an arm is to pin it, so that alone is no cause for alarm.
        let warning = answer.warnings.iter().find(|warning| warning.kind != "pinned");
        let is_idle = answer.arms.iter().all(|arm| arm.decisions == 0 && arm.trials == 0.0);
        let answered = figures::sentences(&verdict).0.to_owned();
        let (state, headline) = match (warning, &answer.pin, verdict.status.as_str()) {
            (Some(warning), ..) => (State::Attention, warning.message.clone()),
            (_, Some(arm), _) => (State::Pinned, format!("Everyone is served {arm}.")),
            (.., "winner") => (State::Winner, answered),
            (.., "settled") => (State::Settled, answered),
            _ => (if is_idle { State::Idle } else { State::Learning }, answered),
        };
        let served = answer.arms.iter().filter(|arm| arm.current_share > 0.0);
        let favourite = served.max_by(|a, b| a.current_share.total_cmp(&b.current_share));
        let favourite = favourite.map(|arm| (arm.name.clone(), arm.current_share));
        let favourite = answer.pin.clone().map(|arm| (arm, 1.0)).or(favourite);
        let leaders_lift = figures::leader(answer).and_then(|arm| arm.lift);
        Digest { state, headline, favourite, leaders_lift }
    }
}

impl Digests {
    /// One for each experiment, where there is one yet.
    pub async fn of(
        self: &Arc<Self>,
        experiments: &[ExperimentSummary],
        client: AdminClient,
    ) -> Vec<Option<Arc<Digest>>> {
        if let Some(turn) = self.pace.turn_if_free() {
            let (digests, stale) = (self.clone(), self.stale(experiments));
            let fetching = tokio::spawn(async move {
                digests.fetch(stale, client, Instant::now() + WORK).await;
                drop(turn);
            });
            tokio::time::timeout(PATIENCE, fetching).await.ok();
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

    /// Those with traffic come first, as only they are likely to need attention.
    fn stale(&self, experiments: &[ExperimentSummary]) -> Vec<ExperimentSummary> {
        let mut known = self.known.lock();
        let names: HashSet<&String> = experiments.iter().map(|it| &it.name).collect();
        known.retain(|name, _| names.contains(name));
        let priority = |summary: &ExperimentSummary| {
            let Some(known) = known.get(&summary.name) else {
                return Some((summary.decisions == 0, None, Reverse(summary.decisions)));
            };
            let is_same = known.summary.as_ref() == Some(summary);
            let is_fresh = is_same && known.fetched.elapsed() < LONGEST_KEPT;
            (!is_fresh).then_some((is_same, Some(known.fetched), Reverse(0)))
        };
        let mut stale: Vec<_> =
            experiments.iter().filter_map(|it| Some((priority(it)?, it))).collect();
        stale.sort_by_key(|(priority, _)| *priority);
        stale.into_iter().map(|(_, summary)| summary.clone()).collect()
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
