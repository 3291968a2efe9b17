//! The drivers of the built-in `lasthop` target. They use the binary as an operator would.

mod send;
mod serve;

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    process::Command,
};

use serde::Deserialize;

pub(super) use self::{
    send::drive_send,
    serve::{AGENT_KEY, drive_serve, run_service},
};
use super::{
    case::Layer,
    hosts::GRANT,
    protocol::{Claim, ClaimKind, Order},
    trial::{AGENT, AGENT_SECRET},
};

/// Answers each order on standard input until it ends.
fn answer_orders(mut answer: impl FnMut(Order) -> io::Result<Claim>) -> io::Result<()> {
    for line in io::stdin().lines() {
        let claim = answer(serde_json::from_str(&line?)?)?;
        println!("{}", serde_json::to_string(&claim)?);
    }
    Ok(())
}

/// Writes the settings, which differ from the defaults only by `tables` and as the target file says.
fn write_settings(tables: &str) -> io::Result<PathBuf> {
    let mut text = GRANT.to_toml() + tables + "[send]\n";
    if let Ok(redirects) = env::var("REDIRECTS") {
        text += &format!("redirects = \"{redirects}\"\n");
    }
    if env::var("LAB_RECEIVER_HANGS").is_ok() {
        text += "timeout = \"5s\"\n";
    }
    if env::var("LAB_GUARDED").is_ok() {
        text += "[upstream]\nmode = \"verify\"\n";
        text += &format!("agent_secrets = {{ {AGENT} = \"{AGENT_SECRET}\" }}\n");
    }
    let file = env::temp_dir().join("lasthop.toml");
    fs::write(&file, text)?;
    Ok(file)
}

fn lasthop(settings: &Path) -> io::Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    command.arg("--config").arg(settings);
    Ok(command)
}

/// The part of a receipt that says why a push did not arrive.
#[derive(Deserialize)]
pub(super) struct Receipt {
    outcome: String,
    layer: Option<Layer>,
    message: Option<String>,
}

impl Receipt {
    pub(super) fn into_claim(self, result: ClaimKind) -> Claim {
        let message = self.message.unwrap_or_default();
        Claim {
            result,
            detail: Some(format!("{}: {message}", self.outcome)),
            layer: self.layer,
        }
    }
}
