//! How work reaches the writer.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver, Sender};

use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::live::Live;
use super::report::Submission;
use super::writer::Writer;
use super::{Error, Outcome};
use crate::record::Claim;

/// Reports that may wait for the disk at once. More are refused, so that memory stays bounded.
const MOST_WAITING_REPORTS: usize = 50_000;

pub enum Command {
    /// There are reports to take. Their callers run on this runtime.
    Reports(Handle),
    Call(Box<dyn FnOnce(&mut Writer) + Send>),
    /// There is [`Activity`] to collect.
    Wake,
    Stop,
}

pub struct ReportCall {
    pub submissions: Vec<Submission>,
    pub reply: oneshot::Sender<Result<Vec<Outcome>, Error>>,
}

/// What decisions leave for the writer's next round. Posting it wakes the writer at most once a round.
pub enum Activity {
    /// This experiment's counters have moved.
    Counted(Arc<Live>),
    /// A unit has a new decision. Unless the claim still `counts`, it has won and is a trial.
    Claimed(Claim),
}

pub struct Inbox {
    commands: Sender<Command>,
    activity: Sender<Activity>,
    awake: AtomicBool,
    reports: Sender<ReportCall>,
    /// Whether a [`Command::Reports`] is on its way.
    announced: AtomicBool,
    waiting_reports: AtomicUsize,
}

pub struct Mail {
    pub commands: Receiver<Command>,
    pub activity: Receiver<Activity>,
    pub reports: Receiver<ReportCall>,
}

impl Inbox {
    pub fn new() -> (Inbox, Mail) {
        let (commands, activity, reports) = (mpsc::channel(), mpsc::channel(), mpsc::channel());
        let inbox = Inbox {
            commands: commands.0,
            activity: activity.0,
            awake: AtomicBool::new(false),
            reports: reports.0,
            announced: AtomicBool::new(false),
            waiting_reports: AtomicUsize::new(0),
        };
        (inbox, Mail { commands: commands.1, activity: activity.1, reports: reports.1 })
    }

    pub fn post(&self, activity: Activity) {
        self.activity.send(activity).ok();
        if !self.awake.swap(true, SeqCst) {
            self.commands.send(Command::Wake).ok();
        }
    }

    /// Asks to be woken by the next [`Inbox::post`]. The writer collects once more after this.
    pub fn doze(&self) {
        self.awake.store(false, SeqCst);
    }

    pub async fn report(&self, submissions: Vec<Submission>) -> Result<Vec<Outcome>, Error> {
        let admit =
            |waiting| Some(waiting + submissions.len()).filter(|&n| n <= MOST_WAITING_REPORTS);
        self.waiting_reports.fetch_update(SeqCst, SeqCst, admit).map_err(|_| {
            Error::Unavailable(format!("{MOST_WAITING_REPORTS} reports are waiting for the disk"))
        })?;
        let (reply, answer) = oneshot::channel();
        self.reports.send(ReportCall { submissions, reply }).ok();
        if !self.announced.swap(true, SeqCst) {
            // A task runs after the calls that have already arrived, so they all join this group.
            let commands = self.commands.clone();
            tokio::spawn(async move { commands.send(Command::Reports(Handle::current())).ok() });
        }
        answer.await.map_err(|_| Error::stopping())?
    }

    pub fn take_reports(&self, mail: &Mail) -> Vec<ReportCall> {
        self.announced.store(false, SeqCst);
        let calls: Vec<ReportCall> = mail.reports.try_iter().collect();
        self.waiting_reports
            .fetch_sub(calls.iter().map(|call| call.submissions.len()).sum(), SeqCst);
        calls
    }

    /// Runs `work` on the writer's thread, unless the caller has gone by then.
    pub async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Writer) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (reply, answer) = oneshot::channel();
        let call = move |writer: &mut Writer| {
            if !reply.is_closed() {
                writer.collect();
                let result = work(writer);
                writer.publish();
                reply.send(result).ok();
            }
        };
        self.commands.send(Command::Call(Box::new(call))).ok();
        answer.await.map_err(|_| Error::stopping())?
    }

    pub fn stop(&self) {
        self.commands.send(Command::Stop).ok();
    }
}
