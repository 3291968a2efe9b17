//! Reads a stranger's body within limits of size, time and shared memory.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::{Buf, BufMut, Bytes};
use http_body::Body;
use http_body_util::{BodyExt, Limited};

use crate::{BoxError, Reason, Refusal};

/// How many bodies of the largest size may be arriving at once.
const FULL_BODIES_AT_ONCE: usize = 16;

#[derive(Clone)]
pub(crate) struct BodyReader {
    pub(crate) max_bytes: usize,
    #[cfg(feature = "net")]
    pub(crate) timeout: std::time::Duration,
    /// Bytes rather than requests are counted, so that idle connections cannot fill the budget.
    arriving: Arc<AtomicUsize>,
}

impl BodyReader {
    pub(crate) fn new(max_bytes: usize) -> Self {
        Self {
            max_bytes,
            #[cfg(feature = "net")]
            timeout: std::time::Duration::from_secs(15),
            arriving: Arc::default(),
        }
    }

    pub(crate) async fn read(
        &self,
        body: impl Body<Error: Into<BoxError>>,
    ) -> Result<Bytes, Refusal> {
        self.in_time(self.collect(body)).await
    }

    /// Reads a refused body and keeps none of it. Left unread, it would reset the connection
    /// before the sender has the answer.
    pub(crate) async fn discard(&self, body: impl Body<Error: Into<BoxError>>) {
        let mut body = pin!(Limited::new(body, self.max_bytes));
        let skipping = async {
            while let Some(Ok(_)) = body.frame().await {}
            Ok(())
        };
        let _ = self.in_time(skipping).await;
    }

    async fn in_time<T>(
        &self,
        reading: impl Future<Output = Result<T, Refusal>>,
    ) -> Result<T, Refusal> {
        #[cfg(feature = "net")]
        let reading = async {
            let late = |_| incomplete(format!("it took over {:?}", self.timeout));
            tokio::time::timeout(self.timeout, reading)
                .await
                .map_err(late)?
        };
        reading.await
    }

    async fn collect(&self, body: impl Body<Error: Into<BoxError>>) -> Result<Bytes, Refusal> {
        self.check_size(usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX))?;
        let mut body = pin!(body.map_err(|error| incomplete(error.into())));
        let mut collected = Vec::new();
        let mut share = Share {
            of: &self.arriving,
            bytes: 0,
        };
        while let Some(frame) = body.frame().await {
            let Ok(data) = frame?.into_data() else {
                continue;
            };
            self.check_size(collected.len() + data.remaining())?;
            if share.grow(data.remaining()) > self.max_bytes.saturating_mul(FULL_BODIES_AT_ONCE) {
                return Err(
                    Reason::Overloaded.because("Too many large bodies are arriving at once.")
                );
            }
            collected.put(data);
        }
        Ok(collected.into())
    }

    fn check_size(&self, bytes: usize) -> Result<(), Refusal> {
        if bytes > self.max_bytes {
            let message = format!("The body is over the limit of {} bytes.", self.max_bytes);
            return Err(Reason::BodyTooLarge.because(message));
        }
        Ok(())
    }
}

/// One body's part of the budget, given back when reading ends in any way.
struct Share<'a> {
    of: &'a AtomicUsize,
    bytes: usize,
}

impl Share<'_> {
    /// Returns the total of all shares.
    fn grow(&mut self, bytes: usize) -> usize {
        self.bytes += bytes;
        self.of.fetch_add(bytes, Relaxed) + bytes
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        self.of.fetch_sub(self.bytes, Relaxed);
    }
}

fn incomplete(cause: impl std::fmt::Display) -> Refusal {
    Reason::BodyIncomplete.because(format!("The body did not arrive in full: {cause}."))
}
