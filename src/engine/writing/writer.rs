//! The writer's loop: collect, judge, commit, publish.
//!
//! It takes all the reports that are waiting as one group, so the slower the disk, the larger the
//! group, and nobody waits on a timer. It waits for the disk, but never for the network.

use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use tokio::runtime::Handle;

use super::backend::Backend;
use super::collector::Collector;
use super::editor::Editor;
use super::journal::Journal;
use super::publisher::publish;
use super::queries::Queries;
use super::reports::Reports;
use crate::engine::inbox::{Command, Receivers};
use crate::engine::shared::Shared;
use crate::engine::state::plans;
use crate::fleet::{Progress, Ticket};
use crate::record::Change;

/// The pause between garbage collections doubles, from the first to the second, while nothing happens.
const COLLECT_GARBAGE_EVERY: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(600)];
const MOST_COMMANDS_AT_ONCE: usize = 4096;

pub struct Writer {
    shared: Arc<Shared>,
    commands: Receiver<Command>,
    journal: Journal,
    backend: Backend,
    collector: Collector,
    reports: Reports,
    editor: Editor,
    queries: Queries,
    garbage_collected: Instant,
    garbage_pause: Duration,
    joined: Ticket,
    is_stopping: bool,
}

impl Writer {
    pub fn new(
        shared: Arc<Shared>,
        receivers: Receivers,
        journal: Journal,
        mut backend: Backend,
    ) -> Writer {
        backend.announce_file(&journal.state().catalog);
        let joined = backend.catch_up(false);
        let mut writer = Writer {
            commands: receivers.commands,
            journal,
            backend,
            collector: Collector::new(receivers.activity),
            reports: Reports::new(receivers.reports),
            editor: Editor::new(),
            queries: Queries::new(shared.clock.now()),
            garbage_collected: shared.clock.instant(),
            garbage_pause: COLLECT_GARBAGE_EVERY[0],
            joined,
            is_stopping: false,
            shared,
        };
        writer.round(None);
        writer
    }

    /// Until the pod has tried to join its fleet, and has stored its experiments file.
    pub fn is_starting(&self) -> bool {
        self.backend.catch_up_progress(self.joined) == Progress::Waiting || self.editor.is_busy()
    }

    /// A pod starts without Valkey if it must, but not with the wrong secret.
    pub fn finish_starting(&mut self) -> anyhow::Result<()> {
        while self.is_starting() {
            self.step();
        }
        self.backend.check_secret()?;
        plans::check_file_in_force(&self.journal.state().catalog)?;
        Ok(self.journal.flush()?)
    }

    pub fn has_stopped(&self) -> bool {
        self.is_stopping && self.backend.has_stopped()
    }

    pub fn run(mut self) {
        while !self.has_stopped() {
            self.step();
        }
        self.backend.close(&mut self.journal);
    }

    /// Makes a round if one is due, and never waits. Otherwise returns when the next is.
    #[cfg(test)]
    pub fn try_step(&mut self) -> Option<Instant> {
        let (first, due) = (self.commands.try_recv().ok(), self.next_due());
        if first.is_none() && due > self.journal.instant() {
            return Some(due);
        }
        self.step_from(first);
        None
    }

    #[cfg(test)]
    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    fn step(&mut self) {
        let wait = self.next_due().saturating_duration_since(self.journal.instant());
        self.step_from(self.commands.recv_timeout(wait).ok());
    }

    fn step_from(&mut self, first: Option<Command>) {
        let commands = first.into_iter().chain(self.commands.try_iter());
        let mut callers = None;
        for command in commands.take(MOST_COMMANDS_AT_ONCE).collect::<Vec<_>>() {
            callers = self.take(command).or(callers);
        }
        self.round(callers);
    }

    /// Hands a command to the part that it is for. For reports, returns their callers' runtime.
    fn take(&mut self, command: Command) -> Option<Handle> {
        if !matches!(command, Command::Valkey(_)) {
            self.garbage_pause = COLLECT_GARBAGE_EVERY[0];
        }
        match command {
            Command::Reports(callers) => {
                self.collector.hurry();
                return Some(callers);
            }
            Command::Activity => self.collector.collect_soon(self.journal.instant()),
            Command::Edit(intent, reply) => {
                self.collector.hurry();
                self.editor.push(*intent, reply);
            }
            Command::Define(file, reply) => {
                self.editor.define(file, reply, &mut self.journal);
                self.backend.announce_file(&self.journal.state().catalog);
            }
            Command::Query(query) => {
                self.collector.hurry();
                self.queries.push(query, &self.journal.state().catalog, &mut self.backend);
            }
            Command::Valkey(reply) => {
                self.backend.on_reply(reply, &mut self.journal);
                self.shared.units.set_reachable(self.backend.is_online());
            }
            Command::Stop => {
                self.collector.hurry();
                self.backend.begin_stop(self.journal.instant());
                self.is_stopping = true;
            }
        }
        None
    }

    fn round(&mut self, callers: Option<Handle>) {
        let Writer { shared, journal, backend, collector, reports, editor, queries, .. } = self;
        let now = journal.instant();

        // Collect what decisions have counted.
        collector.poll(shared, journal, backend, now);

        // Judge and commit: reports, then edits.
        if let Some(callers) = callers {
            reports.take_calls(callers, shared, journal, backend);
        }
        reports.retry_deferred(shared, journal, backend, now);
        if now >= self.garbage_collected + self.garbage_pause {
            journal.record(Change::CollectGarbage);
            editor.collect_garbage();
            self.garbage_collected = now;
            self.garbage_pause = COLLECT_GARBAGE_EVERY[1].min(2 * self.garbage_pause);
        }
        editor.poll(journal, backend, now);
        backend.poll(journal, reports.has_deferred_to_resolve(journal), now);

        // Publish, and only then answer, so that the next decision has learned what a caller was told.
        let breached = publish(shared, journal, backend);
        editor.note_breaches(breached, now);
        collector.on_published();
        reports.answer(shared, backend);
        editor.answer();
        queries.answer(shared, journal, backend);

        journal.maintain(now);
        shared.stats.write().disk = journal.stats();
    }

    fn next_due(&self) -> Instant {
        let timers = [
            self.collector.next_due(),
            self.reports.next_due(),
            self.editor.next_due(),
            self.journal.next_due(),
            self.backend.next_due(),
        ];
        timers.into_iter().flatten().fold(self.garbage_collected + self.garbage_pause, Instant::min)
    }
}
