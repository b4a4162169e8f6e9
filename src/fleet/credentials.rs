//! The password and the certificates. Their files are read for each new connection, so that they can
//! change without a restart.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use anyhow::{Context, ensure};
use rustls_pki_types::pem::PemObject;
use rustls_pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use crate::text_file;

static SYSTEM_ROOTS: LazyLock<Vec<CertificateDer>> =
    LazyLock::new(|| rustls_native_certs::load_native_certs().certs);

#[derive(Clone, Default)]
pub struct Credentials {
    pub password_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    /// A client certificate's chain, and its key.
    pub identity_files: Option<(PathBuf, PathBuf)>,
}

impl Credentials {
    pub(super) fn password(&self) -> anyhow::Result<Option<String>> {
        let read = |path: &Path| {
            text_file::read(path).with_context(|| format!("cannot read {}", path.display()))
        };
        Ok(self.password_file.as_deref().map(read).transpose()?.map(|text| text.trim().to_owned()))
    }

    pub(super) fn tls(&self) -> anyhow::Result<Arc<ClientConfig>> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match &self.ca_file {
            Some(path) => read_certificates(path)?,
            None => SYSTEM_ROOTS.clone(),
        });
        #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds quickly")]
        let provider = ring::default_provider();
        let config = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots);
        let Some((cert, key)) = &self.identity_files else {
            return Ok(config.with_no_client_auth().into());
        };
        let config = config.with_client_auth_cert(read_certificates(cert)?, read_key(key)?);
        let mismatch = || format!("cannot use the key {} with {}", key.display(), cert.display());
        Ok(config.with_context(mismatch)?.into())
    }
}

pub fn read_certificates(path: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let name = path.display();
    let chain: Vec<_> = CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .with_context(|| format!("cannot read a PEM certificate from {name}"))?;
    ensure!(!chain.is_empty(), "{name} holds no PEM certificate");
    Ok(chain)
}

pub fn read_key(path: &Path) -> anyhow::Result<PrivateKeyDer<'static>> {
    PrivateKeyDer::from_pem_file(path).with_context(|| {
        format!("cannot read an unencrypted PEM private key from {}", path.display())
    })
}
