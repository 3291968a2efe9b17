//! Calls to servers on the sender's own loopback. No other address can be named.

use std::{io, net::Ipv4Addr, time::Duration};

use bytes::Bytes;
use http::{Request, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::{net::TcpStream, runtime, time::timeout};

use super::Answer;

/// It connects from the network namespace of the thread that calls it.
pub(in crate::audit) struct Client(runtime::Runtime);

pub(in crate::audit) struct Response {
    pub(in crate::audit) status: http::StatusCode,
    pub(in crate::audit) body: Bytes,
}

impl Client {
    pub(in crate::audit) fn new() -> io::Result<Self> {
        runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map(Self)
    }

    /// Sends `line`, such as `POST /tools`, with `body` unless that is null.
    pub(in crate::audit) fn call(
        &self,
        port: u16,
        line: &str,
        authorization: Option<&str>,
        body: &Value,
    ) -> io::Result<Response> {
        self.call_with(port, line, &[("authorization", authorization)], body)
    }

    /// The same, with those of `headers` that have a value.
    pub(super) fn call_with(
        &self,
        port: u16,
        line: &str,
        headers: &[(&str, Option<&str>)],
        body: &Value,
    ) -> io::Result<Response> {
        let (method, path) = line.trim().split_once(' ').unwrap_or(("POST", line));
        let mut request = Request::builder()
            .method(method.to_ascii_uppercase().as_str())
            .uri(path.trim())
            .header(header::HOST, format!("127.0.0.1:{port}"))
            .header(header::CONTENT_TYPE, "application/json")
            .header("a2a-version", "1.0");
        for &(name, value) in headers {
            if let Some(value) = value {
                request = request.header(name, value);
            }
        }
        let body = match body {
            Value::Null => Full::default(),
            body => Full::<Bytes>::from(body.to_string()),
        };
        self.exchange(port, line, async |stream| {
            let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
            tokio::spawn(connection);
            let (head, body) = sender.send_request(request.body(body)?).await?.into_parts();
            let body = Limited::new(body, MAX_REPLY_BYTES)
                .collect()
                .await?
                .to_bytes();
            Ok(Response {
                status: head.status,
                body,
            })
        })
    }

    /// Runs `talk` on a connection of its own. `what` names it in an error.
    pub(super) fn exchange<T>(
        &self,
        port: u16,
        what: &str,
        talk: impl AsyncFnOnce(TcpStream) -> Result<T, Box<dyn std::error::Error + Send + Sync>>,
    ) -> io::Result<T> {
        let connect_and_talk = async {
            #[expect(
                clippy::disallowed_methods,
                reason = "the server under audit, on loopback"
            )]
            let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
            stream.set_nodelay(true)?;
            talk(stream).await
        };
        match self
            .0
            .block_on(async { timeout(PATIENCE, connect_and_talk).await })
        {
            Ok(Ok(reply)) => Ok(reply),
            Ok(Err(error)) => Err(io::Error::other(format!("{what}, on port {port}: {error}"))),
            Err(_) => {
                let message = format!("{what} got no answer within {PATIENCE:?}");
                Err(io::Error::new(io::ErrorKind::TimedOut, message))
            }
        }
    }
}

impl Response {
    /// The JSON of a 2xx in which none of the `failures`, as JSON pointers, is set.
    pub(in crate::audit) fn answer(self, failures: &[impl AsRef<str>]) -> Answer<Value> {
        let json: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let mut found = failures
            .iter()
            .filter_map(|place| json.pointer(place.as_ref()));
        if self.status.is_success() && found.all(|value| value.is_null() || value == false) {
            return Ok(json);
        }
        let words = String::from_utf8_lossy(&self.body);
        Err(format!("{} {words:.1000}", self.status.as_u16()))
    }

    /// The JSON of a 2xx.
    pub(in crate::audit) fn json(self) -> Answer<Value> {
        self.answer(&[] as &[&str])
    }
}

pub(super) const MAX_REPLY_BYTES: usize = 4 << 20;
/// Some SDKs hold a call until each of the task's events has waited out a 30-second timeout.
const PATIENCE: Duration = Duration::from_secs(150);
