//! The console, as an operator uses it.

mod access;
mod browser;
mod finding;
mod policy;
mod troubleshooting;
