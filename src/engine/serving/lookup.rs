//! Tells which decision a unit has, and changes nothing.

use super::decision::Decision;
use super::report::check_id;
use super::unit_queue::Held;
use crate::bandit::Invalid;
use crate::engine::error::Error;
use crate::engine::shared::Shared;
use crate::record::UnitKey;

/// What the unit was last served, if that still holds. The pod need not serve the experiment.
pub async fn look_up(shared: &Shared, name: &str, unit: &str) -> Result<Option<Decision>, Error> {
    check_id("unit_id", unit)?;
    if unit.is_empty() {
        return Err(Invalid("give a unit_id".into()).into());
    }
    let live = shared.directory.load().named(name)?.clone();
    let key = |scope| shared.secrets.unit_key(live.evidence.experiment, scope, unit);
    let pinned = live.pin_for(&None).map(|arm| key(live.pin_scope(arm)));
    let keys: Vec<UnitKey> = pinned.into_iter().chain([key(0)]).collect();
    let now = shared.clock.now();
    let decision = |asked: UnitKey, root: UnitKey, held: Held| {
        let token = held.token(asked, if Some(asked) == pinned { key(0) } else { root });
        let arm = live.position(held.record.arm())?;
        let holds = live.owns(&token) && token.issued > live.lapsed(now);
        holds.then(|| Decision::new(&live, arm, &token, &shared.secrets))
    };

    if let Ok(entries) = shared.units.read(keys.clone()).await {
        return Ok(keys.into_iter().zip(entries).find_map(|(asked, entry)| {
            decision(asked, entry.root(asked), Held::confirmed(entry.record?, now))
        }));
    }
    let cached = keys.into_iter().find_map(|asked| {
        let root = shared.units.aliases.get(&asked).map_or(asked, |alias| alias.root);
        decision(asked, root, shared.units.cache.get(&root)?)
    });
    // That the cache lacks a unit does not say that it has no decision.
    cached
        .map(Some)
        .ok_or_else(|| Error::Unavailable("the units cannot be looked up just now".into()))
}
