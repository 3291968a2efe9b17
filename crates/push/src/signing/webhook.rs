//! Standard Webhooks signatures, version `v1`.

use std::fmt;
use std::sync::Arc;

use aws_lc_rs::hmac;
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};

use crate::config::ConfigError;
use crate::push::EventId;

#[derive(Clone)]
pub(crate) struct WebhookSecret(Arc<hmac::Key>);

impl WebhookSecret {
    /// `None` for an ordinary token. A botched secret is an error, or it would be sent as one.
    pub(crate) fn from_token(token: &str) -> Result<Option<Self>, ConfigError> {
        if token.starts_with("v1,whsec_") {
            return Err(ConfigError::WebhookSecret);
        }
        let Some(encoded) = token.strip_prefix("whsec_") else {
            return Ok(None);
        };
        match BASE64_STANDARD_NO_PAD.decode(encoded.trim_end_matches('=')) {
            Ok(key) if key.len() >= 24 => Ok(Some(Self(Arc::new(hmac::Key::new(
                hmac::HMAC_SHA256,
                &key,
            ))))),
            _ => Err(ConfigError::WebhookSecret),
        }
    }

    /// One entry of `webhook-signature`.
    pub(crate) fn sign(&self, id: &EventId, unix_seconds: i64, body: &[u8]) -> String {
        let mut mac = hmac::Context::with_key(&self.0);
        mac.update(format!("{id}.{unix_seconds}.").as_bytes());
        mac.update(body);
        format!("v1,{}", BASE64_STANDARD.encode(mac.sign()))
    }
}

impl fmt::Debug for WebhookSecret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("WebhookSecret(…)")
    }
}
