//! Guarded A2A push notifications, with a truthful receipt for each attempt.
//!
//! ```no_run
//! use lasthop_push::{Event, Principal, Push, PushConfig, Sender, SettingsFile};
//!
//! # async fn push(event_json: Vec<u8>) -> Result<(), Box<dyn std::error::Error>> {
//! let sender = Sender::from_settings(&SettingsFile::default(), &[])?;
//! let config = PushConfig::new("https://hooks.example.com/a2a")?.with_token("s3cret")?;
//! let event = Event::parse(event_json)?;
//! let caller = Principal::new("support-bot", "acme");
//!
//! let receipt = sender.send(Push::new(&caller, &config, &event)).await?;
//! # Ok(())
//! # }
//! ```
//!
//! Anything but `delivered` is an [`Undelivered`], which carries the receipt.

mod attempt;
mod check;
mod config;
mod config_json;
mod ending;
mod event;
mod exchange;
mod headers;
mod push;
mod receipt;
mod redirect;
mod sender;
mod settings;
mod signing;

pub use check::{Check, LayerVerdict, Verdict};
pub use config::{Authentication, ConfigError, PushConfig};
pub use event::{Event, EventError, Protocol};
pub use lasthop_egress::{Evidence, Layer, Route};
pub use lasthop_policy::{Principal, WebUrl};
pub use lasthop_settings::{SettingsError, SettingsFile};
pub use push::{EventId, EventIdError, Push};
pub use receipt::{CredentialKind, Hop, Outcome, Receipt, Sent, Undelivered};
pub use sender::Sender;
pub use signing::{Issuer, KeyError, SigningKey};

/// All that an owner is told of a refusal. It is the same for a private name and for one that
/// does not exist, so that nobody can map the internal network with it.
pub const OWNER_MESSAGE: &str = "This callback URL cannot be used.";
