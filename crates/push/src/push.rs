//! One event, on its way to one config.

use std::fmt;
use std::str::FromStr;

use lasthop_policy::Principal;

use crate::config::{ConfigError, PushConfig};
use crate::event::Event;
use crate::signing::{Issuer, WebhookSecret};

/// What [`Sender::send`](crate::Sender::send) makes one attempt at.
#[derive(Clone, Debug)]
pub struct Push<'a> {
    pub(crate) principal: &'a Principal,
    pub(crate) config: &'a PushConfig,
    pub(crate) event: &'a Event,
    pub(crate) event_id: EventId,
    pub(crate) issuer: Option<&'a Issuer>,
    pub(crate) previous_secret: Option<WebhookSecret>,
}

impl<'a> Push<'a> {
    /// A push with a new event id. Send a clone of it again to retry under the same id.
    pub fn new(principal: &'a Principal, config: &'a PushConfig, event: &'a Event) -> Self {
        Self::with_id(principal, config, event, EventId::generate())
    }

    /// A push whose `webhook-id` was chosen earlier.
    pub fn with_id(
        principal: &'a Principal,
        config: &'a PushConfig,
        event: &'a Event,
        event_id: EventId,
    ) -> Self {
        Self {
            principal,
            config,
            event,
            event_id,
            issuer: None,
            previous_secret: None,
        }
    }

    /// Signs a token, if the config asks for one, as `issuer` and not as the settings say.
    pub fn issuer(self, issuer: &'a Issuer) -> Self {
        Self {
            issuer: Some(issuer),
            ..self
        }
    }

    /// Also signs with the `whsec_` secret that the config had before. Any other token is ignored.
    pub fn previous_secret(self, token: &str) -> Result<Self, ConfigError> {
        Ok(Self {
            previous_secret: WebhookSecret::from_token(token)?,
            ..self
        })
    }
}

/// The `webhook-id` of an event, by which a receiver knows a retry.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct EventId(String);

impl EventId {
    /// `evt_` and 128 random bits.
    pub fn generate() -> Self {
        Self(random_id("evt_"))
    }

    /// The id.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for EventId {
    type Err = EventIdError;

    fn from_str(text: &str) -> Result<Self, EventIdError> {
        // No dot: Standard Webhooks joins the id to what follows it with one.
        let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"-_:".contains(&byte);
        match (1..=256).contains(&text.len()) && text.bytes().all(is_legal) {
            true => Ok(Self(text.to_owned())),
            false => Err(EventIdError),
        }
    }
}

impl fmt::Display for EventId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The text is not an event id.
#[derive(Debug, thiserror::Error)]
#[error("an event id is 1 to 256 letters, digits, hyphens, underscores or colons")]
#[non_exhaustive]
pub struct EventIdError;

pub(crate) fn random_id(prefix: &str) -> String {
    let mut bits = [0; 16];
    getrandom::fill(&mut bits).expect("the system has a source of randomness");
    format!("{prefix}{:032x}", u128::from_le_bytes(bits))
}
