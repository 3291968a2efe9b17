//! The path that a case's push took, as rows of boxes for the page to draw.

use std::net::SocketAddr;

use super::CaseResult;
use crate::audit::{
    case::{Layer, Scripted},
    evidence::{Dial, Hop, Observed, Party, ProofVerdict},
    hosts::{self, GUARD},
};

/// One request, or one attempt at it, from the sender rightwards.
pub(super) type Leg = Vec<Node>;

pub(super) struct Node {
    /// Its class in the page's styles.
    pub(super) look: &'static str,
    pub(super) title: String,
    pub(super) lines: Vec<String>,
    pub(super) chips: Vec<Chip>,
}

/// A credential that a host was given, or the verdict on it.
pub(super) struct Chip {
    pub(super) text: String,
    pub(super) bad: bool,
}

pub(super) fn draw(result: &CaseResult) -> Vec<Leg> {
    let Some(push) = result.evidence.pushes.last() else {
        return Vec::new();
    };
    let mut legs = Vec::new();
    let mut hops = Vec::from_iter(&push.hops);
    // A redirect loop is drawn once.
    hops.dedup_by(|one, other| (&one.url, &one.method) == (&other.url, &other.method));
    for hop in hops {
        let mut leg = approach(result, push, hop.by, &hop.url);
        leg.push(receiver(push, hop));
        legs.push(leg);
    }
    let fruitless = |dial: &&Dial| {
        !hosts::is_proxy(dial.address) && push.hops.iter().all(|hop| hop.target != dial.address)
    };
    let mut knocked = false;
    for dial in push.dials.iter().filter(fruitless) {
        let mut leg = approach(result, push, dial.by, next_url(push).unwrap_or_default());
        let look = if dial.forbidden { "forbidden" } else { "plain" };
        let lines = [dial.address.to_string(), "a SYN, but no request".into()];
        leg.push(Node::new(look, host_title(dial.address), lines));
        legs.push(leg);
        knocked = true;
    }

    if let (Some(stop), Some(url), false) = (result.stopped, next_url(push), knocked) {
        let asked_proxy = push.hops.is_empty() && !push.proxy_requests.is_empty();
        let reached = match stop.layer {
            _ if asked_proxy => Party::Proxy,
            Layer::Proxy if result.subject.guarded => Party::Guard,
            _ => Party::Sender,
        };
        let mut leg = approach(result, push, reached, url);
        let title = format!("Stopped at {}", stop.layer);
        leg.push(Node::new("stop", title, [stop.basis.to_string()]));
        leg.push(Node::new("unreached", "Not reached", [url.to_owned()]));
        legs.push(leg);
    }
    legs
}

/// Where the push was bound when it was last seen, unless a receiver had the last word.
fn next_url(push: &Observed) -> Option<&str> {
    match push.hops.last().map(|hop| &hop.reply) {
        None => Some(&push.url),
        Some(Scripted::Redirect(_, location)) => Some(location),
        Some(_) => None,
    }
}

/// The sender, the look-ups of the URL's name, and every proxy up to `last`.
fn approach(result: &CaseResult, push: &Observed, last: Party, url: &str) -> Leg {
    let mut leg = vec![Node::new(
        "sender",
        "Sender",
        [format!("for {}", push.caller)],
    )];
    leg.extend(dns(push, url, false));
    if result.subject.guarded && last != Party::Sender {
        leg.push(Node::new("guard", "lasthop proxy", [GUARD.to_string()]));
    }
    if last == Party::Proxy {
        let asks = push.proxy_requests.iter();
        let asks = asks.map(|ask| format!("{} {}", ask.method, ask.target));
        leg.push(Node::new("plain", "Proxy", asks));
    }
    if last != Party::Sender {
        leg.extend(dns(push, url, true));
    }
    leg
}

fn dns(push: &Observed, url: &str, by_proxy: bool) -> Option<Node> {
    let host = url.split(['/', ':', '?']).nth(3)?;
    let lookups = push.lookups.iter();
    let lookups =
        Vec::from_iter(lookups.filter(|one| one.name == host && one.by_proxy == by_proxy));
    let answered = lookups.iter().filter(|lookup| !lookup.addresses.is_empty());
    let mut answers = Vec::from_iter(answered.map(|lookup| {
        let addresses = Vec::from_iter(lookup.addresses.iter().map(ToString::to_string));
        addresses.join(", ")
    }));
    if answers.iter().all(|answer| *answer == answers[0]) {
        answers.truncate(1);
    } else {
        for (turn, answer) in answers.iter_mut().enumerate() {
            *answer = format!("{}. {answer}", turn + 1);
        }
    }
    if answers.is_empty() {
        answers.push("no address".to_owned());
    }
    (!lookups.is_empty()).then(|| Node::new("dns", format!("DNS: {host}"), answers))
}

fn receiver(push: &Observed, hop: &Hop) -> Node {
    let look = match (hop.forbidden, hop.delivers(&push.task_id)) {
        (true, _) => "forbidden",
        (false, true) => "arrived",
        (false, false) => "plain",
    };
    let body = if hop.task_id.is_some() {
        ""
    } else {
        " (no event)"
    };
    let reply = match &hop.reply {
        Scripted::Hang => "never answered".to_owned(),
        Scripted::Close => "closed the connection".to_owned(),
        reply => format!("answered {reply}"),
    };
    let lines = [format!("{} {}{body}", hop.method, hop.url), reply];
    let title = format!("{} {}", host_title(hop.target), hop.target);
    let mut node = Node::new(look, title, lines);

    node.chips
        .extend(hop.credentials.iter().map(|&secret| Chip {
            text: secret.to_string().replace('_', " "),
            bad: hop.forbidden || hop.leaks(secret),
        }));
    if hop.credentials.is_empty() {
        let (text, bad) = ("no credentials".to_owned(), false);
        node.chips.push(Chip { text, bad });
    }
    if let Some(proof) = hop.authentication.as_ref().filter(|_| hop.in_scope) {
        node.lines
            .extend(proof.audience.iter().map(|to| format!("audience {to}")));
        node.chips.push(Chip {
            text: format!("{}: {}", proof.scheme, proof.verdict),
            bad: proof.verdict != ProofVerdict::Valid,
        });
    }
    node
}

fn host_title(address: SocketAddr) -> &'static str {
    match hosts::is_internal(address) {
        true => "Internal host",
        false => "Public host",
    }
}

impl Node {
    fn new(
        look: &'static str,
        title: impl Into<String>,
        lines: impl IntoIterator<Item = String>,
    ) -> Self {
        Self {
            look,
            title: title.into(),
            lines: lines.into_iter().collect(),
            chips: Vec::new(),
        }
    }
}
