//! Holds back a file's new arms and weights until every live pod has them.
//!
//! Units follow the stored experiment, so they all move once, when it is replaced.

use std::time::Duration;

use super::backend::Backend;
use crate::bandit::{ExperimentId, allocation_hash};
use crate::engine::state::catalog::Catalog;

/// Asking costs Valkey a line for each pod, so in a larger fleet each pod asks less often.
const ASK_EVERY: Duration = Duration::from_millis(500);
const ASK_EVERY_PER_POD: Duration = Duration::from_millis(50);

pub fn pause(backend: &Backend) -> Duration {
    let pods = backend.replicator().map_or(0, |replicator| replicator.pods().len());
    ASK_EVERY + ASK_EVERY_PER_POD * pods as u32
}

/// The experiments whose new allocation in this pod's file is in every live pod's file.
pub fn agreed(catalog: &Catalog, backend: &Backend) -> Vec<ExperimentId> {
    let is_agreed = |id: &ExperimentId| {
        let own = catalog.in_file(*id).map(allocation_hash);
        files(backend, *id).all(|(_, hash)| Some(hash) == own)
    };
    catalog.file_ids().filter(|id| catalog.is_reallocated_in_file(*id)).filter(is_agreed).collect()
}

/// While the pods' files differ: the pods that units are waiting for. Those are the ones that still
/// have the stored allocation, or else all.
pub fn waiting_for(catalog: &Catalog, backend: &Backend, id: ExperimentId) -> Vec<String> {
    let pods: Vec<_> = files(backend, id).collect();
    if pods.iter().all(|(_, hash)| *hash == pods[0].1) {
        return Vec::new();
    }
    let stored = catalog.stored(id).map(|it| allocation_hash(&it.definition));
    let (old, new): (Vec<_>, Vec<_>) = pods.into_iter().partition(|(_, it)| Some(*it) == stored);
    if old.is_empty() { new } else { old }.into_iter().map(|(name, _)| name.to_owned()).collect()
}

/// As of the last catch-up with pods.
fn files(backend: &Backend, id: ExperimentId) -> impl Iterator<Item = (&str, u64)> {
    let pods = backend.replicator().into_iter().flat_map(move |it| it.pods_serving(id));
    pods.map(|(pod, hash)| (pod.name.as_str(), hash))
}
