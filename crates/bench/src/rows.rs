//! The measurements. Each returns its lines of the table.

pub(crate) mod backlog;
pub(crate) mod latency;
pub(crate) mod library;
pub(crate) mod policy;
pub(crate) mod proxy;
pub(crate) mod service;
