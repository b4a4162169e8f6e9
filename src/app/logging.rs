//! Logs on standard error, as text or JSON.

use std::io::{self, IsTerminal};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(clap::Args)]
#[command(next_help_heading = "Logs")]
pub struct Logging {
    /// How each line is written
    #[arg(long, env = "BANDITD_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    log_format: Format,

    /// The least that is logged: error, warn or info
    #[arg(long, env = "BANDITD_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    log_level: LevelFilter,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Logging {
    pub fn start(&self) {
        // Below warnings, the libraries log the contents of requests, tokens among them.
        let filter = Targets::new()
            .with_default(self.log_level.min(LevelFilter::WARN))
            .with_target("banditd", self.log_level);
        let lines = tracing_subscriber::fmt::layer()
            .with_writer(io::stderr)
            .with_target(false)
            // Reporting a closed standard error on standard error would panic.
            .log_internal_errors(false);
        let lines = match self.log_format {
            Format::Text if io::stderr().is_terminal() => lines.boxed(),
            Format::Text => lines.with_ansi(false).boxed(),
            Format::Json => lines.json().flatten_event(true).boxed(),
        };
        tracing_subscriber::registry().with(lines).with(filter).init();
    }
}
