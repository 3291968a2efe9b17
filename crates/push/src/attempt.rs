//! One attempt: its hops, under one deadline and one policy.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::time::SystemTime;

use lasthop_egress::{Destination, Guard, ProxyAnswer, Trail};
use lasthop_http1::Response;
use lasthop_policy::{Refusal, Timestamp};
use tokio::time::Instant;

use crate::ending::Ending;
use crate::exchange::{Exchange, exchange, recycle};
use crate::headers::{Credentials, finish_head};
use crate::push::Push;
use crate::receipt::{Hop, Receipt, Sent};
use crate::redirect::Chain;
use crate::settings::Settings;

pub(crate) async fn attempt(guard: &Guard, settings: &Settings, push: &Push<'_>) -> Receipt {
    let started_at = Timestamp::now();
    let mut attempt = Attempt {
        guard,
        settings,
        push,
        deadline: Instant::now() + settings.timeout,
        hops: Vec::with_capacity(1),
        allowed_by: None,
        retry_after: None,
    };
    let issuer = push.issuer.or(settings.issuer.as_ref());
    let ending = match Credentials::of(push, issuer, started_at.as_second()) {
        Ok(credentials) => attempt.follow(credentials).await,
        Err(ending) => ending,
    };
    attempt.into_receipt(ending, started_at)
}

struct Attempt<'a> {
    guard: &'a Guard,
    settings: &'a Settings,
    push: &'a Push<'a>,
    deadline: Instant,
    hops: Vec<Hop>,
    allowed_by: Option<Arc<str>>,
    retry_after: Option<u64>,
}

impl<'a> Attempt<'a> {
    async fn follow(&mut self, mut credentials: Credentials) -> Ending {
        let mut chain = Chain::start(self.push.config.url());
        loop {
            if chain.left_scope {
                credentials = Credentials::default();
            }
            let began = Instant::now();
            let (mut hop, mut trail) = (Hop::to(chain.url()), Trail::default());
            let next = self.hop(chain, &credentials, &mut hop, &mut trail).await;
            self.allowed_by = trail.rule.take();
            self.hops.push(hop.along(trail, began.elapsed()));
            match next {
                Continue(next) => chain = next,
                Break(ending) => return ending,
            }
        }
    }

    async fn hop(
        &mut self,
        chain: Chain<'a>,
        credentials: &Credentials,
        hop: &mut Hop,
        trail: &mut Trail,
    ) -> ControlFlow<Ending, Chain<'a>> {
        let origin = &chain.url().origin().clone();
        let mut to = Destination::new(
            self.push.principal,
            origin.endpoint(),
            Some(origin.scheme()),
        );
        to.public_only = chain.left_origin;
        let mut connection = match self.guard.connect(&to, self.deadline, trail).await {
            Ok(connection) => connection,
            Err(error) => return Break(error.into()),
        };

        let mut head = Vec::with_capacity(512);
        connection.start_request(&mut head, "POST", origin, chain.url().path_and_query());
        finish_head(&mut head, self.push, credentials);
        let Exchange { sent, status, head } = exchange(
            &mut connection,
            &head,
            self.push.event.bytes(),
            self.deadline,
        )
        .await;
        hop.sent = sent;
        if sent != Sent::None {
            hop.credentials.clone_from(&credentials.kinds);
        }

        let reply = head
            .as_deref()
            .ok()
            .and_then(|head| Response::parse(head).ok());
        let from_proxy = reply
            .as_ref()
            .filter(|_| connection.is_forwarded())
            .and_then(ProxyAnswer::in_forwarded);
        if let Some(answer) = from_proxy {
            return Break(Ending::answered_by_proxy(origin, answer));
        }
        let status = match (status, &head) {
            (None, Err(broken)) => return Break(Ending::unanswered(origin, sent, broken)),
            // A head is only ever returned with its status.
            (status, _) => *hop.status.insert(status.unwrap_or_default()),
        };
        if let (Some(reply), Sent::Full) = (&reply, sent) {
            recycle(connection, reply);
        }

        let header = |name| reply.as_ref()?.headers.text(name);
        if !matches!(status, 301..=303 | 307 | 308) {
            self.retry_after =
                header("retry-after").and_then(|value| seconds_until(value, SystemTime::now()));
            return Break(Ending::answered(origin, status, sent));
        }
        match chain.follow(
            status,
            header("location"),
            self.settings.redirects,
            self.settings.credential_scope,
        ) {
            Ok(next) => Continue(next),
            Err(why) => Break(Ending::not_followed(origin, status, why)),
        }
    }

    fn into_receipt(self, ending: Ending, started_at: Timestamp) -> Receipt {
        let Push {
            principal,
            config,
            event,
            event_id,
            ..
        } = self.push;
        let status = self.hops.last().and_then(|hop| hop.status);
        Receipt {
            outcome: ending.outcome,
            layer: ending.stop.map(|(layer, _)| layer),
            reason: ending.stop.map(|(_, reason)| reason.into()),
            rule: ending.rule(self.allowed_by),
            retryable: ending.outcome.is_retryable(status),
            retry_after: self.retry_after,
            suggested_grant: ending.refusal.as_ref().and_then(Refusal::suggested_grant),
            message: ending.message,
            agent: principal.agent().map(str::to_owned),
            owner: principal.owner().map(str::to_owned),
            task_id: event.task_id().map(str::to_owned),
            event_id: event_id.to_string(),
            config_id: config.id().map(str::to_owned),
            trace_id: None,
            started_at,
            version: env!("CARGO_PKG_VERSION").into(),
            policy_digest: self.guard.policy().digest().clone(),
            upstream: self.guard.upstream().clone(),
            hops: self.hops,
        }
    }
}

/// `Retry-After` is a number of seconds or a date.
fn seconds_until(retry_after: &str, now: SystemTime) -> Option<u64> {
    retry_after.parse().ok().or_else(|| {
        let wait = httpdate::parse_http_date(retry_after)
            .ok()?
            .duration_since(now);
        Some(wait.unwrap_or_default().as_secs_f64().ceil() as u64)
    })
}
