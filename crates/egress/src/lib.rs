//! The only code that dials a user's URL.
//!
//! A [`Destination`] is screened, resolved once and judged, and then the judged addresses are
//! dialled: directly, or through the operator's proxy. Each step is written to a [`Trail`] as it
//! happens, so what is known survives a failure.

mod connection;
mod credential;
mod dial;
mod dns;
mod egress;
mod error;
mod guard;
mod no_proxy;
mod own;
mod pool;
mod proxy_status;
mod tls;
mod trail;
mod tunnel;
mod upstream;

pub use connection::{Connection, Duplex, Reached, Stream};
pub use credential::ProxyCredential;
pub use egress::{Egress, ProxyVariables};
pub use error::{Cause, Error, Layer};
pub use guard::{Destination, Guard};
pub use proxy_status::ProxyAnswer;
pub use trail::{Evidence, Route, Trail};
pub use upstream::{Mode, UpstreamSource, UpstreamSummary};

/// The largest response head that is read, from a receiver or from a proxy.
pub const MAX_REPLY_HEAD_BYTES: usize = 64 << 10;

/// Keeps only a success, so that a moment without file descriptors is not remembered.
fn get_or_try_init<T, E>(
    cell: &std::sync::OnceLock<T>,
    make: impl FnOnce() -> Result<T, E>,
) -> Result<&T, E> {
    match cell.get() {
        Some(made) => Ok(made),
        None => make().map(|made| cell.get_or_init(|| made)),
    }
}
