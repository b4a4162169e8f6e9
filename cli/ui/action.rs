//! What an owner can do to an experiment, and what each of those does, in words.

use banditd::api::Role;
use banditd::proto::{self, ArmNames, InspectResponse, NewArms, edit_request::Edit};
use banditd::words::plural;

use super::fields;
use super::params::Params;

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Ship,
    /// Pins an arm as `Ship` does, but for another reason, so in other words.
    Stop,
    Unpin,
    Disable,
    Enable,
    Add,
    Payload,
    Remove,
    Update,
    Reset,
    Delete,
}

use Action::*;

impl Action {
    pub fn named(key: &str) -> Option<Action> {
        let all = [Ship, Stop, Unpin, Disable, Enable, Add, Payload, Remove, Update, Reset, Delete];
        all.into_iter().find(|action| action.key() == key)
    }

    pub fn key(self) -> &'static str {
        match self {
            Ship => "ship",
            Stop => "stop",
            Unpin => "resume",
            Disable => "disable",
            Enable => "enable",
            Add => "add",
            Payload => "payload",
            Remove => "remove",
            Update => "update",
            Reset => "reset",
            Delete => "delete",
        }
    }

    pub fn role(self) -> Role {
        match self {
            Disable | Enable | Add | Payload | Remove => Role::Arms,
            Ship | Stop | Unpin | Update | Reset | Delete => Role::Admin,
        }
    }

    /// Whether the experiments file, if it defines the experiment, leaves this to operators.
    pub fn is_possible(self, answer: &InspectResponse) -> bool {
        match self {
            Add | Payload | Remove | Update => !answer.from_file,
            Delete => !(answer.from_file && answer.serving),
            _ => true,
        }
    }

    /// Whether it has a form to fill in, before the page that says what it will do.
    pub fn has_form(self) -> bool {
        matches!(self, Add | Payload | Update)
    }

    /// Whether the experiment's name must be typed first.
    pub fn destroys_evidence(self) -> bool {
        matches!(self, Reset | Delete)
    }

    pub fn is_dangerous(self) -> bool {
        matches!(self, Stop | Remove | Reset | Delete)
    }

    /// `None` for `Delete`, which is a call of its own.
    pub fn edit(self, params: &Params) -> anyhow::Result<Option<Edit>> {
        let (arm, payload) = (params.get("arm").to_owned(), params.get("payload").to_owned());
        Ok(Some(match self {
            Ship | Stop => Edit::Pin(arm),
            Unpin => Edit::Unpin(proto::Unpin {}),
            Disable => Edit::DisableArms(ArmNames { arms: vec![arm] }),
            Enable => Edit::EnableArms(ArmNames { arms: vec![arm] }),
            Remove => Edit::RemoveArms(ArmNames { arms: vec![arm] }),
            Add => Edit::AddArms(NewArms { arms: params.lines("arms"), payload: Some(payload) }),
            Payload => Edit::Update(proto::Settings {
                payloads: [(arm, payload)].into(),
                ..Default::default()
            }),
            Update => Edit::Update(fields::changed(params)?),
            Reset => Edit::Reset(proto::Reset {}),
            Delete => return Ok(None),
        }))
    }

    /// The question, and the button that answers yes.
    pub fn question(self, name: &str, params: &Params) -> (String, &'static str) {
        let (arm, added) = (params.get("arm"), params.lines("arms").len() as u64);
        match self {
            Ship => (format!("Ship {arm}?"), "Ship it"),
            Stop => (format!("Stop {name}?"), "Stop it"),
            Unpin => (format!("Resume {name}?"), "Resume it"),
            Disable => (format!("Disable {arm}?"), "Disable it"),
            Enable => (format!("Enable {arm}?"), "Enable it"),
            Add => (format!("Add {} to {name}?", plural(added, "arm")), "Add them"),
            Payload => (format!("Change the payload of {arm}?"), "Change it"),
            Remove => (format!("Remove {arm}?"), "Remove it"),
            Update => (format!("Change the settings of {name}?"), "Change them"),
            Reset => (format!("Reset {name}?"), "Reset it"),
            Delete => (format!("Delete {name}?"), "Delete it"),
        }
    }

    /// What it will do, a sentence or two each.
    pub fn effects(self, answer: &InspectResponse, arm: &str) -> Vec<String> {
        let decisions = plural(answer.arms.iter().map(|arm| arm.decisions).sum(), "decision");
        let undo = "The evidence is kept, and you can resume at any time.";
        let effects: &[&str] = match self {
            Ship | Stop => &[
                &format!("Everyone is served {arm} from now on, and nothing more is learned."),
                undo,
            ],
            Unpin => &["The policy chooses again, and learning goes on from where it stopped."],
            Disable => &[
                &format!("{arm} is no longer served. Its traffic goes to the other arms."),
                "Its evidence is kept, and you can enable it again.",
            ],
            Enable => {
                &[&format!("{arm} is served again, and goes on from the evidence that it has.")]
            }
            Add => &[
                "They are served at once, so your application must know how to show them.",
                "The other arms keep their evidence.",
            ],
            Payload => &[
                &format!("Every decision for {arm} returns the new payload from now on."),
                "The arm keeps its evidence. If visitors will see something else, add an arm instead.",
            ],
            Remove => &[
                &format!("{arm} is no longer served, and its evidence is dropped."),
                "To keep the evidence, disable it instead.",
            ],
            Update => &["The new settings hold from the next decision on."],
            Reset => &[
                &format!("All evidence is forgotten: {decisions}, and their rewards."),
                "Rewards for earlier decisions will not count. The arms and settings stay.",
                "This cannot be undone, unless you download a snapshot first.",
            ],
            Delete => &[
                &format!(
                    "The experiment and its evidence are removed: {decisions}, and their rewards."
                ),
                "Applications that still ask for it get an error. Its history of changes stays.",
                "This cannot be undone, unless you download a snapshot first.",
            ],
        };
        effects.iter().map(ToString::to_string).collect()
    }

    /// A reason to think twice.
    pub fn caution(self, answer: &InspectResponse, arm: &str) -> Option<String> {
        let verdict = answer.verdict.as_ref()?;
        let is_last = answer.arms.iter().all(|it| it.enabled == (it.name == arm));
        let metrics = &answer.arms.iter().find(|it| it.name == arm)?.metrics;
        let metric =
            |status| metrics.iter().find(|(_, it)| it.guardrail() == status).map(|it| it.0);
        match self {
            Ship | Enable if let Some(metric) = metric("breached") => Some(format!(
                "It is proven to breach the guardrail on {metric}, which will not disable it again."
            )),
            Ship if verdict.arm.as_deref() != Some(arm) => {
                Some(format!("The evidence does not call for this. {}", verdict.summary))
            }
            Ship if let Some(metric) = metric("unresolved") => {
                Some(format!("It is not yet proven to stay within the guardrail on {metric}."))
            }
            Disable | Remove if is_last => {
                Some("It is the last enabled arm, so every decision will fail.".into())
            }
            Disable | Remove if answer.pin.as_deref() == Some(arm) => {
                Some("It is pinned, so the policy will choose among the others.".into())
            }
            _ => None,
        }
    }
}
