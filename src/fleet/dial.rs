//! Finds the server that holds a fleet's keys, and logs in.
//!
//! All of them share one hash tag, so in a Cluster one node has them all. A plain connection to
//! that node, made anew after any error, serves a lone server, Sentinel and a Cluster alike.

use std::collections::HashMap;

use anyhow::{Context, anyhow, ensure};
use parking_lot::Mutex;
use redis::{Cmd, ConnectionAddr, ConnectionInfo, FromRedisValue, IntoConnectionInfo, RedisResult};

use super::client::{Dial, Socket, TIMEOUT};
use super::credentials::Credentials;
use super::diagnosis::{Misconfigured, explain};
use super::socket::Wire;

type Node = (String, u16);

#[derive(Clone, Default)]
pub struct Config {
    /// It may name several hosts, with commas between them.
    pub url: String,
    /// If set, the hosts are Sentinels, and this is the name of the primary that they watch.
    pub sentinel: Option<String>,
    pub prefix: String,
    pub credentials: Credentials,
    pub pod_name: String,
}

pub struct Dialer {
    config: Config,
    /// One for each host of the URL.
    seeds: Vec<ConnectionInfo>,
    address: String,
    meta_key: String,
    /// The other Sentinels, or a Cluster's other nodes, for when those in the URL are gone.
    others: Mutex<Vec<Node>>,
}

impl Dialer {
    pub fn new(config: &Config) -> anyhow::Result<Dialer> {
        let (prefix, credentials) = (&config.prefix, &config.credentials);
        ensure!(
            (1..=64).contains(&prefix.len())
                && !prefix.contains(|c: char| c.is_control() || "{}".contains(c)),
            "--valkey-prefix must have 1 to 64 bytes, and no braces"
        );
        // The parser's own message could quote the password.
        let seeds = parse_url(&config.url)
            .context("--valkey is not a URL such as redis://HOST:6379 or rediss://HOST:6379")?;
        credentials.password()?;
        if matches!(seeds[0].addr(), ConnectionAddr::TcpTls { .. }) {
            credentials.tls()?;
        } else {
            ensure!(
                credentials.ca_file.is_none() && credentials.identity_files.is_none(),
                "--valkey-ca-file and --valkey-cert-file need a rediss:// URL"
            );
        }
        Ok(Dialer {
            config: config.clone(),
            address: Vec::from_iter(seeds.iter().map(|seed| seed.addr().to_string())).join(","),
            seeds,
            meta_key: format!("{{{prefix}}}:meta"),
            others: Mutex::default(),
        })
    }

    /// Goes from a server that was named, or from another `node` of its kind, to the one with the keys.
    fn reach(&self, seed: &ConnectionInfo, node: Option<Node>) -> anyhow::Result<Wire> {
        let mut wire = self.open(seed, node)?;
        if let Some(name) = &self.config.sentinel {
            wire = self.open(seed, Some(self.ask_sentinel(&mut wire, seed, name)?))?;
        }
        let (password, exists) = (self.config.credentials.password()?, self.exists());
        let probe = |wire: &mut Wire| {
            log_in(wire, seed, password.as_deref()).and_then(|()| query::<()>(wire, &exists))
        };
        if let Err(error) = probe(&mut wire) {
            let owner = error.redirect_node().and_then(|(address, _)| parse_node(address));
            wire = self.open(seed, Some(owner.ok_or_else(|| explain(&error))?))?;
            probe(&mut wire).map_err(|error| explain(&error))?;
        }
        match query::<String>(&mut wire, redis::cmd("CLUSTER").arg("NODES")) {
            Ok(nodes) => {
                let addresses = nodes.lines().filter_map(|line| line.split([' ', '@']).nth(1));
                *self.others.lock() = addresses.filter_map(parse_node).collect();
            }
            Err(error) if error.is_io_error() => return Err(explain(&error)),
            // Not a Cluster.
            Err(_) => {}
        }
        Ok(wire)
    }

    fn exists(&self) -> Cmd {
        redis::cmd("EXISTS").arg(&self.meta_key).clone()
    }

    fn ask_sentinel(
        &self,
        wire: &mut Wire,
        seed: &ConnectionInfo,
        name: &str,
    ) -> anyhow::Result<Node> {
        // Sentinels often have no password though the server has.
        let logged_in = log_in(wire, seed, self.config.credentials.password()?.as_deref());
        logged_in
            .or_else(|error| if error.is_io_error() { Err(explain(&error)) } else { Ok(()) })?;
        let ask = |question| redis::cmd("SENTINEL").arg(question).arg(name).clone();
        let primary: Option<Node> = query(wire, &ask("GET-MASTER-ADDR-BY-NAME"))
            .map_err(|error| explain(&error).context("--valkey must name Sentinels"))?;
        let unknown =
            || format!("its Sentinel watches no primary {name:?}; correct --valkey-sentinel");
        let primary = primary.ok_or_else(|| Misconfigured(unknown()))?;
        let others: Vec<HashMap<String, String>> =
            query(wire, &ask("SENTINELS")).unwrap_or_default();
        let node =
            |it: &HashMap<_, String>| Some((it.get("ip")?.clone(), it.get("port")?.parse().ok()?));
        let mut known = self.others.lock();
        *known = others.iter().filter_map(node).collect();
        Ok(primary)
    }

    fn open(&self, seed: &ConnectionInfo, node: Option<Node>) -> anyhow::Result<Wire> {
        let (name, port, is_tls) = match seed.addr() {
            ConnectionAddr::Tcp(host, port) => (host, *port, false),
            ConnectionAddr::TcpTls { host, port, .. } => (host, *port, true),
            ConnectionAddr::Unix(path) => return Wire::unix(path),
            address => return Err(anyhow!("cannot connect to {address}")),
        };
        let (host, port) = node.unwrap_or((String::new(), port));
        // A node that does not know its own address means "the host that you asked".
        let host = if host.is_empty() { name } else { &host };
        if !is_tls {
            return Wire::tcp(host, port);
        }
        // Its certificate may name the host in the URL, or the address that it was announced under.
        let tls = self.config.credentials.tls()?;
        Wire::tls(host, port, name, tls.clone()).or_else(|error| {
            let may_help = host != name && error.is::<Misconfigured>();
            if may_help { Wire::tls(host, port, host, tls) } else { Err(error) }
        })
    }
}

impl Dial for Dialer {
    fn dial(&self) -> anyhow::Result<Box<dyn Socket>> {
        let mut reached = self.reach(&self.seeds[0], None);
        let others = self.others.lock().clone().into_iter().map(|it| (&self.seeds[0], Some(it)));
        for (seed, node) in self.seeds[1..].iter().map(|seed| (seed, None)).chain(others) {
            // A server that is down says least about what is wrong.
            let pick = |first: anyhow::Error, next: anyhow::Error| {
                if next.is::<Misconfigured>() { next } else { first }
            };
            reached =
                reached.or_else(|first| self.reach(seed, node).map_err(|next| pick(first, next)));
        }
        Ok(Box::new(reached?))
    }

    fn meta_key(&self) -> &str {
        &self.meta_key
    }

    fn address(&self) -> &str {
        &self.address
    }
}

fn log_in(wire: &mut Wire, seed: &ConnectionInfo, password: Option<&str>) -> RedisResult<()> {
    let settings = seed.redis_settings();
    match (settings.username(), password.or(settings.password())) {
        (user, Some(password)) => query(wire, redis::cmd("AUTH").arg(user).arg(password))?,
        // As for valkey-cli, `redis://WORD@HOST` gives a password. But the server may need none.
        (Some(word), None) => match query(wire, redis::cmd("AUTH").arg(word)) {
            Err(error) if error.code() == Some("ERR") => {}
            result => result?,
        },
        (None, None) => {}
    }
    if settings.db() == 0 { Ok(()) } else { query(wire, redis::cmd("SELECT").arg(settings.db())) }
}

fn query<T: FromRedisValue>(wire: &mut Wire, command: &Cmd) -> RedisResult<T> {
    Ok(redis::from_redis_value(wire.query(command, TIMEOUT)?)?)
}

fn parse_url(url: &str) -> Option<Vec<ConnectionInfo>> {
    let (start, rest) =
        url.split_at(url.rfind('@').or(url.find("//").map(|at| at + 1)).map_or(0, |at| at + 1));
    let (hosts, end) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    hosts.split(',').map(|host| format!("{start}{host}{end}").into_connection_info().ok()).collect()
}

fn parse_node(address: &str) -> Option<Node> {
    let (host, port) = address.rsplit_once(':')?;
    Some((host.to_owned(), port.parse().ok()?))
}
