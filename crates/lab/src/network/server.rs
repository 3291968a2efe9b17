//! The HTTP server under receivers and proxies. It counts every connection.

use std::{
    io,
    net::{self, SocketAddr},
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use http_body_util::combinators::UnsyncBoxBody;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use rustls::ServerConfig;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    runtime::Handle,
};
use tokio_rustls::TlsAcceptor;

use super::{lock, side::on_readable};

pub(super) type Response = http::Response<UnsyncBoxBody<Bytes, io::Error>>;

/// What a [`Server`] does with a request. An error closes the connection without a reply.
pub(super) trait Handler: Send + Sync + 'static {
    fn handle(
        self: Arc<Self>,
        connection: Connection,
        request: http::Request<Incoming>,
    ) -> impl Future<Output = io::Result<Response>> + Send;
}

#[derive(Clone)]
pub(super) struct Connection {
    pub(super) number: usize,
    pub(super) peer: SocketAddr,
    pub(super) local: SocketAddr,
    pub(super) sni: Option<String>,
}

pub(super) struct Server<H> {
    pub(super) address: SocketAddr,
    pub(super) handler: Arc<H>,
    listener: net::TcpListener,
    tls: Option<TlsAcceptor>,
    accepted: Mutex<usize>,
    runtime: Handle,
}

impl<H: Handler> Server<H> {
    pub(super) fn start(
        listener: net::TcpListener,
        tls: Option<Arc<ServerConfig>>,
        handler: H,
        runtime: &Handle,
    ) -> io::Result<Arc<Self>> {
        listener.set_nonblocking(true)?;
        let server = Arc::new(Self {
            address: listener.local_addr()?,
            handler: Arc::new(handler),
            listener,
            tls: tls.map(TlsAcceptor::from),
            accepted: Mutex::new(0),
            runtime: runtime.clone(),
        });
        let (socket, accepting) = (server.listener.try_clone()?, server.clone());
        runtime.spawn(on_readable(socket.into(), move || {
            accepting.connections();
        }));
        Ok(server)
    }

    /// Accepts whatever is waiting and returns the total, which so never lags behind the kernel.
    pub(super) fn connections(self: &Arc<Self>) -> usize {
        let mut accepted = lock(&self.accepted);
        while let Ok((stream, peer)) = self.listener.accept() {
            let serve = self.clone().serve(stream, peer, *accepted);
            self.runtime.spawn(serve);
            *accepted += 1;
        }
        *accepted
    }

    async fn serve(
        self: Arc<Self>,
        stream: net::TcpStream,
        peer: SocketAddr,
        number: usize,
    ) -> io::Result<()> {
        stream.set_nonblocking(true)?;
        stream.set_nodelay(true)?;
        let stream = TcpStream::from_std(stream)?;
        let mut connection = Connection {
            number,
            peer,
            local: stream.local_addr()?,
            sni: None,
        };
        let Some(tls) = &self.tls else {
            return self.speak_http(stream, connection).await;
        };
        let stream = tls.accept(stream).await?;
        connection.sni = stream.get_ref().1.server_name().map(str::to_owned);
        self.speak_http(stream, connection).await
    }

    async fn speak_http(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        connection: Connection,
    ) -> io::Result<()> {
        let handler = self.handler.clone();
        let service =
            service_fn(move |request| handler.clone().handle(connection.clone(), request));
        http1::Builder::new()
            .half_close(true)
            .serve_connection(TokioIo::new(stream), service)
            .with_upgrades()
            .await
            .map_err(io::Error::other)
    }
}
