//! banditctl: the operator's side of banditd.

mod commands;
mod confirm;
mod demo;
mod failure;
mod files;
mod output;
mod remote;
mod ui;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use commands::{
    arm, completions, decide, history, inspect, lifecycle, lookup, overview, replay, simulate,
    snapshot, validate, warm_start,
};
use confirm::Consent;
use output::Output;
use remote::Remote;

/// Runs and reads banditd's experiments
#[derive(Parser)]
#[command(name = "banditctl", version, max_term_width = 100)]
#[command(after_help = "Exit codes: 0 done, 1 failed, 2 bad usage, 3 unreachable, 4 not found.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten, next_help_heading = "Global options")]
    remote: Remote,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    consent: Consent,
}

#[derive(Subcommand)]
enum Command {
    Create(lifecycle::Create),
    List(overview::List),
    Status(overview::Status),
    Inspect(inspect::Inspect),
    History(history::History),
    Ui(commands::ui::Ui),
    Demo(commands::demo::Start),
    Choose(decide::Choose),
    Report(decide::Report),
    Lookup(lookup::Lookup),
    Update(lifecycle::Update),
    #[command(subcommand)]
    Arm(arm::Arm),
    Pin(arm::Pin),
    Unpin(arm::Unpin),
    Reset(lifecycle::Reset),
    Delete(lifecycle::Delete),
    Export(snapshot::Export),
    Import(snapshot::Import),
    WarmStart(warm_start::WarmStart),
    Simulate(Box<simulate::Simulate>),
    Replay(replay::Replay),
    Validate(validate::Validate),
    Completions(completions::Completions),
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    run(Cli::parse()).await.map_or_else(failure::report, |()| ExitCode::SUCCESS)
}

async fn run(Cli { command, remote, output, consent }: Cli) -> anyhow::Result<()> {
    match command {
        Command::Create(command) => output.show(&command.run(&remote).await?),
        Command::List(command) => output.show(&command.run(&remote).await?),
        Command::Status(command) => output.show(&command.run(&remote).await?),
        Command::Inspect(command) if command.watch => output.watch(|| command.run(&remote)).await,
        Command::Inspect(command) => output.show(&command.run(&remote).await?),
        Command::History(command) => output.show(&command.run(&remote).await?),
        Command::Ui(command) => command.run(&remote).await,
        Command::Demo(command) => command.run().await,
        Command::Choose(command) => output.show(&command.run(&remote).await?),
        Command::Lookup(command) => output.show(&command.run(&remote).await?),
        Command::Report(command) => output.show(&command.run(&remote).await?),
        Command::Update(command) => output.show(&command.run(&remote).await?),
        Command::Arm(command) => output.show(&command.run(&remote, consent).await?),
        Command::Pin(command) => output.show(&command.run(&remote).await?),
        Command::Unpin(command) => output.show(&command.run(&remote).await?),
        Command::Reset(command) => output.show(&command.run(&remote, consent).await?),
        Command::Delete(command) => output.show(&command.run(&remote, consent).await?),
        Command::Export(command) => command.run(&remote).await,
        Command::Import(command) => output.show(&command.run(&remote, consent).await?),
        Command::WarmStart(command) => output.show(&command.run(&remote).await?),
        Command::Simulate(command) => output.show(&command.run()?),
        Command::Replay(command) => output.show(&command.run()?),
        Command::Validate(command) => output.show(&command.run()?),
        Command::Completions(command) => output::write(&command.run()),
    }
}

#[test]
fn no_flag_clashes_with_a_global_one() {
    <Cli as clap::CommandFactory>::command().debug_assert();
}
