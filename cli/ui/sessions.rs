//! What the dashboard remembers between requests. A restart forgets it, which signs everyone out.
//!
//! A cookie holds only a random id. Browsers send cookies to every port of a host, so one that held
//! the token would hand it to any other server there.

use std::time::{Duration, Instant};

use http::HeaderMap;
use http::header::COOKIE;
use quick_cache::sync::Cache;

use super::Exposure;

const LIFETIME: Duration = Duration::from_secs(12 * 3600);
const MOST_KEPT: usize = 10_000;

pub struct Sessions {
    cookie: String,
    attributes: &'static str,
    tokens: Cache<String, (String, Instant)>,
    /// What a change has done, until the page that follows has said so.
    messages: Cache<String, String>,
}

impl Sessions {
    pub fn new(exposure: &Exposure) -> Sessions {
        let (prefix, attributes) = match exposure.is_encrypted() {
            true => ("__Host-", "Path=/; HttpOnly; SameSite=Lax; Secure"),
            false => ("", "Path=/; HttpOnly; SameSite=Lax"),
        };
        let cookie = format!("{prefix}banditd-{}", exposure.address.port());
        let (tokens, messages) = (Cache::new(MOST_KEPT), Cache::new(MOST_KEPT));
        Sessions { cookie, attributes, tokens, messages }
    }

    /// Returns the value for `Set-Cookie`.
    pub fn open(&self, token: &str) -> String {
        let id = random_id();
        self.tokens.insert(id.clone(), (token.into(), Instant::now()));
        format!("{}={id}; {}", self.cookie, self.attributes)
    }

    /// Returns the value for `Set-Cookie`.
    pub fn close(&self, headers: &HeaderMap) -> String {
        self.id(headers).and_then(|id| self.tokens.remove(id));
        format!("{}=; Max-Age=0; {}", self.cookie, self.attributes)
    }

    pub fn token(&self, headers: &HeaderMap) -> Option<String> {
        let (token, opened) = self.tokens.get(self.id(headers)?)?;
        (opened.elapsed() < LIFETIME).then_some(token)
    }

    /// Returns the id that takes it back. A link cannot carry the text, or anyone could write one.
    pub fn leave_message(&self, message: String) -> String {
        let id = random_id();
        self.messages.insert(id.clone(), message);
        id
    }

    pub fn take_message(&self, id: &str) -> Option<String> {
        self.messages.remove(id).map(|(_, message)| message)
    }

    fn id<'a>(&self, headers: &'a HeaderMap) -> Option<&'a str> {
        let lines = headers.get_all(COOKIE).into_iter().map(|line| line.as_bytes());
        let cookies = lines.flat_map(|line| line.split(|byte| *byte == b';'));
        let mut cookies = cookies.filter_map(|cookie| str::from_utf8(cookie).ok());
        cookies.find_map(|cookie| cookie.trim().strip_prefix(&self.cookie)?.strip_prefix('='))
    }
}

fn random_id() -> String {
    format!("{:032x}", rand::random::<u128>())
}
