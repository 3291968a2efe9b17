//! The two ways to sign a push.

mod jwt;
mod key;
mod webhook;

pub use jwt::Issuer;
pub use key::{KeyError, SigningKey};
pub(crate) use webhook::WebhookSecret;
