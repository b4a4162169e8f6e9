//! A real Valkey on a free loopback port, and a proxy that stands for the address that fails over.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::harness::*;

pub const SECRET: &str = "a secret that the whole fleet shares";

pub struct Valkey {
    pub process: Process,
    pub port: u16,
    command: Command,
    folder: TempDir,
}

impl Valkey {
    pub async fn start(args: &[&str]) -> Valkey {
        Valkey::start_program("valkey-server", args).await
    }

    pub async fn start_program(program: &str, args: &[&str]) -> Valkey {
        let (folder, port) = (TempDir::new().unwrap(), free_port());
        let mut command = Command::new(program);
        command.current_dir(&folder).args(["--bind", "127.0.0.1", "--port", &port.to_string()]);
        command.args(["--save", "", "--repl-diskless-sync-delay", "0"]).args(args);
        let process = launch(&mut command, &folder).await;
        Valkey { process, port, command, folder }
    }

    /// It comes back with what [`Valkey::dump`] holds, or else empty.
    pub async fn restart(&mut self) {
        self.process.stop(Signal::KILL).await;
        self.process = launch(&mut self.command, &self.folder).await;
    }

    /// The file that `SAVE` writes.
    pub fn dump(&self) -> PathBuf {
        self.folder.path().join("dump.rdb")
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub async fn cli(&self, line: &str) -> String {
        let port = self.port.to_string();
        run(Command::new("valkey-cli").args(["-p", &port]).args(line.split(' '))).await.ok()
    }
}

async fn launch(command: &mut Command, folder: &TempDir) -> Process {
    let process = Process::spawn(command, &folder.path().join("log"));
    eventually("Valkey is ready", async || process.log().contains("Ready to accept")).await;
    process
}

#[derive(Clone, Copy)]
pub struct Route {
    pub port: u16,
    pub fault: Fault,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    None,
    /// Lets the third sync of each connection reach the server, and hangs up on its reply.
    LosesReplies,
    /// Hangs up in place of passing on this operation of the script.
    StopsAt(&'static str),
}

pub struct Proxy {
    pub url: String,
    route: Arc<watch::Sender<Route>>,
    _task: JoinSet<()>,
}

impl Proxy {
    pub async fn to(valkey: &Valkey) -> Proxy {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("redis://{}", listener.local_addr().unwrap());
        let route = Arc::new(watch::Sender::new(Route { port: valkey.port, fault: Fault::None }));
        let (routes, mut task) = (route.clone(), JoinSet::new());
        task.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, routes.subscribe()));
            }
        });
        Proxy { url, route, _task: task }
    }

    /// Ends the connections that are open.
    pub fn reroute(&self, route: Route) {
        self.route.send_replace(route);
    }
}

async fn relay(mut client: TcpStream, mut routes: watch::Receiver<Route>) -> std::io::Result<()> {
    let route = *routes.borrow_and_update();
    let mut server = TcpStream::connect(("127.0.0.1", route.port)).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let (mut up, mut down, mut syncs) = (vec![0; 1 << 16], vec![0; 1 << 16], 0);
    loop {
        tokio::select! {
            _ = routes.changed() => return Ok(()),
            read = client.read(&mut up) => match read? {
                0 => return Ok(()),
                length => {
                    if matches!(route.fault, Fault::StopsAt(name) if calls_of(name, &up[..length]) > 0) {
                        return Ok(());
                    }
                    syncs += calls_of("sync", &up[..length]);
                    server.write_all(&up[..length]).await?;
                }
            },
            read = server.read(&mut down) => match read? {
                0 => return Ok(()),
                _ if route.fault == Fault::LosesReplies && syncs >= 3 => return Ok(()),
                length => client.write_all(&down[..length]).await?,
            },
        }
    }
}

fn calls_of(operation: &str, bytes: &[u8]) -> usize {
    let line = format!("\r\n{operation}\r\n");
    bytes.windows(line.len()).filter(|window| *window == line.as_bytes()).count()
}
