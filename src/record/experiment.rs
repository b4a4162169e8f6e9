//! An experiment as it is stored.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::evidence::{TallyRecord, check_time};
use crate::bandit::{
    Arm, ArmId, Definition, Experiment, Generation, Invalid, Options, Policy, RewardKind, Source,
    Span, Time,
};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ExperimentRecord {
    pub name: String,
    arms: Vec<ArmRecord>,
    policy: Policy,
    reward: RewardKind,
    minimize: bool,
    window_ms: u64,
    sticky_for_ms: u64,
    half_life_ms: Option<u64>,
    prior: [f64; 2],
    epsilon: f64,
    ucb_c: f64,
    floor: f64,
    from_file: bool,
    generation: Generation,
    started: Time,
    pin: Option<(String, Time)>,
    disabled: BTreeSet<String>,
    history: BTreeMap<String, TallyRecord>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct ArmRecord {
    name: String,
    payload: String,
    weight: f64,
}

impl ExperimentRecord {
    pub(super) fn new(experiment: &Experiment) -> ExperimentRecord {
        let settings = experiment.settings();
        let ms = |span: Duration| span.as_millis() as u64;
        let arms = experiment.arms().iter().cloned();
        let history = experiment.history.iter();
        ExperimentRecord {
            name: experiment.name.clone(),
            arms: arms
                .map(|Arm { name, payload, weight, .. }| ArmRecord { name, payload, weight })
                .collect(),
            policy: settings.policy,
            reward: settings.reward,
            minimize: settings.minimize,
            window_ms: ms(settings.window),
            sticky_for_ms: ms(settings.sticky_for),
            half_life_ms: settings.half_life.map(ms),
            prior: settings.prior.unwrap_or([1.0; 2]),
            epsilon: settings.epsilon,
            ucb_c: settings.ucb_c,
            floor: settings.floor,
            from_file: experiment.source == Source::File,
            generation: experiment.generation,
            started: experiment.started,
            pin: experiment.pin.clone(),
            disabled: experiment.disabled.clone(),
            history: history.map(|(arm, tally)| (arm.clone(), TallyRecord::new(tally))).collect(),
        }
    }

    pub(super) fn check(self) -> Result<Experiment, Invalid> {
        let span = |ms| Span(Duration::from_millis(ms));
        let options = Options {
            policy: Some(self.policy),
            reward: Some(self.reward),
            minimize: Some(self.minimize),
            window: Some(span(self.window_ms)),
            sticky_for: Some(span(self.sticky_for_ms)),
            half_life: self.half_life_ms.map(span),
            prior: (self.prior != [1.0; 2]).then(|| self.prior.to_vec()),
            epsilon: Some(self.epsilon),
            ucb_c: Some(self.ucb_c),
            floor: Some(self.floor),
            ..Options::default()
        };
        let arms = self.arms.into_iter().map(|ArmRecord { name, payload, weight }| Arm {
            id: ArmId::of(&name),
            name,
            payload,
            weight,
        });
        let definition = Definition::from_parts(arms.collect(), &options)?;
        if let Some((arm, since)) = &self.pin {
            Invalid::check_name("arm", arm)?;
            check_time(*since)?;
        }
        let history = self.history.into_iter().map(|(arm, tally)| Ok((arm, tally.check()?)));
        Ok(Experiment {
            source: if self.from_file { Source::File } else { Source::Cli },
            generation: self.generation,
            pin: self.pin,
            disabled: self.disabled,
            history: history.collect::<Result<_, Invalid>>()?,
            ..Experiment::new(&self.name, definition, check_time(self.started)?)?
        })
    }
}

/// For `#[serde(with)]`.
pub(super) mod optional {
    use std::sync::Arc;

    use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

    use super::{Experiment, ExperimentRecord};

    type Optional = Option<Arc<Experiment>>;

    pub fn serialize<S: Serializer>(value: &Optional, serializer: S) -> Result<S::Ok, S::Error> {
        value.as_deref().map(ExperimentRecord::new).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Optional, D::Error> {
        let record = Option::<ExperimentRecord>::deserialize(deserializer)?;
        record.map(|record| record.check().map(Arc::new).map_err(de::Error::custom)).transpose()
    }
}
