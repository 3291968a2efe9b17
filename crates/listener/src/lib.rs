//! The accept loop that lasthop's servers share: TLS, header deadlines and draining.

mod tls;

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;
use tower::ServiceExt;

pub use tls::{ServerTls, TlsSettings};

/// A bound port.
#[derive(Debug)]
pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    tls: Option<ServerTls>,
}

/// A connection that has been accepted and has not yet shaken hands.
#[derive(Debug)]
pub struct Accepted {
    stream: TcpStream,
    peer: SocketAddr,
    tls: Option<ServerTls>,
}

/// A client's connection, in clear or inside TLS.
pub type Socket = Either<TcpStream, Box<TlsStream<TcpStream>>>;

/// The client's address, in the extensions of each request that [`Listener::serve`] reads.
#[derive(Clone, Copy, Debug)]
pub struct Peer(pub SocketAddr);

impl Listener {
    /// How long [`serve`](Self::serve) waits for a handshake, or for a request's headers.
    pub const HEADER_TIMEOUT: Duration = Duration::from_secs(30);
    /// The largest request head that [`serve`](Self::serve) reads.
    pub const MAX_HEAD_BYTES: usize = 64 << 10;
    /// How long [`serve`](Self::serve) lets requests finish after it is told to stop.
    pub const DRAIN_TIMEOUT: Duration = Duration::from_secs(30);

    /// Listens on `address`. Call it inside a tokio runtime.
    pub fn bind(address: SocketAddr, tls: Option<ServerTls>) -> Result<Self, BindError> {
        let bind = || {
            let socket = match address {
                SocketAddr::V4(_) => TcpSocket::new_v4()?,
                SocketAddr::V6(_) => TcpSocket::new_v6()?,
            };
            // On Windows this option would let another process take the port.
            socket.set_reuseaddr(cfg!(unix))?;
            socket.set_nodelay(true)?;
            socket.set_keepalive(true)?;
            socket.bind(address)?;
            let socket = socket.listen(BACKLOG)?;
            let address = socket.local_addr()?;
            Ok(Self {
                socket,
                address,
                tls,
            })
        };
        bind().map_err(|cause| BindError { address, cause })
    }

    /// The address that was bound, with the port that the system chose for port 0.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The base URL of this listener, for logs.
    pub fn url(&self) -> String {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        format!("{scheme}://{}", self.address)
    }

    /// The next connection. A failure, such as running out of descriptors, is logged and outlived.
    pub async fn accept(&self) -> Accepted {
        let mut warned = false;
        loop {
            match self.socket.accept().await {
                Ok((stream, peer)) => {
                    let tls = self.tls.clone();
                    return Accepted { stream, peer, tls };
                }
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    if !std::mem::replace(&mut warned, true) {
                        tracing::warn!(%error, "cannot accept a connection; trying again");
                    }
                    sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }

    /// Answers HTTP/1.1 with `service` until `stop` completes, then lets open requests finish.
    pub async fn serve<S, B>(self, service: S, stop: impl Future<Output = ()>)
    where
        S: tower::Service<
                http::Request<Incoming>,
                Response = http::Response<B>,
                Error = Infallible,
            >,
        S: Clone + Send + 'static,
        S::Future: Send,
        B: Body<Data: Send, Error: Into<Box<dyn std::error::Error + Send + Sync>>>,
        B: Send + 'static,
    {
        let connections = GracefulShutdown::new();
        tokio::pin!(stop);
        loop {
            let accepted = tokio::select! {
                accepted = self.accept() => accepted,
                () = &mut stop => break,
            };
            let peer = Peer(accepted.peer());
            let service = service
                .clone()
                .map_request(move |mut request: http::Request<_>| {
                    request.extensions_mut().insert(peer);
                    request
                });
            let watcher = connections.watcher();
            tokio::spawn(async move {
                let Ok(Ok(socket)) = timeout(Self::HEADER_TIMEOUT, accepted.handshake()).await
                else {
                    return;
                };
                let connection = http1::Builder::new()
                    .timer(TokioTimer::new())
                    .header_read_timeout(Self::HEADER_TIMEOUT)
                    .max_buf_size(Self::MAX_HEAD_BYTES)
                    .serve_connection(TokioIo::new(socket), TowerToHyperService::new(service));
                if let Err(error) = watcher.watch(connection).await {
                    tracing::debug!(%error, peer = %peer.0, "connection ended early");
                }
            });
        }
        drop(self);
        if timeout(Self::DRAIN_TIMEOUT, connections.shutdown())
            .await
            .is_err()
        {
            tracing::warn!("stopped with requests still open");
        }
    }
}

impl Accepted {
    /// The client's address.
    pub fn peer(&self) -> SocketAddr {
        self.peer
    }

    /// Completes TLS, if the listener has it. The caller sets the deadline.
    pub async fn handshake(self) -> io::Result<Socket> {
        match self.tls {
            None => Ok(Either::Left(self.stream)),
            Some(tls) => Ok(Either::Right(Box::new(tls.accept(self.stream).await?))),
        }
    }
}

/// Raises the soft limit on open files, which is usually 1,024, to the hard one.
pub fn raise_descriptor_limit() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let maximum = getrlimit(Resource::Nofile).maximum;
        if let Err(error) = setrlimit(
            Resource::Nofile,
            Rlimit {
                current: maximum,
                maximum,
            },
        ) {
            tracing::warn!(%error, "cannot raise the limit on open files");
        }
    }
}

/// The address could not be bound.
#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address}: {cause}. Stop what uses it, or choose another address")]
pub struct BindError {
    address: SocketAddr,
    cause: io::Error,
}

const BACKLOG: u32 = 4096;
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
