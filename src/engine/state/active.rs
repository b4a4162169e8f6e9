//! An experiment as it is in force at this pod, with its evidence.

use std::sync::Arc;

use crate::bandit::{CellKey, Chooser, Evidence, Experiment, Learner, Tally, Time};
use crate::record::EvidenceId;

pub struct Active {
    pub experiment: Arc<Experiment>,
    pub id: EvidenceId,
    /// False for an experiment that only some other experiments file defines.
    pub serving: bool,
    knowledge: Knowledge,
}

/// The first fit waits until a chooser is asked for, so that replaying many changes makes none.
enum Knowledge {
    Unfitted(Box<Evidence>),
    Fitted(Box<Learner>),
}

impl Active {
    pub fn new(
        experiment: Arc<Experiment>,
        id: EvidenceId,
        serving: bool,
        evidence: Evidence,
    ) -> Active {
        Active { experiment, id, serving, knowledge: Knowledge::Unfitted(evidence.into()) }
    }

    pub fn evidence(&self) -> &Evidence {
        match &self.knowledge {
            Knowledge::Unfitted(evidence) => evidence,
            Knowledge::Fitted(learner) => learner.evidence(),
        }
    }

    /// Leaves it with none.
    pub fn take_evidence(&mut self) -> Evidence {
        match std::mem::replace(&mut self.knowledge, Knowledge::Unfitted(Box::default())) {
            Knowledge::Unfitted(evidence) => *evidence,
            Knowledge::Fitted(learner) => learner.into_evidence(),
        }
    }

    pub fn set_evidence(&mut self, evidence: Evidence) {
        self.knowledge = Knowledge::Unfitted(evidence.into());
    }

    pub fn add(&mut self, key: CellKey, tally: &Tally, now: Time) {
        match &mut self.knowledge {
            Knowledge::Unfitted(evidence) => evidence.add(key, tally, now),
            Knowledge::Fitted(learner) => learner.add(key, tally, now),
        }
    }

    /// Whether the last chooser was made from evidence by which a guardrail is to disable an arm.
    pub fn has_breach(&self) -> bool {
        matches!(&self.knowledge, Knowledge::Fitted(learner) if learner.has_breach())
    }

    /// A chooser that has learned from all that was added.
    pub fn chooser(&mut self, now: Time) -> Arc<Chooser> {
        if let Knowledge::Fitted(learner) = &mut self.knowledge {
            return learner.refresh(now).clone();
        }
        let evidence = self.take_evidence();
        let learner = Learner::new(&self.experiment, evidence, now);
        let chooser = learner.chooser().clone();
        self.knowledge = Knowledge::Fitted(Box::new(learner));
        chooser
    }
}
