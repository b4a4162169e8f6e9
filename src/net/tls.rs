//! TLS for TCP listeners.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use rustls_pki_types::pem::PemObject;
use rustls_pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::ring;

use super::listener::Io;

const HANDSHAKE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Tls(TlsAcceptor);

impl Tls {
    pub fn read(cert_file: &Path, key_file: &Path) -> anyhow::Result<Tls> {
        let (cert_name, key_name) = (cert_file.display(), key_file.display());
        let chain: Vec<_> = CertificateDer::pem_file_iter(cert_file)
            .and_then(Iterator::collect)
            .with_context(|| format!("cannot read a PEM certificate from {cert_name}"))?;
        ensure!(!chain.is_empty(), "{cert_name} holds no PEM certificate");
        let key = PrivateKeyDer::from_pem_file(key_file).with_context(|| {
            format!("cannot read an unencrypted PEM private key from {key_name}")
        })?;
        #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds quickly")]
        let provider = ring::default_provider();
        let mut config = ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key)
            .with_context(|| format!("cannot use the key {key_name} with {cert_name}"))?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(Tls(Arc::new(config).into()))
    }

    pub async fn accept(&self, io: Box<dyn Io>) -> io::Result<Box<dyn Io>> {
        let handshake = Box::pin(self.0.accept(io));
        Ok(Box::new(tokio::time::timeout(HANDSHAKE, handshake).await??))
    }
}
