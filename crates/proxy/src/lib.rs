//! The enforcing forward proxy: the same policy at the real last hop, for any client.
//!
//! A request is read, its caller identified, and its destination handed to `lasthop-egress`,
//! which alone dials. Then bytes are relayed until they end, fall idle, or lose their grant, and
//! one line says what happened.

mod client;
mod decision;
mod forward;
mod hop_by_hop;
mod identity;
mod limits;
mod log;
mod meter;
mod metrics;
mod operations;
mod server;
mod settings;
#[cfg(target_os = "linux")]
mod splice;
mod state;
mod stop;
mod target;
mod tunnel;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use log::Log;
pub use server::{Options, Proxy, StartError};
pub use settings::Settings;

/// No update under these locks can be left half done, so a panic elsewhere spoils nothing.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
