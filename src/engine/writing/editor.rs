//! Makes edits, one at a time: operators', and those that the pod itself owes to the fleet.
//!
//! An edit is planned against the latest state, so no edit overwrites another unseen. In a fleet that
//! takes three steps: catch up, submit, and catch up again to see the result.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use super::backend::Backend;
use super::journal::Journal;
use super::rollout;
use crate::bandit::{Breach, ExperimentId};
use crate::engine::error::Error;
use crate::engine::inbox::Reply;
use crate::engine::state::catalog::Definitions;
use crate::engine::state::plans::{self, Intent, Overwrite};
use crate::engine::views::Reach;
use crate::fleet::{Progress, Replica, Replicator, Ticket};
use crate::record::{Change, Override};

/// How often an edit is planned anew because another pod's got in first.
const ATTEMPTS: usize = 100;
const RETRY_OWN_EDITS_AFTER: Duration = Duration::from_secs(1);

pub struct Editor {
    waiting: VecDeque<(Intent, Reply<Reach>)>,
    current: Option<Job>,
    /// Whether the experiments file has changed since its definitions were stored.
    has_file_changed: bool,
    /// Whether the catalog has changed since the pod last looked for edits of its own to make.
    may_owe_edits: bool,
    /// Whether it is time to look for arms and metrics to free.
    may_free: bool,
    retry_at: Option<Instant>,
    /// When to ask again whether all pods have this one's file.
    rollout_at: Option<Instant>,
    /// The experiments in which a guardrail is to disable an arm, and when to see to the latest.
    breached: BTreeSet<String>,
    breached_at: Option<Instant>,
    edited: Vec<(Reply<Reach>, Result<Reach, Error>)>,
    defined: Vec<(Reply<()>, Result<(), Error>)>,
}

struct Job {
    intent: Intent,
    /// `None` for the pod's own edits.
    reply: Option<Reply<Reach>>,
    stage: Stage,
    attempts: usize,
}

#[derive(Clone, Copy)]
enum Stage {
    CatchingUp(Ticket),
    Submitted,
    /// It has been made, and the pod is fetching it.
    Confirming(Ticket),
}

impl Editor {
    pub fn new() -> Editor {
        Editor {
            waiting: VecDeque::new(),
            current: None,
            has_file_changed: true,
            may_owe_edits: true,
            may_free: false,
            retry_at: None,
            rollout_at: None,
            breached: BTreeSet::new(),
            breached_at: None,
            edited: Vec::new(),
            defined: Vec::new(),
        }
    }

    pub fn push(&mut self, intent: Intent, reply: Reply<Reach>) {
        self.waiting.push_back((intent, reply));
    }

    /// The file is in force at once, whether or not it can be stored yet.
    pub fn define(&mut self, file: Definitions, reply: Reply<()>, journal: &mut Journal) {
        let (checked, now) = (plans::check_file(&journal.state().catalog, &file), journal.now());
        if checked.is_ok() {
            journal.catalog_mut().set_file(file, now);
            self.has_file_changed = true;
        }
        self.defined.push((reply, checked));
    }

    pub fn note_breaches(&mut self, experiments: Vec<String>, now: Instant) {
        for name in experiments {
            if self.breached.insert(name) {
                self.breached_at = Some(now);
            }
        }
    }

    pub fn collect_garbage(&mut self) {
        (self.may_owe_edits, self.may_free) = (true, true);
    }

    pub fn is_busy(&self) -> bool {
        self.current.is_some()
    }

    pub fn next_due(&self) -> Option<Instant> {
        [self.breached_at, self.retry_at, self.rollout_at].into_iter().flatten().min()
    }

    /// Goes as far as it can without waiting.
    pub fn poll(&mut self, journal: &mut Journal, backend: &mut Backend, now: Instant) {
        self.retry_at.take_if(|at| *at <= now);
        self.may_owe_edits |= self.rollout_at.take_if(|at| *at <= now).is_some();
        self.breached_at = None;
        self.may_owe_edits |= self.has_file_changed
            || !self.breached.is_empty()
            || !journal.state().catalog.redefined.is_empty();
        while let Some(mut job) = self.current.take().or_else(|| self.next_job(journal, backend)) {
            match job.advance(journal, backend) {
                Some(result) => {
                    if let (Intent::Delete { name, .. }, Ok(())) = (&job.intent, &result) {
                        backend.free_units(ExperimentId::of(name), &journal.state().catalog);
                    }
                    self.finish(job, result, journal, backend, now);
                }
                None => return self.current = Some(job),
            }
        }
    }

    /// Call it once the edits have been published.
    pub fn answer(&mut self) {
        self.edited.drain(..).for_each(|(reply, result)| drop(reply.send(result)));
        self.defined.drain(..).for_each(|(reply, result)| drop(reply.send(result)));
    }

    fn next_job(&mut self, journal: &Journal, backend: &mut Backend) -> Option<Job> {
        // The pod's own edits are older than any that is waiting, so they go first.
        let (intent, reply) = match self.own_edit(journal, backend) {
            Some(intent) => (intent, None),
            None => std::iter::from_fn(|| self.waiting.pop_front())
                .find(|(_, reply)| !reply.is_closed())
                .map(|(intent, reply)| (intent, Some(reply)))?,
        };
        let ticket = backend.catch_up(intent.needs_pods());
        Some(Job { intent, reply, stage: Stage::CatchingUp(ticket), attempts: 0 })
    }

    fn own_edit(&mut self, journal: &Journal, backend: &Backend) -> Option<Intent> {
        if !self.may_owe_edits || self.retry_at.is_some() || !backend.is_online() {
            return None;
        }
        // A pod stores its file only when that changes, so old and new pods do not fight in a rollout.
        // In a fleet it leaves alone what `banditctl` made, which pods without the file are serving.
        let overwrite = match (self.has_file_changed, backend) {
            (false, _) => Overwrite::None,
            (true, Backend::Alone(_)) => Overwrite::All,
            (true, Backend::Fleet(_)) => Overwrite::FromFiles,
        };
        let catalog = &journal.state().catalog;
        if !catalog.lost.is_empty() {
            return Some(Intent::RestoreLost);
        }
        // The pod's copy may be behind, so a new file is compared only after catching up.
        if self.has_file_changed
            || plans::unstored(catalog, overwrite, journal.now()).next().is_some()
        {
            self.has_file_changed = false;
            return Some(Intent::StoreFile(overwrite));
        }
        if self.rollout_at.is_none() && plans::rolling_out(catalog, journal.now()).next().is_some()
        {
            return Some(Intent::RollOut(Vec::new()));
        }
        if catalog.overrides().is_empty()
            && let Some(name) = self.breached.pop_first()
        {
            return Some(Intent::Guardrail { name, stopped: BTreeMap::new() });
        }
        let time = journal.state().agreed_time(journal.now());
        if std::mem::take(&mut self.may_free)
            && journal.outbox().is_first_pod()
            && catalog.lapsed(time).next().is_some()
        {
            return Some(Intent::Free(time));
        }
        self.may_owe_edits = !catalog.overrides().is_empty();
        let local = catalog.overrides().first()?;
        let name = catalog.get(local.experiment).map(|active| active.experiment.name.clone());
        let (edit, by) = (local.edit().clone(), local.by.clone());
        Some(Intent::Edit { name: name.unwrap_or_default(), edit, by })
    }

    fn finish(
        &mut self,
        job: Job,
        result: Result<(), Error>,
        journal: &mut Journal,
        backend: &Backend,
        now: Instant,
    ) {
        if matches!(job.intent, Intent::RollOut(_)) {
            self.rollout_at = Some(now + rollout::pause(backend));
        }
        match (job.reply, job.intent, result) {
            (Some(reply), intent, Err(error @ Error::Unavailable(_))) if !backend.is_online() => {
                self.edited.push((reply, override_locally(intent, journal).unwrap_or(Err(error))));
            }
            (Some(reply), _, result) => {
                self.edited.push((reply, result.map(|()| Reach::Everywhere)))
            }
            (None, intent, Err(Error::Unavailable(_))) => {
                self.has_file_changed |=
                    matches!(intent, Intent::StoreFile(it) if it != Overwrite::None);
                if let Intent::Guardrail { name, .. } = intent {
                    self.breached.insert(name);
                }
                // The end of an outage leads here again. Any other cause needs a pause.
                self.retry_at = backend.is_online().then(|| now + RETRY_OWN_EDITS_AFTER);
            }
            (None, Intent::Edit { name, .. }, result) => {
                match result {
                    Ok(()) => tracing::info!(
                        experiment = name,
                        "an edit made during the outage has reached the fleet"
                    ),
                    Err(error) => {
                        tracing::warn!(%error, "an edit made during the outage no longer applies")
                    }
                }
                journal
                    .record(Change::Overrides(journal.state().catalog.overrides()[1..].to_vec()));
            }
            (None, Intent::Guardrail { name, stopped }, Ok(())) => {
                for (arm, Breach { guardrail, mean, control_mean, .. }) in stopped {
                    let times_first_arm = mean / control_mean;
                    tracing::warn!(experiment = name, arm, %guardrail, times_first_arm, "a guardrail has disabled an arm");
                }
            }
            (None, Intent::RestoreLost, _) => journal.catalog_mut().lost.clear(),
            (None, ..) => {}
        }
    }
}

impl Job {
    /// Returns its result, once there is one.
    fn advance(
        &mut self,
        journal: &mut Journal,
        backend: &mut Backend,
    ) -> Option<Result<(), Error>> {
        loop {
            if let Intent::RollOut(agreed) = &mut self.intent {
                *agreed = rollout::agreed(&journal.state().catalog, backend);
            }
            let submitted = match self.stage {
                Stage::CatchingUp(ticket) => match backend.catch_up_progress(ticket) {
                    Progress::Waiting => return None,
                    Progress::Outage => return Some(Err(outage(backend))),
                    Progress::Done => match self.intent.plan(
                        &journal.state().catalog,
                        journal.folder(),
                        journal.now(),
                    ) {
                        Ok(Some(changes)) => {
                            if let Intent::Delete { name, .. } = &self.intent
                                && let Err(error) = backend.check_unserved(name)
                            {
                                return Some(Err(error));
                            }
                            self.stage = Stage::Submitted;
                            backend.submit_edit(changes, journal)?
                        }
                        nothing => return Some(nothing.map(drop)),
                    },
                },
                Stage::Submitted => backend.take_edit_result()?,
                Stage::Confirming(ticket) => {
                    return (backend.catch_up_progress(ticket) != Progress::Waiting)
                        .then_some(Ok(()));
                }
            };
            self.attempts += 1;
            self.stage = match submitted {
                Ok(true) => Stage::Confirming(backend.catch_up(false)),
                Ok(false) if self.attempts < ATTEMPTS => {
                    Stage::CatchingUp(backend.catch_up(self.intent.needs_pods()))
                }
                Ok(false) => {
                    return Some(Err(Error::Unavailable(
                        "other pods keep making edits; try again".into(),
                    )));
                }
                Err(error) => return Some(Err(error)),
            };
        }
    }
}

fn outage(backend: &Backend) -> Error {
    let cause = backend.replicator().and_then(Replicator::outage);
    cause.map_or_else(Error::stopping, |cause| {
        Error::Unavailable(format!(
            "Valkey cannot be used ({cause}); until then only pin and arm disable can be used"
        ))
    })
}

/// Makes an edit hold at this pod until Valkey is back. `None` if it is one that can wait.
fn override_locally(mut intent: Intent, journal: &mut Journal) -> Option<Result<Reach, Error>> {
    let Intent::Edit { name, edit, by } = &intent else { return None };
    let local = Override::new(ExperimentId::of(name), edit, by)?;
    let catalog = &journal.state().catalog;
    if let Err(error) = intent.plan(catalog, journal.folder(), journal.now()) {
        return Some(Err(error));
    }
    journal.record(Change::Overrides([catalog.overrides(), &[local]].concat()));
    // It is urgent, so it holds even if the disk is failing too.
    journal.flush().ok();
    Some(Ok(Reach::ThisPodOnly))
}
