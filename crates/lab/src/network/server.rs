//! The HTTP server under receivers and proxies. It counts every connection.

use std::{
    io,
    net::{self, SocketAddr},
    sync::{Arc, Mutex},
    thread,
    time::Duration,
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
    task::JoinHandle,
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
    open: Mutex<Vec<JoinHandle<io::Result<()>>>>,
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
            open: Mutex::default(),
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
            let mut open = lock(&self.open);
            open.retain(|task| !task.is_finished());
            open.push(self.runtime.spawn(serve));
            *accepted += 1;
        }
        *accepted
    }

    /// Returns once every open connection is closed.
    pub(super) fn hang_up(&self) {
        let open = std::mem::take(&mut *lock(&self.open));
        open.iter().for_each(JoinHandle::abort);
        while !open.iter().all(JoinHandle::is_finished) {
            thread::sleep(Duration::from_millis(1));
        }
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
