//! The lasthop settings file.
//!
//! This crate knows the file's form and nothing of its meaning. Each part of lasthop reads its
//! own [section](SettingsFile::section), and every mistake is reported with its line.

mod error;
mod file;
#[cfg(feature = "schema")]
mod schema;
mod secret;
mod values;

pub use error::SettingsError;
pub use file::{SettingsFile, Step};
#[cfg(feature = "schema")]
pub use schema::FileSchema;
pub use secret::{Secret, SecretError, SecretSource};
pub use values::{ByteSize, ListenAddress, NonEmpty, Period, any_case};
