//! A small client of the service's own API, for the command line.

use std::error::Error;
use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request, header};
use http_body_util::{BodyExt, Empty};
use hyper_util::rt::TokioIo;
use lasthop_policy::{Scheme, WebUrl};
use lasthop_settings::Secret;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use rustls::pki_types::ServerName;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

/// Reads and replays deliveries. An https server is verified with the system's roots, or with
/// `SSL_CERT_FILE`.
#[derive(Debug)]
pub struct Client {
    server: WebUrl,
    key: Secret,
}

/// Why a call has no result.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ClientError {
    /// Nothing answered, or not as the service does.
    #[error("no answer from lasthop at {0}: {1}. Start `lasthop serve`, or correct --server")]
    Unreachable(String, String),
    /// The service answered with this status and this explanation.
    #[error("the service answered {0}: {1}")]
    Refused(u16, String),
}

type Fallible<T> = Result<T, Box<dyn Error + Send + Sync>>;

impl Client {
    /// A client of the service whose base URL is `server`.
    pub fn new(server: WebUrl, key: Secret) -> Self {
        Self { server, key }
    }

    /// One page of `GET /v1/deliveries`.
    pub async fn deliveries(&self, query: &[(&str, &str)]) -> Result<Value, ClientError> {
        self.call(Method::GET, "", query).await
    }

    /// `GET /v1/deliveries/{id}`.
    pub async fn delivery(&self, id: &str) -> Result<Value, ClientError> {
        self.call(Method::GET, &format!("/{}", encode(id)), &[])
            .await
    }

    /// `POST /v1/deliveries/{id}/replay`.
    pub async fn replay(&self, id: &str) -> Result<Value, ClientError> {
        self.call(Method::POST, &format!("/{}/replay", encode(id)), &[])
            .await
    }

    /// One page of `POST /v1/deliveries/replay`.
    pub async fn replay_all(&self, query: &[(&str, &str)]) -> Result<Value, ClientError> {
        self.call(Method::POST, "/replay", query).await
    }

    async fn call(
        &self,
        method: Method,
        rest: &str,
        query: &[(&str, &str)],
    ) -> Result<Value, ClientError> {
        let base = self.server.path().trim_end_matches('/');
        let query = query
            .iter()
            .map(|(name, value)| format!("{name}={}", encode(value)));
        let target = format!(
            "{base}/v1/deliveries{rest}?{}",
            Vec::from_iter(query).join("&")
        );
        let answer = tokio::time::timeout(DEADLINE, self.exchange(method, &target)).await;
        let (status, body) = answer
            .unwrap_or_else(|late| Err(late.into()))
            .map_err(|cause| {
                ClientError::Unreachable(self.server.origin().to_string(), cause.to_string())
            })?;
        if (200..300).contains(&status) {
            return Ok(body);
        }
        let explanation = body["error"]["details"][0]["metadata"]["explanation"].as_str();
        Err(ClientError::Refused(
            status,
            explanation.unwrap_or("no reason").into(),
        ))
    }

    async fn exchange(&self, method: Method, target: &str) -> Fallible<(u16, Value)> {
        let request = Request::builder()
            .method(method)
            .uri(target)
            .header(header::HOST, self.server.origin().authority())
            .header(
                header::AUTHORIZATION,
                format!("Bearer {}", self.key.expose()),
            )
            .body(Empty::new())?;
        let endpoint = self.server.endpoint();
        let host = endpoint.host().to_string();
        let host = host.trim_matches(['[', ']']);
        #[expect(clippy::disallowed_methods, reason = "the operator named this server")]
        let stream = TcpStream::connect((host, endpoint.port())).await?;
        if self.server.origin().scheme() == Scheme::Http {
            return send(stream, request).await;
        }
        let tls = TlsConnector::from(std::sync::Arc::new(crate::tls::trusting(None)?));
        let name = ServerName::try_from(host)?.to_owned();
        send(tls.connect(name, stream).await?, request).await
    }
}

async fn send(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    request: Request<Empty<Bytes>>,
) -> Fallible<(u16, Value)> {
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let (head, body) = sender.send_request(request).await?.into_parts();
    let body = serde_json::from_slice(&body.collect().await?.to_bytes());
    let body = body.map_err(|_| format!("the reply, a {}, is not JSON", head.status))?;
    Ok((head.status.as_u16(), body))
}

fn encode(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

const DEADLINE: Duration = Duration::from_secs(90);
