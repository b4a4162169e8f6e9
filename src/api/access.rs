//! Bearer tokens: who may call which service.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use subtle::ConstantTimeEq;

use super::caller::{ANONYMOUS, Caller, Operator, Role};
use super::error::{Code, Error};
use crate::bandit::Invalid;
use crate::record::BY_GUARDRAIL;
use crate::text_file;

const LOOKUP: &str = "/bandit.v1.BanditService/Lookup";
const NO_TOKEN: &str = "a token is needed, as the header `authorization: Bearer TOKEN`";

/// The accepted tokens. A list is empty when its file was not given.
///
/// Each check takes the value of the caller's `authorization` header.
pub struct Tokens {
    application: Vec<String>,
    admin: Vec<(String, Arc<Operator>)>,
}

impl Tokens {
    pub fn read(application: Option<&Path>, admin: Option<&Path>) -> anyhow::Result<Tokens> {
        let application = application.map(read_applications).transpose()?.unwrap_or_default();
        let admin = admin.map(read_operators).transpose()?.unwrap_or_default();
        ensure!(
            !application.iter().any(|token| admin.iter().any(|(known, _)| known == token)),
            "--token-file and --admin-token-file share a token, which would make every \
             application an operator; give each its own"
        );
        Ok(Tokens { application, admin })
    }

    /// An admin may do what an application may: `banditctl choose` has only the one token. Other
    /// operators may make only the calls that change nothing.
    pub fn check_application(
        &self,
        authorization: Option<&[u8]>,
        path: &str,
    ) -> Result<Caller, Error> {
        match bearer(authorization) {
            Some(token) if self.application.iter().any(|known| is_same(known, token)) => {
                Ok(Caller::Application)
            }
            Some(token) if let Some(caller) = self.operator(token) => {
                let only_reads = path.starts_with("/grpc.") || path == LOOKUP;
                if !only_reads && !self.application.is_empty() {
                    caller.require(Role::Admin)?;
                }
                Ok(caller)
            }
            _ if self.application.is_empty() => Ok(Caller::Anonymous),
            Some(_) => Err(unauthenticated("the bearer token is wrong")),
            None => Err(unauthenticated(NO_TOKEN)),
        }
    }

    pub fn check_admin(&self, authorization: Option<&[u8]>) -> Result<Caller, Error> {
        let refusal = match bearer(authorization) {
            Some(token) if let Some(caller) = self.operator(token) => return Ok(caller),
            _ if self.admin.is_empty() && self.application.is_empty() => {
                return Ok(Caller::Anonymous);
            }
            _ if self.admin.is_empty() => {
                "the admin service is closed: banditd has --token-file but no --admin-token-file"
            }
            Some(_) => "the bearer token is not one from banditd's --admin-token-file",
            None => NO_TOKEN,
        };
        Err(unauthenticated(refusal))
    }

    fn operator(&self, token: &[u8]) -> Option<Caller> {
        let (_, operator) = self.admin.iter().find(|(known, _)| is_same(known, token))?;
        Some(Caller::Operator(operator.clone()))
    }
}

fn read_applications(path: &Path) -> anyhow::Result<Vec<String>> {
    read_lines(path, |token, rest| {
        ensure!(rest.is_empty(), "it must hold one token a line, without spaces");
        Ok(token.into())
    })
}

fn read_operators(path: &Path) -> anyhow::Result<Vec<(String, Arc<Operator>)>> {
    let mut known = HashMap::new();
    read_lines(path, |token, rest| {
        let operator = Arc::new(operator(token, rest)?);
        let earlier = known.insert(token.to_owned(), operator.clone());
        ensure!(earlier.is_none_or(|it| it == operator), "an earlier line has the same token");
        Ok((token.into(), operator))
    })
}

/// From the words that follow a token. No error quotes them, as one may be a misplaced token.
fn operator(token: &str, words: &[&str]) -> anyhow::Result<Operator> {
    let is_plain_word = token.len() < 12 && token.bytes().all(|byte| byte.is_ascii_alphabetic());
    let (name, role) = match *words {
        [] => ("unnamed token", Role::Admin),
        [name] if Role::named(name).is_some() => bail!("put a name before the role"),
        [_] if is_plain_word => {
            bail!("this may be a title; remove it, or add a role after the name")
        }
        [name] => (name, Role::Admin),
        [name, role] => {
            (name, Role::named(role).context("the role must be viewer, arms or admin")?)
        }
        _ => bail!("expected TOKEN, or TOKEN NAME ROLE with a name of one word"),
    };
    ensure!(![ANONYMOUS, BY_GUARDRAIL].contains(&&*name.to_lowercase()), "that name is reserved");
    ensure!(Invalid::check_name("operator", name).is_ok(), "the name is too long, or not text");
    Ok(Operator { name: name.into(), role })
}

/// Hands `parse` the token of each line that is not empty, and the words after it.
fn read_lines<T>(
    path: &Path,
    mut parse: impl FnMut(&str, &[&str]) -> anyhow::Result<T>,
) -> anyhow::Result<Vec<T>> {
    let name = path.display();
    let text =
        text_file::read(path).with_context(|| format!("cannot read the token file {name}"))?;
    let mut parsed = Vec::new();
    for (line, number) in text.lines().zip(1..) {
        let words: Vec<&str> = line.split_whitespace().collect();
        let Some((token, rest)) = words.split_first() else { continue };
        // This also keeps a comment from becoming a token that anyone can guess.
        ensure!(
            !token.starts_with('#') && token.bytes().all(|byte| byte.is_ascii_graphic()),
            "the token file {name} must hold one token a line, in ASCII, without comments"
        );
        parsed.push(
            parse(token, rest).with_context(|| format!("the token file {name}, line {number}"))?,
        );
    }
    ensure!(!parsed.is_empty(), "the token file {name} is empty");
    Ok(parsed)
}

fn bearer(authorization: Option<&[u8]>) -> Option<&[u8]> {
    const SCHEME: &[u8] = b"bearer ";
    let (scheme, token) = authorization?.split_at_checked(SCHEME.len())?;
    scheme.eq_ignore_ascii_case(SCHEME).then_some(token.trim_ascii())
}

fn unauthenticated(message: &str) -> Error {
    Error::new(Code::Unauthenticated, message)
}

fn is_same(known: &str, token: &[u8]) -> bool {
    known.as_bytes().ct_eq(token).into()
}
