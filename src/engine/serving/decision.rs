//! A decision, as its caller gets it.

use super::live::Live;
use crate::record::{DecisionToken, Secrets};

#[derive(Debug, Clone, PartialEq)]
pub struct Decision {
    pub id: String,
    pub arm: String,
    pub payload: String,
}

impl Decision {
    pub(super) fn new(
        live: &Live,
        arm: usize,
        token: &DecisionToken,
        secrets: &Secrets,
    ) -> Decision {
        let arm = &live.experiment.arms()[arm];
        Decision { id: secrets.sign(token), arm: arm.name.clone(), payload: (*arm.payload).into() }
    }
}
