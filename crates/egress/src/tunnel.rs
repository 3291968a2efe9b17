//! The three ways through an upstream proxy. None falls back to another.

use std::net::{IpAddr, SocketAddr};
use std::sync::{Mutex, PoisonError};

use lasthop_http1::{Inbox, Response, write_header};
use lasthop_policy::{Approved, Delegated, Endpoint, Permit, Scheme, Screened};
use tokio::io::AsyncWriteExt;

use crate::connection::{Connection, Forwarder, Reached, Stream};
use crate::error::Cause;
use crate::guard::{Destination, Guard};
use crate::proxy_status::{self, ProxyAnswer};
use crate::trail::Evidence;
use crate::upstream::Proxy;
use crate::{MAX_REPLY_HEAD_BYTES, dial};

/// Each method sets `dialed` as soon as the proxy has accepted a connection.
pub(crate) struct Tunneller<'a> {
    pub(crate) guard: &'a Guard,
    pub(crate) proxy: &'a Proxy,
    pub(crate) to: &'a Destination<'a>,
}

impl Tunneller<'_> {
    /// Asks for an approved address, so the proxy has nothing to resolve.
    pub(crate) async fn pinned(
        &self,
        approved: Approved,
        dialed: &mut Option<SocketAddr>,
    ) -> Result<Connection, Cause> {
        let dialed = &Mutex::new(dialed);
        let addresses = approved.permits().iter().map(Permit::address).collect();
        dial::race(addresses, |target| async move {
            let (stream, peer) = self
                .reach(|peer| **dialed.lock().unwrap_or_else(PoisonError::into_inner) = Some(peer))
                .await?;
            self.connect(stream, &target.into(), |_| {
                Ok(Reached::at(peer, target, Evidence::Pinned))
            })
            .await
        })
        .await
    }

    /// Asks for the name, and demands to be told the address. The caller must judge it.
    pub(crate) async fn reported(
        &self,
        screened: &Screened<'_>,
        dialed: &mut Option<SocketAddr>,
    ) -> Result<Connection, Cause> {
        let endpoint = screened.endpoint();
        let (stream, peer) = self.reach(|peer| *dialed = Some(peer)).await?;
        self.connect(stream, endpoint, |reply| {
            let target = proxy_status::final_address(&reply.headers, endpoint.port());
            Ok(Reached::at(
                peer,
                target.ok_or(Cause::ProxyUnreported)?,
                Evidence::Reported,
            ))
        })
        .await
    }

    /// Hands over the name as any client does: in a CONNECT, or for plain http in each request.
    pub(crate) async fn unverified(
        &self,
        delegated: Delegated,
        seen: Box<[IpAddr]>,
        dialed: &mut Option<SocketAddr>,
    ) -> Result<Connection, Cause> {
        let (stream, peer) = self.reach(|peer| *dialed = Some(peer)).await?;
        let reached = Reached::unverified(peer, seen);
        if self.to.scheme != Some(Scheme::Http) {
            return self
                .connect(stream, delegated.endpoint(), |_| Ok(reached))
                .await;
        }
        let mut connection = Connection::new(stream, reached);
        let authorization = self
            .guard
            .upstream
            .authorization(self.proxy, self.to.principal);
        connection.forwarder = Some(Forwarder { authorization });
        Ok(connection)
    }

    async fn reach(
        &self,
        on_dialed: impl FnOnce(SocketAddr),
    ) -> Result<(Stream, SocketAddr), Cause> {
        let origin = &self.proxy.origin;
        let unreachable =
            |cause| Cause::ProxyUnreachable(origin.endpoint().clone(), Box::new(cause));
        let (socket, peer) = dial::proxy(self.proxy, &self.guard.resolver)
            .await
            .map_err(unreachable)?;
        on_dialed(peer);
        let mut stream = Stream::Left(socket);
        if origin.scheme() == Scheme::Https {
            stream = self
                .guard
                .tls
                .secure(origin.endpoint().host(), stream)
                .await
                .map_err(unreachable)?;
        }
        Ok((stream, peer))
    }

    async fn connect(
        &self,
        mut stream: Stream,
        endpoint: &Endpoint,
        reached: impl FnOnce(&Response<'_>) -> Result<Reached, Cause>,
    ) -> Result<Connection, Cause> {
        let mut request =
            format!("CONNECT {endpoint} HTTP/1.1\r\nHost: {endpoint}\r\n").into_bytes();
        if let Some(value) = self
            .guard
            .upstream
            .authorization(self.proxy, self.to.principal)
        {
            write_header(&mut request, "Proxy-Authorization", value.expose());
        }
        if let Some(via) = self.to.via {
            write_header(&mut request, "Via", via);
        }
        request.extend_from_slice(b"\r\n");

        let mut inbox = Inbox::default();
        let exchange = async {
            stream.write_all(&request).await?;
            stream.flush().await?;
            inbox.head(&mut stream, MAX_REPLY_HEAD_BYTES).await
        };
        let head = exchange.await.map_err(Cause::ProxyProtocol)?;
        let reply = Response::parse(&head).map_err(Cause::ProxyProtocol)?;
        if !(200..300).contains(&reply.status) {
            return Err(Cause::ProxyAnswered(ProxyAnswer::new(
                &reply,
                self.guard.upstream().mode,
            )));
        }
        // In HTTP and TLS the client speaks first, so early bytes would pose as the answer.
        if self.to.scheme.is_some() && !inbox.pending().is_empty() {
            return Err(Cause::ProxyProtocol(lasthop_http1::Error::Malformed));
        }
        let mut connection = Connection::new(stream, reached(&reply)?);
        connection.inbox = inbox;
        Ok(connection)
    }
}
