//! The load: a lean HTTP client, the event it sends, and the loops that send it.

use std::cell::Cell;
use std::net::SocketAddr;
use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use lasthop_http1::{Body, Framing, Inbox, Response};
use tokio::io::{AsyncRead, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

pub(crate) const EVENT_BYTES: usize = 1024;
pub(crate) const TASKS: usize = 1000;

pub(crate) struct Link {
    pub(crate) stream: TcpStream,
    inbox: Inbox,
}

impl Link {
    pub(crate) async fn open(address: SocketAddr) -> Result<Self> {
        ensure!(address.ip().is_loopback(), "{address} is not on loopback");
        #[expect(clippy::disallowed_methods, reason = "a server that this run started")]
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let inbox = Inbox::default();
        Ok(Self { stream, inbox })
    }

    pub(crate) async fn open_many(address: SocketAddr, count: usize) -> Result<Vec<Self>> {
        let mut links = Vec::new();
        for _ in 0..count {
            links.push(Self::open(address).await?);
        }
        Ok(links)
    }

    /// Sends `request`, and returns the reply's body. Any status but `expected` is an error.
    pub(crate) async fn ask(&mut self, request: &str, expected: u16) -> Result<String> {
        self.stream.write_all(request.as_bytes()).await?;
        let head = self.inbox.head(&mut self.stream, 1 << 16).await?;
        let reply = Response::parse(&head)?;
        let framing = match request.split_once(' ') {
            Some(("CONNECT", _)) if reply.status == 200 => Framing::Empty,
            _ => reply.framing("POST")?,
        };
        let body = read_body(framing, &mut self.inbox, &mut self.stream).await?;
        let body = String::from_utf8(body)?;
        let status = reply.status;
        ensure!(status == expected, "got {status}, not {expected}: {body}");
        Ok(body)
    }
}

pub(crate) async fn read_body(
    framing: Framing,
    inbox: &mut Inbox,
    from: &mut (impl AsyncRead + Unpin),
) -> Result<Vec<u8>> {
    let (mut body, mut bytes) = (Body::new(framing), Vec::new());
    while let Some(data) = body.next(inbox, from).await? {
        bytes.extend_from_slice(&data);
    }
    Ok(bytes)
}

/// Each of `headers` ends in CRLF.
pub(crate) fn post(target: &str, host: SocketAddr, headers: &str, body: &str) -> String {
    format!(
        "POST {target} HTTP/1.1\r\nHost: {host}\r\nContent-Type: application/json\r\n\
         {headers}Content-Length: {}\r\n\r\n{body}",
        body.len()
    )
}

/// The id has a UUID's length, since it is a key in several indexes.
pub(crate) fn task_id(number: usize) -> String {
    format!("{:08x}-feca-4646-8b33-56066b777e18", number * 2_654_435)
}

/// An artifact update of [`EVENT_BYTES`], which ends with its `serial` number.
pub(crate) fn event(task: usize, serial: usize) -> String {
    let mut event = format!(
        r#"{{"artifactUpdate":{{"taskId":"{}","contextId":"bench","artifact":{{"artifactId":"report","parts":[{{"text":""#,
        task_id(task)
    );
    let end = format!(r#"#{serial}"}}]}}}}}}"#);
    event += &"x".repeat(EVENT_BYTES - event.len() - end.len());
    event + &end
}

pub(crate) fn serial_of(event: &[u8]) -> Option<usize> {
    let end = event.rsplit(|byte| *byte == b'#').next()?;
    str::from_utf8(end).ok()?.split('"').next()?.parse().ok()
}

/// Runs `work` once for each of `numbers`. A worker takes the next when it has done its last.
pub(crate) async fn share<W>(
    numbers: Range<usize>,
    workers: &mut [W],
    work: impl AsyncFn(&mut W, usize) -> Result<()>,
) -> Result<()> {
    let next = Cell::new(numbers.start);
    let all = try_join_all(workers.iter_mut().map(async |worker| {
        while next.get() < numbers.end {
            work(worker, next.replace(next.get() + 1)).await?;
        }
        anyhow::Ok(())
    }));
    let done = timeout(Duration::from_secs(1800), all).await;
    done.context("the load did not end")?.map(drop)
}
