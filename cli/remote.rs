//! The connection to a sidecar.

use std::fs;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use banditd::bandit::Span;
use banditd::proto::ADMIN_MESSAGE_BYTES;
use banditd::proto::admin_service_client::AdminServiceClient;
use banditd::proto::bandit_service_client::BanditServiceClient;
use tonic::metadata::AsciiMetadataValue;
use tonic::service::{Interceptor, interceptor::InterceptedService};
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint};
use tonic::{Request, Status};

use crate::failure::{Unreachable, Usage};

const USUAL_TIMEOUT: Duration = Duration::from_secs(10);
const SNAPSHOT_TIMEOUT: Duration = Duration::from_secs(600);

type Connection = InterceptedService<Channel, Bearer>;
pub type AdminClient = AdminServiceClient<Connection>;

#[derive(clap::Args)]
pub struct Remote {
    /// HOST:PORT or unix:PATH. Beyond loopback TLS is used; http:// or https:// overrides that
    #[arg(long, global = true, env = "BANDITCTL_ADDR", default_value = "127.0.0.1:50051")]
    addr: String,
    /// A file whose first line is the admin token
    #[arg(long, global = true, env = "BANDITCTL_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Use TLS, trusting this PEM certificate instead of the system's
    #[arg(long, global = true, env = "BANDITCTL_CA_FILE", value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// Use TLS, expecting this name in the certificate instead of the host's
    #[arg(long, global = true, env = "BANDITCTL_TLS_NAME", value_name = "NAME")]
    tls_name: Option<String>,
    /// How long to wait for an answer [default: 10s; 10m for export and import]
    #[arg(long, global = true, env = "BANDITCTL_TIMEOUT", value_name = "DURATION")]
    timeout: Option<Span>,
}

impl Remote {
    pub async fn bandit(&self) -> anyhow::Result<BanditServiceClient<Connection>> {
        Ok(BanditServiceClient::new(self.connect(USUAL_TIMEOUT).await?))
    }

    pub async fn admin(&self) -> anyhow::Result<AdminClient> {
        self.admin_within(USUAL_TIMEOUT).await
    }

    pub async fn admin_for_snapshots(&self) -> anyhow::Result<AdminClient> {
        self.admin_within(SNAPSHOT_TIMEOUT).await
    }

    pub fn address(&self) -> &str {
        &self.addr
    }

    /// For a program that runs on: it connects at the first call, and again after each failure.
    pub fn channel(&self) -> anyhow::Result<Channel> {
        let timeout = self.timeout(USUAL_TIMEOUT)?;
        Ok(self.endpoint()?.timeout(timeout).connect_timeout(timeout).connect_lazy())
    }

    async fn admin_within(&self, usual: Duration) -> anyhow::Result<AdminClient> {
        Ok(admin_client(self.connect(usual).await?))
    }

    fn timeout(&self, usual: Duration) -> anyhow::Result<Duration> {
        let timeout = self.timeout.map_or(usual, |span| span.0);
        ensure!(!timeout.is_zero(), Usage("--timeout must be more than 0".into()));
        Ok(timeout)
    }

    async fn connect(&self, usual: Duration) -> anyhow::Result<Connection> {
        let bearer = Bearer(self.token_file.as_deref().map(read_token).transpose()?);
        let timeout = self.timeout(usual)?;
        let endpoint = self.endpoint()?.timeout(timeout);
        let cause = match tokio::time::timeout(timeout.min(USUAL_TIMEOUT), endpoint.connect()).await
        {
            Ok(Ok(channel)) => return Ok(InterceptedService::new(channel, bearer)),
            Ok(Err(error)) => anyhow::Error::new(error).root_cause().to_string(),
            Err(_) => "it did not answer in time".into(),
        };
        Err(Unreachable { address: self.addr.clone(), cause }.into())
    }

    fn endpoint(&self) -> anyhow::Result<Endpoint> {
        let wants_tls = self.ca_file.is_some() || self.tls_name.is_some();
        let usage = || Usage(format!("--addr is {:?}; expected HOST:PORT or unix:PATH", self.addr));
        let url = url(&self.addr, wants_tls).ok_or_else(usage)?;
        let endpoint = Endpoint::from_shared(url.clone()).map_err(|_| usage())?;
        if !url.starts_with("https:") {
            return Ok(endpoint);
        }
        let mut tls = match &self.ca_file {
            None => ClientTlsConfig::new().with_native_roots(),
            Some(path) => {
                let pem = fs::read(path).with_context(|| path.display().to_string())?;
                ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem))
            }
        };
        if let Some(name) = &self.tls_name {
            tls = tls.domain_name(name);
        }
        endpoint.tls_config(tls).context("cannot set up TLS")
    }
}

/// A client that shows this token, and not the one of `--token-file`.
pub fn admin_with(channel: Channel, token: Option<&str>) -> AdminClient {
    admin_client(InterceptedService::new(channel, Bearer(token.and_then(header))))
}

fn admin_client(connection: Connection) -> AdminClient {
    AdminServiceClient::new(connection).max_decoding_message_size(ADMIN_MESSAGE_BYTES)
}

fn header(token: &str) -> Option<AsciiMetadataValue> {
    format!("Bearer {token}").parse().ok()
}

/// Adds a scheme, so that a token leaves this machine in the clear only if `http://` says so.
fn url(address: &str, wants_tls: bool) -> Option<String> {
    if ["unix:", "http://", "https://"].iter().any(|scheme| address.starts_with(scheme)) {
        return Some(address.into());
    }
    let (host, port) = address.rsplit_once(':')?;
    port.parse::<u16>().ok().filter(|_| !host.is_empty() && !host.contains(['/', '@']))?;
    let ip = host.trim_matches(['[', ']']).parse::<IpAddr>();
    let local = host == "localhost" || ip.is_ok_and(|ip| ip.is_loopback() || ip.is_unspecified());
    Some(format!("{}://{address}", if local && !wants_tls { "http" } else { "https" }))
}

fn read_token(path: &Path) -> anyhow::Result<AsciiMetadataValue> {
    let file = path.display();
    let text =
        fs::read_to_string(path).with_context(|| format!("cannot read the token file {file}"))?;
    let token = text.trim_start_matches('\u{feff}').split_whitespace().next();
    let value = token.and_then(header);
    value.with_context(|| format!("the token file {file} holds no token"))
}

#[derive(Clone)]
pub struct Bearer(Option<AsciiMetadataValue>);

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(value) = &self.0 {
            request.metadata_mut().insert("authorization", value.clone());
        }
        Ok(request)
    }
}

#[cfg(test)]
mod tests {
    use super::url;

    #[test]
    fn only_this_machine_is_spoken_to_in_the_clear_by_default() {
        for local in ["127.0.0.1:1", "localhost:1", "[::1]:1"] {
            assert_eq!(url(local, false), Some(format!("http://{local}")));
            assert_eq!(url(local, true), Some(format!("https://{local}")));
        }
        assert_eq!(url("pod.example:1", false).unwrap(), "https://pod.example:1");
        assert_eq!(url("http://pod.example:1", false).unwrap(), "http://pod.example:1");
        assert_eq!(url("50051", false), None);
    }
}
