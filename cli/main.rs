//! banditctl: the operator's side of banditd.

mod commands;
mod failure;
mod output;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use commands::{completions, validate};
use output::Output;

/// Runs and reads banditd's experiments
#[derive(Parser)]
#[command(name = "banditctl", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    output: Output,
}

#[derive(Subcommand)]
enum Command {
    Validate(validate::Validate),
    Completions(completions::Completions),
}

fn main() -> ExitCode {
    run(Cli::parse()).map_or_else(failure::report, |()| ExitCode::SUCCESS)
}

fn run(Cli { command, output }: Cli) -> anyhow::Result<()> {
    match command {
        Command::Validate(command) => output.show(&command.run()?),
        Command::Completions(command) => output::write(&command.run()),
    }
}
