//! Rebuilds a pod's state from its data folder.

use std::path::Path;

use crate::bandit::Time;
use crate::engine::state::catalog::Definitions;
use crate::engine::state::dedup::DedupSet;
use crate::engine::state::pod::State;
use crate::format1::folder::{self as format1, Item};
use crate::record::{self, Change};
use crate::store::{self, Folder, Store};
use crate::units::LocalUnits;

/// Opens the folder, makes it, or migrates it from format 1.
pub fn recover(path: &Path, file: Definitions, now: Time) -> anyhow::Result<(State, Store)> {
    let folder = Folder::lock(path)?;
    let recovered = match format1::progress(&folder) {
        None => replay(folder, file, now),
        Some(progress) => migrate(folder, progress, file, now),
    };
    let (state, store) = recovered.map_err(|error| store::explain(error, path))?;
    format1::remove(path).map_err(|error| store::explain(error.into(), path))?;
    Ok((state, store))
}

fn replay(folder: Folder, file: Definitions, now: Time) -> anyhow::Result<(State, Store)> {
    let mut replay = Replay::new(Store::open(folder)?, file, now);
    record::changes(replay.store.records()?).try_for_each(|change| replay.apply(change?))?;
    Ok((replay.state, replay.store))
}

fn migrate(
    folder: Folder,
    progress: format1::Progress,
    file: Definitions,
    now: Time,
) -> anyhow::Result<(State, Store)> {
    let path = folder.path().to_owned();
    tracing::info!("migrating the data folder from format 1");
    let mut replay = Replay::new(Store::blank(folder)?, file, now);
    format1::read(&path, progress, now, &mut |item| match item {
        Item::Change(change) => replay.apply(change),
        Item::Order(order) => {
            replay.state.dedup.insert_order(order);
            replay.store.orders.make_room()
        }
    })?;
    let Replay { state, mut store, .. } = replay;
    if !state.outbox.is_in_fleet() {
        format1::check_secret(&path, &state.keyring)?;
    }
    store.checkpoint(state.checkpoint(false).flat_map(Change::into_records))?;
    Ok((state, store))
}

struct Replay {
    state: State,
    store: Store,
    /// When the change that comes next was made.
    time: Time,
}

impl Replay {
    fn new(store: Store, file: Definitions, now: Time) -> Replay {
        let mut state = State::new(DedupSet::new(store.orders.clone()));
        state.catalog.set_file(file, now);
        Replay { state, store, time: now }
    }

    fn apply(&mut self, change: Change) -> anyhow::Result<()> {
        match &change {
            Change::Time(time) => self.time = *time,
            // A lone pod's claims were made in the map before they were put in the journal.
            Change::Events(events) if !self.state.outbox.is_in_fleet() => {
                let units = LocalUnits::new(self.store.units.clone());
                events.claims.iter().try_for_each(|claim| units.replay(claim))?;
            }
            _ => {}
        }
        self.state.apply(change, self.time)?;
        self.store.units.make_room().and_then(|()| self.store.orders.make_room())
    }
}
