//! Moves time, and steps the pods and the calls that wait for them.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use rand::seq::IteratorRandom;
use rand::{RngExt, SeedableRng};
use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};

use super::ledger::{Attempt, Disk, Ledger, Promise};
use super::pod::{Pod, TrueTime};
use super::server::{Network, Server};
use crate::bandit::{Generator, Time};
use crate::engine::inbox::Command;
use crate::engine::serving::choose::seed_this_thread;
use crate::engine::{Definitions, Engine, Reading};
use crate::fleet::Replica;

const RESTORED_WITHIN: Duration = Duration::from_secs(4);

/// Something that may happen, and how often.
pub type Weighted = (u32, fn(&mut World));

/// What is done to the world later.
pub type Step = Box<dyn FnOnce(&mut World)>;

pub struct World<'a> {
    pub chance: Generator,
    pub server: &'a Server,
    /// How far Valkey's clock is ahead, in milliseconds.
    pub server_skew: i64,
    pub pods: Vec<Pod>,
    /// The secret file that a pod is given when it starts.
    pub secrets: String,
    pub ledger: Ledger,
    pub time: TrueTime,
    /// When Valkey last lost data.
    pub lost_data: Option<Instant>,
    /// Calls that wait for a pod, with the pod's number.
    calls: Vec<(usize, LocalBoxFuture<'static, Step>)>,
    timers: Vec<(Instant, Step)>,
    pub runtime: Rc<Runtime>,
    folder: TempDir,
    is_telling: bool,
}

impl<'a> World<'a> {
    pub fn new(seed: u64, server: &'a Server, is_telling: bool) -> World<'a> {
        server.command("CONFIG SET maxmemory 0");
        server.command("FLUSHALL");
        server.restart();
        seed_this_thread(seed);
        let time = TrueTime {
            start: Instant::now(),
            epoch: Time(1_800_000_000_000),
            passed: Default::default(),
        };
        if is_telling {
            tracing_subscriber::fmt()
                .without_time()
                .with_target(false)
                .with_ansi(false)
                .with_test_writer()
                .init();
        }
        World {
            chance: Generator::seed_from_u64(seed),
            server,
            server_skew: 0,
            pods: Vec::new(),
            secrets: "the fleet's first secret".into(),
            ledger: Ledger::default(),
            time,
            lost_data: None,
            calls: Vec::new(),
            timers: Vec::new(),
            runtime: Builder::new_current_thread().enable_time().build().unwrap().into(),
            folder: TempDir::new_in(&server.folder).unwrap(),
            is_telling,
        }
    }

    pub fn tell(&self, story: impl std::fmt::Display) {
        if self.is_telling {
            println!("{:>9.3} {story}", self.time.elapsed().as_secs_f64());
        }
    }

    pub fn add_pod(&mut self, file: Definitions) {
        let pod = self.add_stopped_pod(file);
        self.start(pod);
    }

    pub fn add_stopped_pod(&mut self, file: Definitions) -> usize {
        let name = format!("pod-{}", self.pods.len());
        let (folder, link, skew) =
            (self.folder.path().join(&name), self.server.link(), Default::default());
        self.pods.push(Pod {
            name,
            folder,
            file,
            link,
            skew,
            disk: 0,
            run: 0,
            is_paused: false,
            process: None,
        });
        self.pods.len() - 1
    }

    /// Returns once it serves.
    pub fn start(&mut self, pod: usize) {
        if self.pods[pod].process.is_none() {
            self.tell(format_args!("pod {pod} starts"));
            self.pods[pod].start(&self.secrets, &self.time, &mut self.chance);
            self.until("a pod serves", |world| {
                let (process, is_paused) = (&world.pods[pod].process, world.pods[pod].is_paused);
                is_paused || process.as_ref().is_none_or(|it| !it.parts.writer.is_starting())
            });
            // A pod that starts without its fleet has no second clock. To it, days may have passed.
            let clock = self.pods[pod].process.as_ref().map(|it| it.engine.now().0);
            let error = clock.map_or(0, |clock| clock.abs_diff(self.time.skewed(0).0));
            self.ledger.has_time_skipped |= error > 60_000;
        }
    }

    pub fn kill(&mut self, pod: usize) {
        self.calls.retain(|(at, _)| *at != pod);
        self.note_counters(pod);
        self.ledger.note_kill(self.disk(pod));
        self.pods[pod].process = None;
    }

    pub fn stop(&mut self, pod: usize) {
        self.pods[pod].is_paused = false;
        self.until("its calls are answered", |world| world.calls.iter().all(|(at, _)| *at != pod));
        let Some(process) = &mut self.pods[pod].process else { return };
        self.ledger.has_process_ended = true;
        process.resolve_units();
        process.parts.shared.inbox.send(Command::Stop);
        self.until("a pod stops", |world| {
            world.pods[pod].process.as_ref().is_none_or(|it| it.parts.writer.has_stopped())
        });
        self.note_counters(pod);
        self.pods[pod].process.take().into_iter().for_each(|process| process.parts.writer.run());
    }

    pub fn disk(&self, pod: usize) -> Disk {
        (pod, self.pods[pod].disk)
    }

    /// One that takes calls.
    pub fn any_pod(&mut self) -> Option<usize> {
        (0..self.pods.len())
            .filter(|pod| self.pods[*pod].engine().is_some())
            .choose(&mut self.chance)
    }

    /// For each running pod, the disks whose batches it has all read.
    pub fn witnesses(&self) -> Vec<(Disk, Disk)> {
        let outboxes = (0..self.pods.len()).filter_map(|pod| {
            Some((self.disk(pod), self.pods[pod].process.as_ref()?.parts.writer.journal().outbox()))
        });
        let mut pairs = Vec::new();
        for (reader, outbox) in outboxes {
            let has_all = |(id, last): &(u64, u64)| {
                outbox.position().acknowledgements.get(id).is_some_and(|it| it.batch >= *last)
            };
            pairs.extend(
                self.ledger
                    .last_batches
                    .iter()
                    .filter(|(_, it)| has_all(it))
                    .map(|(writer, _)| (reader, *writer)),
            );
        }
        pairs
    }

    /// Makes a call, and goes on. What it gives is done once it is answered, if it ever is.
    pub fn call<F: Future<Output = Step> + 'static>(
        &mut self,
        pod: usize,
        call: impl FnOnce(Engine) -> F,
    ) {
        let engine = self.pods[pod].engine().unwrap().clone();
        // It comes after whatever led to it.
        self.skip(Duration::from_millis(1));
        self.calls.push((pod, Box::pin(call(engine))));
        self.poll_calls();
    }

    /// Makes a call, and waits for its answer.
    pub fn ask<T: 'static, F: Future<Output = T> + 'static>(
        &mut self,
        pod: usize,
        call: impl FnOnce(Engine) -> F,
    ) -> T {
        let answer = Rc::new(RefCell::new(None));
        let slot = answer.clone();
        self.call(pod, |engine| {
            call(engine)
                .map(move |it| Box::new(move |_: &mut World| *slot.borrow_mut() = Some(it)) as Step)
        });
        self.until("a call is answered", |_| answer.borrow().is_some());
        answer.take().unwrap()
    }

    pub fn after(&mut self, milliseconds: u64, step: impl FnOnce(&mut World) + 'static) {
        self.timers
            .push((self.time.instant() + Duration::from_millis(milliseconds), Box::new(step)));
    }

    pub fn pass(&mut self, milliseconds: u64) {
        let end = self.time.instant() + Duration::from_millis(milliseconds);
        while self.time.instant() < end {
            self.advance(end);
        }
    }

    /// Nothing runs meanwhile.
    pub fn skip(&mut self, span: Duration) {
        self.time.passed.fetch_add(span.as_millis() as i64, Relaxed);
    }

    /// Waits until every fault has ended, and each pod has sent all that it has.
    pub fn heal(&mut self) {
        self.until("the faults end", |world| world.timers.is_empty() && world.calls.is_empty());
        self.tell("all is mended");
        self.pass(600);
        // Reports by unit may wait an hour for a pod that is gone, and there is no need to play that.
        let (end, is_waiting) = (self.time.instant() + Duration::from_secs(12), |pod: &Pod| {
            pod.process
                .as_ref()
                .is_some_and(|it| !it.parts.writer.journal().outbox().deferred.is_empty())
        });
        self.until("reports find their units", |it| {
            it.time.instant() > end || !it.pods.iter().any(is_waiting)
        });
        if self.pods.iter().any(is_waiting) {
            self.skip(Duration::from_mins(61));
        }
        self.until("the pods settle", |world| {
            world.pods.iter().filter_map(|pod| pod.process.as_ref()).all(|process| {
                let (state, fleet) =
                    (process.parts.writer.journal().state(), process.engine.stats().fleet.unwrap());
                let has_edits =
                    process.parts.writer.is_starting() || !state.catalog.overrides().is_empty();
                fleet.connected && fleet.backlog == 0 && state.outbox.is_settled() && !has_edits
            })
        });
    }

    /// What each pod shows, and last a pod that has just started.
    pub fn read_everywhere(&mut self) -> Vec<BTreeMap<String, Reading>> {
        let is_refused = |attempt: &Attempt| attempt.promise == Promise::Refused;
        if self.ledger.deeds.values().any(|deed| deed.attempts.iter().any(is_refused)) {
            // Their next look is due by then, and comes after two heartbeats.
            self.skip(Duration::from_mins(11));
            self.pass(5000);
        }
        self.add_pod(Definitions::new());
        self.heal();
        let pods: Vec<_> =
            (0..self.pods.len()).filter(|pod| self.pods[*pod].engine().is_some()).collect();
        let read = |engine: Engine| async move {
            let mut readings = BTreeMap::new();
            for summary in engine.list().await.unwrap() {
                let name = summary.experiment.name.clone();
                readings.insert(name.clone(), engine.read_own_copy(&name).await.unwrap());
            }
            readings
        };
        // Some pod may free an arm meanwhile, so this goes on until all were read at the same entry.
        let readings = loop {
            let (mut readings, mut entries) = (Vec::new(), BTreeSet::new());
            for &pod in &pods {
                readings.push(self.ask(pod, read));
                let journal = self.pods[pod].process.as_ref().unwrap().parts.writer.journal();
                entries.insert(journal.outbox().position().cursor.entry);
            }
            if entries.len() == 1 {
                break readings;
            }
        };
        pods.iter().for_each(|pod| self.note_counters(*pod));
        readings
    }

    pub fn until(&mut self, what: &str, is_done: impl Fn(&World) -> bool) {
        let mut waited = Duration::ZERO;
        while !is_done(self) {
            let before = self.time.instant();
            self.advance(before + Duration::from_secs(1));
            // Time that was skipped does not count.
            waited += (self.time.instant() - before)
                .clamp(Duration::from_micros(100), Duration::from_secs(1));
            assert!(waited < Duration::from_secs(120), "gave up waiting until {what}");
        }
    }

    /// Does what is due. If nothing is, moves time to when something is, but not past `end`.
    fn advance(&mut self, end: Instant) {
        let now = self.time.instant();
        if let Some(index) = self.timers.iter().position(|(due, _)| *due <= now) {
            return self.timers.remove(index).1(self);
        }
        self.server.state.lock().clock = self.time.skewed(self.server_skew).0 * 1000;
        if self.lost_data.is_some_and(|at| now < at + RESTORED_WITHIN) {
            let is_away =
                |pod: &Pod| pod.engine().is_none() || *pod.link.network.lock() != Network::Sound;
            self.ledger.was_restore_hindered |=
                self.pods.iter().any(is_away) || self.server_skew != 0;
        }
        let mut next = Some(self.timers.iter().map(|(due, _)| *due).fold(end, Instant::min));
        let first = self.chance.random_range(0..self.pods.len());
        for index in (first..self.pods.len()).chain(0..first) {
            let pod = &mut self.pods[index];
            let Some(process) = pod.process.as_mut().filter(|_| !pod.is_paused) else { continue };
            let name = self
                .is_telling
                .then(|| tracing::info_span!("", at = ?self.time.elapsed(), pod = index).entered());
            next = next.zip(process.step(now, &mut self.chance)).map(|(a, b)| a.min(b));
            drop(name);
            let membership = &process.parts.writer.journal().outbox().membership;
            self.ledger
                .last_batches
                .insert((index, pod.disk), (membership.pod, membership.last_batch));
        }
        let has_moved = self.poll_calls();
        if let Some(next) = next.filter(|_| !has_moved) {
            self.skip(Duration::from_millis(
                next.saturating_duration_since(now).as_nanos().div_ceil(1_000_000) as u64,
            ));
        }
    }

    /// Returns true if a call has been answered.
    fn poll_calls(&mut self) -> bool {
        if self.calls.is_empty() {
            return false;
        }
        let (calls, mut answered) = (&mut self.calls, Vec::new());
        self.runtime.block_on(async {
            // The engine passes reports and their answers on in tasks.
            tokio::task::yield_now().await;
            calls.retain_mut(|(_, call)| {
                call.now_or_never().map(|step| answered.push(step)).is_none()
            });
            tokio::task::yield_now().await;
        });
        let has_moved = !answered.is_empty();
        answered.into_iter().for_each(|step| step(self));
        has_moved
    }

    fn note_counters(&mut self, pod: usize) {
        if let Some(fleet) = self.pods[pod].process.as_ref().and_then(|it| it.engine.stats().fleet)
        {
            self.ledger.dropped += fleet.dropped;
            self.ledger.unverified += fleet.unverified;
        }
    }
}
