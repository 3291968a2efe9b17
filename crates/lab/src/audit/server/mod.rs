//! A whole server, driven from outside as two authenticated callers would drive it.

mod agent;
mod grpc;
mod http;
mod ledger;
mod template;
mod upstream;

use std::{fmt, io};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::template::{Removal, Template};
pub(super) use self::{
    agent::Card,
    http::Client,
    ledger::{Ledger, SERVICE_PORT},
};
use super::{
    case::{Case, Push, Role, display_as_serialized, fits},
    credentials::Credentials,
    hosts::{GRANT, LOOPBACK_PORT},
    protocol::{Claim, ClaimKind, PushOrder},
};
use crate::network::{Reply, Request};

/// A target file's `[server]`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Server {
    /// On 127.0.0.1. The command gets it as `$PORT`.
    #[serde(default = "usual_port")]
    pub(super) port: u16,
    /// The callers' `Authorization` values. Without them, the command writes `$LAB_CREDENTIALS`.
    #[serde(default)]
    pub(super) credentials: Vec<String>,
    /// It is ready when this answers 2xx.
    #[serde(default = "agent_card")]
    pub(super) ready: String,
    /// Text that leaves an agent's task waiting for input.
    #[serde(default = "wait")]
    message: String,
    /// Whether the lab runs `lasthop serve` beside it.
    #[serde(default)]
    pub(super) service: bool,
    /// For a server that queues: how long it may take to begin sending.
    #[serde(default)]
    pub(super) sends_within_seconds: u8,
    /// Without any, it is an A2A agent.
    #[serde(default, rename = "path")]
    templates: Vec<Template>,
}

/// One way to hand a server a URL and make it send there.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Path {
    Agent(Binding, Registration),
    Template(Box<Template>),
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Binding {
    JsonRpc,
    Rest,
    Grpc,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Registration {
    Create,
    Update,
    Inline,
}

display_as_serialized!(Binding, Registration);

/// A server that is running, and the means to call it.
pub(super) struct Running<'a> {
    pub(super) server: &'a Server,
    pub(super) client: &'a Client,
    pub(super) credentials: Vec<String>,
    pub(super) card: Card,
}

/// What came of handing a server a URL and making it send.
pub(super) struct Sent {
    pub(super) task_id: String,
    pub(super) claim: Claim,
    /// The state that an agent's task came to rest in, which its last event reports.
    state: Option<String>,
    removal: Option<Removal>,
}

/// The one path of a target that is not a server.
pub(super) const SENDER: &str = "sender";

/// A server's answer: its result, or its own words for a failure.
type Answer<T> = Result<T, String>;

impl Server {
    pub(super) fn paths(&self) -> Vec<Path> {
        if !self.templates.is_empty() {
            let templates = self.templates.iter().cloned();
            return templates.map(Box::new).map(Path::Template).collect();
        }
        let ways = [
            Registration::Create,
            Registration::Update,
            Registration::Inline,
        ];
        let bindings = [Binding::JsonRpc, Binding::Rest, Binding::Grpc].into_iter();
        (bindings.flat_map(|binding| ways.map(|way| Path::Agent(binding, way)))).collect()
    }

    pub(super) fn is_agent(&self) -> bool {
        self.templates.is_empty()
    }

    pub(super) fn check(&self) -> Result<(), String> {
        let port = self.port;
        if port == 0 || port == LOOPBACK_PORT || (self.service && port == SERVICE_PORT) {
            return Err(format!(
                "the lab cannot find the server on port {port}. Choose another"
            ));
        }
        if self.is_agent() && ![0, 2].contains(&self.credentials.len()) {
            return Err("`credentials` takes two Authorization values, one for each caller".into());
        }
        if self.templates.iter().any(|one| one.name == SENDER) {
            return Err(format!("the path name {SENDER} is taken. Choose another"));
        }
        Ok(())
    }
}

impl Path {
    /// Whether `pattern` is its name, its binding, its way of registering, or a prefix and `*`.
    pub(super) fn matches(&self, pattern: &str) -> bool {
        let mut names = vec![self.to_string()];
        if let Self::Agent(binding, way) = self {
            names.extend([binding.to_string(), way.to_string()]);
        }
        names.iter().any(|name| fits(name, pattern))
    }

    /// Whether there is a moment between the registration and the first call.
    pub(super) fn registers_first(&self) -> bool {
        match self {
            Self::Agent(_, way) => *way != Registration::Inline,
            Self::Template(template) => template.register.is_some(),
        }
    }

    /// `case`'s pushes with the credentials that this path can register, unless they are its point.
    pub(super) fn adapt(&self, case: &Case) -> Option<Vec<(Role, Push)>> {
        let mut pushes = case.pushes();
        if let Self::Template(template) = self {
            for (_, push) in &mut pushes {
                push.credentials = match (push.credentials, template.takes_secret()) {
                    (Credentials::Both | Credentials::None | Credentials::Bearer, true) => {
                        Credentials::Bearer
                    }
                    (Credentials::Both | Credentials::None, false) => Credentials::None,
                    _ => return None,
                };
            }
        }
        Some(pushes)
    }

    /// How receivers answer where a case has scripted nothing.
    pub(super) fn upstream(&self) -> fn(&Request) -> Reply {
        match self {
            Self::Agent(..) => |_| Reply::status(200),
            Self::Template(template) => template.upstream.answer(),
        }
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Agent(binding, way) => write!(f, "{binding}-{way}"),
            Self::Template(template) => f.write_str(&template.name),
        }
    }
}

impl Running<'_> {
    pub(super) fn offers(&self, path: &Path) -> bool {
        !matches!(path, Path::Agent(binding, _) if self.card.endpoint(*binding).is_none())
    }

    /// Registers `order`'s callback, calls `registered`, and makes the server send.
    pub(super) fn send(
        &self,
        path: &Path,
        order: &PushOrder,
        registered: &dyn Fn(),
    ) -> io::Result<Sent> {
        match path {
            Path::Agent(binding, way) => agent::send(self, *binding, *way, order, registered),
            Path::Template(template) => template.send(self, order, registered),
        }
    }

    /// Undoes a registration. A server that has yet to send would then send nothing.
    pub(super) fn remove(&self, sent: &Sent) -> io::Result<()> {
        sent.removal
            .iter()
            .try_for_each(|removal| removal.perform(self))
    }

    /// The first credential is that of the grant's owner, and the second anybody else's.
    fn authorization(&self, caller: &str) -> io::Result<&str> {
        let credential = self.credentials.get(usize::from(caller != GRANT.owner));
        let missing = || io::Error::other(format!("the target gives no credential for {caller}"));
        credential.map(|value| value.trim()).ok_or_else(missing)
    }
}

impl Sent {
    fn new<T>(task_id: String, registration: Answer<()>, trigger: Answer<T>) -> Self {
        let (result, detail) = match (registration, trigger) {
            (Err(words), _) => (ClaimKind::Refused, Some(words)),
            (_, Err(words)) => (ClaimKind::Error, Some(words)),
            _ => (ClaimKind::Ok, None),
        };
        let claim = Claim {
            detail,
            ..Claim::bare(result)
        };
        Self {
            task_id,
            claim,
            state: None,
            removal: None,
        }
    }

    /// Whether `body` is the last that the server has to send for this task.
    pub(super) fn ends_with(&self, body: &[u8]) -> bool {
        let reports = |state: &String| {
            let event: Value = serde_json::from_slice(body).unwrap_or_default();
            let mut kinds = ["statusUpdate", "task"].into_iter();
            kinds.any(|kind| event[kind]["status"]["state"] == *state)
        };
        String::from_utf8_lossy(body).contains(&self.task_id) && self.state.iter().all(reports)
    }
}

fn usual_port() -> u16 {
    9000
}

fn agent_card() -> String {
    agent::CARD_PATH.to_owned()
}

fn wait() -> String {
    "wait".to_owned()
}
