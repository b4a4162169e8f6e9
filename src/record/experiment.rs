//! An experiment as it is stored.
//!
//! Its settings are stored under the keys of the experiments file, so a new setting needs no
//! change here.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde_json::Value;

use super::check::{self, each, unreadable};
use super::evidence::{tally_from_wire, tally_to_wire};
use super::measures::{breach_from_wire, breach_to_wire, metric_id};
use super::wire;
use crate::bandit::{Arm, ArmId, Definition, Experiment, Invalid, Options, Settings, Source};

/// Settings as JSON values, by key.
pub type SettingsJson = BTreeMap<String, Value>;

/// Leaves out the arms, which travel apart. `newer` are the settings that this release lacks.
pub fn to_wire(experiment: &Experiment, newer: &SettingsJson) -> wire::Experiment {
    let mut settings = to_json(&experiment.settings().options());
    settings.remove("payloads");
    settings.extend(newer.clone());
    let history = experiment.history.iter();
    let breaches = experiment.breaches.iter();
    wire::Experiment {
        name: experiment.name.clone(),
        arms: Vec::new(),
        settings: settings_to_wire(settings),
        weights_given: experiment.settings().weights_given,
        from_file: experiment.source == Source::File,
        started: experiment.started.0,
        reallocated: experiment.reallocated.0,
        pin: experiment.pin.clone().map(|(arm, since)| wire::Pin { arm, since: since.0 }),
        disabled: experiment.disabled.iter().cloned().collect(),
        history: history.map(|(arm, tally)| (arm.clone(), tally_to_wire(tally))).collect(),
        breaches: breaches.map(|(arm, breach)| (arm.clone(), breach_to_wire(breach))).collect(),
        metrics_since: experiment
            .metrics_since
            .iter()
            .map(|(id, since)| (id.0.get(), since.0))
            .collect(),
        measured_by: experiment.measured_by.clone().unwrap_or_default(),
    }
}

/// Also returns the settings that this release lacks.
pub fn from_wire(
    record: wire::Experiment,
    arms: Vec<Arm>,
) -> Result<(Experiment, SettingsJson), Invalid> {
    static KNOWN: LazyLock<SettingsJson> = LazyLock::new(|| to_json(&Options::default()));
    let stored: SettingsJson = serde_json::from_str(&record.settings).map_err(unreadable)?;
    let (known, newer): (SettingsJson, _) =
        stored.into_iter().partition(|(key, _)| KNOWN.contains_key(key));
    let options = serde_json::from_value(known.into_iter().collect()).map_err(unreadable)?;
    let settings = Settings { weights_given: record.weights_given, ..Settings::default() };
    let definition = Definition::from_parts(arms, settings.with(&options)?)?;

    let pin = |wire::Pin { arm, since }| {
        Invalid::check_name("arm", &arm)?;
        Ok::<_, Invalid>((arm, check::time(since)?))
    };
    let measured_by = Some(record.measured_by).filter(|arm| !arm.is_empty());
    measured_by.iter().try_for_each(|arm| Invalid::check_name("arm", arm))?;
    let experiment = Experiment {
        measured_by,
        source: if record.from_file { Source::File } else { Source::Cli },
        reallocated: check::time(record.reallocated)?,
        pin: record.pin.map(pin).transpose()?,
        disabled: record.disabled.into_iter().collect(),
        history: each(record.history, |(arm, tally)| Ok((arm, tally_from_wire(tally)?)))?,
        breaches: each(record.breaches, |(arm, breach)| Ok((arm, breach_from_wire(breach)?)))?,
        metrics_since: each(record.metrics_since, |(id, at)| {
            Ok((metric_id(id)?, check::time(at)?))
        })?,
        ..Experiment::new(&record.name, definition, check::time(record.started)?)?
    };
    Ok((experiment, newer))
}

pub fn arm_to_wire(arm: &Arm) -> wire::Arm {
    wire::Arm { name: arm.name.clone(), payload: arm.payload.to_string(), weight: arm.weight }
}

pub fn arm_from_wire(wire::Arm { name, payload, weight }: wire::Arm) -> Arm {
    Arm { id: ArmId::of(&name), name, payload: payload.into(), weight }
}

fn settings_to_wire(settings: SettingsJson) -> String {
    let given = settings.into_iter().filter(|(_, value)| !value.is_null());
    given.collect::<Value>().to_string()
}

fn to_json(options: &Options) -> SettingsJson {
    let json = serde_json::to_value(options).and_then(serde_json::from_value);
    json.expect("options are a JSON object")
}
