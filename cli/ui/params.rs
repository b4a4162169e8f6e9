//! The values in a request's query and in its form.

use std::collections::BTreeMap;

use anyhow::anyhow;
use axum::extract::Request;
use banditd::bandit::limits;
use maud::{Markup, html};

/// Room for the most arms with the longest names, each byte escaped.
const BODY_BYTES: usize = 4 * limits::ARMS * limits::NAME_BYTES;

#[derive(Clone, Default)]
pub struct Params(BTreeMap<String, String>);

impl Params {
    pub async fn of(request: Request) -> anyhow::Result<Params> {
        let (head, body) = request.into_parts();
        let body = axum::body::to_bytes(body, BODY_BYTES).await;
        let body = body.map_err(|_| anyhow!("the form is larger than {BODY_BYTES} bytes"))?;
        let query = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
        // A browser sends each line break of a form as two characters.
        let pairs = query.chain(form_urlencoded::parse(&body));
        Ok(Params(pairs.map(|(key, value)| (key.into(), value.replace("\r\n", "\n"))).collect()))
    }

    /// Empty if it was not sent.
    pub fn get(&self, key: &str) -> &str {
        self.sent(key).unwrap_or_default()
    }

    pub fn sent(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    /// Removes it, so that `hidden` does not send it again. Empty if it was not sent.
    pub fn take(&mut self, key: &str) -> String {
        self.0.remove(key).unwrap_or_default()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The lines of a text area, without the empty ones.
    pub fn lines(&self, key: &str) -> Vec<String> {
        let lines = self.get(key).lines().map(str::trim);
        lines.filter(|line| !line.is_empty()).map(String::from).collect()
    }

    /// Fields that send all of these again. A button of the same name takes a field's place.
    pub fn hidden(&self) -> Markup {
        html! { @for (key, value) in &self.0 { input type="hidden" name=(key) value=(value); } }
    }
}
