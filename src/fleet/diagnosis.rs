//! Says why Valkey cannot be used, and what to do about it.

use std::error::Error;
use std::io;
use std::sync::Arc;

use redis::{InfoDict, RedisError};
use tokio_rustls::rustls::{self, AlertDescription, CertificateError};

/// A fault that stays until someone mends it, so that trying again soon is of no use.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Misconfigured(pub String);

pub fn explain(error: &RedisError) -> anyhow::Error {
    let detail = error.detail().unwrap_or_default();
    // Inside a script, the code is always ERR.
    let is_denied = detail.contains("ACL failure") || detail.contains("executing the script can't");
    let advice = match error.code().unwrap_or_default() {
        "NOAUTH" => {
            "it wants a password. Give --valkey-password-file, or write redis://:PASSWORD@HOST, \
             with the colon"
        }
        "WRONGPASS" => "correct the user in --valkey, or the password in --valkey-password-file",
        code if code == "NOPERM" || is_denied => {
            "the user's ACL is too narrow; docs/fleet.md gives one that works"
        }
        "OOM" => return anyhow::anyhow!("it is full; raise its maxmemory"),
        "READONLY" => {
            return anyhow::anyhow!(
                "{error}; --valkey must lead to the primary, or name Sentinels"
            );
        }
        _ => {
            let source =
                error.source().and_then(|it| it.downcast_ref::<Arc<dyn Error + Send + Sync>>());
            let cause = source.and_then(|source| source.downcast_ref());
            return cause.map_or_else(|| anyhow::anyhow!("{error}"), explain_io);
        }
    };
    Misconfigured(format!("{error}; {advice}")).into()
}

pub fn explain_io(error: &io::Error) -> anyhow::Error {
    let cause = match error.kind() {
        io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => "it does not answer".into(),
        io::ErrorKind::UnexpectedEof
        | io::ErrorKind::ConnectionReset
        | io::ErrorKind::BrokenPipe => "it has closed the connection".into(),
        _ => error.to_string(),
    };
    explain_tls(error).unwrap_or_else(|| anyhow::anyhow!(cause))
}

/// `None` unless the error is one of TLS.
fn explain_tls(error: &io::Error) -> Option<anyhow::Error> {
    use AlertDescription::{
        BadCertificate, CertificateExpired, CertificateRequired, DecryptError, HandshakeFailure,
        UnknownCA,
    };
    let advice = match error.get_ref()?.downcast_ref()? {
        rustls::Error::InvalidCertificate(
            CertificateError::UnknownIssuer | CertificateError::BadSignature,
        ) => "give its CA's certificate as --valkey-ca-file",
        rustls::Error::InvalidCertificate(_) => {
            "renew its certificate, or give --valkey a host name that the certificate has"
        }
        rustls::Error::AlertReceived(CertificateRequired | HandshakeFailure) => {
            "it wants a client certificate; give --valkey-cert-file and --valkey-key-file"
        }
        rustls::Error::AlertReceived(
            UnknownCA | BadCertificate | CertificateExpired | DecryptError,
        ) => "it refuses the certificate in --valkey-cert-file; give one that its CA has signed",
        rustls::Error::InvalidMessage(_) => "it does not speak TLS on this port; try redis://",
        _ => return None,
    };
    Some(Misconfigured(format!("{error}; {advice}")).into())
}

pub fn eviction_warning(info: &InfoDict) -> Option<String> {
    let policy = info.get("maxmemory_policy").filter(|it: &String| it.starts_with("allkeys"))?;
    Some(format!(
        "its maxmemory-policy is {policy}, so when it is full it forgets units and counts retries \
         twice; set that to noeviction"
    ))
}
