//! Strict HTTP/1.1 framing, on `httparse`, for the sender and the proxy.
//!
//! They need three things that a general HTTP library hides: how much of a request was really
//! written, a refusal where framing is ambiguous instead of a repair, and no buffer for a
//! connection that is idle.

mod body;
mod head;
mod inbox;

use std::io;

pub use body::{Body, Framing};
pub use head::{Headers, MAX_HEADERS, Request, Response, status_of, write_header};
pub use inbox::Inbox;

/// Why a message could not be read. It never quotes the message.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The peer closed the connection first.
    #[error("the connection was closed")]
    Closed,
    /// The connection failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The head is past its limit, in bytes or in fields.
    #[error("the headers are too large")]
    HeadTooLarge,
    /// It is not HTTP/1.
    #[error("the message is not valid HTTP/1.1")]
    Malformed,
    /// Two readers could disagree on where the body ends.
    #[error("the body's length is ambiguous: send one Content-Length, or chunked alone")]
    AmbiguousFraming,
}
