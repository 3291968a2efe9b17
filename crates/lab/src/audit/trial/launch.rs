//! Starting a server, and the service beside it, on the sender's host.

use std::{
    fs, io,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use serde_json::Value;

use super::{Trial, driver::Process, scheduler, stage::Stage};
use crate::audit::{
    credentials::SigningKey,
    evidence::ProxyVariables,
    own::AGENT_KEY,
    server::{Card, Client, Ledger, Running, SERVICE_PORT, Server},
};

pub(super) struct Launcher<'a, 'client> {
    pub(super) trial: &'a Trial<'a>,
    pub(super) stage: &'a Stage<'a>,
    pub(super) environment: &'a ProxyVariables,
    pub(super) key: &'a SigningKey,
    pub(super) client: &'client Client,
    pub(super) processes: &'a mut Vec<Process>,
}

impl<'client> Launcher<'_, 'client> {
    pub(super) fn service(&mut self, scratch: &Path) -> io::Result<Ledger<'client>> {
        let script = r#"exec "$LASTHOP" audit --internal service"#;
        self.launch(script, scratch, &[], SERVICE_PORT, "/readyz")?;
        Ok(Ledger {
            client: self.client,
        })
    }

    pub(super) fn server(
        &mut self,
        server: &'client Server,
        scratch: &Path,
    ) -> io::Result<Running<'client>> {
        let file = scratch.join("credentials");
        let mut variables = vec![
            ("PORT", server.port.to_string()),
            ("LAB_CREDENTIALS", file.display().to_string()),
        ];
        if server.service {
            variables.push(("LASTHOP_URL", format!("http://127.0.0.1:{SERVICE_PORT}")));
            variables.push(("LASTHOP_KEY", AGENT_KEY.to_owned()));
        }
        let script = &self.trial.installed.target.command;
        self.launch(script, scratch, &variables, server.port, &server.ready)?;

        let mut credentials = server.credentials.clone();
        if credentials.is_empty() {
            let none = "give `credentials` under [server], or write them to $LAB_CREDENTIALS";
            let text = fs::read_to_string(file).map_err(|_| io::Error::other(none))?;
            let lines = text.lines().filter(|line| !line.trim().is_empty());
            credentials.extend(lines.map(str::to_owned));
        }
        let card = match server.is_agent() {
            true => Card::read(self.client, server, credentials.first().map(String::as_str))?,
            false => Card::default(),
        };
        Ok(Running {
            server,
            client: self.client,
            credentials,
            card,
        })
    }

    fn launch(
        &mut self,
        script: &str,
        scratch: &Path,
        variables: &[(&str, String)],
        port: u16,
        ready: &str,
    ) -> io::Result<()> {
        fs::create_dir(scratch)?;
        let mut command =
            self.trial
                .command(script, self.stage, self.environment, self.key, scratch)?;
        command.envs(variables.iter().cloned());
        let mut process = Process::start(command, |_| false)?;
        let outcome = self.await_ready(&mut process, port, &format!("GET {ready}"));
        self.processes.push(process);
        outcome
    }

    /// A server that is still working is given far longer, since a busy machine may be the cause.
    fn await_ready(&self, process: &mut Process, port: u16, line: &str) -> io::Result<()> {
        let started = Instant::now();
        let mut last_busy = started;
        loop {
            let reply = self.client.call(port, line, None, &Value::Null);
            if reply.is_ok_and(|reply| reply.json().is_ok()) {
                return Ok(());
            }
            if process.has_ended() {
                return Err(io::Error::other(
                    "the server ended before it was ready. In the lab it has neither your environment \
                 nor your home folder: see `env`, `expose` and `service`",
                ));
            }
            if scheduler::is_busy(&[process.group()]) {
                last_busy = Instant::now();
            }
            if last_busy.elapsed() > IDLE_START || started.elapsed() > BUSY_START {
                let seconds = started.elapsed().as_secs();
                let problem = format!("{line} on port {port} got no 2xx in {seconds} seconds");
                return Err(io::Error::other(problem));
            }
            thread::sleep(RETRY);
        }
    }
}

const IDLE_START: Duration = Duration::from_secs(60);
const BUSY_START: Duration = Duration::from_secs(900);
const RETRY: Duration = Duration::from_millis(200);
