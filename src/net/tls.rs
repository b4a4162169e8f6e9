//! TLS for TCP listeners.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use arc_swap::ArcSwap;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::ring;

use super::listener::Io;
use crate::fleet::{read_certificates, read_key};

const HANDSHAKE: Duration = Duration::from_secs(10);

/// A clone is another handle on the same certificate.
#[derive(Clone)]
pub struct Tls(Arc<ArcSwap<ServerConfig>>);

impl Tls {
    pub fn read(cert_file: &Path, key_file: &Path) -> anyhow::Result<Tls> {
        let (cert_name, key_name) = (cert_file.display(), key_file.display());
        let (chain, key) = (read_certificates(cert_file)?, read_key(key_file)?);
        #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds quickly")]
        let provider = ring::default_provider();
        let mut config = ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key)
            .with_context(|| format!("cannot use the key {key_name} with {cert_name}"))?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(Tls(ArcSwap::from_pointee(config).into()))
    }

    /// Connections that are open keep the old one.
    pub fn replace(&self, new: &Tls) {
        self.0.store(new.0.load_full());
    }

    pub async fn accept(&self, io: Box<dyn Io>) -> io::Result<Box<dyn Io>> {
        let handshake = Box::pin(TlsAcceptor::from(self.0.load_full()).accept(io));
        Ok(Box::new(tokio::time::timeout(HANDSHAKE, handshake).await??))
    }
}
