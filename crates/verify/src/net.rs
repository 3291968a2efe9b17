//! Requests to the two addresses that a receiver's operator chooses: the keys and the application.

mod endpoint;
mod forward;

use std::time::Duration;

use http::{Request, StatusCode};
use http_body_util::{BodyExt, Limited};

use self::endpoint::Endpoint;
pub use self::forward::Forward;
use crate::{BoxError, BoxFuture, KeySource, SetupError, jwks};

/// Well inside the 15 seconds that a sender usually waits.
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct KeyUrl(Endpoint);

impl KeyUrl {
    pub(crate) fn parse(url: &str) -> Result<Self, SetupError> {
        Endpoint::parse(url).map(Self)
    }

    async fn fetch(&self) -> Result<Vec<u8>, BoxError> {
        let response = self.0.send(Request::default()).await?;
        if response.status() != StatusCode::OK {
            return Err(format!("its address answered {}", response.status()).into());
        }
        let body = Limited::new(response.into_body(), jwks::MAX_BYTES)
            .collect()
            .await?;
        Ok(body.to_bytes().into())
    }
}

impl KeySource for KeyUrl {
    fn load(&self) -> BoxFuture<'_, Result<Vec<u8>, BoxError>> {
        Box::pin(async { tokio::time::timeout(FETCH_TIMEOUT, self.fetch()).await? })
    }
}
