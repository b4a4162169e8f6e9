//! Finds the decision that a report by unit is for.

use super::Writer;
use crate::bandit::{Settings, Time};
use crate::engine::Error;
use crate::engine::inbox::Activity;
use crate::record::{Claim, Serial, Ticket, UnitKey, UnitReport};
use crate::{fleet, store};

impl Writer {
    /// Each report's decision, if its unit has one. `None` during an outage.
    pub(super) fn look_up(
        &mut self,
        reports: &[UnitReport],
    ) -> Result<Option<Vec<Option<Ticket>>>, Error> {
        let keys: Vec<UnitKey> = reports.iter().flat_map(UnitReport::keys).collect();
        let on_disk = |units: &store::Units, key: &UnitKey| units.get(*key);
        let Some(found) = self.ask(&keys, fleet::Valkey::look_up, on_disk)? else {
            return Ok(None);
        };

        let (mut found, mut tickets, mut claims) = (found.into_iter(), Vec::new(), Vec::new());
        for report in reports {
            // A decision from before a reset gives way to a later place that has a current one.
            let places = found.by_ref().take(report.keys().count()).flatten();
            let held = places.min_by_key(|ticket| self.has_passed(ticket));
            tickets.push(match report.shown {
                Some(shown) if self.has_passed(&shown) => Some(shown),
                Some(shown) if held.is_none_or(|held| self.has_passed(&held)) => {
                    claims.push((tickets.len(), self.claim_for(report.unit, shown, held)));
                    None
                }
                _ => held,
            });
        }

        let (now, (indices, claims)): (_, (Vec<usize>, Vec<Claim>)) =
            (self.now(), claims.into_iter().unzip());
        let on_disk = |units: &store::Units, claim: &Claim| units.claim(claim, now);
        let Some(winners) = self.ask(&claims, fleet::Valkey::claim, on_disk)? else {
            return Ok(None);
        };
        for ((index, claim), winner) in indices.into_iter().zip(claims).zip(winners) {
            tickets[index] = Some(winner);
            if winner == claim.ticket {
                self.shared.inbox.post(Activity::Claimed(claim));
                self.collect();
            }
        }
        Ok(Some(tickets))
    }

    /// The pod that made a provisional decision may be cut off or gone, so this one claims it.
    fn claim_for(&self, unit: UnitKey, shown: Ticket, lapsed: Option<Ticket>) -> Claim {
        let replaces = lapsed.map_or(Time(0), |ticket| ticket.issued);
        let ticket = Ticket {
            serial: Serial { issuer: Serial::new_issuer(), number: 0 },
            issued: shown.issued.max(Time(replaces.0 + 1)),
            provisional: false,
            ..shown
        };
        let active = self.state.catalog.get(shown.stream.experiment);
        let sticky_for = active.map_or(Settings::default().sticky_for, |active| {
            active.experiment.settings().sticky_for
        });
        Claim::new(unit, ticket, sticky_for, replaces)
    }

    /// Asks the map of units, wherever that is. `None` during an outage.
    fn ask<Q, A>(
        &mut self,
        questions: &[Q],
        in_fleet: impl FnOnce(&mut fleet::Valkey, &[Q]) -> anyhow::Result<Vec<A>>,
        on_disk: impl Fn(&store::Units, &Q) -> anyhow::Result<A>,
    ) -> Result<Option<Vec<A>>, Error> {
        if questions.is_empty() {
            Ok(Some(Vec::new()))
        } else if self.link.is_some() {
            Ok(self.online(|writer| in_fleet(writer.fleet()?.0.valkey()?, questions)))
        } else {
            let units = self.disk.store.units();
            let answers: anyhow::Result<_> =
                questions.iter().map(|question| on_disk(&units, question)).collect();
            answers.map(Some).map_err(|error| {
                Error::Unavailable(format!("the data folder cannot be used: {error}"))
            })
        }
    }
}
