use std::net::SocketAddr;
use std::path::PathBuf;

use banditd::app::stop_signal;
use banditd::net::{self, Tls};
use banditd::proto::WhoAmIRequest;

use crate::output;
use crate::remote::{self, Remote};
use crate::ui::{Dashboard, Exposure, PublicUrl, Server};

/// Serve the dashboard, for a browser
#[derive(clap::Args)]
#[command(after_help = "Example:\n  banditctl ui --addr unix:/run/banditd/banditd.sock\n\n\
    Where banditd asks for a token, each person signs in with their own; --token-file is not used.")]
pub struct Ui {
    /// Where to serve it. Beyond loopback it needs TLS or --behind-proxy
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8080")]
    #[arg(value_parser = net::resolve)]
    listen: SocketAddr,
    /// A PEM certificate chain, to serve HTTPS
    #[arg(long, value_name = "FILE", requires = "tls_key_file")]
    tls_cert_file: Option<PathBuf>,
    /// The certificate's PEM private key
    #[arg(long, value_name = "FILE", requires = "tls_cert_file")]
    tls_key_file: Option<PathBuf>,
    /// People come through a proxy that serves HTTPS at this address
    #[arg(long, value_name = "https://HOST")]
    behind_proxy: Option<PublicUrl>,
}

impl Ui {
    pub async fn run(self, remote: &Remote) -> anyhow::Result<()> {
        let files = self.tls_cert_file.as_deref().zip(self.tls_key_file.as_deref());
        let (has_tls, proxy) = (files.is_some(), self.behind_proxy);
        let exposure = Exposure { address: self.listen, has_tls, proxy };
        exposure.check()?;
        let sidecar = remote.channel()?;
        // A sidecar that is down may come up later, so each request checks this again.
        if remote::admin_with(sidecar.clone(), None).who_am_i(WhoAmIRequest {}).await.is_ok() {
            exposure.check_anonymous()?;
        }
        let tls = files.map(|(cert, key)| Tls::read(cert, key)).transpose()?;
        let server = Server::bind(self.listen, tls).await?;
        let exposure = Exposure { address: server.address()?, ..exposure };
        output::write(format!("The dashboard is at {}\n", exposure.url()).as_bytes())?;
        tokio::select! {
            result = server.serve(Dashboard::new(sidecar, remote.address().into(), exposure, None)) => result,
            _ = stop_signal()? => Ok(()),
        }
    }
}
