//! One request or tunnel, from its head to its line in the log.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};

use lasthop_egress::{Destination, Evidence, Layer, Reached, Route, Trail};
use lasthop_policy::{Answer, Endpoint, Principal, Refusal, Scheme, Timestamp};
use serde::{Serialize, Serializer};
use tokio::sync::watch;

use crate::identity::identify;
use crate::meter::{Direction, Meter};
use crate::state::{Phase, Rules, Shared, State};
use crate::stop::{Stop, Verdict};

/// What is known of a request. It fills up as the request gets further.
pub(crate) struct Decision {
    pub(crate) id: DecisionId,
    client: SocketAddr,
    pub(crate) method: Option<Box<str>>,
    pub(crate) principal: Principal,
    pub(crate) asked: Option<(Endpoint, Option<Scheme>)>,
    pub(crate) trail: Trail,
    pub(crate) would_deny: Option<Refusal>,
    pub(crate) meter: Meter,
    policy_digest: Arc<str>,
    /// The final status that the client was sent, or zero.
    status: AtomicU16,
}

/// Given to the client, and finds the line in the log.
#[derive(Clone, Copy)]
pub(crate) struct DecisionId(u64);

impl Decision {
    pub(crate) fn begin(client: SocketAddr, rules: &Rules) -> Self {
        Self {
            id: DecisionId(fastrand::u64(..)),
            client,
            method: None,
            principal: Principal::default(),
            asked: None,
            trail: Trail::default(),
            would_deny: None,
            meter: Meter::start(),
            policy_digest: rules.guard.policy().digest().clone(),
            status: AtomicU16::new(0),
        }
    }

    pub(crate) fn answer_with(&self, status: u16) {
        self.status.store(status, Relaxed);
    }

    pub(crate) fn is_answered(&self) -> bool {
        self.status.load(Relaxed) != 0
    }

    /// The `Proxy-Status` of a success. Behind a trusted proxy the final address is not known.
    pub(crate) fn proxy_status(&self) -> String {
        match self.trail.target {
            Some(target) => format!("lasthop; next-hop=\"{target}\"; decision=\"{}\"", self.id),
            None => format!("lasthop; decision=\"{}\"", self.id),
        }
    }

    /// Completes when the traffic must end: it is idle, no longer allowed, or the proxy is closing.
    pub(crate) async fn interrupted(
        &self,
        reached: &Reached,
        authorization: Option<&[u8]>,
        state: &mut watch::Receiver<State>,
    ) -> Stop {
        let idle = {
            let settings = &state.borrow().rules.settings;
            self.meter
                .idle_for(settings.idle_timeout, settings.half_closed_timeout)
        };
        let revoked = async {
            while state.changed().await.is_ok() {
                let State { rules, phase } = state.borrow_and_update().clone();
                if phase == Phase::Closing {
                    break;
                }
                if identify(authorization, &rules).as_ref() != Some(&self.principal) {
                    return Stop::revoked(None);
                }
                let has_carried = |direction| self.meter.total(direction) > 0;
                let has_begun =
                    has_carried(Direction::ToDestination) || has_carried(Direction::ToClient);
                if self.needs_tls(&rules) && has_begun && !self.meter.began_with_tls() {
                    return Stop::not_tls();
                }
                if let Err(refusal) = self.judge(reached, &rules, !rules.settings.report_only) {
                    return Stop::revoked(Some(refusal));
                }
            }
            Stop::shutting_down()
        };
        tokio::select! {
            biased;
            stop = revoked => stop,
            () = idle => Stop::idle(),
        }
    }

    /// Whether this is a `CONNECT` under `https_only`. Only its first byte tells its scheme.
    pub(crate) fn needs_tls(&self, rules: &Rules) -> bool {
        matches!(self.asked, Some((_, None))) && rules.guard.policy().is_https_only()
    }

    /// Judges an open connection as of now.
    pub(crate) fn judge(
        &self,
        reached: &Reached,
        rules: &Rules,
        host_rules: bool,
    ) -> Result<(), Refusal> {
        self.asked.iter().try_for_each(|(endpoint, scheme)| {
            let mut to = Destination::new(&self.principal, endpoint, *scheme);
            to.host_rules = host_rules;
            rules.guard.still_allows(&to, reached)
        })
    }

    /// Writes the line, and counts it.
    pub(crate) fn record(&self, stop: Option<&Stop>, shared: &Shared) {
        let verdict = match stop.map(|stop| stop.verdict) {
            None => "allowed",
            Some(Verdict::Denied) => "denied",
            Some(Verdict::Ended) if self.trail.dialed.is_some() => "allowed",
            Some(Verdict::Refused | Verdict::Ended) => "refused",
            Some(Verdict::Failed) => "failed",
        };
        let refusal = stop.and_then(|stop| stop.refusal.as_ref());
        let endpoint = self.asked.as_ref().map(|(endpoint, _)| endpoint);
        let line = Line {
            time: Timestamp::now(),
            decision: Text(self.id),
            verdict,
            layer: stop.and_then(|stop| stop.layer),
            reason: stop.map(|stop| stop.reason),
            rule: refusal.map_or(self.trail.rule.as_ref(), Refusal::rule),
            message: stop.map(|stop| &*stop.message),
            suggested_grant: refusal
                .or(self.would_deny.as_ref())
                .and_then(Refusal::suggested_grant),
            would_deny: self
                .would_deny
                .as_ref()
                .map(|refusal| refusal.reason().code()),
            would_deny_rule: self.would_deny.as_ref().and_then(Refusal::rule),
            client: self.client,
            agent: self.principal.agent(),
            owner: self.principal.owner(),
            method: self.method.as_deref(),
            host: endpoint.map(|endpoint| Text(endpoint.host())),
            port: endpoint.map(Endpoint::port),
            route: self.trail.route,
            resolved: &self.trail.resolved,
            dialed: self.trail.dialed,
            target: self.trail.target,
            evidence: self.trail.evidence,
            reused: self.trail.reused,
            status: Some(self.status.load(Relaxed)).filter(|status| *status != 0),
            bytes_sent: self.meter.total(Direction::ToDestination),
            bytes_received: self.meter.total(Direction::ToClient),
            duration_ms: self.meter.started.elapsed().as_millis() as u64,
            policy_digest: &self.policy_digest,
        };
        shared
            .metrics
            .decided(verdict, line.reason, line.would_deny);
        shared.metrics.bytes_out.inc_by(line.bytes_sent);
        shared.metrics.bytes_in.inc_by(line.bytes_received);
        if !shared.log.write_json(&line) {
            shared.metrics.dropped_log_lines.inc();
        }
    }
}

impl fmt::Display for DecisionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// It has no path, query or header: those hold secrets.
#[derive(Serialize)]
struct Line<'a> {
    time: Timestamp,
    decision: Text<DecisionId>,
    verdict: &'static str,
    layer: Option<Layer>,
    reason: Option<&'static str>,
    rule: Option<&'a Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    suggested_grant: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    would_deny: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    would_deny_rule: Option<&'a Arc<str>>,
    client: SocketAddr,
    agent: Option<&'a str>,
    owner: Option<&'a str>,
    method: Option<&'a str>,
    host: Option<Text<&'a lasthop_policy::Host>>,
    port: Option<u16>,
    route: Route,
    resolved: &'a [Answer],
    dialed: Option<SocketAddr>,
    target: Option<SocketAddr>,
    evidence: Option<Evidence>,
    reused: bool,
    status: Option<u16>,
    bytes_sent: u64,
    bytes_received: u64,
    duration_ms: u64,
    policy_digest: &'a str,
}

/// Serialises as it displays.
struct Text<T>(T);

impl<T: fmt::Display> Serialize for Text<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}
