//! One fixed http or https URL. No proxy, no redirects, and a connection for each request.

use std::sync::Arc;

use bytes::Bytes;
use http::header::HOST;
use http::uri::PathAndQuery;
use http::{HeaderValue, Request, Response, Uri};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::{BoxError, SetupError};

pub(super) struct Endpoint {
    host: String,
    port: u16,
    host_header: HeaderValue,
    target: Uri,
    tls: Option<TlsConnector>,
}

impl Endpoint {
    pub(super) fn parse(url: &str) -> Result<Self, SetupError> {
        Self::read(url.trim()).map_err(|cause| SetupError::InvalidUrl(cause.to_string()))
    }

    fn read(url: &str) -> Result<Self, BoxError> {
        let uri: Uri = url.parse()?;
        let (authority, tls, default_port) = match (uri.scheme_str(), uri.authority()) {
            (Some("http"), Some(authority)) => (authority, None, 80),
            (Some("https"), Some(authority)) => (authority, Some(system_tls()?), 443),
            _ => return Err("it must start with http:// or https://".into()),
        };
        // Read by hand, since `Authority` reports a port that is out of range as no port.
        let port = match authority.as_str().strip_prefix(authority.host()) {
            Some("") => default_port,
            Some(port) if !port.contains('@') => (port.trim_start_matches(':').parse())
                .map_err(|_| "its port must be a number up to 65535")?,
            _ => return Err("it must not hold a user name or password".into()),
        };
        let query = uri
            .query()
            .map(|query| format!("?{query}"))
            .unwrap_or_default();
        Ok(Self {
            host: authority.host().trim_matches(['[', ']']).to_owned(),
            port,
            host_header: authority.as_str().parse()?,
            target: format!("{}{query}", uri.path())
                .parse::<PathAndQuery>()?
                .into(),
            tls,
        })
    }

    /// Sends `request` here, whatever URI it had. The caller sets the deadline.
    pub(super) async fn send(
        &self,
        mut request: Request<Full<Bytes>>,
    ) -> Result<Response<Incoming>, BoxError> {
        *request.uri_mut() = self.target.clone();
        request.headers_mut().insert(HOST, self.host_header.clone());
        #[expect(clippy::disallowed_methods, reason = "the operator chose this address")]
        let stream = TcpStream::connect((self.host.as_str(), self.port)).await?;
        stream.set_nodelay(true)?;
        match &self.tls {
            None => exchange(stream, request).await,
            Some(tls) => {
                let name = ServerName::try_from(self.host.clone())?;
                exchange(tls.connect(name, stream).await?, request).await
            }
        }
    }
}

async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    request: Request<Full<Bytes>>,
) -> Result<Response<Incoming>, BoxError> {
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    // It ends once the response has been read or dropped.
    tokio::spawn(connection);
    Ok(sender.send_request(request).await?)
}

fn system_tls() -> Result<TlsConnector, BoxError> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    if roots.is_empty() {
        return Err("no trusted certificates were found; install some or set SSL_CERT_FILE".into());
    }
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    Ok(Arc::new(config).into())
}
