//! How work reaches the writer.
//!
//! Commands wake it. Reports and what decisions leave behind have queues of their own, so that a
//! thousand of them wake it once.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver, Sender};

use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::error::Error;
use super::outcome::Outcome;
use super::serving::live::Live;
use super::state::catalog::Definitions;
use super::state::plans::Intent;
use super::views::{Reach, Reading, Status, Summary};
use crate::event_log::Names;
use crate::fleet;
use crate::record::{Claim, HistoryEntry, Report, UnitReport};
use crate::units::Finding;

/// Reports that may wait for the disk at once. More are refused, so that memory stays bounded.
const MOST_WAITING_REPORTS: usize = 50_000;

pub type Reply<T> = oneshot::Sender<Result<T, Error>>;

pub enum Command {
    /// There are reports to take. Their callers run on this runtime.
    Reports(Handle),
    /// There is [`Activity`] to collect.
    Activity,
    Edit(Box<Intent>, Reply<Reach>),
    /// The experiments file has this new content.
    Define(Definitions, Reply<()>),
    Query(Query),
    /// The answer to the replicator's last request.
    Valkey(anyhow::Result<fleet::Reply>),
    Stop,
}

pub enum Query {
    List(Reply<Vec<Summary>>),
    /// Unless it is `fresh`, it does not wait to catch up with the fleet.
    Read {
        name: String,
        fresh: bool,
        reply: Reply<Reading>,
    },
    /// Of one experiment, or of all.
    History(Option<String>, Reply<Vec<Arc<HistoryEntry>>>),
    Status(Reply<Status>),
}

/// What decisions leave for the writer's next round.
pub enum Activity {
    /// This experiment's counters have moved.
    Counted(Arc<Live>),
    /// The map has taken this claim. If it `counts`, it has won and is a new trial.
    Settled(Claim),
    /// A unit was served though the map could not be asked.
    Unsettled(Claim),
}

pub struct ReportCall {
    pub submissions: Vec<Submission>,
    /// One for each submission, if there is an event log and they are rewards.
    pub names: Vec<Names>,
    pub reply: Reply<Vec<Outcome>>,
}

/// A report that has passed every check.
#[derive(Debug, Clone, Copy)]
#[expect(clippy::large_enum_variant, reason = "a box would cost each report by unit an allocation")]
pub enum Submission {
    Direct(Report),
    ByUnit(UnitReport, Found),
}

/// What the map of units holds for a report.
#[derive(Debug, Clone, Copy)]
pub enum Found {
    Decision(Finding),
    Nothing,
    /// It could not be asked, or may still be missing some claims.
    NotYet,
}

pub struct Inbox {
    commands: Sender<Command>,
    activity: Sender<Activity>,
    /// Whether the writer knows that there is activity.
    is_activity_announced: AtomicBool,
    reports: Sender<ReportCall>,
    /// Whether a [`Command::Reports`] is on its way.
    are_reports_announced: AtomicBool,
    waiting_reports: AtomicUsize,
}

/// The writer's ends of the queues.
pub struct Receivers {
    pub commands: Receiver<Command>,
    pub activity: Receiver<Activity>,
    pub reports: Receiver<ReportCall>,
}

impl Inbox {
    pub fn new() -> (Inbox, Receivers) {
        let (commands, activity, reports) = (mpsc::channel(), mpsc::channel(), mpsc::channel());
        let inbox = Inbox {
            commands: commands.0,
            activity: activity.0,
            is_activity_announced: AtomicBool::new(false),
            reports: reports.0,
            are_reports_announced: AtomicBool::new(false),
            waiting_reports: AtomicUsize::new(0),
        };
        (inbox, Receivers { commands: commands.1, activity: activity.1, reports: reports.1 })
    }

    /// For a thread that only sends commands.
    pub fn sender(&self) -> Sender<Command> {
        self.commands.clone()
    }

    /// Once the writer has stopped, a command is dropped and so is its reply.
    pub fn send(&self, command: Command) {
        self.commands.send(command).ok();
    }

    /// Sends the command that `make` builds around a reply, and waits for that.
    pub async fn ask<T>(&self, make: impl FnOnce(Reply<T>) -> Command) -> Result<T, Error> {
        let (reply, answer) = oneshot::channel();
        self.send(make(reply));
        answer.await.map_err(|_| Error::stopping())?
    }

    pub fn post(&self, activity: Activity) {
        self.activity.send(activity).ok();
        if !self.is_activity_announced.swap(true, SeqCst) {
            self.send(Command::Activity);
        }
    }

    /// Has the next [`Inbox::post`] wake the writer, which must collect once more after this.
    pub fn rearm(&self) {
        self.is_activity_announced.store(false, SeqCst);
    }

    pub async fn report(
        &self,
        submissions: Vec<Submission>,
        names: Vec<Names>,
    ) -> Result<Vec<Outcome>, Error> {
        let admit =
            |waiting| Some(waiting + submissions.len()).filter(|&n| n <= MOST_WAITING_REPORTS);
        self.waiting_reports.fetch_update(SeqCst, SeqCst, admit).map_err(|_| {
            Error::Unavailable(format!("{MOST_WAITING_REPORTS} reports are waiting for the disk"))
        })?;
        let (reply, answer) = oneshot::channel();
        self.reports.send(ReportCall { submissions, names, reply }).ok();
        if !self.are_reports_announced.swap(true, SeqCst) {
            // A task runs after the calls that have already arrived, so they all join this group.
            let commands = self.sender();
            tokio::spawn(async move { commands.send(Command::Reports(Handle::current())).ok() });
        }
        answer.await.map_err(|_| Error::stopping())?
    }

    pub fn take_reports(&self, reports: &Receiver<ReportCall>) -> Vec<ReportCall> {
        self.are_reports_announced.store(false, SeqCst);
        let calls: Vec<ReportCall> = reports.try_iter().collect();
        let taken = calls.iter().map(|call| call.submissions.len()).sum();
        self.waiting_reports.fetch_sub(taken, SeqCst);
        calls
    }
}
