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

/// A stray word is often a secret: half of `--auth Bearer X`, or a URL with `send` left out.
fn without_stray_word(mut error: clap::Error) -> clap::Error {
    let word = |kind| {
        error
            .get(kind)
            .map(ContextValue::to_string)
            .unwrap_or_default()
    };
    let (context, advice) = match error.kind() {
        ErrorKind::UnknownArgument if !word(ContextKind::InvalidArg).starts_with('-') => (
            ContextKind::InvalidArg,
            "put a value that has spaces in quotes",
        ),
        ErrorKind::InvalidSubcommand if word(ContextKind::InvalidSubcommand).contains('/') => (
            ContextKind::InvalidSubcommand,
            "put `send` or `check` before a URL",
        ),
        _ => return error,
    };
    error.insert(context, ContextValue::String("…".into()));
    error.insert(
        ContextKind::Suggested,
        ContextValue::StyledStrs(vec![advice.into()]),
    );
    error
}

const BAD_USAGE: u8 = 2;
