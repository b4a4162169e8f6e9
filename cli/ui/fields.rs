//! The fields of the settings form. They are read off the flags of `banditctl create`, and parsed
//! as those, so a new setting appears here by itself.

use std::collections::BTreeMap;
use std::error::Error;

use banditd::bandit::{Options, Settings};
use banditd::{proto, words};
use clap::{Arg, ArgAction, Args, Command, FromArgMatches};

use super::params::Params;

/// Few experiments need these, so the form folds them away.
const ADVANCED: [&str; 10] = [
    "policy",
    "missing_reward",
    "count_when",
    "sticky_for",
    "prior",
    "epsilon",
    "ucb_c",
    "weights",
    "half_life",
    "floor",
];

/// These flags add to what is there, whereas a field holds all of it.
const ADDITIVE: [&str; 2] = ["metric", "guardrail"];

/// Settings as text, by their keys.
pub type Values = BTreeMap<String, String>;

pub struct Field {
    pub key: String,
    pub help: String,
    /// What holds if it is left empty, in words.
    pub default: String,
    pub input: Input,
    flag: Arg,
}

pub enum Input {
    Text,
    Switch,
    /// Each value, and what it means.
    Choice(Vec<(String, String)>),
}

/// What was typed is no value of this field.
#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", label(key))]
pub struct Mistake {
    pub key: String,
    pub cause: String,
}

pub fn all() -> Vec<Field> {
    command().get_arguments().map(Field::of).collect()
}

pub fn defaults() -> Values {
    words::settings(&Settings::default().options())
}

pub fn values(settings: Option<&proto::Settings>) -> anyhow::Result<Values> {
    Ok(words::settings(&settings.cloned().unwrap_or_default().try_into()?))
}

/// `half_life` is `Half life`.
pub fn label(key: &str) -> String {
    match key.strip_prefix("payload of ") {
        Some(arm) => format!("Payload of {arm}"),
        None => super::pages::capitalised(&key.replace('_', " ")).replace("Ucb", "UCB"),
    }
}

/// The settings that differ from what the form was filled with. So a change that someone else has
/// made to another setting in the meantime stands.
pub fn changed(params: &Params) -> anyhow::Result<proto::Settings> {
    let (mut flags, defaults) = (Vec::new(), defaults());
    for field in all() {
        let Some(typed) = field.typed(params) else { continue };
        if typed == params.get(&field.key_of_original()) {
            continue;
        }
        let when_empty = defaults.get(&field.key).map_or("off", String::as_str);
        let given = field.flags(if typed.is_empty() { when_empty } else { typed });
        command().try_get_matches_from(&given).map_err(|error| Mistake {
            key: field.key,
            cause: match error.source() {
                _ if typed.is_empty() => "it needs a value".into(),
                Some(cause) if !cause.is::<std::num::ParseFloatError>() => cause.to_string(),
                Some(_) => format!("{typed:?} is not a number"),
                None => format!("{typed:?} is not one of its values"),
            },
        })?;
        flags.extend(given);
    }
    Ok(Options::from_arg_matches(&command().try_get_matches_from(flags)?)?.into())
}

fn command() -> Command {
    Options::augment_args(Command::new("settings").no_binary_name(true))
}

impl Field {
    fn of(flag: &Arg) -> Field {
        let help = flag.get_help().map(ToString::to_string).unwrap_or_default();
        let (help, default) = help.split_once(" [default: ").unwrap_or((&help, ""));
        let choice = |value: &clap::builder::PossibleValue| {
            (value.get_name().into(), value.get_help().map(ToString::to_string).unwrap_or_default())
        };
        let input =
            match flag.get_possible_values().iter().map(choice).collect::<Vec<(String, _)>>() {
                choices if choices.is_empty() => Input::Text,
                choices if choices[0].0 == "true" => Input::Switch,
                choices => Input::Choice(choices),
            };
        Field {
            key: flag.get_id().to_string(),
            help: match help.split_once("May be repeated") {
                Some((help, _)) => format!("{help}Put commas between several."),
                None => format!("{help}."),
            },
            default: default.trim_end_matches(']').into(),
            input,
            flag: flag.clone(),
        }
    }

    pub fn is_advanced(&self) -> bool {
        ADVANCED.contains(&self.key.as_str())
    }

    /// The hidden field that has the value which the form was filled with.
    pub fn key_of_original(&self) -> String {
        format!("was.{}", self.key)
    }

    /// `None` if the form has not been sent.
    pub fn typed<'a>(&self, params: &'a Params) -> Option<&'a str> {
        // A browser leaves out a box that is not ticked.
        let unticked = || params.sent(&self.key_of_original()).map(|_| "false");
        let unticked = unticked().filter(|_| matches!(self.input, Input::Switch));
        params.sent(&self.key).map(str::trim).or(unticked)
    }

    fn flags(&self, text: &str) -> Vec<String> {
        // The examples in the help are quoted for a shell.
        let long = self.flag.get_long().unwrap_or("");
        let flag = |value: &str| format!("--{long}={}", value.trim().trim_matches('\''));
        match self.flag.get_action() {
            ArgAction::Append => {
                let clear = ADDITIVE.contains(&self.key.as_str()).then_some("off");
                clear.into_iter().chain(text.split(',')).map(flag).collect()
            }
            _ => vec![flag(text)],
        }
    }
}

#[test]
fn every_setting_has_a_field_of_its_key() {
    let json = serde_json::to_value(Options::default()).unwrap();
    let mut keys: Vec<String> = all().into_iter().map(|field| field.key).collect();
    keys.push("payloads".into());
    keys.sort();
    assert_eq!(keys, json.as_object().unwrap().keys().cloned().collect::<Vec<_>>());
}
