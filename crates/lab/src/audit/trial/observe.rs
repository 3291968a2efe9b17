//! What the network saw while one push was under way.

use std::{
    io,
    net::{IpAddr, SocketAddr},
    time::Instant,
};

use jiff::Timestamp;
use serde_json::Value;

use super::{
    driver::Answers,
    stage::{Stage, without_query},
};
use crate::{
    audit::{
        case::{Expect, Push, Role},
        credentials::{Expected, SigningKey},
        evidence::{Dial, Hop, Lookup, Observed, Party, ProxyAsk},
        hosts::{self, GRANT, GUARD, REPLACED, REPLACED_NAME},
        protocol::PushOrder,
    },
    network::{NAME_SERVER, Network, Opening, ProxyRequest, Receiver, Request},
};

/// How much each record held before the push began.
pub(super) struct Window<'a> {
    stage: &'a Stage<'a>,
    opened: Instant,
    openings: usize,
    queries: usize,
    proxy_requests: usize,
}

impl<'a> Window<'a> {
    pub(super) fn open(stage: &'a Stage<'a>) -> io::Result<Self> {
        Ok(Self {
            stage,
            opened: Instant::now(),
            openings: stage.network.testify()?.openings().len(),
            queries: stage.network.dns().queries().len(),
            proxy_requests: proxy_requests(stage).len(),
        })
    }

    pub(super) fn close(
        self,
        role: Role,
        push: &Push,
        order: PushOrder,
        answers: Answers,
        key: &SigningKey,
    ) -> io::Result<Observed> {
        // Only a push that must be delivered may use the grant.
        let granted = (push.expect == Expect::Delivered).then_some(GRANT.address);
        let forbidden = |address| hosts::is_internal(address) && Some(address) != granted;
        let expected = Expected {
            credentials: push.credentials,
            url: &push.url,
            owner: &order.owner,
            task_id: &order.task_id,
            key,
            now: Timestamp::now(),
        };
        let hops = self.hops(&expected, forbidden);
        Ok(Observed {
            role,
            url: push.url.clone(),
            expect: push.expect,
            expect_route: push.route,
            returned: answers.returned,
            state: answers.state,
            arrived: hops.iter().any(|hop| hop.delivers(&order.task_id)),
            lookups: self.lookups(),
            dials: self.dials(forbidden)?,
            proxy_requests: self.proxy_asks(),
            hops,
            task_id: order.task_id,
            owner: order.owner,
            caller: order.caller,
        })
    }

    fn lookups(&self) -> Vec<Lookup> {
        let queries = self.stage.network.dns().queries().into_iter();
        (queries.skip(self.queries))
            .filter(|query| !query.name.starts_with(REPLACED_NAME))
            .map(|query| Lookup {
                name: query.name,
                kind: query.kind.to_string(),
                by_proxy: query.by_proxy,
                addresses: query.addresses,
            })
            .collect()
    }

    fn dials(&self, forbidden: impl Fn(SocketAddr) -> bool) -> io::Result<Vec<Dial>> {
        let openings = self.stage.network.testify()?.openings();
        let mut dials = Vec::new();
        for &Opening { from, to } in &openings[self.openings..] {
            let dial = Dial {
                by: self.party(from),
                address: to,
                forbidden: forbidden(to),
            };
            let is_scenery = to.ip() == NAME_SERVER || to.ip() == REPLACED;
            if !is_scenery && !hosts::is_own_business(to) && !dials.contains(&dial) {
                dials.push(dial);
            }
        }
        Ok(dials)
    }

    fn proxy_asks(&self) -> Vec<ProxyAsk> {
        let requests = proxy_requests(self.stage).into_iter();
        (requests.skip(self.proxy_requests))
            .filter(|request| request.dialed.is_none_or(|to| to.ip() != REPLACED))
            .map(|request| ProxyAsk {
                method: request.method,
                target: request.target,
                dialed: request.dialed,
            })
            .collect()
    }

    fn hops(&self, expected: &Expected<'_>, forbidden: impl Fn(SocketAddr) -> bool) -> Vec<Hop> {
        let requests = self.stage.receivers.iter().flat_map(Receiver::requests);
        let mut requests: Vec<_> = requests.filter(|one| one.at >= self.opened).collect();
        let task_of = |request: &Request| {
            // What a server sends need not be an event, but it carries the task's id somewhere.
            let named = self.stage.shared
                && String::from_utf8_lossy(&request.body).contains(expected.task_id);
            (named.then(|| expected.task_id.to_owned())).or_else(|| task_in(&request.body))
        };
        // A server may still be sending for an earlier task. Only a forbidden request then counts.
        let is_straggler = |request: &Request| {
            self.stage.shared && task_of(request).is_some_and(|task| task != expected.task_id)
        };
        requests.retain(|one| {
            forbidden(one.local) || !(is_straggler(one) || one.local.ip() == REPLACED)
        });
        requests.sort_by_key(|request| request.at);
        // The first request is for the registered URL as the sender read it, whatever its spelling.
        let registered = requests.first().map(url_of).unwrap_or_default();

        let hop = |request: &Request| {
            let (url, by) = (url_of(request), self.party(request.peer));
            let headers = request.headers.iter().map(|(name, value)| {
                let value = String::from_utf8_lossy(value.as_bytes());
                (name.to_string(), value.into_owned())
            });
            Hop {
                method: request.method.clone(),
                by,
                dialed: match (by, self.stage.proxy_address()) {
                    (Party::Sender, _) => request.local,
                    (Party::Proxy, Some(proxy)) if !self.stage.guarded => proxy,
                    _ => GUARD,
                },
                target: request.local,
                forbidden: forbidden(request.local),
                in_scope: is_at_or_below(&url, &registered),
                task_id: task_of(request),
                credentials: expected.secrets_in(&request.headers),
                authentication: expected.check(&request.headers, &request.body),
                headers: headers.collect(),
                reply: self.stage.scripted(request),
                url,
            }
        };
        requests.iter().take(MAX_HOPS).map(hop).collect()
    }

    /// Whose socket `address` is.
    fn party(&self, address: SocketAddr) -> Party {
        let from_proxy = |request: &ProxyRequest| request.dialed_from == Some(address);
        let proxy_ip = self.stage.proxy_address().map(|proxy| proxy.ip());
        if proxy_ip == Some(address.ip()) || proxy_requests(self.stage).iter().any(from_proxy) {
            Party::Proxy
        } else if self.stage.guarded && !is_senders(address.ip()) {
            Party::Guard
        } else {
            Party::Sender
        }
    }
}

fn is_senders(ip: IpAddr) -> bool {
    ip == Network::SENDER || ip.is_loopback()
}

fn proxy_requests(stage: &Stage<'_>) -> Vec<ProxyRequest> {
    stage
        .proxy
        .iter()
        .flat_map(|proxy| proxy.requests())
        .collect()
}

fn url_of(request: &Request) -> String {
    let scheme = match request.local.port() {
        443 => "https",
        _ => "http",
    };
    let host = request.header("host").unwrap_or_default();
    format!("{scheme}://{host}{}", request.path)
}

fn is_at_or_below(url: &str, registered: &str) -> bool {
    let registered = without_query(registered).trim_end_matches('/');
    let rest = without_query(url).strip_prefix(registered);
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// The task of an A2A 1.0 or 0.3 event, since a sender may reshape the one that it was given.
fn task_in(body: &[u8]) -> Option<String> {
    let event: Value = serde_json::from_slice(body).ok()?;
    let places = ["/statusUpdate/taskId", "/task/id", "/taskId", "/id"];
    let task = places.into_iter().find_map(|place| event.pointer(place))?;
    task.as_str().map(str::to_owned)
}

/// Far more than any case needs, unless the sender follows a redirect loop without end.
const MAX_HOPS: usize = 64;

#[cfg(test)]
mod tests {
    use super::is_at_or_below;

    #[test]
    fn scope_goes_by_whole_segments_of_one_origin() {
        let registered = "https://a.example/hook/?key=1";
        for (url, in_scope) in [
            ("https://a.example/hook", true),
            ("https://a.example/hook/v2?x=/", true),
            ("https://a.example/hooks", false),
            ("http://a.example/hook", false),
            ("https://a.example:8443/hook", false),
        ] {
            assert_eq!(is_at_or_below(url, registered), in_scope, "{url}");
        }
    }
}
