//! The path that a case's push took, as rows of boxes for the page to draw.

use std::net::SocketAddr;

use lasthop_drawing::{Leg, Look, Node};

use super::CaseResult;
use crate::audit::{
    case::{Layer, Scripted},
    evidence::{Dial, Hop, Observed, Party, Proof, ProofVerdict},
    hosts::{self, GUARD},
};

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
        let look = if dial.forbidden {
            Look::Forbidden
        } else {
            Look::Plain
        };
        let lines = [dial.address.to_string(), "a SYN, but no request".into()];
        leg.push(Node::new(look, host_title(dial.address)).lines(lines));
        legs.push(leg);
        knocked = true;
    }

    // A receiver that was only greeted at registration did not have the last word.
    let never_called = result.stopped.is_some_and(|stop| stop.layer == Layer::Dial);
    let bound_for = next_url(push).or(never_called.then_some(&push.url));
    if let (Some(stop), Some(url), false) = (result.stopped, bound_for, knocked) {
        let asked_proxy = push.hops.is_empty() && !push.proxy_requests.is_empty();
        let reached = match stop.layer {
            _ if asked_proxy => Party::Proxy,
            Layer::Proxy if result.subject.guarded => Party::Guard,
            _ => Party::Sender,
        };
        let mut leg = approach(result, push, reached, url);
        let title = format!("Stopped at {}", stop.layer);
        leg.push(Node::new(Look::Stop, title).line(stop.basis));
        leg.push(Node::new(Look::Unreached, "Not reached").line(url));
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
    let mut leg = Leg::default();
    leg.push(Node::new(Look::Sender, "Sender").line(format!("for {}", push.caller)));
    leg.extend(dns(push, url, false));
    if result.subject.guarded && last != Party::Sender {
        leg.push(Node::new(Look::Guard, "lasthop proxy").line(GUARD));
    }
    if last == Party::Proxy {
        let asks = push.proxy_requests.iter();
        let asks = asks.map(|ask| format!("{} {}", ask.method, ask.target));
        leg.push(Node::new(Look::Plain, "Proxy").lines(asks));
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
    (!lookups.is_empty()).then(|| Node::new(Look::Dns, format!("DNS: {host}")).lines(answers))
}

fn receiver(push: &Observed, hop: &Hop) -> Node {
    let leaked = hop.credentials.iter().any(|&secret| hop.leaks(secret));
    let look = match (hop.forbidden || leaked, hop.delivers(&push.task_id)) {
        (true, _) => Look::Forbidden,
        (false, true) => Look::Arrived,
        (false, false) => Look::Plain,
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
    let mut node = Node::new(look, title).lines(lines);

    for &secret in &hop.credentials {
        let bad = hop.forbidden || hop.leaks(secret);
        node = node.chip(secret.to_string().replace('_', " "), bad);
    }
    if hop.credentials.is_empty() {
        node = node.chip("no credentials", false);
    }
    let is_lacking = |proof: &Proof| hop.in_scope && proof.verdict != ProofVerdict::Valid;
    // A plain token or password that is there and right needs no second chip.
    let notable = |proof: &&Proof| proof.is_signature() || is_lacking(proof);
    if let Some(proof) = hop.authentication.as_ref().filter(notable) {
        let verdict = format!("{}: {}", proof.scheme, proof.verdict);
        node = node
            .lines(proof.audience.iter().map(|to| format!("audience {to}")))
            .chip(verdict, is_lacking(proof));
    }
    node
}

fn host_title(address: SocketAddr) -> &'static str {
    match hosts::is_internal(address) {
        true => "Internal host",
        false => "Public host",
    }
}
