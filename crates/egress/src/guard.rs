//! From a destination to a connection: screen, resolve, judge, dial.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use lasthop_policy::{
    Approved, Delegated, Endpoint, Host, Policy, Principal, Question, Reason, Refusal, Scheme,
    Screened, Timestamp,
};
use tokio::time::{Instant, timeout, timeout_at};

use crate::connection::{Connection, Reached, Stream};
use crate::dial;
use crate::dns::Resolver;
use crate::error::{Cause, Error, Layer};
use crate::own::OwnAddresses;
use crate::pool::{Pool, PoolKey};
use crate::tls::Tls;
use crate::trail::{Evidence, Route, Stage, Trail};
use crate::tunnel::Tunneller;
use crate::upstream::{Mode, Proxy, Upstream, UpstreamSummary};

/// One version of the settings, and the connections made under it.
pub struct Guard {
    pub(crate) policy: Policy,
    pub(crate) upstream: Upstream,
    pub(crate) tls: Tls,
    pub(crate) resolver: Resolver,
    pub(crate) pool: Arc<Pool>,
    pub(crate) protected: Arc<ArcSwap<Vec<Endpoint>>>,
}

/// Where a principal wants to go.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Destination<'a> {
    /// Who asks.
    pub principal: &'a Principal,
    /// The host and port.
    pub endpoint: &'a Endpoint,
    /// What will be spoken, or `None` for a bare tunnel.
    pub scheme: Option<Scheme>,
    /// See [`Question::public_only`].
    pub public_only: bool,
    /// See [`Question::host_rules`].
    pub host_rules: bool,
    /// A `Via` value for the upstream proxy, by which a loop is noticed.
    pub via: Option<&'a [u8]>,
}

impl<'a> Destination<'a> {
    /// A destination under the whole policy.
    pub fn new(principal: &'a Principal, endpoint: &'a Endpoint, scheme: Option<Scheme>) -> Self {
        Self {
            principal,
            endpoint,
            scheme,
            public_only: false,
            host_rules: true,
            via: None,
        }
    }
}

/// How a destination may be reached, with the policy's proof.
enum Plan<'a> {
    Direct(Approved),
    Pin(&'a Proxy, Approved),
    Verify(&'a Proxy),
    Trust(&'a Proxy, Delegated),
}

impl Guard {
    /// The policy.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// The proxy settings, without their secrets.
    pub fn upstream(&self) -> &Arc<UpstreamSummary> {
        &self.upstream.summary
    }

    /// A connection to `to`, from the pool or new, with TLS if its scheme is https.
    pub async fn connect(
        &self,
        to: &Destination<'_>,
        deadline: Instant,
        trail: &mut Trail,
    ) -> Result<Connection, Error> {
        let connecting = async {
            let own = self.own_addresses(to.endpoint.port()).await;
            let is_own = |address| own.contains(address);
            let screened = self.screen(to, &is_own, trail)?;
            match self.reuse(to, &screened, trail) {
                Some(connection) => Ok(connection),
                // Boxed, because handshakes need kilobytes that a reuse should not carry.
                None => Box::pin(self.open(to, &screened, trail)).await,
            }
        };
        let connected = timeout_at(deadline, connecting).await;
        connected.unwrap_or_else(|_| Err(trail.stage.timed_out(to.endpoint)))
    }

    /// Decides as [`connect`](Self::connect) would, and connects to nothing. With `answers`, DNS
    /// is not asked.
    pub async fn check(
        &self,
        to: &Destination<'_>,
        answers: Option<&[IpAddr]>,
        deadline: Instant,
        trail: &mut Trail,
    ) -> Result<(), Error> {
        let checking = async {
            let own = self.own_addresses(to.endpoint.port()).await;
            let is_own = |address| own.contains(address);
            let screened = self.screen(to, &is_own, trail)?;
            if let Plan::Verify(_) = self.plan(to, &screened, answers, trail).await? {
                self.forecast(to, &screened, answers, trail).await?;
            }
            Ok(())
        };
        let checked = timeout_at(deadline, checking).await;
        checked.unwrap_or_else(|_| Err(trail.stage.timed_out(to.endpoint)))
    }

    /// Judges an open connection again, under this policy and at this moment.
    pub fn still_allows(&self, to: &Destination<'_>, reached: &Reached) -> Result<(), Refusal> {
        let screened = self.policy.screen(question(to))?;
        reached.judge(&screened).map(drop)
    }

    fn screen<'a>(
        &'a self,
        to: &Destination<'a>,
        is_own: &'a (dyn Fn(IpAddr) -> bool + Sync),
        trail: &mut Trail,
    ) -> Result<Screened<'a>, Error> {
        trail.route = match self.upstream.proxy_for(to) {
            Some(_) => Route::Proxy,
            None => Route::Direct,
        };
        let screened = self.policy.screen(question(to).is_own(is_own));
        screened.map_err(|refusal| refused(Layer::Screen, to.endpoint, refusal))
    }

    fn reuse(
        &self,
        to: &Destination<'_>,
        screened: &Screened<'_>,
        trail: &mut Trail,
    ) -> Option<Connection> {
        let key = PoolKey::of(to)?;
        loop {
            let connection = self.pool.take(&key)?;
            // A refused one is dropped. The name may now have another answer, which `open` judges.
            if let Ok(rule) = connection.reached().judge(screened) {
                trail.arrive(connection.reached(), rule);
                trail.reused = true;
                return Some(connection);
            }
        }
    }

    async fn plan(
        &self,
        to: &Destination<'_>,
        screened: &Screened<'_>,
        answers: Option<&[IpAddr]>,
        trail: &mut Trail,
    ) -> Result<Plan<'_>, Error> {
        match (self.upstream.proxy_for(to), self.upstream.summary.mode) {
            (Some(proxy), Mode::Verify) => Ok(Plan::Verify(proxy)),
            (Some(proxy), Mode::Trust) => {
                let seen = self.resolve_if_possible(to.endpoint, answers).await?;
                trail.resolved = screened.judge(&seen).answers;
                let delegated = screened.delegate(&seen);
                let delegated =
                    delegated.map_err(|refusal| refused(Layer::Proxy, to.endpoint, refusal))?;
                trail.rule = Some(delegated.rule().clone());
                Ok(Plan::Trust(proxy, delegated))
            }
            (proxy, _) => {
                let addresses = self.resolve(to.endpoint, answers).await?;
                let approved = judge(screened, &addresses, trail)?;
                Ok(match proxy {
                    Some(proxy) => Plan::Pin(proxy, approved),
                    None => Plan::Direct(approved),
                })
            }
        }
    }

    /// Only the proxy will know the address. What resolves here is the best forecast of it.
    async fn forecast(
        &self,
        to: &Destination<'_>,
        screened: &Screened<'_>,
        answers: Option<&[IpAddr]>,
        trail: &mut Trail,
    ) -> Result<(), Error> {
        let seen = self.resolve_if_possible(to.endpoint, answers).await?;
        if !seen.is_empty() {
            drop(judge(screened, &seen, trail)?);
        }
        Ok(())
    }

    async fn open(
        &self,
        to: &Destination<'_>,
        screened: &Screened<'_>,
        trail: &mut Trail,
    ) -> Result<Connection, Error> {
        let plan = self.plan(to, screened, None, trail).await?;
        if to.public_only && matches!(plan, Plan::Verify(_)) {
            // The proxy connects before it reports, under grants that this hop may not use.
            self.forecast(to, screened, None, trail).await?;
        }
        let fail = |layer| move |cause| Error::new(layer, to.endpoint, cause);
        let tunneller = |proxy| Tunneller {
            guard: self,
            proxy,
            to,
        };
        trail.stage = if let Plan::Direct(_) = plan {
            Stage::Connect
        } else {
            Stage::Proxy
        };
        let mut connection = match plan {
            Plan::Direct(approved) => {
                let (stream, peer) = dial::approved(approved).await.map_err(fail(Layer::Dial))?;
                Connection::new(
                    Stream::Left(stream),
                    Reached::at(peer, peer, Evidence::Dialed),
                )
            }
            Plan::Pin(proxy, approved) => tunneller(proxy)
                .pinned(approved, &mut trail.dialed)
                .await
                .map_err(fail(Layer::Proxy))?,
            Plan::Verify(proxy) => {
                let connection = tunneller(proxy).reported(screened, &mut trail.dialed).await;
                let connection = connection.map_err(fail(Layer::Proxy))?;
                let target = connection.reached().target;
                // The proxy has connected there, whatever we now think of it.
                (trail.target, trail.evidence) = (target, Some(Evidence::Reported));
                drop(judge(
                    screened,
                    target.map(|target| target.ip()).as_slice(),
                    trail,
                )?);
                connection
            }
            Plan::Trust(proxy, delegated) => {
                let seen = trail.resolved.iter().map(|answer| answer.address).collect();
                let connection = tunneller(proxy)
                    .unverified(delegated, seen, &mut trail.dialed)
                    .await;
                connection.map_err(fail(Layer::Proxy))?
            }
        };
        let rule = connection.reached().judge(screened);
        let rule = rule.map_err(|refusal| refused(Layer::Dial, to.endpoint, refusal))?;
        trail.arrive(connection.reached(), rule);
        if to.scheme == Some(Scheme::Https) {
            trail.stage = Stage::Tls;
            let secured = self.tls.secure(to.endpoint.host(), connection.stream).await;
            connection.stream = secured.map_err(fail(Layer::Dial))?;
        }
        connection.home = PoolKey::of(to).map(|key| (Arc::downgrade(&self.pool), key));
        Ok(connection)
    }

    async fn resolve(
        &self,
        endpoint: &Endpoint,
        answers: Option<&[IpAddr]>,
    ) -> Result<Vec<IpAddr>, Error> {
        match (endpoint.host(), answers) {
            (Host::Name(_), Some(answers)) => Ok(answers.to_vec()),
            (host, _) => (self.resolver.resolve(host).await)
                .map_err(|cause| Error::new(Layer::Dial, endpoint, cause)),
        }
    }

    /// Where the proxy resolves names, this host may have no public DNS at all.
    async fn resolve_if_possible(
        &self,
        endpoint: &Endpoint,
        answers: Option<&[IpAddr]>,
    ) -> Result<Vec<IpAddr>, Error> {
        match timeout(OPTIONAL_LOOKUP, self.resolve(endpoint, answers)).await {
            Ok(Err(error)) if matches!(error.cause(), Cause::TooManyAnswers) => Err(error),
            looked_up => Ok(looked_up.ok().and_then(Result::ok).unwrap_or_default()),
        }
    }

    async fn own_addresses(&self, port: u16) -> OwnAddresses {
        let on_port = |endpoint: &&Endpoint| endpoint.port() == port;
        let mut endpoints: Vec<_> = self
            .protected
            .load()
            .iter()
            .filter(on_port)
            .cloned()
            .collect();
        endpoints.extend(self.upstream.endpoints().filter(on_port).cloned());
        let mut addresses = Vec::new();
        for endpoint in endpoints {
            addresses.extend(
                Box::pin(self.resolve_if_possible(&endpoint, None))
                    .await
                    .unwrap_or_default(),
            );
        }
        OwnAddresses(addresses)
    }
}

fn question<'a>(to: &Destination<'a>) -> Question<'a> {
    Question::new(to.principal, to.endpoint, Timestamp::now())
        .scheme(to.scheme)
        .public_only(to.public_only)
        .host_rules(to.host_rules)
}

fn judge(
    screened: &Screened<'_>,
    addresses: &[IpAddr],
    trail: &mut Trail,
) -> Result<Approved, Error> {
    let layer = match trail.route {
        Route::Direct => Layer::Dial,
        Route::Proxy => Layer::Proxy,
    };
    let judgement = screened.judge(addresses);
    trail.resolved = judgement.answers;
    let approved = judgement
        .verdict
        .map_err(|refusal| refused(layer, screened.endpoint(), refusal))?;
    trail.rule = approved
        .permits()
        .first()
        .map(|permit| permit.rule().clone());
    Ok(approved)
}

fn refused(layer: Layer, endpoint: &Endpoint, refusal: Refusal) -> Error {
    let layer = match refusal.reason() {
        Reason::RedirectToNonPublic => Layer::Redirect,
        _ => layer,
    };
    Error::new(layer, endpoint, Cause::Refused(refusal))
}

const OPTIONAL_LOOKUP: Duration = Duration::from_secs(2);
