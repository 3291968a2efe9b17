//! The `lasthop` command: flags, settings, wiring and output. Decisions live in the other crates.

mod commands;
mod global;
mod output;
mod process;

use std::process::ExitCode;

use clap::Parser;
use clap::error::{ContextKind, ContextValue, ErrorKind};

use crate::commands::Command;
use crate::global::Global;

/// Safe, accountable delivery of A2A push notifications
#[derive(Parser)]
#[command(name = "lasthop", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

fn main() -> ExitCode {
    let Cli { command, global } =
        Cli::try_parse().unwrap_or_else(|error| without_stray_word(error).exit());
    global.start_logging();
    command.run(&global).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(BAD_USAGE)
    })
}

/// A word too many is most often half of a secret, as in `--auth Bearer X` without quotes.
fn without_stray_word(mut error: clap::Error) -> clap::Error {
    let word = error
        .get(ContextKind::InvalidArg)
        .map(ContextValue::to_string);
    if error.kind() == ErrorKind::UnknownArgument && word.is_some_and(|word| !word.starts_with('-'))
    {
        let advice = vec!["put a value that has spaces in quotes".into()];
        error.insert(ContextKind::InvalidArg, ContextValue::String("…".into()));
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(advice));
    }
    error
}

const BAD_USAGE: u8 = 2;
