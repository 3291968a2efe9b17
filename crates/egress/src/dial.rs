//! Opens sockets. There are two ways in: the policy's approval, and the operator's own proxy.

use std::net::SocketAddr;
use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt};
use lasthop_policy::{Approved, Permit};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::dns::Resolver;
use crate::error::Cause;
use crate::upstream::Proxy;

/// The first of the approved addresses to answer, and which it was.
pub(crate) async fn approved(approved: Approved) -> Result<(TcpStream, SocketAddr), Cause> {
    race(
        approved.permits().iter().map(Permit::address).collect(),
        connect,
    )
    .await
}

/// The operator chose the proxy, so policy has no say in its address.
pub(crate) async fn proxy(
    proxy: &Proxy,
    resolver: &Resolver,
) -> Result<(TcpStream, SocketAddr), Cause> {
    let endpoint = proxy.origin.endpoint();
    let addresses = resolver.resolve(endpoint.host()).await?.into_iter();
    race(
        addresses
            .map(|address| (address, endpoint.port()).into())
            .collect(),
        connect,
    )
    .await
}

/// Happy Eyeballs (RFC 8305): the next address is tried when one fails or is slow, and the first
/// success wins.
pub(crate) async fn race<T, F: Future<Output = Result<T, Cause>>>(
    addresses: Vec<SocketAddr>,
    attempt: impl Fn(SocketAddr) -> F,
) -> Result<T, Cause> {
    if let [only] = addresses[..] {
        return attempt(only).await;
    }
    let mut waiting = alternate_families(addresses).take(MAX_ATTEMPTS);
    let mut running = FuturesUnordered::new();
    let mut failure = Cause::NoSuchHost;
    loop {
        running.extend(waiting.next().map(&attempt));
        match timeout(HEAD_START, running.next()).await {
            Ok(Some(Ok(winner))) => return Ok(winner),
            // "No route" for one family says less than what the other family's host answered.
            Ok(Some(Err(cause)))
                if cause.is_unroutable() && !matches!(failure, Cause::NoSuchHost) => {}
            Ok(Some(Err(cause))) => failure = cause,
            Ok(None) => return Err(failure),
            Err(_slow) => {}
        }
    }
}

fn alternate_families(addresses: Vec<SocketAddr>) -> impl Iterator<Item = SocketAddr> {
    let mut seen = [0, 0];
    let rank = |address: SocketAddr| {
        let family = usize::from(address.is_ipv4());
        seen[family] += 1;
        (seen[family], family, address)
    };
    let mut ranked: Vec<_> = addresses.into_iter().map(rank).collect();
    ranked.sort_unstable();
    ranked.into_iter().map(|(_, _, address)| address)
}

async fn connect(address: SocketAddr) -> Result<(TcpStream, SocketAddr), Cause> {
    #[expect(clippy::disallowed_methods, reason = "this is the one way out")]
    let stream = TcpStream::connect(address).await.map_err(Cause::Connect)?;
    stream.set_nodelay(true).map_err(Cause::Connect)?;
    Ok((stream, address))
}

const HEAD_START: Duration = Duration::from_millis(250);
const MAX_ATTEMPTS: usize = 16;
