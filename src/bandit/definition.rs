//! An experiment's arms and settings: all that a file or `banditctl create` says about it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use siphasher::sip::SipHasher24;

use super::settings::check_number;
use super::{Invalid, Options, Policy, Settings, limits};
use crate::require;

/// A hash of an arm's name. Arms come and go, so nothing that is stored refers to a position.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(serde::Serialize, serde::Deserialize)]
pub struct ArmId(pub u64);

impl ArmId {
    pub fn of(name: &str) -> ArmId {
        ArmId(SipHasher24::new().hash(name.as_bytes()))
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Arm {
    pub id: ArmId,
    pub name: String,
    /// Shared, since an edit copies the arms and their payloads may come to 40 MB.
    pub payload: Arc<str>,
    /// Its weight under [`Policy::Split`].
    pub weight: f64,
}

impl Arm {
    fn new(name: &str, weight: f64) -> Arm {
        Arm { id: ArmId::of(name), name: name.to_owned(), payload: Arc::default(), weight }
    }
}

/// One of all the arms that an experiment is to have.
#[derive(Debug, Clone, PartialEq)]
pub struct ListedArm {
    pub name: String,
    /// `None` leaves it as it is.
    pub payload: Option<Arc<str>>,
}

/// Arms and settings that have passed every check.
#[derive(Debug, Clone, PartialEq)]
pub struct Definition {
    arms: Vec<Arm>,
    settings: Settings,
}

impl Definition {
    pub fn new(arms: &[impl AsRef<str>], options: &Options) -> Result<Definition, Invalid> {
        let mut settings = Settings::default();
        if options.weights.is_some() {
            settings.policy = Policy::Split;
        }
        Definition { arms: Vec::new(), settings }.with_arms(arms)?.with_options(options)
    }

    /// Checks arms and settings that were stored.
    pub fn from_parts(arms: Vec<Arm>, settings: Settings) -> Result<Definition, Invalid> {
        Definition { arms, settings }.checked()
    }

    pub fn arms(&self) -> &[Arm] {
        &self.arms
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Fails on the first of `names` that is no arm, and says which arms there are.
    pub fn check_known(&self, names: &[impl AsRef<str>]) -> Result<(), Invalid> {
        let known: HashSet<&str> = self.arms.iter().map(|arm| arm.name.as_str()).collect();
        for name in names.iter().map(AsRef::as_ref) {
            Invalid::check_name("arm", name)?;
            require!(known.contains(name), "it has no arm {name:?}; {}", self.arm_list());
        }
        Ok(())
    }

    pub fn with_options(mut self, options: &Options) -> Result<Definition, Invalid> {
        self.settings = self.settings.with(options)?;
        if let Some(weights) = &options.weights {
            self.set_weights(weights)?;
        }
        self.check_known(&options.payloads.keys().collect::<Vec<_>>())?;
        for arm in &mut self.arms {
            if let Some(payload) = options.payloads.get(&arm.name) {
                arm.payload = payload.as_str().into();
            }
        }
        self.checked()
    }

    /// Adds arms, each with the mean weight of those that are there.
    pub fn with_arms(mut self, names: &[impl AsRef<str>]) -> Result<Definition, Invalid> {
        check_arm_count(self.arms.len() + names.len())?;
        let weight = self.mean_weight();
        self.arms.extend(names.iter().map(|name| Arm::new(name.as_ref(), weight)));
        self.checked()
    }

    /// Makes the arms exactly these. Those that stay keep their order, and new ones go last. So the
    /// order of the list is no change, and what is stored of the edit is only what differs.
    pub fn with_only_arms(mut self, list: &[ListedArm]) -> Result<Definition, Invalid> {
        check_arm_count(list.len())?;
        let mut payloads = HashMap::with_capacity(list.len());
        for ListedArm { name, payload } in list {
            Invalid::check_name("arm", name)?;
            require!(payloads.insert(name, payload).is_none(), "arm {name:?} is listed twice");
        }
        let weight = self.mean_weight();
        self.arms.retain(|arm| payloads.contains_key(&arm.name));
        let kept: HashSet<ArmId> = self.arms.iter().map(|arm| arm.id).collect();
        let listed = list.iter().map(|arm| Arm::new(&arm.name, weight));
        self.arms.extend(listed.filter(|arm| !kept.contains(&arm.id)));
        for arm in &mut self.arms {
            // A payload that has not changed stays shared with the last definition.
            if let Some(payload) = payloads[&arm.name].as_ref().filter(|new| **new != arm.payload) {
                arm.payload = payload.clone();
            }
        }
        self.checked()
    }

    pub fn without_arms(mut self, names: &[String]) -> Result<Definition, Invalid> {
        self.check_known(names)?;
        let removed: HashSet<&String> = names.iter().collect();
        self.arms.retain(|arm| !removed.contains(&arm.name));
        self.checked()
    }

    /// Refuses to go on from `before` without the arm that a holdout or a guardrail measures by.
    pub(super) fn check_keeps_first_arm(&self, before: &Definition) -> Result<(), Invalid> {
        let first = &before.arms[0];
        require!(
            !self.goes_on_measuring(before) || self.arms.iter().any(|arm| arm.id == first.id),
            "{:?} is the first arm, which its {} by; keep that arm, or turn that off first",
            first.name,
            if self.settings.holdout > 0.0 { "holdout measures" } else { "guardrails measure" }
        );
        Ok(())
    }

    /// Moves the first arm of `before` to the front, if a holdout or a guardrail measures by it.
    pub(super) fn with_first_arm_of(mut self, before: &Definition) -> Definition {
        let position = self.arms.iter().position(|arm| arm.id == before.arms[0].id);
        if let Some(position) = position.filter(|_| self.goes_on_measuring(before)) {
            self.arms[..=position].rotate_right(1);
        }
        self
    }

    fn goes_on_measuring(&self, before: &Definition) -> bool {
        self.settings.needs_first_arm() && before.settings.needs_first_arm()
    }

    fn mean_weight(&self) -> f64 {
        let total: f64 = self.arms.iter().map(|arm| arm.weight).sum();
        if self.arms.is_empty() { 1.0 } else { total / self.arms.len() as f64 }
    }

    fn set_weights(&mut self, weights: &[f64]) -> Result<(), Invalid> {
        require!(
            weights.len() == self.arms.len(),
            "there are {} weights for {} arms",
            weights.len(),
            self.arms.len()
        );
        require!(
            self.settings.policy == Policy::Split || weights.iter().all(|w| *w == weights[0]),
            "weights are for the split policy; {} would ignore them",
            self.settings.policy
        );
        for (arm, &weight) in self.arms.iter_mut().zip(weights) {
            arm.weight = weight;
        }
        Ok(())
    }

    fn checked(self) -> Result<Definition, Invalid> {
        check_arm_count(self.arms.len())?;
        let mut names = HashMap::with_capacity(self.arms.len());
        for Arm { id, name, payload, weight } in &self.arms {
            Invalid::check_name("arm", name)?;
            require!(names.insert(id, name).is_none(), "there would be two arms named {name:?}");
            require!(
                payload.len() <= limits::PAYLOAD_BYTES,
                "the payload of arm {name:?} is {} bytes long; the limit is {}",
                payload.len(),
                limits::PAYLOAD_BYTES
            );
            check_number("a weight", *weight, 0.0, 1e12)?;
        }
        require!(self.arms.iter().any(|arm| arm.weight > 0.0), "every weight is 0");
        let (floor, arms) = (self.settings.floor, self.arms.len());
        require!(
            floor * arms as f64 <= 1.0 + 1e-9,
            "a floor of {floor} for each of {arms} arms is more than all the traffic; \
             it can be at most 1/{arms}"
        );
        Ok(self)
    }

    fn arm_list(&self) -> String {
        const SHOWN: usize = 8;
        let names: Vec<&str> = self.arms.iter().take(SHOWN).map(|arm| arm.name.as_str()).collect();
        match self.arms.len().saturating_sub(SHOWN) {
            0 => format!("its arms are {}", names.join(", ")),
            more => format!("its arms are {} and {more} more", names.join(", ")),
        }
    }
}

fn check_arm_count(count: usize) -> Result<(), Invalid> {
    require!(count > 0, "an experiment needs at least one arm");
    require!(count <= limits::ARMS, "that makes {count} arms; the limit is {}", limits::ARMS);
    Ok(())
}
