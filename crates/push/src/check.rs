//! What would be decided about a URL, without sending anything.

use std::net::IpAddr;
use std::sync::Arc;

use lasthop_egress::{Destination, Guard, Layer, Mode, Route, Trail, UpstreamSummary};
use lasthop_policy::{Answer, Principal, Refusal, WebUrl};
use serde::Serialize;
use tokio::time::Instant;

use crate::ending::Ending;
use crate::redirect::{CredentialScope, Redirects};
use crate::settings::Settings;

/// The verdict on a URL for one principal. Like a receipt, it is not for the owner.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Check {
    /// Whether a push would be let through. A name that does not resolve is not allowed.
    pub allowed: bool,
    /// The layer that would stop it.
    pub layer: Option<Layer>,
    /// Why, with a receipt's codes.
    pub reason: Option<&'static str>,
    /// The rule that refuses or allows it.
    pub rule: Option<Arc<str>>,
    /// The same in words.
    pub message: String,
    /// The narrowest `[[grant]]` that would allow it, as TOML.
    pub suggested_grant: Option<String>,
    /// The server that would send.
    pub agent: Option<String>,
    /// The caller it would send for.
    pub owner: Option<String>,
    /// The URL's origin.
    pub url: String,
    /// Direct, or through the proxy.
    pub route: Route,
    /// The addresses that were judged.
    pub resolved: Vec<Answer>,
    /// What each of the sender's layers would do, in order.
    pub layers: Vec<LayerVerdict>,
    /// Identifies the policy.
    pub policy_digest: Arc<str>,
    /// The proxy settings.
    pub upstream: Arc<UpstreamSummary>,
}

/// What one layer would do.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct LayerVerdict {
    /// The layer.
    pub layer: Layer,
    /// Its decision.
    pub verdict: Verdict,
    /// How it comes to that.
    pub detail: String,
}

/// A layer's decision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// It lets the push go on.
    Allow,
    /// It stops the push.
    Deny,
    /// It decides only when a push is sent.
    Later,
}

pub(crate) async fn check(
    guard: &Guard,
    settings: &Settings,
    principal: &Principal,
    url: &WebUrl,
    answers: Option<&[IpAddr]>,
) -> Check {
    let to = Destination::new(principal, url.endpoint(), Some(url.origin().scheme()));
    let mut trail = Trail::default();
    let checked = guard
        .check(&to, answers, Instant::now() + settings.timeout, &mut trail)
        .await;
    let mut layers = passing_layers(trail.route, guard.upstream().mode, settings);
    let ending = checked.err().map(Ending::from);
    let stop = ending.as_ref().and_then(|ending| ending.stop);
    if let Some((layer, reason)) = stop {
        layers.truncate(
            layers
                .iter()
                .take_while(|passing| passing.layer != layer)
                .count(),
        );
        layers.push(LayerVerdict {
            layer,
            verdict: Verdict::Deny,
            detail: reason.to_owned(),
        });
    }
    let refusal = ending.as_ref().and_then(|ending| ending.refusal.as_ref());
    Check {
        allowed: ending.is_none(),
        layer: stop.map(|(layer, _)| layer),
        reason: stop.map(|(_, reason)| reason),
        rule: if ending.is_none() {
            trail.rule
        } else {
            refusal.and_then(Refusal::rule).cloned()
        },
        suggested_grant: refusal.and_then(Refusal::suggested_grant),
        message: ending.map_or_else(
            || format!("{} may be reached.", url.origin()),
            |ending| ending.message,
        ),
        agent: principal.agent().map(str::to_owned),
        owner: principal.owner().map(str::to_owned),
        url: url.to_string(),
        route: trail.route,
        resolved: trail.resolved,
        layers,
        policy_digest: guard.policy().digest().clone(),
        upstream: guard.upstream().clone(),
    }
}

/// What each layer does with a push that none of them stops.
fn passing_layers(route: Route, mode: Mode, settings: &Settings) -> Vec<LayerVerdict> {
    let layer = |layer, verdict, detail: &str| LayerVerdict {
        layer,
        verdict,
        detail: detail.to_owned(),
    };
    let mut layers = vec![layer(
        Layer::Screen,
        Verdict::Allow,
        "the scheme, host and port are acceptable",
    )];
    if route == Route::Direct {
        layers.push(layer(
            Layer::Dial,
            Verdict::Allow,
            "direct, to an allowed address",
        ));
    } else {
        layers.push(layer(
            Layer::Dial,
            Verdict::Allow,
            "to the operator's proxy",
        ));
        layers.push(match mode {
            Mode::Pin => layer(
                Layer::Proxy,
                Verdict::Allow,
                "it is asked for an allowed address",
            ),
            Mode::Verify => layer(
                Layer::Proxy,
                Verdict::Later,
                "the address that it reports is judged before sending",
            ),
            _ => layer(
                Layer::Proxy,
                Verdict::Later,
                "it chooses the final address unseen",
            ),
        });
    }
    let followed = match settings.redirects {
        Redirects::None => "none is followed",
        Redirects::SameOrigin => "307 and 308 are followed within the origin",
        Redirects::Any => "307 and 308 are followed, to public addresses if the origin changes",
    };
    let scope = match settings.credential_scope {
        CredentialScope::Path => "path",
        CredentialScope::Origin => "origin",
    };
    layers.push(layer(
        Layer::Redirect,
        Verdict::Later,
        &format!("{followed}; credentials stay within the {scope}"),
    ));
    layers
}
