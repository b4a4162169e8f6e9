//! An [`Edit`] on the wire and in the log.

use super::settings;
use crate::bandit::{Edit, Experiment, History, Invalid, ListedArm, moved_share, starts_period};
use crate::proto::{self, edit_request};
use crate::words::{chance, plural, some_of};

impl TryFrom<edit_request::Edit> for Edit {
    type Error = Invalid;

    fn try_from(edit: edit_request::Edit) -> Result<Edit, Invalid> {
        use edit_request::Edit as Wire;
        Ok(match edit {
            Wire::Update(settings) => Edit::Update(Box::new(settings.try_into()?)),
            Wire::AddArms(proto::NewArms { arms, payload }) => Edit::AddArms { arms, payload },
            Wire::RemoveArms(names) => Edit::RemoveArms(names.arms),
            Wire::SetArms(list) => Edit::SetArms(list.arms.into_iter().map(listed_arm).collect()),
            Wire::DisableArms(names) => Edit::DisableArms(names.arms),
            Wire::EnableArms(names) => Edit::EnableArms(names.arms),
            Wire::Pin(arm) => Edit::Pin(arm),
            Wire::Unpin(_) => Edit::Unpin,
            Wire::Reset(_) => Edit::Reset,
            Wire::WarmStart(start) => {
                let arms = start.arms.into_iter().map(|(arm, past)| Ok((arm, history(past)?)));
                Edit::WarmStart(arms.collect::<Result<_, Invalid>>()?)
            }
        })
    }
}

fn listed_arm(proto::ListedArm { name, payload }: proto::ListedArm) -> ListedArm {
    ListedArm { name, payload: payload.map(Into::into) }
}

fn history(
    proto::History { trials, successes, mean, variance }: proto::History,
) -> Result<History, Invalid> {
    match (successes, mean, variance) {
        (Some(successes), None, None) => Ok(History::Rate { trials, successes }),
        (None, Some(mean), Some(variance)) => Ok(History::Values { trials, mean, variance }),
        _ => Err(Invalid("a history has either successes, or a mean and a variance".into())),
    }
}

/// What an edit does to units, if anything.
pub fn reassignment(before: &Experiment, after: &Experiment) -> Option<proto::Reassignment> {
    let moved_share = moved_share(before, after);
    let message = match moved_share {
        Some(share) => {
            format!("{} of units will get another arm at their next visit.", chance(share))
        }
        None => "Each unit will get the arm of the weights at its next visit.".into(),
    };
    starts_period(before, after).then_some(proto::Reassignment { moved_share, message })
}

/// What an edit does, short enough for a log line.
pub fn brief(edit: &Edit) -> String {
    match edit {
        Edit::Update(options) => format!("update {}", settings::brief(options)),
        Edit::AddArms { arms, .. } => format!("add {}", some_of(arms)),
        Edit::RemoveArms(arms) => format!("remove {}", some_of(arms)),
        Edit::SetArms(arms) => format!("set {}", plural(arms.len() as u64, "arm")),
        Edit::DisableArms(arms) => format!("disable {}", some_of(arms)),
        Edit::Stop(arms) => format!("disable {}", plural(arms.len() as u64, "arm")),
        Edit::EnableArms(arms) => format!("enable {}", some_of(arms)),
        Edit::Pin(arm) => format!("pin {arm}"),
        Edit::Unpin => "unpin".into(),
        Edit::Reset => "reset".into(),
        Edit::WarmStart(arms) => format!("warm-start {}", plural(arms.len() as u64, "arm")),
    }
}
