//! Bearer tokens: who may call which service.

use std::fs;
use std::path::Path;

use anyhow::{Context, ensure};
use http::HeaderMap;
use http::header::AUTHORIZATION;
use subtle::ConstantTimeEq;
use tonic::Status;

/// The accepted tokens. A list is empty when its file was not given.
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
    pub(super) fn check_application(&self, headers: &HeaderMap) -> Result<(), Status> {
        if self.application.is_empty() {
            return Ok(());
        }
        let token = bearer(headers)?;
        if is_among(token, &self.application) || is_among(token, &self.admin) {
            return Ok(());
        }
        Err(Status::unauthenticated("the bearer token is wrong"))
    }

    pub(super) fn check_admin(&self, headers: &HeaderMap) -> Result<(), Status> {
        let refusal = match (self.application.is_empty(), self.admin.is_empty()) {
            (true, true) => return Ok(()),
            (false, true) => {
                "the admin service is closed: banditd has --token-file but no --admin-token-file"
            }
            _ if is_among(bearer(headers)?, &self.admin) => return Ok(()),
            _ => "the bearer token is not one from banditd's --admin-token-file",
        };
        Err(Status::unauthenticated(refusal))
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

fn bearer(headers: &HeaderMap) -> Result<&[u8], Status> {
    const SCHEME: &[u8] = b"bearer ";
    match headers.get(AUTHORIZATION).and_then(|v| v.as_bytes().split_at_checked(SCHEME.len())) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case(SCHEME) => Ok(token.trim_ascii()),
        _ => Err(Status::unauthenticated(
            "a token is needed, as the metadata `authorization: Bearer TOKEN`",
        )),
    }
}

fn is_among(token: &[u8], known: &[String]) -> bool {
    known.iter().any(|known| known.as_bytes().ct_eq(token).into())
}
