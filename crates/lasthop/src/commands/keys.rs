//! `lasthop keys`.

use std::process::ExitCode;

use crate::Global;

#[derive(clap::Args)]
pub(crate) struct Args {}

pub(crate) fn run(_args: Args, _global: &Global) -> anyhow::Result<ExitCode> {
    anyhow::bail!("this command is not built yet")
}
