//! Lets decisions see all that is in force.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::backend::Backend;
use super::journal::Journal;
use crate::bandit::{Generation, Time};
use crate::engine::serving::live::{Directory, Live};
use crate::engine::shared::Shared;
use crate::engine::state::catalog::Catalog;
use crate::record::EvidenceId;

/// Returns the names of the experiments in which it has found an arm past a guardrail.
pub fn publish(shared: &Shared, journal: &mut Journal, backend: &Backend) -> Vec<String> {
    shared.watermark.store(journal.state().dedup.watermark().0, Relaxed);
    shared.stats.write().fleet = backend.stats(journal);

    let (now, is_partial) = (shared.clock.now(), backend.is_partial(journal));
    let catalog = journal.catalog_mut();
    let changed: Vec<_> = catalog.redefined.iter().chain(&catalog.learned).copied().collect();
    if !catalog.redefined.is_empty() || shared.directory.load().is_partial != is_partial {
        publish_directory(shared, catalog, is_partial, now);
    }
    let directory = shared.directory.load();
    for id in std::mem::take(&mut catalog.learned) {
        if let (Some(live), Some(active)) = (directory.by_id.get(&id), catalog.get_mut(id)) {
            live.chooser.store(active.chooser(now));
        }
    }
    let breached =
        changed.into_iter().filter_map(|id| catalog.get(id)).filter(|it| it.has_breach());
    breached.map(|active| active.experiment.name.clone()).collect()
}

fn publish_directory(shared: &Shared, catalog: &mut Catalog, is_partial: bool, now: Time) {
    let mut directory = Directory { is_partial, ..Directory::clone(&shared.directory.load()) };
    for id in std::mem::take(&mut catalog.redefined) {
        catalog.learned.remove(&id);
        let before = directory.by_id.remove(&id);
        if let Some(active) = catalog.get_mut(id) {
            let generation = if is_partial { Generation::UNKNOWN } else { active.id.generation };
            let evidence = EvidenceId { generation, ..active.id };
            let (experiment, chooser) = (active.experiment.clone(), active.chooser(now));
            let (serving, revision) = (active.serving, catalog.revision(id));
            let live =
                Live::new(experiment, evidence, serving, chooser, revision, before.as_deref());
            shared.stats.write().follow(&live);
            directory.by_id.insert(id, Arc::new(live));
        } else if let Some(before) = before {
            shared.stats.write().traffic.remove(&before.experiment.name);
        }
    }
    shared.directory.store(Arc::new(directory));
}
