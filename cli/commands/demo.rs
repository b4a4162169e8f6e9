use std::net::SocketAddr;

use anyhow::ensure;
use banditd::app::stop_signal;
use banditd::net;
use banditd::words::command;

use crate::demo::{self, Demo};
use crate::failure::Usage;
use crate::output;
use crate::ui::{Dashboard, Exposure, Server};

/// Try the dashboard on a temporary sidecar with made-up visitors
#[derive(clap::Args)]
#[command(after_help = "Example:\n  banditctl demo")]
pub struct Start {
    /// Where to serve the dashboard, on loopback
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8080")]
    #[arg(value_parser = net::resolve)]
    listen: SocketAddr,
}

impl Start {
    pub async fn run(self) -> anyhow::Result<()> {
        let exposure = Exposure { address: self.listen, has_tls: false, proxy: None };
        let usage = Usage("the demo asks for no token, so it listens only on loopback".into());
        ensure!(exposure.is_private(), usage);
        let (stop, server) = (stop_signal()?, Server::bind(self.listen, None).await?);
        let exposure = Exposure { address: server.address()?, ..exposure };
        let demo = Demo::start().await?;
        let result = tokio::select! {
            result = serve(&demo, server, exposure) => result,
            _ = stop => Ok(()),
        };
        demo.stop().await;
        result
    }
}

async fn serve(demo: &Demo, server: Server, exposure: Exposure) -> anyhow::Result<()> {
    output::write(b"Making up some days of visitors...\n")?;
    demo.play_the_past().await?;
    let (url, list) = (exposure.url(), command("list --addr", &[&demo.address], ""));
    let text = format!(
        "\nThe dashboard is at {url}\n\nshipping-banner has just started: open it to watch it learn.\n\
         The terminal works too: {list}\nCtrl-C stops the demo and removes its data.\n"
    );
    output::write(text.as_bytes())?;
    let notice = Some(demo::NOTICE.into());
    let dashboard = Dashboard::new(demo.channel.clone(), demo.address.clone(), exposure, notice);
    tokio::try_join!(server.serve(dashboard), demo.play_on()).map(drop)
}
