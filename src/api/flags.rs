//! Experiments as feature flags: a decision whose payload is a typed value.

use std::sync::{Arc, Weak};

use quick_cache::sync::Cache;
use serde_json::Value;

use super::error::{Code, Error};
use crate::bandit::{CountWhen, Experiment, limits};
use crate::engine::{self, Call, Choice, Decider, Decision, Engine, Sent, Unit};

/// A flag's value for one caller.
pub struct Evaluation {
    pub decision_id: String,
    pub arm: String,
    pub value: Value,
    pub pinned: bool,
}

#[derive(Clone)]
pub struct Flags {
    engine: Engine,
    /// By name, with the version of the experiment that it is for. Working a type out reads every
    /// payload, which is too slow to do for each call.
    types: Arc<Cache<String, (Weak<Experiment>, ValueType)>>,
}

impl Flags {
    pub fn new(engine: Engine) -> Flags {
        Flags { engine, types: Arc::new(Cache::new(limits::EXPERIMENTS)) }
    }

    /// An empty `unit` is none.
    pub async fn evaluate(
        &self,
        name: &str,
        unit: &str,
        attributes: &Sent,
    ) -> Result<Evaluation, Error> {
        let (experiment, choice) = {
            let decider = self.engine.decider(1);
            // To OpenFeature, a name that no experiment could have is a missing flag too.
            let missing = |error: Error| match error.code {
                Code::InvalidArgument => Error { code: Code::NotFound, ..error },
                _ => error,
            };
            let experiment = decider.experiment(name).map_err(|error| missing(error.into()))?;
            (experiment.clone(), choose(&decider, experiment, unit, attributes)?)
        };
        Ok(self.evaluation(&experiment, choice.made().await))
    }

    /// Evaluates, in the order of their names, the experiments that count a decision only when it
    /// is seen. The caller may look at none of these flags, so any other would gain false trials.
    pub async fn evaluate_all(
        &self,
        unit: &str,
        attributes: &Sent,
    ) -> Result<Vec<(String, Result<Evaluation, Error>)>, Error> {
        let choices: Vec<_> = {
            let counts_when_seen =
                |it: &&Arc<Experiment>| it.settings().count_when == CountWhen::Seen;
            let mut experiments: Vec<_> =
                self.engine.decider(0).experiments().filter(counts_when_seen).cloned().collect();
            experiments.sort_by(|a, b| a.name.cmp(&b.name));
            // All look-ups of the unit start before any is waited for.
            let decider = self.engine.decider(experiments.len());
            experiments
                .into_iter()
                .map(|it| (choose(&decider, &it, unit, attributes), it))
                .collect()
        };
        let mut evaluations = Vec::with_capacity(choices.len());
        for (choice, experiment) in choices {
            let evaluation = match choice {
                Ok(choice) => Ok(self.evaluation(&experiment, choice.made().await)),
                // The fault is in the unit's id, and so in the whole request.
                Err(error @ engine::Error::Invalid(_)) => return Err(error.into()),
                Err(error) => Err(error.into()),
            };
            evaluations.push((experiment.name.clone(), evaluation));
        }
        Ok(evaluations)
    }

    fn evaluation(&self, experiment: &Arc<Experiment>, decision: Decision) -> Evaluation {
        let Decision { id, arm, payload } = decision;
        let value = match payload.is_empty() {
            true => arm.clone().into(),
            false => self.value_type(experiment).read(payload),
        };
        let pinned = experiment.pin.as_ref().is_some_and(|(pin, _)| *pin == arm);
        Evaluation { decision_id: id, arm, value, pinned }
    }

    fn value_type(&self, experiment: &Arc<Experiment>) -> ValueType {
        let version = Arc::downgrade(experiment);
        match self.types.get(&experiment.name) {
            Some((known, value_type)) if known.ptr_eq(&version) => value_type,
            _ => {
                let payloads = experiment.arms().iter().map(|arm| &*arm.payload);
                let value_type = ValueType::shared_by(payloads);
                self.types.insert(experiment.name.clone(), (version, value_type));
                value_type
            }
        }
    }
}

/// One evaluation context serves all of an application's flags. So an attribute that this
/// experiment does not declare is no mistake.
fn choose(
    decider: &Decider,
    experiment: &Experiment,
    unit: &str,
    attributes: &Sent,
) -> Result<Choice, engine::Error> {
    let declared = experiment.settings().context.iter();
    let sent = declared.filter_map(|attribute| attributes.get_key_value(&attribute.name));
    let attributes = &sent.map(|(name, text)| (name.clone(), text.clone())).collect();
    decider.choose(
        Call { experiment: &experiment.name, eligible: &[], attributes },
        Unit { id: unit, previous: "" },
    )
}

/// A flag has one type whichever arm is chosen, since its caller asks for a type.
#[derive(Debug, Clone, Copy, PartialEq)]
enum ValueType {
    /// Not JSON: the payload as it is.
    Text,
    Boolean,
    Integer,
    Float,
    String,
    Array,
    Object,
}

impl ValueType {
    fn shared_by<'a>(payloads: impl Iterator<Item = &'a str>) -> ValueType {
        use ValueType::{Float, Integer, Text};
        let shared = payloads.map(ValueType::of).reduce(|a, b| match (a, b) {
            (Integer, Float) | (Float, Integer) => Float,
            _ if a == b => a,
            _ => Text,
        });
        shared.unwrap_or(Text)
    }

    fn of(payload: &str) -> ValueType {
        match serde_json::from_str(payload) {
            Ok(Value::Bool(_)) => ValueType::Boolean,
            Ok(Value::Number(number)) if number.is_f64() => ValueType::Float,
            Ok(Value::Number(_)) => ValueType::Integer,
            Ok(Value::String(_)) => ValueType::String,
            Ok(Value::Array(_)) => ValueType::Array,
            Ok(Value::Object(_)) => ValueType::Object,
            Ok(Value::Null) | Err(_) => ValueType::Text,
        }
    }

    fn read(self, payload: String) -> Value {
        let parsed = match self {
            ValueType::Text => return payload.into(),
            // Beside 9.5, a 10 must read as 10.0: some providers tell the two kinds apart.
            ValueType::Float => serde_json::from_str::<f64>(&payload).map(Value::from),
            _ => serde_json::from_str(&payload),
        };
        parsed.unwrap_or_else(|_| payload.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn payloads_are_parsed_only_if_all_are_json_of_one_type() {
        for (payloads, first) in [
            (["true", "false"], "true"),
            (["10", "-3"], "10"),
            (["10", "9.5"], "10.0"),
            ([r#""a""#, r#""b""#], r#""a""#),
            ([r#"{"a": 1}"#, "{}"], r#"{"a":1}"#),
            (["10", "ten"], r#""10""#),
            (["10", "true"], r#""10""#),
            (["10", ""], r#""10""#),
            (["{}", "[]"], r#""{}""#),
            (["null", "null"], r#""null""#),
        ] {
            let value = ValueType::shared_by(payloads.into_iter()).read(payloads[0].into());
            assert_eq!(value.to_string(), first, "{payloads:?}");
        }
    }
}
