//! Keeps other sites from reading the dashboard, framing it or posting to it.

use std::net::SocketAddr;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::ensure;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use banditd::http::guard::{check_host_is_local, check_origin};
use http::header::{self, HeaderName, HeaderValue};
use http::{StatusCode, Uri};

use super::Dashboard;
use crate::failure::Usage;

const HEADERS: [(HeaderName, &str); 5] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
];

/// Who can reach the dashboard, and how.
pub struct Exposure {
    pub address: SocketAddr,
    pub has_tls: bool,
    pub proxy: Option<PublicUrl>,
}

/// Where browsers reach a proxy, as they write it in an `Origin` header.
#[derive(Clone)]
pub struct PublicUrl(String);

impl FromStr for PublicUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<PublicUrl, Self::Err> {
        let url = text.to_lowercase().parse::<Uri>().ok();
        let url = url.filter(|url| url.scheme_str() == Some("https") && url.path() == "/");
        let host = url.as_ref().and_then(Uri::authority);
        let host = host.ok_or("expected https://HOST or https://HOST:PORT, without a path")?;
        Ok(PublicUrl(format!("https://{}", host.as_str().trim_end_matches(":443"))))
    }
}

impl Exposure {
    /// Whether only this machine can reach it.
    pub fn is_private(&self) -> bool {
        self.address.ip().to_canonical().is_loopback() && self.proxy.is_none()
    }

    pub fn is_encrypted(&self) -> bool {
        self.has_tls || self.proxy.is_some()
    }

    /// Where to point a browser.
    pub fn url(&self) -> String {
        let own = || format!("{}://{}", if self.has_tls { "https" } else { "http" }, self.address);
        self.proxy.as_ref().map_or_else(own, |proxy| proxy.0.clone())
    }

    pub fn check(&self) -> anyhow::Result<()> {
        ensure!(
            self.is_private() || self.is_encrypted(),
            Usage(format!(
                "other machines can reach {}, so it needs TLS: add --tls-cert-file and \
                 --tls-key-file, or --behind-proxy URL where a proxy provides it",
                self.address
            ))
        );
        Ok(())
    }

    /// Fails where visitors would not have to sign in, and others than this machine's could come.
    pub fn check_anonymous(&self) -> anyhow::Result<()> {
        ensure!(
            self.is_private(),
            "other machines can reach the dashboard, so people must sign in, but banditd asks for \
             no token; start banditd with --admin-token-file"
        );
        Ok(())
    }

    fn refusal(&self, request: &Request) -> Option<&'static str> {
        // Elsewhere a name that points here gets nothing, as it is sent no session's cookie.
        if self.is_private() && check_host_is_local(request).is_err() {
            return Some(
                "Open the dashboard as localhost, or declare a proxy with --behind-proxy.",
            );
        }
        let header = |name| request.headers().get(name).map(HeaderValue::as_bytes);
        let is_own_origin = match &self.proxy {
            Some(proxy) => header("origin").is_none_or(|origin| origin == proxy.0.as_bytes()),
            None => check_origin(request).is_ok(),
        };
        let is_own_site = matches!(header("sec-fetch-site"), None | Some(b"same-origin" | b"none"));
        let is_link = request.method().is_safe() && header("sec-fetch-dest") == Some(b"document");
        let is_allowed = is_own_origin && (is_own_site || is_link);
        (!is_allowed).then_some("Another site sent this request, so it was refused.")
    }
}

pub async fn guard(
    State(dashboard): State<Arc<Dashboard>>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = match dashboard.exposure.refusal(&request) {
        Some(refusal) => (StatusCode::FORBIDDEN, refusal).into_response(),
        None => next.run(request).await,
    };
    let headers = HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value)));
    response.headers_mut().extend(headers);
    response
}
