//! Bearer tokens: who may call which service.

use std::fs;
use std::path::Path;

use anyhow::{Context, ensure};
use subtle::ConstantTimeEq;

use super::error::{Code, Error};

const NO_TOKEN: &str = "a token is needed, as the header `authorization: Bearer TOKEN`";

/// Someone who may make a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Caller {
    /// It has shown no valid token, but the service asks for none.
    Anonymous,
    Authenticated,
}

/// The accepted tokens. A list is empty when its file was not given.
///
/// Each check takes the value of the caller's `authorization` header.
pub struct Tokens {
    application: Vec<String>,
    admin: Vec<String>,
}

impl Tokens {
    pub fn read(application: Option<&Path>, admin: Option<&Path>) -> anyhow::Result<Tokens> {
        let application = application.map(read_file).transpose()?.unwrap_or_default();
        let admin = admin.map(read_file).transpose()?.unwrap_or_default();
        ensure!(
            !application.iter().any(|token| admin.contains(token)),
            "--token-file and --admin-token-file share a token, which would make every \
             application an operator; give each its own"
        );
        Ok(Tokens { application, admin })
    }

    /// An operator may do what an application may: `banditctl choose` has only the one token.
    pub fn check_application(&self, authorization: Option<&[u8]>) -> Result<Caller, Error> {
        let is_known = |token| is_among(token, &self.application) || is_among(token, &self.admin);
        match bearer(authorization) {
            Some(token) if is_known(token) => Ok(Caller::Authenticated),
            _ if self.application.is_empty() => Ok(Caller::Anonymous),
            Some(_) => Err(unauthenticated("the bearer token is wrong")),
            None => Err(unauthenticated(NO_TOKEN)),
        }
    }

    pub fn check_admin(&self, authorization: Option<&[u8]>) -> Result<Caller, Error> {
        let refusal = match bearer(authorization) {
            Some(token) if is_among(token, &self.admin) => return Ok(Caller::Authenticated),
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
}

fn read_file(path: &Path) -> anyhow::Result<Vec<String>> {
    let name = path.display();
    let text =
        fs::read_to_string(path).with_context(|| format!("cannot read the token file {name}"))?;
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    let tokens: Vec<String> = lines.filter(|line| !line.is_empty()).map(String::from).collect();
    ensure!(!tokens.is_empty(), "the token file {name} is empty");
    // This also keeps a comment or a title from becoming a token that anyone can guess.
    ensure!(
        tokens
            .iter()
            .all(|token| !token.starts_with('#') && token.bytes().all(|b| b.is_ascii_graphic())),
        "the token file {name} must hold one token a line, in ASCII, without spaces or comments"
    );
    Ok(tokens)
}

fn bearer(authorization: Option<&[u8]>) -> Option<&[u8]> {
    const SCHEME: &[u8] = b"bearer ";
    let (scheme, token) = authorization?.split_at_checked(SCHEME.len())?;
    scheme.eq_ignore_ascii_case(SCHEME).then_some(token.trim_ascii())
}

fn unauthenticated(message: &str) -> Error {
    Error::new(Code::Unauthenticated, message)
}

fn is_among(token: &[u8], known: &[String]) -> bool {
    known.iter().any(|known| known.as_bytes().ct_eq(token).into())
}
