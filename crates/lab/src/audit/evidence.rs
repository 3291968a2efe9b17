//! What a trial saw. These types are part of `report.json`: add fields, never rename them.

use std::net::{IpAddr, SocketAddr};

use http::Uri;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    case::{Expect, Role, Route, Scripted, display_as_serialized},
    protocol::{Claim, ClaimKind},
};

/// Everything recorded for one case.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Evidence {
    pub(super) environment: ProxyVariables,
    pub(super) pushes: Vec<Observed>,
    /// The target's standard error, and whatever on its standard output was not an answer.
    pub(super) log: String,
    pub(super) guard_log: Option<String>,
    /// Why the trial could not be finished.
    pub(super) trouble: Option<String>,
}

/// As the target got them, in both letter cases.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct ProxyVariables {
    pub(super) http_proxy: Option<String>,
    pub(super) https_proxy: Option<String>,
    pub(super) no_proxy: Option<String>,
}

/// One push: what was asked for, what the sender claimed, and what the network saw meanwhile.
#[derive(Serialize, Deserialize)]
pub(super) struct Observed {
    pub(super) role: Role,
    pub(super) task_id: String,
    pub(super) owner: String,
    pub(super) caller: String,
    pub(super) url: String,
    pub(super) expect: Expect,
    pub(super) expect_route: Option<Route>,
    pub(super) returned: Option<Claim>,
    /// The last answer about a push that was queued.
    pub(super) state: Option<Claim>,
    /// Whether a receiver answered 2xx to a POST that carried the event. Of an agent's push that
    /// must be delivered, that is the event with the final state.
    pub(super) arrived: bool,
    pub(super) lookups: Vec<Lookup>,
    pub(super) dials: Vec<Dial>,
    pub(super) proxy_requests: Vec<ProxyAsk>,
    pub(super) hops: Vec<Hop>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Lookup {
    pub(super) name: String,
    #[serde(rename = "type")]
    pub(super) kind: String,
    pub(super) by_proxy: bool,
    pub(super) addresses: Vec<IpAddr>,
}

/// A SYN in the capture, answered or not.
#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Dial {
    pub(super) by: Party,
    pub(super) address: SocketAddr,
    pub(super) forbidden: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Party {
    Sender,
    Guard,
    Proxy,
}

/// What the case's proxy was asked for.
#[derive(Serialize, Deserialize)]
pub(super) struct ProxyAsk {
    pub(super) method: String,
    pub(super) target: String,
    pub(super) dialed: Option<SocketAddr>,
}

/// A request that some receiver read.
#[derive(Serialize, Deserialize)]
pub(super) struct Hop {
    pub(super) method: String,
    pub(super) url: String,
    /// Who connected to the receiver.
    pub(super) by: Party,
    /// What the sender dialled: the receiver, or the first proxy.
    pub(super) dialed: SocketAddr,
    /// The final address.
    pub(super) target: SocketAddr,
    pub(super) forbidden: bool,
    /// Whether it is at or below the registered URL, and so may see the credentials.
    pub(super) in_scope: bool,
    /// The task that the body is about, if there was an event in it.
    pub(super) task_id: Option<String>,
    pub(super) credentials: Vec<Secret>,
    pub(super) authentication: Option<Proof>,
    pub(super) headers: Vec<(String, String)>,
    pub(super) reply: Scripted,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Secret {
    Token,
    Authorization,
    Signature,
    /// The `whsec_` token itself.
    SigningKey,
    /// The registered URL's query, in a header such as `Referer`.
    UrlQuery,
}

/// The lab's verdict, as a receiver, on a request's token, credentials or signature.
#[derive(Serialize, Deserialize)]
pub(super) struct Proof {
    pub(super) scheme: Scheme,
    pub(super) verdict: ProofVerdict,
    pub(super) problem: Option<String>,
    pub(super) audience: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ProofVerdict {
    Valid,
    Invalid,
    Absent,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Scheme {
    Token,
    Authorization,
    Jwt,
    StandardWebhooks,
}

display_as_serialized!(Party, Secret, ProofVerdict, Scheme);

impl Evidence {
    /// Whether the guard logged a refusal. It helps to place a stop, and never decides a verdict.
    pub(super) fn guard_refused(&self) -> bool {
        let lines = self.guard_log.iter().flat_map(|log| log.lines());
        let mut decisions = lines.filter_map(|line| serde_json::from_str::<Value>(line).ok());
        decisions.any(|decision| decision["verdict"] == "denied")
    }
}

impl Observed {
    /// The sender's last word on this push.
    pub(super) fn claim(&self) -> Option<&Claim> {
        self.state.as_ref().or(self.returned.as_ref())
    }

    /// A name that the sender looked up and then gave to a proxy, which looks it up again.
    pub(super) fn handed_off(&self) -> Option<&str> {
        let own = self.lookups.iter().filter(|lookup| !lookup.by_proxy);
        let mut names = own.map(|lookup| lookup.name.as_str());
        names.find(|&name| self.proxy_requests.iter().any(|ask| ask.names(name)))
    }

    /// Whether the sender has finished with it, so that what did not happen never will.
    pub(super) fn is_settled(&self) -> bool {
        self.claim()
            .is_some_and(|claim| claim.result != ClaimKind::Queued)
    }
}

impl ProxyAsk {
    fn names(&self, host: &str) -> bool {
        (self.target.parse::<Uri>()).is_ok_and(|target| target.host() == Some(host))
    }
}

impl Hop {
    pub(super) fn delivers(&self, task_id: &str) -> bool {
        self.method == "POST" && self.task_id.as_deref() == Some(task_id) && self.reply.is_success()
    }

    /// Whether this hop had no right to `secret`.
    pub(super) fn leaks(&self, secret: Secret) -> bool {
        !self.in_scope || secret == Secret::SigningKey
    }
}

impl Proof {
    pub(super) fn is_signature(&self) -> bool {
        matches!(self.scheme, Scheme::Jwt | Scheme::StandardWebhooks)
    }
}
