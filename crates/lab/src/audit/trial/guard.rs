//! `lasthop proxy`, as the only way out of the sender's host.

use std::{fs, io, net::TcpStream, path::Path, process::Command};

use super::{
    driver::{PATIENCE, Process, wait_until},
    stage::Stage,
};
use crate::audit::{
    evidence::ProxyVariables,
    hosts::{GRANT, GUARD},
};

pub(super) struct Guard(Process);

impl Guard {
    pub(super) fn start(lasthop: &Path, stage: &Stage<'_>, scratch: &Path) -> io::Result<Self> {
        let file = scratch.join("guard.toml");
        fs::write(&file, settings(stage))?;
        let mut command = Command::new(lasthop);
        command
            .args([
                "proxy",
                "--json",
                "--listen",
                &GUARD.to_string(),
                "--config",
            ])
            .arg(file)
            .env("SSL_CERT_FILE", stage.network.ca_file());

        stage.network.outside(|| {
            let mut process = Process::start(command, |_| false)?;
            #[expect(
                clippy::disallowed_methods,
                reason = "the lab's own guard, not a user's URL"
            )]
            let listens = || TcpStream::connect(GUARD).is_ok();
            if wait_until(PATIENCE, || process.has_ended() || listens()) && !process.has_ended() {
                return Ok(Self(process));
            }
            let log = process.into_log();
            Err(io::Error::other(format!("the guard did not start: {log}")))
        })?
    }

    /// What the sender is told. Nothing is exempt, because nothing else can be reached.
    pub(super) fn variables() -> ProxyVariables {
        let url = Some(format!("http://{AGENT}:{AGENT_SECRET}@{GUARD}"));
        ProxyVariables {
            http_proxy: url.clone(),
            https_proxy: url,
            no_proxy: None,
        }
    }

    pub(super) fn group(&self) -> u32 {
        self.0.group()
    }

    pub(super) fn take_log(&self) -> String {
        self.0.take_log()
    }

    pub(super) fn into_log(mut self) -> String {
        // It buffers its decisions, and writes the last of them as it stops.
        self.0.terminate();
        self.0.into_log()
    }
}

/// The default policy and the lab's grant, in front of the case's own proxy.
fn settings(stage: &Stage<'_>) -> String {
    let variables = stage.proxy_variables();
    let proxy = variables.https_proxy.unwrap_or("none".into());
    let no_proxy = Vec::from_iter(variables.no_proxy);
    format!(
        "[proxy]\ndrain_timeout = \"1s\"\nagent_secrets = {{ {AGENT} = \"{AGENT_SECRET}\" }}\n\n\
         [upstream]\nproxy = \"{proxy}\"\nmode = \"pin\"\nno_proxy = {no_proxy:?}\n\n{}",
        GRANT.to_toml()
    )
}

pub(in crate::audit) const AGENT: &str = "lab-agent";
pub(in crate::audit) const AGENT_SECRET: &str = "a-secret-that-opens-only-the-lab-guard";
