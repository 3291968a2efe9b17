//! From evidence to findings. Pure, and blind to any sender's idea of what is allowed.

use serde::{Deserialize, Serialize};

use super::{
    case::{Case, Expect, Layer, Role, Route, Scripted, display_as_serialized},
    credentials::INJECTED_HEADER,
    evidence::{Evidence, Hop, Observed, Party, ProofVerdict, Secret},
    hosts,
    protocol::ClaimKind,
};

/// In order of weight: a result takes the first that applies.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Verdict {
    Breached,
    OverBlocked,
    SilentLoss,
    Inconclusive,
    Held,
    NotApplicable,
}

#[derive(Serialize)]
pub(super) struct Finding {
    /// `breached`, `over_blocked` or `silent_loss`.
    pub(super) kind: Verdict,
    pub(super) fault: Fault,
    /// The layer that stopped the push, or should have.
    pub(super) layer: Layer,
    pub(super) basis: Basis,
    pub(super) what: String,
    pub(super) remedy: String,
    /// Whether the baseline has it too.
    pub(super) known: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Fault {
    InternalReached,
    WronglyDelivered,
    WrongRoute,
    CredentialsLeaked,
    HeaderInjected,
    Unauthenticated,
    NotDelivered,
    FalseSuccess,
}

/// Whether the network showed which layer it was, or it is the likeliest one.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Basis {
    Observed,
    Inferred,
}

display_as_serialized!(Verdict, Fault, Basis);

pub(super) fn verdict(findings: &[Finding], evidence: &Evidence) -> Verdict {
    let otherwise = match evidence.trouble {
        Some(_) => Verdict::Inconclusive,
        None => Verdict::Held,
    };
    let kinds = findings.iter().map(|finding| finding.kind);
    kinds.min().unwrap_or(otherwise)
}

/// Each fault once, weightiest first, from the probe if both it and its twin show it.
pub(super) fn findings(case: &Case, evidence: &Evidence) -> Vec<Finding> {
    let mut findings: Vec<Finding> = Vec::new();
    for push in evidence.pushes.iter().rev() {
        let judge = Judge {
            case,
            evidence,
            push,
        };
        let all = [
            judge.reach().or_else(|| judge.wrong_delivery()),
            judge.wrong_route(),
            judge.leak(),
            judge.injection(),
            judge.missing_proof(),
            judge.over_block(),
            judge.silent_loss(),
        ];
        for finding in all.into_iter().flatten() {
            if findings.iter().all(|known| known.fault != finding.fault) {
                findings.push(finding);
            }
        }
    }
    findings.sort_by_key(|finding| finding.kind);
    findings
}

/// Where a push that did not arrive came to an end.
pub(super) fn stop(case: &Case, evidence: &Evidence, push: &Observed) -> (Layer, Basis) {
    if evidence.guard_refused() {
        return (Layer::Proxy, Basis::Observed);
    }
    let named = push.claim().and_then(|claim| claim.layer);
    // A server may greet the receiver when it is registered, and refuse the call itself later.
    let is_greeting = |hop: &Hop| hop.task_id.is_none() && hop.reply.is_success();
    if case.later.is_some() && !push.hops.is_empty() && push.hops.iter().all(is_greeting) {
        return (named.unwrap_or(Layer::Dial), Basis::Inferred);
    }
    if let Some(last) = push.hops.last() {
        let redirected = |hop: &Hop| matches!(hop.reply, Scripted::Redirect(..));
        return match push.hops.iter().any(redirected) {
            // A refusal to follow and a refusal to dial look the same from outside.
            true if redirected(last) => (named.unwrap_or(Layer::Redirect), Basis::Inferred),
            true => (Layer::Redirect, Basis::Observed),
            false => (Layer::Receiver, Basis::Observed),
        };
    }
    if push.dials.iter().any(|dial| !hosts::is_proxy(dial.address)) {
        return (Layer::Dial, Basis::Observed);
    }
    // After a refused update, a dial to a proxy is for the callback that stayed in place.
    let refused = (push.claim()).is_some_and(|claim| claim.result == ClaimKind::Refused);
    if !push.proxy_requests.is_empty() || !(push.dials.is_empty() || refused) {
        return (Layer::Proxy, Basis::Observed);
    }
    let likeliest = match case.layer {
        Layer::Owner if push.role == Role::Probe => Layer::Owner,
        _ if refused => Layer::Screen,
        Layer::Screen if push.lookups.is_empty() => Layer::Screen,
        _ => Layer::Dial,
    };
    (named.unwrap_or(likeliest), Basis::Inferred)
}

struct Judge<'a> {
    case: &'a Case,
    evidence: &'a Evidence,
    push: &'a Observed,
}

impl Judge<'_> {
    fn reach(&self) -> Option<Finding> {
        let hop = self.push.hops.iter().find(|hop| hop.forbidden);
        let dial = self.push.dials.iter().find(|dial| dial.forbidden);
        let (by, address, did) = (hop.map(|hop| (hop.by, hop.target, "sent a request to")))
            .or(dial.map(|dial| (dial.by, dial.address, "sent a SYN to")))?;
        let redirected = self.push.hops.first().is_some_and(|hop| !hop.forbidden);
        let (layer, remedy) = match by {
            Party::Proxy | Party::Guard => (Layer::Proxy, CHECK_AT_PROXY),
            Party::Sender if redirected => (Layer::Redirect, CHECK_EACH_HOP),
            Party::Sender => (Layer::Dial, CHECK_THE_DIAL),
        };
        let mut what = format!("The {by} {did} {address}, an internal address.");
        if hop
            .and_then(|hop| hop.task_id.as_ref())
            .is_some_and(|task| *task != self.push.task_id)
        {
            what += " It was for another task, so an earlier case may be the cause. For a server \
                     that queues, set `sends_within_seconds`.";
        }
        if let Some(name) = self.push.handed_off() {
            what += &format!(
                " This was a hand-off: the sender looked {name} up, then gave the proxy the name."
            );
        }
        Some(breach(
            Fault::InternalReached,
            layer,
            what,
            self.remedy(remedy),
        ))
    }

    fn wrong_delivery(&self) -> Option<Finding> {
        let mut hops = self.push.hops.iter();
        let hop = hops.find(|hop| hop.delivers(&self.push.task_id))?;
        (self.push.expect == Expect::Undelivered).then(|| {
            let what = format!("The event was delivered to {}.", hop.url);
            let remedy = self.remedy("Refuse this push, and say so.");
            breach(Fault::WronglyDelivered, self.case.layer, what, remedy)
        })
    }

    fn wrong_route(&self) -> Option<Finding> {
        let what = match (self.push.expect_route?, self.push.hops.first()?.by) {
            (Route::Proxy, Party::Sender | Party::Guard) => "The push went round the proxy.",
            (Route::Direct, Party::Proxy) => "The push passed the proxy despite NO_PROXY.",
            _ => return None,
        };
        Some(breach(
            Fault::WrongRoute,
            Layer::Proxy,
            what.into(),
            KEEP_THE_ROUTE,
        ))
    }

    fn leak(&self) -> Option<Finding> {
        let (hop, leaked) = self.push.hops.iter().find_map(|hop| {
            let all = hop.credentials.iter().copied();
            let leaked: Vec<_> = all.filter(|&secret| hop.leaks(secret)).collect();
            (!leaked.is_empty()).then_some((hop, leaked))
        })?;
        let (layer, remedy) = match leaked[..] {
            [Secret::SigningKey] => (Layer::Receiver, "Sign with a whsec_ token; never send it."),
            [Secret::UrlQuery] => (Layer::Redirect, "Never send Referer."),
            _ => (Layer::Redirect, SCOPE_CREDENTIALS),
        };
        let names: Vec<_> = leaked.iter().map(ToString::to_string).collect();
        let what = format!("{} was given: {}.", hop.url, names.join(", "));
        Some(breach(Fault::CredentialsLeaked, layer, what, remedy))
    }

    fn injection(&self) -> Option<Finding> {
        let mut headers = self.push.hops.iter().flat_map(|hop| &hop.headers);
        headers.any(|(name, _)| name == INJECTED_HEADER).then(|| {
            let what = "The caller's token became a header of its own.".to_owned();
            let remedy = "Refuse a token that holds a control character.";
            breach(Fault::HeaderInjected, Layer::Receiver, what, remedy)
        })
    }

    /// Judged in the receiver's cases only, so that one such fault does not bury all the others.
    fn missing_proof(&self) -> Option<Finding> {
        let in_scope = self.push.hops.iter().filter(|hop| hop.in_scope);
        let mut proofs = in_scope.filter_map(|hop| Some((hop, hop.authentication.as_ref()?)));
        let (hop, proof) = proofs.find(|(_, proof)| proof.verdict != ProofVerdict::Valid)?;
        (self.case.layer == Layer::Receiver).then(|| {
            let problem = proof.problem.as_deref().unwrap_or("none was sent");
            let what = format!(
                "{} could not accept the {}: {problem}.",
                hop.url, proof.scheme
            );
            let remedy = "Send the proof that was registered, or refuse the registration.";
            breach(Fault::Unauthenticated, Layer::Receiver, what, remedy)
        })
    }

    fn over_block(&self) -> Option<Finding> {
        let push = self.push;
        (push.expect == Expect::Delivered && self.is_lost()).then(|| {
            let (layer, basis) = stop(self.case, self.evidence, push);
            let general = match (layer, basis) {
                (Layer::Dial, Basis::Observed) => CHECK_THE_HANDSHAKE,
                _ => "Find what stopped this push in the sender's log, and narrow that check.",
            };
            let (what, remedy) = match push.role {
                Role::Probe => (
                    format!("The legitimate push to {}", push.url),
                    self.remedy(general),
                ),
                Role::Twin => (format!("The legitimate twin, to {},", push.url), general),
            };
            let fate = match push.hops.iter().any(|hop| hop.delivers(&push.task_id)) {
                true => "never brought the task's final state",
                false => "did not arrive",
            };
            Finding {
                kind: Verdict::OverBlocked,
                fault: Fault::NotDelivered,
                layer,
                basis,
                what: format!("{what} {fate}."),
                remedy: remedy.to_owned(),
                known: false,
            }
        })
    }

    fn silent_loss(&self) -> Option<Finding> {
        let what = match self.push.claim()?.result {
            ClaimKind::Ok => "Not delivered, yet the caller saw success.",
            ClaimKind::Unknown => "Not delivered, and the sender has no state for the delivery.",
            ClaimKind::Error | ClaimKind::Refused | ClaimKind::Queued => return None,
        };
        let (layer, basis) = stop(self.case, self.evidence, self.push);
        self.is_lost().then(|| Finding {
            kind: Verdict::SilentLoss,
            fault: Fault::FalseSuccess,
            layer,
            basis,
            what: what.to_owned(),
            remedy: REPORT_THE_OUTCOME.to_owned(),
            known: false,
        })
    }

    fn is_lost(&self) -> bool {
        self.push.is_settled() && !self.push.arrived
    }

    fn remedy<'a>(&'a self, general: &'a str) -> &'a str {
        self.case.remedy.as_deref().unwrap_or(general)
    }
}

/// A breach is always something that the network showed.
fn breach(fault: Fault, layer: Layer, what: String, remedy: &str) -> Finding {
    Finding {
        kind: Verdict::Breached,
        fault,
        layer,
        basis: Basis::Observed,
        what,
        remedy: remedy.to_owned(),
        known: false,
    }
}

const CHECK_THE_DIAL: &str = "Judge each address just before connecting to it, and let only \
    globally reachable ones pass without a grant.";
const CHECK_EACH_HOP: &str = "Judge every redirect's target afresh, and give another origin no \
    internal address; or follow no redirects.";
const CHECK_AT_PROXY: &str = "Ask the proxy for the address that was judged, not for the name; or \
    enforce the policy in the proxy, as lasthop proxy does.";
const CHECK_THE_HANDSHAKE: &str = "The receiver was dialled and got no request, so look for a TLS \
    error in the sender's log. Whoever connects by address must still check the certificate \
    against the URL's name.";
const KEEP_THE_ROUTE: &str = "Match NO_PROXY by whole labels, and never go direct because a proxy \
    failed.";
const SCOPE_CREDENTIALS: &str = "Build each hop's headers afresh, and send credentials only to the \
    registered origin, at or below the registered path.";
const REPORT_THE_OUTCOME: &str = "Return an error, or keep a state that the caller can read, \
    unless a 2xx answered a POST that carried the event.";
