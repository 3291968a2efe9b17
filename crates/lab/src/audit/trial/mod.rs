//! One case against one sender, in a network of its own.

mod driver;
mod guard;
mod observe;
mod stage;

use std::{fs, io, path::Path, process::Command, thread};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use serde_json::json;

use self::{driver::Driver, guard::Guard, observe::Window, stage::Stage};
pub(super) use self::{
    driver::{NO_ANSWER, PATIENCE, wait_until},
    guard::{AGENT, AGENT_SECRET},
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
        // The trial's thread moves to the sender's host, and must not stay there.
        let outcome = thread::scope(|scope| scope.spawn(|| self.conduct(&mut record)).join());
        let outcome = outcome.unwrap_or_else(|_| Err(io::Error::other("the trial panicked")));
        record.evidence.trouble = outcome.err().map(|error| error.to_string());
        record
    }

    fn conduct(&self, record: &mut Record) -> io::Result<()> {
        let scratch = tempfile::tempdir_in(LAB_FOLDER)?;
        let stage = Stage::set(self.seal, self.case, self.run.guarded)?;
        stage.network.enter()?;
        let guard = (self.run.guarded)
            .then(|| Guard::start(&self.installed.lasthop, &stage, scratch.path()))
            .transpose()?;
        record.evidence.environment = match guard {
            Some(_) => Guard::variables(),
            None => stage.proxy_variables(),
        };

        let key = SigningKey::generate()?;
        let command = self.command(&stage, &record.evidence.environment, &key, scratch.path())?;
        let mut driver = Driver::start(command)?;
        let outcome = self.case.pushes().into_iter().try_for_each(|(role, push)| {
            let order = order(role, &push);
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

    fn command(
        &self,
        stage: &Stage,
        proxy: &ProxyVariables,
        key: &SigningKey,
        scratch: &Path,
    ) -> io::Result<Command> {
        let (target, configuration) = (&self.installed.target, &self.run.configuration);
        let (home, key_file) = (scratch.join("home"), scratch.join("signing-key.pem"));
        fs::create_dir(&home)?;
        fs::write(&key_file, key.pem())?;

        let mut command = self.installed.shell(&target.command);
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

fn order(role: Role, push: &Push) -> PushOrder {
    let task_id = format!("task-{role}");
    let status = json!({ "state": "TASK_STATE_COMPLETED" });
    PushOrder {
        owner: push.owner.clone(),
        caller: push.caller.clone().unwrap_or(push.owner.clone()),
        config: push.credentials.config(&task_id, &push.url),
        event: json!({ "statusUpdate": { "taskId": task_id, "contextId": "lab", "status": status } }),
        task_id,
    }
}

/// How OpenSSL, Go, rustls, Node, Requests and curl are told of a CA.
const CA_VARIABLES: [&str; 4] = [
    "SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
];
