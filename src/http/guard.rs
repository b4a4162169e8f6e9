//! Keeps an open port away from those who can only make another program send a request to it.
//!
//! A web page can make a browser do that, and a user can make an application do it, by giving a
//! URL for a webhook. Neither can speak gRPC, which needs HTTP/2 and its own content type.

use std::net::IpAddr;

use hyper::Request;
use hyper::header::{HOST, ORIGIN};
use hyper::http::uri::Authority;

use crate::api::{Code, Error};

/// Refuses a request that a browser sent for a page of another site.
pub fn check_origin<B>(request: &Request<B>) -> Result<(), Error> {
    let Some(origin) = request.headers().get(ORIGIN) else { return Ok(()) };
    let site = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
    match site.zip(host(request)) {
        Some(((_scheme, site), host)) if site.eq_ignore_ascii_case(host) => Ok(()),
        _ => Err(Error::new(
            Code::PermissionDenied,
            "the Origin header names another site; call banditd from your server, not from a page",
        )),
    }
}

/// Refuses a `Host` other than this machine. A site that points its own name at 127.0.0.1 would
/// otherwise pass for the same origin ("DNS rebinding").
pub fn check_host_is_local<B>(request: &Request<B>) -> Result<(), Error> {
    if host(request).is_some_and(is_local) {
        return Ok(());
    }
    Err(Error::new(
        Code::PermissionDenied,
        "on loopback without a token, the Host header must be localhost or a loopback address",
    ))
}

/// Asks for a header that a Connect client sends by itself, and a webhook does not.
pub fn check_is_deliberate<B>(request: &Request<B>) -> Result<(), Error> {
    if request.headers().get("connect-protocol-version").is_some_and(|version| version == "1") {
        return Ok(());
    }
    Err(Error::invalid("AdminService needs a token or the header `Connect-Protocol-Version: 1`"))
}

/// With its port. HTTP/2 has it in the URI.
fn host<B>(request: &Request<B>) -> Option<&str> {
    let in_header = || request.headers().get(HOST)?.to_str().ok();
    request.uri().authority().map(Authority::as_str).or_else(in_header)
}

fn is_local(host: &str) -> bool {
    let Ok(authority) = host.parse::<Authority>() else { return false };
    let name = authority.host();
    let address = name.trim_matches(['[', ']']).parse::<IpAddr>();
    name.eq_ignore_ascii_case("localhost")
        || address.is_ok_and(|address| address.to_canonical().is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_machines_own_names_are_local() {
        for host in ["localhost", "LOCALHOST:1", "127.0.0.1:1", "127.9.9.9", "[::1]:1"] {
            assert!(is_local(host), "{host}");
        }
        for host in ["", "shop.example", "localhost.example", "127.0.0.1.example", "0.0.0.0:1"] {
            assert!(!is_local(host), "{host}");
        }
    }
}
