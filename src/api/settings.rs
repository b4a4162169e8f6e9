//! [`Options`] on the wire.

use serde::Deserialize;
use serde::de::value::{Error, StrDeserializer};

use crate::bandit::context::Attributes;
use crate::bandit::{Definition, Invalid, MissingReward, Options, Policy, Settings, limits};
use crate::{proto, require};

impl TryFrom<proto::Settings> for Options {
    type Error = Invalid;

    fn try_from(settings: proto::Settings) -> Result<Options, Invalid> {
        let given = |numbers: Vec<f64>| (!numbers.is_empty()).then_some(numbers);
        Ok(Options {
            policy: parse("policy", settings.policy)?,
            reward: parse("reward", settings.reward)?,
            minimize: settings.minimize,
            context: (!settings.context.is_empty())
                .then(|| Attributes::new(settings.context.iter().map(String::as_str)))
                .transpose()?,
            window: parse("window", settings.window)?,
            count_when: parse("count_when", settings.count_when)?,
            sticky_for: parse("sticky_for", settings.sticky_for)?,
            missing_reward: match settings.clear_missing_reward {
                true => Some(MissingReward::Off),
                false => settings.missing_reward.map(MissingReward::Value),
            },
            prior: given(settings.prior),
            epsilon: settings.epsilon,
            ucb_c: settings.ucb_c,
            weights: given(settings.weights),
            half_life: parse("half_life", settings.half_life)?,
            floor: settings.floor,
            holdout: settings.holdout,
            metric: Some(settings.metrics).filter(|it| !it.is_empty()),
            guardrail: Some(settings.guardrails).filter(|it| !it.is_empty()),
            payloads: settings.payloads,
        })
    }
}

fn parse<T: for<'a> Deserialize<'a>>(
    field: &str,
    text: Option<String>,
) -> Result<Option<T>, Invalid> {
    let Some(text) = text else { return Ok(None) };
    require!(text.len() <= limits::NAME_BYTES, "{field} is {} bytes long", text.len());
    let parsed = T::deserialize(StrDeserializer::<Error>::new(&text));
    parsed.map(Some).map_err(|cause| Invalid(format!("{field}: {cause}")))
}

/// Every setting but the payloads.
pub fn in_force(definition: &Definition) -> proto::Settings {
    let weights = || definition.arms().iter().map(|arm| arm.weight).collect();
    let weights = (definition.settings().policy == Policy::Split).then(weights);
    let prior = Some(definition.settings().prior.unwrap_or(Settings::UNIFORM_PRIOR).into());
    Options { weights, prior, ..definition.settings().options() }.into()
}

/// What was given, short enough for a log line.
pub fn brief(options: &Options) -> String {
    let Ok(serde_json::Value::Object(fields)) = serde_json::to_value(options) else {
        return String::new();
    };
    let given = fields.into_iter().filter_map(|(key, value)| match value {
        serde_json::Value::Null => None,
        serde_json::Value::Object(map) => (!map.is_empty()).then(|| format!("{} {key}", map.len())),
        serde_json::Value::Array(list) if list.len() > 10 => Some(format!("{} {key}", list.len())),
        serde_json::Value::String(text) => Some(format!("{key}={text}")),
        value => Some(format!("{key}={value}")),
    });
    given.collect::<Vec<_>>().join(", ")
}
