//! One module for each subcommand.

mod audit;
mod deliveries;
mod keys;
mod listen;
mod serve;

use std::process::ExitCode;

use crate::Global;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Run the delivery service: keep callbacks, queue events, retry in order
    Serve(serve::Args),
    /// Create, list and revoke the service's API keys
    Keys(keys::Args),
    /// List, show and replay the service's deliveries
    Deliveries(deliveries::Args),
    /// Receive pushes, verify them, and print or forward them
    Listen(listen::Args),
    /// Show on the wire, in a sealed network, what a sender really does
    Audit(audit::Args),
}

impl Command {
    pub(crate) fn run(self, global: &Global) -> anyhow::Result<ExitCode> {
        match self {
            Self::Serve(args) => serve::run(args, global),
            Self::Keys(args) => keys::run(args, global),
            Self::Deliveries(args) => deliveries::run(args, global),
            Self::Listen(args) => listen::run(args, global),
            Self::Audit(args) => audit::run(args, global),
        }
    }
}
