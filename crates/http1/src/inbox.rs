use std::future::poll_fn;
use std::io;
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes, BytesMut};
use tokio::io::{AsyncRead, ReadBuf};

use crate::Error;

/// Bytes that were read and not yet used. It holds memory only while it holds bytes.
#[derive(Debug, Default)]
pub struct Inbox {
    bytes: BytesMut,
    /// How far the search for the end of a head has come, so that a dripped head is read once.
    searched: usize,
}

impl Inbox {
    /// What is waiting.
    pub fn pending(&self) -> &[u8] {
        &self.bytes
    }

    /// Removes up to `count` bytes.
    pub fn take(&mut self, count: usize) -> Bytes {
        self.searched = 0;
        match count < self.bytes.len() {
            true => self.bytes.split_to(count).freeze(),
            false => std::mem::take(&mut self.bytes).freeze(),
        }
    }

    /// Waits for more bytes. False means that the stream has ended. It is cancel-safe.
    pub async fn fill(&mut self, from: &mut (impl AsyncRead + Unpin)) -> io::Result<bool> {
        poll_fn(|cx| self.poll_fill(cx, from)).await
    }

    /// [`fill`](Self::fill), for a hand-written future.
    pub fn poll_fill(
        &mut self,
        cx: &mut Context<'_>,
        from: &mut (impl AsyncRead + Unpin),
    ) -> Poll<io::Result<bool>> {
        // On the thread's stack, so a waiting task keeps none of it.
        let mut scratch = [const { MaybeUninit::uninit() }; READ_SIZE];
        let mut scratch = ReadBuf::uninit(&mut scratch);
        ready!(Pin::new(from).poll_read(cx, &mut scratch))?;
        self.bytes.extend_from_slice(scratch.filled());
        Poll::Ready(Ok(!scratch.filled().is_empty()))
    }

    /// Reads and removes a head of at most `limit` bytes. It is cancel-safe.
    pub async fn head(
        &mut self,
        from: &mut (impl AsyncRead + Unpin),
        limit: usize,
    ) -> Result<Bytes, Error> {
        loop {
            if let Some(end) = self.end_of_head(limit)? {
                return Ok(self.take(end));
            }
            if !self.fill(from).await? {
                return Err(Error::Closed);
            }
        }
    }

    fn end_of_head(&mut self, limit: usize) -> Result<Option<usize>, Error> {
        let blank = self
            .bytes
            .iter()
            .take_while(|byte| b"\r\n".contains(byte))
            .count();
        if blank > MAX_LEADING_BLANKS {
            return Err(Error::Malformed);
        } else if blank == self.bytes.len() {
            return Ok(None);
        }
        self.bytes.advance(blank);
        // TLS or another protocol would never send the blank line.
        if self
            .bytes
            .first()
            .is_some_and(|byte| !byte.is_ascii_alphabetic())
        {
            return Err(Error::Malformed);
        }
        let window = &self.bytes[..self.bytes.len().min(limit)];
        let unsearched = window.get(self.searched..).unwrap_or_default();
        let end = memchr::memchr_iter(b'\n', unsearched)
            .map(|at| self.searched + at + 1)
            .find(|end| matches!(window[..end - 1], [.., b'\n'] | [.., b'\n', b'\r']));
        self.searched = window.len();
        match end {
            None if window.len() == limit => Err(Error::HeadTooLarge),
            end => Ok(end),
        }
    }
}

/// Some clients end a body with a line break of its own.
const MAX_LEADING_BLANKS: usize = 8;
const READ_SIZE: usize = 32 << 10;
