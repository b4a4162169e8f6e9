//! The command line. Each flag is also a `BANDITD_*` variable.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use clap::Parser;

use super::logging::Logging;
use super::rotation::{self, Rotation};
use crate::api::Tokens;
use crate::net::{self, Address, Tls};
use crate::{event_log, fleet};

const EXAMPLE: &str =
    "Example:\n  banditd --experiments experiments.toml --listen unix:/run/banditd.sock";

/// A gRPC sidecar that makes multi-armed-bandit decisions
#[derive(Parser)]
#[command(name = "banditd", version, after_help = EXAMPLE, max_term_width = 100)]
pub struct Flags {
    /// Where to serve gRPC and HTTP: HOST:PORT or unix:PATH. May be repeated
    #[arg(long, env = "BANDITD_LISTEN", value_name = "ADDR", value_delimiter = ',')]
    #[arg(default_value = "127.0.0.1:50051")]
    pub(super) listen: Vec<Address>,

    /// The folder for what this process has learned
    #[arg(long, env = "BANDITD_DATA_DIR", value_name = "DIR", default_value = "banditd-data")]
    pub(super) data_dir: PathBuf,

    /// A TOML file of experiments, reloaded when it changes
    #[arg(long, env = "BANDITD_EXPERIMENTS", value_name = "FILE")]
    pub(super) experiments: Option<PathBuf>,

    /// Threads that serve requests. A connection uses one at a time
    #[arg(long, env = "BANDITD_THREADS", value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=256))]
    pub(super) threads: u16,

    /// Where to serve /healthz, /readyz and /metrics over HTTP
    #[arg(long, env = "BANDITD_OPS_LISTEN", value_name = "HOST:PORT", value_parser = net::resolve)]
    pub(super) ops_listen: Option<SocketAddr>,

    /// Secrets for decision ids, one a line: the first signs, all verify [default: one that is
    /// made at the first start and kept in the data folder]
    #[arg(long, env = "BANDITD_SECRET_FILE", value_name = "FILE")]
    pub(super) secret_file: Option<PathBuf>,

    #[command(flatten)]
    pub(super) fleet: Fleet,

    #[command(flatten)]
    pub(super) event_log: EventLog,

    #[command(flatten)]
    pub(super) protection: Protection,

    #[command(flatten)]
    pub logging: Logging,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Fleet")]
pub(super) struct Fleet {
    /// Learn as one with other pods, through redis://… or rediss://…. Needs --secret-file
    #[arg(long, env = "BANDITD_VALKEY", value_name = "URL", hide_env_values = true)]
    #[arg(requires = "secret_file")]
    valkey: Option<String>,

    /// The name of a primary that Sentinel watches. --valkey then names the Sentinels
    #[arg(long, env = "BANDITD_VALKEY_SENTINEL", value_name = "NAME", requires = "valkey")]
    valkey_sentinel: Option<String>,

    /// Keeps this fleet's keys apart from others on the same server
    #[arg(long, env = "BANDITD_VALKEY_PREFIX", value_name = "TEXT", default_value = "banditd")]
    valkey_prefix: String,

    /// The server's password
    #[arg(long, env = "BANDITD_VALKEY_PASSWORD_FILE", value_name = "FILE", requires = "valkey")]
    valkey_password_file: Option<PathBuf>,

    /// The PEM certificates to trust for rediss:// [default: the system's]
    #[arg(long, env = "BANDITD_VALKEY_CA_FILE", value_name = "FILE", requires = "valkey")]
    valkey_ca_file: Option<PathBuf>,

    /// A PEM certificate chain to show to the server
    #[arg(long, env = "BANDITD_VALKEY_CERT_FILE", value_name = "FILE")]
    #[arg(requires_all = ["valkey", "valkey_key_file"])]
    valkey_cert_file: Option<PathBuf>,

    /// That certificate's PEM private key
    #[arg(
        long,
        env = "BANDITD_VALKEY_KEY_FILE",
        value_name = "FILE",
        requires = "valkey_cert_file"
    )]
    valkey_key_file: Option<PathBuf>,

    /// This process's name in `banditctl status` [default: the host name]
    #[arg(long, env = "BANDITD_POD_NAME", value_name = "NAME")]
    pod_name: Option<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Event log")]
pub(super) struct EventLog {
    /// Write a line of JSON for each decision and reward to files in this folder; - is standard
    /// output
    #[arg(long, env = "BANDITD_EVENT_LOG", value_name = "DIR")]
    event_log: Option<PathBuf>,

    /// The most that those files take together. The oldest give way
    #[arg(long, env = "BANDITD_EVENT_LOG_MEGABYTES", value_name = "N", default_value_t = 1024)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    event_log_megabytes: u32,

    /// Write units' own ids there, and not their keyed hashes
    #[arg(long, env = "BANDITD_EVENT_LOG_UNIT_IDS", requires = "event_log")]
    event_log_unit_ids: bool,
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Protection (needed beyond loopback and Unix sockets)")]
pub(super) struct Protection {
    /// Bearer tokens for applications, one a line
    #[arg(long, env = "BANDITD_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,

    /// Bearer tokens for operators, one a line. They open both services
    #[arg(long, env = "BANDITD_ADMIN_TOKEN_FILE", value_name = "FILE")]
    admin_token_file: Option<PathBuf>,

    /// A PEM certificate chain. Turns on TLS for every HOST:PORT of --listen
    #[arg(long, env = "BANDITD_TLS_CERT_FILE", value_name = "FILE", requires = "tls_key_file")]
    tls_cert_file: Option<PathBuf>,

    /// The certificate's PEM private key
    #[arg(long, env = "BANDITD_TLS_KEY_FILE", value_name = "FILE", requires = "tls_cert_file")]
    tls_key_file: Option<PathBuf>,

    /// Listen on any address without TLS or tokens, where a service mesh provides both
    #[arg(long, env = "BANDITD_ALLOW_UNPROTECTED")]
    allow_unprotected: bool,
}

impl Flags {
    /// Reads the process's flags, or prints help or a usage error and gives the exit code.
    pub fn read() -> Result<Flags, ExitCode> {
        Flags::try_parse().map_err(|error| {
            if !error.use_stderr() {
                error.exit();
            }
            eprint!("{}", without_passwords(&error.to_string()));
            ExitCode::from(2)
        })
    }
}

/// A usage error quotes the argument at fault, which may be a misplaced URL with a password.
fn without_passwords(message: &str) -> String {
    let hide = |line: &str| match (line.find("://"), line.rfind('@')) {
        (Some(scheme), Some(at)) if scheme < at => {
            format!("{}://…{}", &line[..scheme], &line[at..])
        }
        _ => line.to_owned(),
    };
    message.split_inclusive('\n').map(hide).collect()
}

impl Fleet {
    pub fn config(self) -> Option<fleet::Config> {
        let host_name = || hostname::get().unwrap_or_default().to_string_lossy().into_owned();
        Some(fleet::Config {
            url: self.valkey?,
            prefix: self.valkey_prefix,
            sentinel: self.valkey_sentinel,
            credentials: fleet::Credentials {
                password_file: self.valkey_password_file,
                ca_file: self.valkey_ca_file,
                identity_files: self.valkey_cert_file.zip(self.valkey_key_file),
            },
            pod_name: self.pod_name.unwrap_or_else(host_name),
        })
    }
}

impl EventLog {
    pub fn config(self) -> Option<event_log::Config> {
        Some(event_log::Config {
            path: self.event_log?,
            most_bytes: u64::from(self.event_log_megabytes) * 1_000_000,
            has_unit_ids: self.event_log_unit_ids,
        })
    }
}

impl Protection {
    /// Refuses to expose an address to other machines without TLS and tokens.
    pub fn check(&self, addresses: &[Address]) -> anyhow::Result<()> {
        let Some(open) = addresses.iter().find(|address| !address.is_local()) else {
            return Ok(());
        };
        let needed = [
            ("--tls-cert-file", &self.tls_cert_file),
            ("--tls-key-file", &self.tls_key_file),
            ("--token-file", &self.token_file),
            ("--admin-token-file", &self.admin_token_file),
        ];
        let missing: Vec<&str> =
            needed.iter().filter(|(_, file)| file.is_none()).map(|(flag, _)| *flag).collect();
        ensure!(
            missing.is_empty() || self.allow_unprotected,
            "other machines can reach {open}, so it needs TLS and tokens: add {}. Or listen on \
             loopback or a Unix socket; or, where a service mesh encrypts and authorises every \
             call, pass --allow-unprotected",
            missing.join(", ")
        );
        Ok(())
    }

    pub fn tokens(&self) -> anyhow::Result<Tokens> {
        Tokens::read(self.token_file.as_deref(), self.admin_token_file.as_deref())
    }

    pub fn tls(&self) -> anyhow::Result<Option<Tls>> {
        let files = self.tls_cert_file.as_deref().zip(self.tls_key_file.as_deref());
        files.map(|(cert, key)| Tls::read(cert, key)).transpose()
    }

    /// Keeps what `listen` was given in step with the files.
    pub fn rotate(self, listen: &net::Config) -> std::io::Result<[Rotation; 2]> {
        let given = |files: [&Option<PathBuf>; 2]| files.into_iter().flatten().cloned().collect();
        let token_files = given([&self.token_file, &self.admin_token_file]);
        let tls_files = given([&self.tls_cert_file, &self.tls_key_file]);
        let (flags, tokens, tls) = (self.clone(), listen.tokens.clone(), listen.tls.clone());
        let reload_tokens = move || flags.tokens().map(|new| tokens.store(new.into()));
        let reload_tls = move || {
            self.tls().map(|new| tls.iter().zip(new).for_each(|(it, new)| it.replace(&new)))
        };
        Ok([
            rotation::watch("tokens", token_files, reload_tokens)?,
            rotation::watch("certificate", tls_files, reload_tls)?,
        ])
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    fn check(line: &str) -> anyhow::Result<()> {
        let flags = Flags::try_parse_from(["banditd"].into_iter().chain(line.split_whitespace()))?;
        flags.protection.check(&flags.listen)
    }

    #[test]
    fn each_flag_is_also_a_variable_of_the_same_name() {
        for flag in Flags::command().get_arguments() {
            let name = flag.get_long().unwrap().to_uppercase().replace('-', "_");
            assert_eq!(flag.get_env().unwrap().to_str().unwrap(), format!("BANDITD_{name}"));
        }
    }

    #[test]
    fn loopback_and_unix_sockets_need_no_protection() {
        check("").unwrap();
        check("--listen localhost:1 --listen [::1]:1 --listen 127.0.0.9:1,unix:a.sock").unwrap();
    }

    #[test]
    fn an_open_address_needs_all_of_the_protection_or_the_waiver() {
        let parts =
            ["--tls-cert-file c --tls-key-file k", "--token-file t", "--admin-token-file a"];
        for open in ["0.0.0.0:1", "[::]:1"] {
            let listen = format!("--listen 127.0.0.1:1 --listen {open}");
            check(&format!("{listen} {}", parts.join(" "))).unwrap();
            check(&format!("{listen} --allow-unprotected")).unwrap();
            for part in parts {
                let rest = parts.join(" ").replace(part, "");
                let error = check(&format!("{listen} {rest}")).unwrap_err().to_string();
                let flag = part.split(' ').next().unwrap();
                assert!(error.contains(&format!("add {flag}")), "{error}");
            }
        }
    }
}
