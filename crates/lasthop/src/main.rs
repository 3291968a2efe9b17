//! The `lasthop` command: flags, settings, wiring and output. Decisions live in the other crates.

mod commands;
#[allow(dead_code, reason = "the commands are not wired yet")]
mod global;
#[allow(dead_code, reason = "the commands are not wired yet")]
mod process;

use std::process::ExitCode;

use clap::Parser;

use crate::commands::Command;
use crate::global::Global;

/// Safe, accountable delivery of A2A push notifications
#[derive(Parser)]
#[command(version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

fn main() -> ExitCode {
    let Cli { command, global } = Cli::parse();
    global.start_logging();
    command.run(&global).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(BAD_USAGE)
    })
}

const BAD_USAGE: u8 = 2;
