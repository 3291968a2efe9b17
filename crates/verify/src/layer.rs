//! The tower layer: reads the body within limits, verifies, and runs the handler once per push.

use std::mem;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::SystemTime;

use bytes::Bytes;
use http::header::{ALLOW, RETRY_AFTER, WWW_AUTHENTICATE};
use http::request::Parts;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body::Body;
use http_body_util::Full;
use tower::{Layer, Service};

use crate::body::BodyReader;
use crate::duplicates::Held;
use crate::{
    BoxError, BoxFuture, Claim, DuplicateStore, MemoryStore, Push, Reason, Refusal, Verifier,
};

/// Lets only verified pushes through to a service, and each of them once.
///
/// The service gets the original headers and body, and the [`Push`] as a request extension. Its
/// 2xx marks the push as handled; after any other ending a retry runs it again. The layer's own
/// answers have no body.
#[derive(Clone)]
#[must_use]
pub struct VerifyLayer {
    verifier: Verifier,
    store: Arc<dyn DuplicateStore>,
    report: Arc<Report>,
    bodies: BodyReader,
}

type Report = dyn Fn(&Verdict, StatusCode) + Send + Sync;

/// What the layer made of a request.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Verdict {
    /// The handler ran, and the sender got its answer.
    Accepted(Push),
    /// It was handled before. The sender got a 200.
    Duplicate(Push),
    /// It is being handled now. The sender got a 503, since that run may yet fail.
    InProgress(Push),
    /// A check failed.
    Refused(Refusal),
}

impl VerifyLayer {
    /// The default for [`max_body`](Self::max_body): 16 MiB, the most that lasthop sends by default.
    pub const DEFAULT_MAX_BODY: usize = 16 * 1024 * 1024;

    /// Remembers duplicates in a [`MemoryStore`], and logs refusals through `tracing`.
    pub fn new(verifier: Verifier) -> Self {
        Self {
            verifier,
            store: Arc::new(MemoryStore::default()),
            report: Arc::new(log_refusal),
            bodies: BodyReader::new(Self::DEFAULT_MAX_BODY),
        }
    }

    /// Remembers duplicates in `store`, which several layers may share.
    pub fn duplicates(self, store: Arc<dyn DuplicateStore>) -> Self {
        Self { store, ..self }
    }

    /// Tells `report` of each request and the status that answers it, in place of the log.
    pub fn on_verdict(self, report: impl Fn(&Verdict, StatusCode) + Send + Sync + 'static) -> Self {
        Self {
            report: Arc::new(report),
            ..self
        }
    }

    /// Refuses a larger body. All bodies still arriving may together hold 16 times as much.
    pub fn max_body(mut self, bytes: usize) -> Self {
        self.bodies.max_bytes = bytes;
        self
    }

    /// Refuses a body that takes longer to arrive. The default is 15 seconds.
    #[cfg(feature = "net")]
    pub fn body_timeout(mut self, timeout: std::time::Duration) -> Self {
        self.bodies.timeout = timeout;
        self
    }

    /// Returns the push and its claim if the handler should run, and the verdict if not.
    async fn admit<B>(&self, head: &Parts, body: B) -> Result<(Push, Option<Held>), Verdict>
    where
        B: Body<Error: Into<BoxError>>,
    {
        if head.method != Method::POST {
            return Err(Verdict::Refused(
                Reason::WrongMethod.because("A push is a POST."),
            ));
        }
        if let Err(refusal) = self.verifier.verify_headers(&head.headers).await {
            self.bodies.discard(body).await;
            return Err(Verdict::Refused(refusal));
        }
        let body = self.bodies.read(body).await.map_err(Verdict::Refused)?;
        let push = self
            .verifier
            .verify_at(&head.headers, body, SystemTime::now())
            .map_err(Verdict::Refused)?;
        let Some(key) = push.duplicate_key() else {
            return Ok((push, None));
        };
        match self.store.claim(key).await {
            Ok(Claim::Granted) => Ok((push, Some(Held::new(self.store.clone(), key)))),
            Ok(Claim::Running) => Err(Verdict::InProgress(push)),
            Ok(Claim::Finished) => Err(Verdict::Duplicate(push)),
            Err(error) => Err(Verdict::Refused(
                Reason::StoreUnavailable.because(format!("Cannot check for a duplicate: {error}.")),
            )),
        }
    }
}

impl<S> Layer<S> for VerifyLayer {
    type Service = Verify<S>;

    fn layer(&self, handler: S) -> Verify<S> {
        Verify {
            layer: self.clone(),
            handler,
        }
    }
}

/// A service behind a [`VerifyLayer`].
#[derive(Clone)]
pub struct Verify<S> {
    layer: VerifyLayer,
    handler: S,
}

impl<S, B, R> Service<Request<B>> for Verify<S>
where
    S: Service<Request<Full<Bytes>>, Response = Response<R>> + Clone + Send + 'static,
    S::Future: Send,
    S::Error: Send,
    B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
    R: Default + Send,
{
    type Response = Response<R>;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<Response<R>, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.handler.poll_ready(context)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        // The handler that was polled is the ready one, so the clone stays behind.
        let Self { layer, mut handler } = mem::replace(self, self.clone());
        Box::pin(async move {
            let (mut head, body) = request.into_parts();
            let (push, held) = match layer.admit(&head, body).await {
                Ok(admitted) => admitted,
                Err(verdict) => {
                    let response = answer(&verdict);
                    (layer.report)(&verdict, response.status());
                    return Ok(response);
                }
            };
            head.extensions.insert(push.clone());
            let result = handler
                .call(Request::from_parts(head, push.body().clone().into()))
                .await;
            let status = result
                .as_ref()
                .map_or(StatusCode::INTERNAL_SERVER_ERROR, Response::status);
            if let Some(held) = held.filter(|_| status.is_success()) {
                held.commit().await;
            }
            (layer.report)(&Verdict::Accepted(push), status);
            result
        })
    }
}

/// The layer's own answer, when the handler did not run.
fn answer<R: Default>(verdict: &Verdict) -> Response<R> {
    let status = match verdict {
        Verdict::Accepted(_) | Verdict::Duplicate(_) => StatusCode::OK,
        Verdict::InProgress(_) => StatusCode::SERVICE_UNAVAILABLE,
        Verdict::Refused(refusal) => refusal.status(),
    };
    let header = match status {
        StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, "Bearer")),
        StatusCode::METHOD_NOT_ALLOWED => Some((ALLOW, "POST")),
        StatusCode::SERVICE_UNAVAILABLE => Some((RETRY_AFTER, "5")),
        _ => None,
    };
    let mut response = Response::default();
    *response.status_mut() = status;
    response
        .headers_mut()
        .extend(header.map(|(name, text)| (name, HeaderValue::from_static(text))));
    response
}

fn log_refusal(verdict: &Verdict, _: StatusCode) {
    if let Verdict::Refused(refusal) = verdict {
        tracing::warn!(
            reason = refusal.reason().code(),
            "refused a push: {refusal}"
        );
    }
}
