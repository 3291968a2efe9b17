use bytes::Bytes;
use tokio::io::AsyncRead;

use crate::{Error, Inbox};

/// How a body is delimited.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    /// There is none.
    Empty,
    /// By `Content-Length`.
    Length(u64),
    /// In chunks.
    Chunked,
    /// By the end of the connection.
    UntilClose,
}

/// Takes one body's data out of an [`Inbox`]. Chunk extensions and trailers are dropped.
#[derive(Debug)]
pub struct Body(State);

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    Sized { left: u64 },
    Unsized,
    ChunkSize,
    Chunk { left: u64 },
    ChunkEnd,
    Trailers { room: usize },
    Done,
}

impl Body {
    /// A body of which nothing has been read.
    pub fn new(framing: Framing) -> Self {
        Self(match framing {
            Framing::Empty | Framing::Length(0) => State::Done,
            Framing::Length(left) => State::Sized { left },
            Framing::Chunked => State::ChunkSize,
            Framing::UntilClose => State::Unsized,
        })
    }

    /// Whether all of it has been read.
    pub fn is_done(&self) -> bool {
        self.0 == State::Done
    }

    /// The next data, or `None` at the end. It is cancel-safe.
    pub async fn next(
        &mut self,
        inbox: &mut Inbox,
        from: &mut (impl AsyncRead + Unpin),
    ) -> Result<Option<Bytes>, Error> {
        loop {
            let data = self.buffered(inbox)?;
            if data.is_some() || self.is_done() {
                return Ok(data);
            }
            match (inbox.fill(from).await?, self.0) {
                (true, _) => {}
                (false, State::Unsized) => self.0 = State::Done,
                (false, _) => return Err(Error::Closed),
            }
        }
    }

    /// The next data, if it has already arrived.
    pub fn buffered(&mut self, inbox: &mut Inbox) -> Result<Option<Bytes>, Error> {
        while !self.is_done() && !inbox.pending().is_empty() {
            if let State::Sized { left } | State::Chunk { left } = self.0 {
                let data = inbox.take(usize::try_from(left).unwrap_or(usize::MAX));
                self.0 = match (self.0, left - data.len() as u64) {
                    (State::Sized { .. }, 0) => State::Done,
                    (State::Sized { .. }, left) => State::Sized { left },
                    (_, 0) => State::ChunkEnd,
                    (_, left) => State::Chunk { left },
                };
                return Ok(Some(data));
            }
            if self.0 == State::Unsized {
                return Ok(Some(inbox.take(usize::MAX)));
            }
            let Some(line) = take_line(inbox)? else { break };
            self.0 = self.0.after_line(&line).ok_or(Error::Malformed)?;
        }
        Ok(None)
    }
}

impl State {
    fn after_line(self, line: &[u8]) -> Option<Self> {
        match self {
            Self::ChunkSize => {
                let digits = line.split(|byte| *byte == b';').next()?.trim_ascii_end();
                let digits = str::from_utf8(digits)
                    .ok()
                    .filter(|digits| !digits.starts_with('+'))?;
                Some(match u64::from_str_radix(digits, 16).ok()? {
                    0 => Self::Trailers {
                        room: MAX_TRAILER_BYTES,
                    },
                    left => Self::Chunk { left },
                })
            }
            Self::ChunkEnd if line.is_empty() => Some(Self::ChunkSize),
            Self::Trailers { .. } if line.is_empty() => Some(Self::Done),
            Self::Trailers { room } => Some(Self::Trailers {
                room: room.checked_sub(line.len())?,
            }),
            _ => None,
        }
    }
}

/// A line of chunk framing. Lone CRs and LFs are how requests get smuggled, so only CRLF ends one.
fn take_line(inbox: &mut Inbox) -> Result<Option<Bytes>, Error> {
    let pending = inbox.pending();
    let window = &pending[..pending.len().min(MAX_LINE_BYTES)];
    match window.iter().position(|byte| *byte == b'\n') {
        None if window.len() < MAX_LINE_BYTES => Ok(None),
        Some(end) if end > 0 && window.iter().position(|byte| *byte == b'\r') == Some(end - 1) => {
            Ok(Some(inbox.take(end + 1).slice(..end - 1)))
        }
        _ => Err(Error::Malformed),
    }
}

const MAX_LINE_BYTES: usize = 4 << 10;
const MAX_TRAILER_BYTES: usize = 16 << 10;
