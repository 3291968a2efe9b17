//! The delivery service: it keeps callbacks, checks who may set them, and delivers each task's
//! events in order, at least once, with a receipt for every attempt.
//!
//! ```no_run
//! use lasthop_push::Sender;
//! use lasthop_service::{Overrides, Service, Settings};
//! use lasthop_settings::SettingsFile;
//!
//! # async fn serve() -> Result<(), Box<dyn std::error::Error>> {
//! let file = SettingsFile::load("lasthop.toml")?;
//! let settings = Settings::read(&file, &Overrides::default())?;
//! let service = Service::start(settings, Sender::from_settings(&file, &[])?).await?;
//! service.run(std::future::pending()).await;
//! # Ok(())
//! # }
//! ```
//!
//! An event passes through `api`, which knows the caller; `dispatch`, which commits it in the next
//! `store::turn` and makes the attempts that `fairness` admits; and `retry`, which says what
//! follows each. The `store` is written once over `db`, which is SQLite or PostgreSQL.
//! The `console` shows operators the same store.

mod api;
mod authenticator;
mod budget;
mod client;
mod console;
mod db;
mod dispatch;
mod error;
mod fairness;
mod headers;
mod ids;
mod keys;
mod metrics;
mod notes;
mod pasted;
mod retry;
mod service;
mod settings;
mod signer;
mod storage;
mod store;
mod tls;
mod trace;
mod upkeep;
mod vault;

pub use client::{Client, ClientError};
pub use error::Error;
pub use keys::{ApiKey, Keys, Role, Rotation};
pub use service::{Reloader, Service};
pub use settings::{Overrides, Settings};
