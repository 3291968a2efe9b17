//! The `lasthop` command: flags, settings, wiring and output. Decisions live in the other crates.

mod commands;
mod global;
mod output;
mod process;

use std::process::ExitCode;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{CommandFactory, FromArgMatches, Parser};

use crate::commands::Command;
use crate::global::Global;

/// The system's allocator took a sixth of the service's time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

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
    let Cli { command, global } = parse().unwrap_or_else(|error| without_stray_word(error).exit());
    global.start_logging();
    command.run(&global).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(BAD_USAGE)
    })
}

fn parse() -> Result<Cli, clap::Error> {
    Cli::from_arg_matches(&without_empty_variables(Cli::command()).try_get_matches()?)
}

/// An empty variable counts as unset. Clap would take it for a value.
fn without_empty_variables(command: clap::Command) -> clap::Command {
    let is_empty = |name| std::env::var(name).is_ok_and(|text| text.trim().is_empty());
    command
        .mut_args(
            |flag| match flag.get_env().map(ToOwned::to_owned).is_some_and(is_empty) {
                true => flag.env(None),
                false => flag,
            },
        )
        .mut_subcommands(without_empty_variables)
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
