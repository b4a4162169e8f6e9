//! The thread that looks units up, so that no thread that serves decisions waits for a disk or a socket.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::ensure;

use super::{Held, Request};
use crate::engine::Shared;
use crate::engine::inbox::Activity;
use crate::fleet::{Dialer, Valkey};
use crate::record::{Claim, Ticket};
use crate::store;

const MOST_CLAIMS_AT_ONCE: usize = 256;
/// At this pace a map on disk is swept in about twelve hours.
const UPKEEP_EVERY: Duration = Duration::from_secs(5);

pub enum UnitMap {
    Disk(store::Units),
    Fleet { dialer: Box<Dialer>, valkey: Option<Box<Valkey>> },
}

impl UnitMap {
    pub fn fleet(dialer: Dialer) -> UnitMap {
        UnitMap::Fleet { dialer: Box::new(dialer), valkey: None }
    }
}

pub struct Desk {
    shared: Arc<Shared>,
    map: UnitMap,
}

impl Desk {
    pub(in crate::engine) fn new(shared: Arc<Shared>, map: UnitMap) -> Desk {
        Desk { shared, map }
    }

    pub fn run(mut self, inbox: &Receiver<Option<Request>>) {
        // From a random place, or a pod that restarts often would never get to the end.
        let (mut due, mut turn) = (Instant::now(), rand::random_range(0..store::Units::TURNS));
        loop {
            if Instant::now() >= due {
                self.upkeep(turn);
                (due, turn) = (Instant::now() + UPKEEP_EVERY, turn + 1);
            }
            let first = match inbox.recv_timeout(due.saturating_duration_since(Instant::now())) {
                Err(RecvTimeoutError::Timeout) => continue,
                received => received.unwrap_or(None),
            };
            let mail: Vec<_> =
                [first].into_iter().chain(inbox.try_iter()).take(MOST_CLAIMS_AT_ONCE).collect();
            let stop = mail.iter().any(Option::is_none);
            self.serve(mail.into_iter().flatten().collect());
            if stop {
                return;
            }
        }
    }

    fn serve(&mut self, requests: Vec<Request>) {
        let claims: Vec<Claim> = requests.iter().map(|request| request.claim).collect();
        // The writer meets the same fault and reports it. It also settles these claims later.
        let mut winners = self.claim(&claims).unwrap_or_default().into_iter();
        let confirmed = Some(self.shared.clock.now());
        for Request { claim, reply } in requests {
            let winner = winners.next();
            if claim.counts && winner.is_none_or(|ticket| ticket == claim.ticket) {
                self.shared
                    .inbox
                    .post(Activity::Claimed(Claim { counts: winner.is_none(), ..claim }));
            }
            if let Some(ticket) = winner {
                self.shared.units.cache.insert(claim.unit, Held { ticket, confirmed });
                reply.send(ticket).ok();
            }
        }
    }

    fn claim(&mut self, claims: &[Claim]) -> anyhow::Result<Vec<Ticket>> {
        match &mut self.map {
            UnitMap::Disk(units) => {
                let now = self.shared.clock.now();
                claims.iter().map(|claim| units.claim(claim, now)).collect()
            }
            UnitMap::Fleet { dialer, valkey } => {
                // After any failure the connection is dropped: a late reply would answer the wrong call.
                let connected = valkey.take();
                ensure!(self.shared.units.reachable.load(Relaxed), "Valkey is out of reach");
                let mut connection = connected.map_or_else(|| dialer.dial().map(Box::new), Ok)?;
                let winners = connection.claim(claims)?;
                *valkey = Some(connection);
                Ok(winners)
            }
        }
    }

    fn upkeep(&mut self, turn: u32) {
        match &mut self.map {
            UnitMap::Disk(units) => drop(units.sweep(turn, self.shared.clock.now())),
            // Keeps a connection ready, since making one takes longer than a call will wait.
            UnitMap::Fleet { .. } => drop(self.claim(&[])),
        }
    }
}
