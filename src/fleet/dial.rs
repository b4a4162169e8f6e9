//! Finds the server that holds a fleet's keys.
//!
//! All of them share one hash tag, so in a Cluster one node has them all. A plain connection to
//! that node, made anew after any error, serves a lone server, a failover and a Cluster alike.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use parking_lot::Mutex;
use redis::io::tcp::TcpSettings;
use redis::{
    Client, Connection, ConnectionAddr, ConnectionInfo, IntoConnectionInfo, RedisResult,
    TlsCertificates,
};

/// The longest that a report waits to learn that Valkey has frozen.
pub const TIMEOUT: Duration = Duration::from_millis(500);

type Node = (String, u16);

#[derive(Clone)]
pub struct Config {
    pub url: String,
    pub prefix: String,
    pub password_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    pub pod_name: String,
}

#[derive(Clone)]
pub struct Dialer {
    config: Config,
    address: String,
    meta_key: String,
    /// A Cluster's other nodes, for when the one in the URL is gone.
    nodes: Arc<Mutex<Vec<Node>>>,
}

impl Dialer {
    pub fn new(config: &Config) -> anyhow::Result<Dialer> {
        let prefix = &config.prefix;
        ensure!(
            (1..=64).contains(&prefix.len())
                && !prefix.contains(|c: char| c.is_control() || "{}".contains(c)),
            "--valkey-prefix must have 1 to 64 bytes, and no braces"
        );
        Ok(Dialer {
            config: config.clone(),
            address: connection_info(config)?.addr().to_string(),
            meta_key: format!("{{{prefix}}}:meta"),
            nodes: Arc::default(),
        })
    }

    /// Holds no password.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// The key that the script finds all others from.
    pub(super) fn meta_key(&self) -> &str {
        &self.meta_key
    }

    /// Reads the password and the CA anew, so that they can change without a restart.
    pub(super) fn dial(&self) -> anyhow::Result<Connection> {
        let (info, others) = (connection_info(&self.config)?, self.nodes.lock().clone());
        let connection = self.reach(&info, None).or_else(|error| {
            others.into_iter().find_map(|node| self.reach(&info, Some(node)).ok()).ok_or(error)
        });
        connection.map_err(|error| anyhow!("{error}"))
    }

    /// Connects to a node, or to the one that it says has the keys.
    fn reach(&self, info: &ConnectionInfo, node: Option<Node>) -> RedisResult<Connection> {
        self.connect(info, node).or_else(|error| match error.redirect_node() {
            Some((address, _)) => self.connect(info, parse_node(address)),
            None => Err(error),
        })
    }

    fn connect(&self, info: &ConnectionInfo, node: Option<Node>) -> RedisResult<Connection> {
        let mut address = info.addr().clone();
        if let (
            Some(node),
            ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. },
        ) = (node, &mut address)
        {
            *port = node.1;
            // A node that does not know its own address means "the host that you asked".
            if !node.0.is_empty() {
                *host = node.0;
            }
        }
        let mut connection =
            Client::open(info.clone().set_addr(address))?.get_connection_with_timeout(TIMEOUT)?;
        connection.set_read_timeout(Some(TIMEOUT))?;
        connection.set_write_timeout(Some(TIMEOUT))?;
        redis::cmd("EXISTS").arg(&self.meta_key).exec(&mut connection)?;
        match redis::cmd("CLUSTER").arg("NODES").query::<String>(&mut connection) {
            Ok(nodes) => {
                let addresses = nodes.lines().filter_map(|line| line.split([' ', '@']).nth(1));
                *self.nodes.lock() = addresses.filter_map(parse_node).collect();
            }
            Err(error) if error.is_io_error() => return Err(error),
            // Not a Cluster.
            Err(_) => {}
        }
        Ok(connection)
    }
}

fn connection_info(config: &Config) -> anyhow::Result<ConnectionInfo> {
    // The parser's own message could quote the password.
    let parsed = config.url.as_str().into_connection_info().ok();
    let mut info =
        parsed.context("--valkey is not a URL such as redis://HOST:6379 or rediss://HOST:6379")?;
    if let Some(path) = &config.password_file {
        let password =
            fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        let settings = info.redis_settings().clone().set_password(password.trim());
        info = info.set_redis_settings(settings);
    }
    if let Some(path) = &config.ca_file {
        let root_cert =
            Some(fs::read(path).with_context(|| format!("cannot read {}", path.display()))?);
        let client = Client::build_with_tls(info, TlsCertificates { client_tls: None, root_cert });
        info = client
            .context("--valkey-ca-file needs a rediss:// URL and PEM certificates")?
            .get_connection_info()
            .clone();
    }
    Ok(info.set_tcp_settings(TcpSettings::default().set_nodelay(true)))
}

fn parse_node(address: &str) -> Option<Node> {
    let (host, port) = address.rsplit_once(':')?;
    Some((host.to_owned(), port.parse().ok()?))
}
