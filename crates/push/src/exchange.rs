//! One request and its answer on one connection, noting exactly how far each got.

use std::time::Duration;

use bytes::{Buf, Bytes};
use lasthop_egress::{Connection, MAX_REPLY_HEAD_BYTES};
use lasthop_http1::{Body, Error, Inbox, Response, status_of};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::time::{Instant, timeout, timeout_at};

use crate::receipt::Sent;

pub(crate) struct Exchange {
    pub(crate) sent: Sent,
    /// From the status line, even if what followed it was broken or endless.
    pub(crate) status: Option<u16>,
    pub(crate) head: Result<Bytes, Broken>,
}

pub(crate) enum Broken {
    TimedOut,
    Http(Error),
}

pub(crate) async fn exchange(
    connection: &mut Connection,
    head: &[u8],
    body: &[u8],
    deadline: Instant,
) -> Exchange {
    let (mut sent, mut reply) = (Sent::None, Err(Broken::TimedOut));
    let _ = timeout_at(deadline, async {
        let (mut reader, mut writer) = tokio::io::split(&mut connection.stream);
        let writing = write(&mut writer, head.chain(body), &mut sent);
        let reading = final_head(&mut connection.inbox, &mut reader);
        tokio::pin!(writing, reading);
        // A receiver may refuse a large body without reading it, so both go on at once.
        tokio::select! {
            biased;
            _ = &mut writing => reply = reading.await.map_err(Broken::Http),
            early = &mut reading => {
                let accepted = early.as_deref().is_ok_and(|head| matches!(status_of(head), Some(200..300)));
                reply = early.map_err(Broken::Http);
                if accepted {
                    let _ = writing.await;
                }
            }
        }
    })
    .await;
    let status = match &reply {
        Ok(head) => status_of(head),
        // What is pending came after something that was not a response.
        Err(Broken::Http(Error::Malformed)) => None,
        Err(_) => status_of(connection.inbox.pending()),
    };
    Exchange {
        sent,
        status: status.filter(|status| !is_interim(*status)),
        head: reply,
    }
}

async fn write(
    to: &mut (impl AsyncWrite + Unpin),
    mut request: impl Buf,
    sent: &mut Sent,
) -> Result<(), Error> {
    while request.has_remaining() {
        if to.write_buf(&mut request).await? == 0 {
            return Err(Error::Closed);
        }
        *sent = Sent::Partial;
    }
    to.flush().await?;
    *sent = Sent::Full;
    Ok(())
}

async fn final_head(
    inbox: &mut Inbox,
    from: &mut (impl AsyncRead + Unpin),
) -> Result<Bytes, Error> {
    for _ in 0..=MAX_INTERIM_RESPONSES {
        let head = inbox.head(from, MAX_REPLY_HEAD_BYTES).await?;
        if !is_interim(status_of(&head).ok_or(Error::Malformed)?) {
            return Ok(head);
        }
    }
    Err(Error::Malformed)
}

fn is_interim(status: u16) -> bool {
    status < 200 && status != 101
}

/// Skips the reply's body so that the connection can be used again. The push never waits for it.
pub(crate) fn recycle(mut connection: Connection, reply: &Response<'_>) {
    let reusable = reply.status >= 200 && reply.headers.keeps_alive();
    let Some(framing) = reply.framing("POST").ok().filter(|_| reusable) else {
        return;
    };
    let mut body = Body::new(framing);
    loop {
        match body.buffered(&mut connection.inbox) {
            Ok(Some(_)) => {}
            Ok(None) if body.is_done() => return connection.release(),
            Ok(None) => break,
            Err(_) => return,
        }
    }
    tokio::spawn(timeout(SKIP_FOR, async move {
        let mut skipped = 0;
        while skipped <= SKIP_BYTES {
            match body
                .next(&mut connection.inbox, &mut connection.stream)
                .await
            {
                Ok(Some(data)) => skipped += data.len(),
                Ok(None) => return connection.release(),
                Err(_) => return,
            }
        }
    }));
}

const MAX_INTERIM_RESPONSES: usize = 16;
const SKIP_BYTES: usize = 64 << 10;
const SKIP_FOR: Duration = Duration::from_millis(500);
