//! Where to listen: `HOST:PORT` or `unix:PATH`.

use std::fmt;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::str::FromStr;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Address {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

impl Address {
    /// Whether only this machine can reach it.
    pub fn is_local(&self) -> bool {
        match self {
            Address::Tcp(address) => address.ip().to_canonical().is_loopback(),
            Address::Unix(_) => true,
        }
    }
}

/// Resolves `HOST:PORT` to one address: the IPv4 one, if the name has both kinds.
pub fn resolve(text: &str) -> Result<SocketAddr, String> {
    let expected = "expected HOST:PORT, such as 127.0.0.1:50051";
    if text.contains('/') || text.starts_with(':') {
        return Err(expected.into());
    }
    let found = text.to_socket_addrs().map_err(|error| format!("{error}; {expected}"))?;
    found.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| "that host has no address".into())
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Address, String> {
        // gRPC clients spell an absolute path `unix:///run/a.sock` too.
        match text.strip_prefix("unix://").or_else(|| text.strip_prefix("unix:")) {
            Some("") => Err("expected a path after unix:".into()),
            Some(path) => Ok(Address::Unix(path.into())),
            None => resolve(text).map(Address::Tcp).map_err(|error| error + ", or unix:PATH"),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Address::Tcp(address) => address.fmt(f),
            Address::Unix(path) => write!(f, "unix:{}", path.display()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_spellings_of_a_socket_path_agree() {
        assert_eq!("unix:///run/a.sock".parse(), Ok(Address::Unix("/run/a.sock".into())));
        assert_eq!("unix:/run/a.sock".parse(), Ok(Address::Unix("/run/a.sock".into())));
    }

    #[test]
    fn a_malformed_address_is_told_the_right_form() {
        for text in ["50051", ":50051", "http://127.0.0.1:1", "/run/a.sock", "127.0.0.1:99999"] {
            let error = text.parse::<Address>().unwrap_err();
            assert!(error.contains("HOST:PORT") && error.contains("unix:PATH"), "{error}");
        }
    }
}
