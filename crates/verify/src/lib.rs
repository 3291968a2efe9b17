//! Verifies A2A push notifications at the receiver.
//!
//! A push that reached the right address still has to be authentic, fresh, meant for this
//! receiver and about a task that it expects. A [`Verifier`] decides that for one request, and a
//! [`VerifyLayer`] puts one in front of a tower service and keeps duplicates away from it.
//!
//! ```
//! use std::time::SystemTime;
//!
//! use lasthop_verify::{Expected, Reason, Verifier};
//!
//! let verifier = Verifier::for_tasks(Expected::one_of(["t-1"]))
//!     .token("s3cret")
//!     .build()?;
//!
//! let body = r#"{"statusUpdate": {"taskId": "t-1", "status": {"state": "TASK_STATE_WORKING"}}}"#;
//! let mut headers = http::HeaderMap::new();
//! let refusal = verifier.verify_at(&headers, body, SystemTime::now()).unwrap_err();
//! assert_eq!(refusal.reason(), Reason::MissingToken);
//!
//! headers.insert("a2a-notification-token", "s3cret".parse()?);
//! let push = verifier.verify_at(&headers, body, SystemTime::now())?;
//! assert_eq!(push.task_id(), Some("t-1"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The default feature `net` adds what needs tokio: keys from a URL, forwarding, and the layer's
//! deadline for a body. Without it the crate runs on any executor, or on none.

mod body;
mod duplicates;
mod event;
mod expected;
mod headers;
mod jwks;
mod jwt;
mod keys;
mod layer;
#[cfg(feature = "net")]
mod net;
mod push;
mod refusal;
mod setup;
mod shared_secret;
mod verifier;
mod webhook;

pub use duplicates::{Claim, DuplicateKey, DuplicateStore, MemoryStore};
pub use event::Kind;
pub use expected::Expected;
pub use jwt::Jwt;
pub use keys::{KeySource, Keys};
pub use layer::{Verdict, Verify, VerifyLayer};
#[cfg(feature = "net")]
pub use net::Forward;
pub use push::{Check, Push};
pub use refusal::{Reason, Refusal};
pub use setup::{Builder, SetupError};
pub use verifier::Verifier;

/// The error of a [`KeySource`] or a [`DuplicateStore`].
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// The future of a [`KeySource`] or a [`DuplicateStore`]: write `Box::pin(async move { … })`.
pub type BoxFuture<'a, T> = std::pin::Pin<Box<dyn Future<Output = T> + Send + 'a>>;
