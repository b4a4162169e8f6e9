//! A real replicator with a real connection, and made-up traffic in place of an engine and a disk.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use banditd::bandit::{ArmId, ExperimentId, Generator, Time};
use banditd::engine::Clock;
use banditd::fleet::{self, Dialer, Outbox, Replica, Replicator, Valkey};
use banditd::record::{
    self, Change, DecisionToken, Events, Keyring, Membership, Position, Report, Secrets, Serial,
};
use banditd::store::{Spool, SpoolWriter};
use rand::{RngExt, SeedableRng};

const EXPERIMENTS: u64 = 10;
const ARMS: u64 = 5;
const REWARDS_PER_SECOND: u32 = 30;
/// About that of 50 arms after a day.
const BASE_BYTES: usize = 200_000;

pub struct LightPod {
    pub replicator: Replicator,
    pub copy: LightCopy,
    valkey: Valkey,
    chance: Generator,
    /// How many pods there are, and the time up to which this one has made its decisions.
    fleet: u64,
    decided: Time,
    /// How many rewards it reports at once, and when next.
    batch: u32,
    report_at: Instant,
    pub rewards: u64,
}

/// It keeps only its place in the log.
pub struct LightCopy {
    pub outbox: Outbox,
    clock: Clock,
}

impl LightPod {
    pub fn new(number: u64, fleet: u64, url: &str, is_batching: bool) -> LightPod {
        let config =
            fleet::Config { url: url.into(), prefix: "banditd".into(), ..Default::default() };
        let (mut chance, mut outbox) = (Generator::seed_from_u64(number), Outbox::default());
        outbox.membership =
            Membership { pod: chance.random(), prefix: "banditd".into(), ..Default::default() };
        let (secrets, clock) = (Secrets::parse(crate::SECRET).unwrap(), Clock::default());
        let jitter = Generator::seed_from_u64(chance.random());
        LightPod {
            replicator: Replicator::new(
                format!("pod-{number}"),
                Arc::new(secrets),
                jitter,
                Instant::now(),
            ),
            valkey: Valkey::new(Arc::new(Dialer::new(&config).unwrap())),
            fleet,
            decided: clock.now(),
            batch: if is_batching { REWARDS_PER_SECOND } else { 1 },
            report_at: Instant::now() + Duration::from_secs(1).mul_f64(chance.random()),
            rewards: 0,
            copy: LightCopy { outbox, clock },
            chance,
        }
    }

    pub fn next_due(&self) -> Instant {
        self.replicator.next_due().map_or(Instant::now(), |due| due.min(self.report_at))
    }

    /// Does what is due. Returns when it was to report, if it has.
    pub fn step(&mut self) -> Option<Instant> {
        let (now, due) = (self.copy.now(), self.report_at);
        // One decision for each millisecond.
        let counts =
            (self.decided.0..now.0).map(|at| (self.decision(Time(at)).address(), 1)).collect();
        let mut events = Events { counts, ..Events::default() };
        if due <= Instant::now() {
            events.reports = (0..self.batch).map(|_| self.reward(now)).collect();
            self.report_at += Duration::from_secs(1) * self.batch / REWARDS_PER_SECOND;
            self.rewards += u64::from(self.batch);
        }
        self.decided = now;
        self.copy.outbox.queue(&events, now);
        if !events.reports.is_empty() {
            self.copy.seal();
        }
        while let Some(request) = self.replicator.poll(&mut self.copy, Instant::now()) {
            self.replicator.on_reply(self.valkey.call(request), &mut self.copy, Instant::now());
        }
        (!events.reports.is_empty()).then_some(due)
    }

    /// For a decision that any pod has made in the last second.
    fn reward(&mut self, now: Time) -> Report {
        let issued = Time(now.0 - self.chance.random_range(0..1000));
        let serial = Serial {
            issuer: self.chance.random_range(0..self.fleet),
            number: issued.0 / EXPERIMENTS,
        };
        let token = DecisionToken { serial, ..self.decision(issued) };
        Report { value: 1.0, is_sighting: false, ..Report::sighting(token, now) }
    }

    fn decision(&mut self, issued: Time) -> DecisionToken {
        let mut blank = [0; 48];
        blank[0] = 1;
        let mut token = DecisionToken::from_bytes(&blank).unwrap();
        let spread = |number: u64| (number + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        token.evidence.experiment = ExperimentId(spread(issued.0 % EXPERIMENTS));
        token.evidence.generation.0 = 1_800_000_000_000;
        let (arm, deadline) =
            (ArmId(spread(self.chance.random_range(0..ARMS))), issued + Duration::from_hours(24));
        DecisionToken { arm, issued, deadline, ..token }
    }
}

impl Replica for LightCopy {
    fn outbox(&self) -> &Outbox {
        &self.outbox
    }

    fn seal(&mut self) {
        while self.outbox.has_unsealed() {
            self.outbox.seal();
        }
    }

    fn store_keyring(&mut self, _: Keyring) {}

    fn apply(&mut self, mut changes: Spool) -> anyhow::Result<()> {
        positions(&mut changes).for_each(|position| drop(self.outbox.advance(position)));
        Ok(())
    }

    fn replace(&mut self, membership: Membership, mut changes: Spool) -> anyhow::Result<()> {
        let mut position = Position::default();
        positions(&mut changes).for_each(|next| position.advance(next));
        self.outbox.start_over(membership, position);
        Ok(())
    }

    fn base(&self) -> anyhow::Result<Spool> {
        let mut base = SpoolWriter::new(self.folder());
        base.push(&Change::Sums(vec![0; BASE_BYTES]))?;
        base.push(&Change::Position(self.outbox.position().clone()))?;
        Ok(base.finish()?)
    }

    fn folder(&self) -> &Path {
        Path::new(env!("CARGO_TARGET_TMPDIR"))
    }

    fn now(&self) -> Time {
        self.clock.now()
    }

    fn check_clock(&mut self, _: Time, _: bool) -> bool {
        false
    }
}

/// Passes over the sums without reading them.
fn positions(changes: &mut Spool) -> impl Iterator<Item = Position> {
    let tag = Change::Position(Position::default()).into_records().next().unwrap()[0];
    let records =
        changes.records().filter(move |record| record.as_ref().is_ok_and(|it| it[0] == tag));
    record::changes(records)
        .filter_map(|it| if let Ok(Change::Position(it)) = it { Some(it) } else { None })
}
