//! One module for each subcommand.

mod audit;
mod check;
mod completions;
mod deliveries;
mod keys;
mod listen;
mod proxy;
mod schema;
mod send;
mod serve;
mod signing;
mod store;

use std::process::ExitCode;

use crate::Global;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Send one push, and print its receipt
    Send(send::Args),
    /// Say what each layer would decide about a URL, or check the settings
    Check(check::Args),
    /// Run the enforcing proxy, which applies the policy for any HTTP client
    Proxy(proxy::Args),
    /// Run the delivery service: keep callbacks, queue events, retry in order
    Serve(serve::Args),
    /// Manage the service's API keys, and rotate its signing key
    Keys(keys::Args),
    /// List, show and replay the service's deliveries
    Deliveries(deliveries::Args),
    /// Receive pushes, verify them, and print or forward them
    Listen(listen::Args),
    /// Show on the wire, in a sealed network, what a sender really does
    Audit(audit::Args),
    /// Make a key for signed tokens, or print its public half
    #[command(subcommand)]
    Signing(signing::Args),
    /// Print the schema of the settings file, of a receipt, or of the service's API
    Schema(schema::Args),
    /// Print a shell's completion script
    Completions(completions::Args),
}

impl Command {
    pub(crate) fn run(self, global: &Global) -> anyhow::Result<ExitCode> {
        match self {
            Self::Send(args) => send::run(args, global),
            Self::Check(args) => check::run(args, global),
            Self::Proxy(args) => proxy::run(args, global),
            Self::Serve(args) => serve::run(args, global),
            Self::Keys(args) => keys::run(args, global),
            Self::Deliveries(args) => deliveries::run(args, global),
            Self::Listen(args) => listen::run(args, global),
            Self::Audit(args) => audit::run(args, global),
            Self::Signing(args) => signing::run(args, global),
            Self::Schema(args) => schema::run(args),
            Self::Completions(args) => completions::run(args),
        }
    }
}
