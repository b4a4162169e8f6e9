//! Who is calling, and what each role may do.

use std::fmt;
use std::sync::Arc;

use clap::ValueEnum;

use super::error::{Code, Error};
use crate::bandit::{Edit, Options};

/// The name under which the changes of a caller without a token are stored.
pub const ANONYMOUS: &str = "anonymous";

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Caller {
    /// It has shown no valid token, but the service asks for none.
    Anonymous,
    Application,
    Operator(Arc<Operator>),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Operator {
    pub name: String,
    pub role: Role,
}

/// Each may do all that those before it may.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Role {
    /// Reads and exports.
    Viewer,
    /// Also adds, removes, disables and enables arms, and sets their payloads.
    Arms,
    Admin,
}

impl Caller {
    pub fn name(&self) -> &str {
        match self {
            Caller::Operator(operator) => &operator.name,
            _ => ANONYMOUS,
        }
    }

    /// Only operators have a role. Whoever else is let into a service may make all of its calls.
    pub fn role(&self) -> Role {
        match self {
            Caller::Operator(operator) => operator.role,
            _ => Role::Admin,
        }
    }

    pub fn require(&self, needed: Role) -> Result<(), Error> {
        if self.role() >= needed {
            return Ok(());
        }
        let (name, role) = (self.name(), self.role());
        let message = format!("{name} has the role {role}, and this needs the role {needed}");
        Err(Error::new(Code::PermissionDenied, message))
    }
}

impl Role {
    pub fn named(name: &str) -> Option<Role> {
        Role::from_str(name, true).ok()
    }

    /// The least role that may make this edit.
    pub fn needed_for(edit: &Edit) -> Role {
        let is_only_payloads = |options: &Options| {
            *options == Options { payloads: options.payloads.clone(), ..Options::default() }
        };
        match edit {
            Edit::AddArms { .. }
            | Edit::RemoveArms(_)
            | Edit::SetArms(_)
            | Edit::DisableArms(_)
            | Edit::EnableArms(_) => Role::Arms,
            Edit::Update(options) if is_only_payloads(options) => Role::Arms,
            _ => Role::Admin,
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Role::Viewer => "viewer",
            Role::Arms => "arms",
            Role::Admin => "admin",
        })
    }
}
