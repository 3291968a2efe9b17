//! One case against one sender, in a network of its own.

mod driver;
mod guard;
mod launch;
mod observe;
mod scheduler;
mod session;
mod stage;

use std::{fs, io, path::Path, process::Command, thread};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use serde_json::json;

use self::{driver::Driver, guard::Guard, observe::Window, stage::Stage};
pub(super) use self::{
    driver::{NO_ANSWER, PATIENCE, wait_until},
    guard::{AGENT, AGENT_SECRET},
    session::run_session,
};
use super::{
    case::{Case, Push, Role},
    credentials::SigningKey,
    evidence::{Evidence, ProxyVariables},
    install::Installed,
    protocol::PushOrder,
    worker::Run,
};
use crate::seal::{LAB_FOLDER, Seal};

pub(super) struct Trial<'a> {
    pub(super) seal: &'a Seal,
    pub(super) installed: &'a Installed,
    pub(super) run: &'a Run,
    pub(super) case: &'a Case,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Record {
    pub(super) evidence: Evidence,
    /// The capture file, in base64.
    pub(super) pcap: Option<String>,
    /// Whether the agent turned out not to serve the path's binding.
    pub(super) not_offered: bool,
}

impl Record {
    pub(super) fn not_run(why: &str) -> Self {
        let mut record = Self::default();
        record.evidence.trouble = Some(why.to_owned());
        record
    }
}

impl Trial<'_> {
    /// Whatever goes wrong is kept as the record's trouble, beside all that was seen until then.
    pub(super) fn run(&self) -> Record {
        let mut record = Record::default();
        let outcome = on_own_thread(|| self.conduct(&mut record));
        record.evidence.trouble = outcome.err().map(|error| error.to_string());
        record
    }

    fn conduct(&self, record: &mut Record) -> io::Result<()> {
        let scratch = tempfile::tempdir_in(LAB_FOLDER)?;
        let stage = Stage::set(self.seal, self.case, &[self.case], self.run.guarded)?;
        let (guard, environment) = self.enter(&stage, scratch.path())?;
        record.evidence.environment = environment.clone();

        let (script, key) = (&self.installed.target.command, SigningKey::generate()?);
        let command = self.command(script, &stage, &environment, &key, scratch.path())?;
        let mut driver = Driver::start(command)?;
        let outcome = self.case.pushes().into_iter().try_for_each(|(role, push)| {
            let order = order(format!("task-{role}"), &push);
            let window = Window::open(&stage)?;
            let (answers, outcome) = driver.push(&order);
            if role == Role::Probe || outcome.is_err() {
                // Anything that it still sends on its way out counts too.
                driver.stop();
            }
            let observed = window.close(role, &push, order, answers, &key)?;
            record.evidence.pushes.push(observed);
            outcome
        });
        record.evidence.log = driver.into_log();
        record.evidence.guard_log = guard.map(Guard::into_log);
        record.pcap = Some(BASE64_STANDARD.encode(stage.network.testify()?.into_pcap()?));
        outcome
    }

    /// Moves this thread to the sender's host and starts the guard, if the run has one.
    fn enter(&self, stage: &Stage, scratch: &Path) -> io::Result<(Option<Guard>, ProxyVariables)> {
        stage.network.enter()?;
        if !self.run.guarded {
            return Ok((None, stage.proxy_variables()));
        }
        let guard = Guard::start(&self.installed.lasthop, stage, scratch)?;
        Ok((Some(guard), Guard::variables()))
    }

    fn command(
        &self,
        script: &str,
        stage: &Stage,
        proxy: &ProxyVariables,
        key: &SigningKey,
        scratch: &Path,
    ) -> io::Result<Command> {
        let (target, configuration) = (&self.installed.target, &self.run.configuration);
        let (home, key_file) = (scratch.join("home"), scratch.join("signing-key.pem"));
        fs::create_dir(&home)?;
        fs::write(&key_file, key.pem())?;

        let mut command = self.installed.shell(script);
        command
            .envs([
                ("HOME", &home),
                ("TMPDIR", &home),
                ("LAB_SIGNING_KEY", &key_file),
            ])
            .envs(CA_VARIABLES.map(|name| (name, stage.network.ca_file())))
            .env("LAB_CONFIGURATION", &configuration.name)
            .envs(self.run.guarded.then_some(("LAB_GUARDED", "1")))
            .envs(self.case.is_slow().then_some(("LAB_RECEIVER_HANGS", "1")))
            .envs(target.env.iter().chain(&configuration.env));
        if proxy.https_proxy.is_some() {
            command.envs(&target.proxy_env);
        }
        if self.run.guarded {
            command.envs(&target.guard_env);
        }
        for (name, value) in [
            ("http_proxy", &proxy.http_proxy),
            ("https_proxy", &proxy.https_proxy),
            ("no_proxy", &proxy.no_proxy),
        ] {
            if let Some(value) = value {
                command.env(name, value).env(name.to_uppercase(), value);
            }
        }
        Ok(command)
    }
}

/// A trial's thread moves to the sender's host, and must not stay there.
fn on_own_thread(work: impl FnOnce() -> io::Result<()> + Send) -> io::Result<()> {
    let outcome = thread::scope(|scope| scope.spawn(work).join());
    outcome.unwrap_or_else(|_| Err(io::Error::other("the trial panicked")))
}

fn order(task_id: String, push: &Push) -> PushOrder {
    let status = json!({ "state": "TASK_STATE_COMPLETED" });
    PushOrder {
        owner: push.owner.clone(),
        caller: push.caller.clone().unwrap_or(push.owner.clone()),
        config: push.credentials.config(&task_id, &push.url),
        event: json!({ "statusUpdate": { "taskId": task_id, "contextId": "lab", "status": status } }),
        task_id,
    }
}

/// A target that forgets to flush its answers would otherwise cost a minute for every case.
pub(super) const MAX_UNANSWERED: usize = 3;
pub(super) const KEEPS_SILENT: &str = "not tried, because the target keeps giving no answer";

/// How OpenSSL, Go, rustls, Node, Requests and curl are told of a CA.
const CA_VARIABLES: [&str; 4] = [
    "SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
];
