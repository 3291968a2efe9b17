//! A short-lived token that fits one body, one principal and one receiver.

use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::json;

use crate::push::{Push, random_id};
use crate::signing::{KeyError, SigningKey};

/// A name, and the key that signs under it.
#[derive(Clone, Debug)]
pub struct Issuer {
    name: Arc<str>,
    key: SigningKey,
}

impl Issuer {
    /// How long a token is valid.
    pub const TOKEN_LIFETIME: Duration = Duration::from_secs(300);

    /// `name` becomes each token's `iss`.
    pub fn new(name: &str, key: SigningKey) -> Self {
        Self {
            name: name.into(),
            key,
        }
    }

    /// The key.
    pub fn key(&self) -> &SigningKey {
        &self.key
    }

    pub(crate) fn token(&self, push: &Push<'_>, unix_seconds: i64) -> Result<String, KeyError> {
        // Always the registered URL, so no redirect can obtain a token for another receiver.
        let url = push.config.url();
        let header = json!({ "alg": "ES256", "typ": "JWT", "kid": self.key.id() });
        let claims = json!({
            "iss": self.name,
            "aud": format!("{}{}", url.origin(), url.path()),
            "iat": unix_seconds,
            "exp": unix_seconds.saturating_add_unsigned(Self::TOKEN_LIFETIME.as_secs()),
            "jti": random_id(""),
            "agent": push.principal.agent(),
            "owner": push.principal.owner(),
            "taskId": push.event.task_id(),
            "configId": push.config.id(),
            "eventId": push.event_id.as_str(),
            "bodySha256": BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, push.event.bytes())),
        });
        let signed = [header, claims]
            .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()))
            .join(".");
        Ok(format!("{signed}.{}", self.key.sign(signed.as_bytes())?))
    }
}
