//! An open, judged connection.

use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Weak};
use std::task::{Context, Waker};

use lasthop_http1::{Inbox, write_header};
use lasthop_policy::{Origin, Refusal, Screened};
use lasthop_settings::Secret;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::Instant;
use tokio_util::either::Either;

use crate::pool::{Pool, PoolKey};
use crate::trail::Evidence;

/// A bare socket, or anything layered on one.
pub type Stream = Either<TcpStream, Box<dyn Duplex>>;

/// A stream that can be read and written.
pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

/// A connection to a destination that policy allows.
pub struct Connection {
    /// The stream.
    pub stream: Stream,
    /// What has been read from it and not used.
    pub inbox: Inbox,
    reached: Reached,
    pub(crate) opened: Instant,
    /// Set if the peer is a proxy that reads our requests and forwards them.
    pub(crate) forwarder: Option<Forwarder>,
    pub(crate) home: Option<(Weak<Pool>, PoolKey)>,
}

pub(crate) struct Forwarder {
    pub(crate) authorization: Option<Secret>,
}

impl Connection {
    /// Where it leads.
    pub fn reached(&self) -> &Reached {
        &self.reached
    }

    /// Whether a response on it may be the upstream proxy's own.
    pub fn is_forwarded(&self) -> bool {
        self.forwarder.is_some()
    }

    /// Appends a request line and the fields that depend on the route, `Host` among them.
    pub fn start_request(
        &self,
        head: &mut Vec<u8>,
        method: &str,
        origin: &Origin,
        path_and_query: &str,
    ) {
        let authority = origin.authority();
        let prefix = if self.is_forwarded() {
            ["http://", &authority]
        } else {
            ["", ""]
        };
        for part in [
            method,
            " ",
            prefix[0],
            prefix[1],
            path_and_query,
            " HTTP/1.1\r\n",
        ] {
            head.extend_from_slice(part.as_bytes());
        }
        write_header(head, "Host", &authority);
        if let Some(Forwarder {
            authorization: Some(value),
        }) = &self.forwarder
        {
            write_header(head, "Proxy-Authorization", value.expose());
        }
    }

    /// Offers it for reuse. Call this only between two whole exchanges.
    pub fn release(mut self) {
        let home = self
            .home
            .take()
            .and_then(|(pool, key)| Some((pool.upgrade()?, key)));
        if let (Some((pool, key)), []) = (home, self.inbox.pending()) {
            pool.put(key, self);
        }
    }

    pub(crate) fn new(stream: Stream, reached: Reached) -> Self {
        Self {
            stream,
            inbox: Inbox::default(),
            reached,
            opened: Instant::now(),
            forwarder: None,
            home: None,
        }
    }

    /// Whether the peer has neither closed it nor spoken out of turn.
    pub(crate) fn is_quiet(&mut self) -> bool {
        let mut never_woken = Context::from_waker(Waker::noop());
        self.inbox
            .poll_fill(&mut never_woken, &mut self.stream)
            .is_pending()
    }
}

/// Where a connection leads: all that is needed to judge it again.
#[derive(Clone, Debug)]
pub struct Reached {
    pub(crate) dialed: SocketAddr,
    pub(crate) target: Option<SocketAddr>,
    pub(crate) evidence: Evidence,
    /// With no `target`, what the name resolved to here.
    seen: Box<[IpAddr]>,
}

impl Reached {
    pub(crate) fn at(dialed: SocketAddr, target: SocketAddr, evidence: Evidence) -> Self {
        Self {
            dialed,
            target: Some(target),
            evidence,
            seen: Box::default(),
        }
    }

    pub(crate) fn unverified(dialed: SocketAddr, seen: Box<[IpAddr]>) -> Self {
        Self {
            dialed,
            target: None,
            evidence: Evidence::Unverified,
            seen,
        }
    }

    /// The rule that allows it.
    pub(crate) fn judge(&self, screened: &Screened<'_>) -> Result<Arc<str>, Refusal> {
        let target = self.target.map(|target| [target.ip()]);
        let addresses = target.as_ref().map_or(&*self.seen, |target| target);
        Ok(screened.delegate(addresses)?.rule().clone())
    }
}
