//! Forwards one request and its response, streaming both at once.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use lasthop_egress::{Cause, Connection, Layer, MAX_REPLY_HEAD_BYTES, ProxyAnswer};
use lasthop_http1::{Body, Error, Framing, Inbox, Request, Response, write_header};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, split};

use crate::client::Client;
use crate::decision::Decision;
use crate::hop_by_hop::{copy_end_to_end, copy_upgrade, end_head};
use crate::meter::{Direction, Meter};
use crate::state::Phase;
use crate::stop::Stop;

pub(crate) enum Forwarded {
    KeepAlive,
    Close,
    /// The two sides now speak something else.
    Switched(Box<Connection>),
}

/// `head` has the request line and the fields that depend on the route.
pub(crate) async fn forward(
    client: &mut Client,
    mut connection: Connection,
    request: &Request<'_>,
    framing: Framing,
    mut head: Vec<u8>,
    decision: &Decision,
) -> Result<Forwarded, Stop> {
    copy_end_to_end(&request.headers, &mut head);
    let answering = Answering {
        request,
        decision,
        may_switch: copy_upgrade(&request.headers, &mut head),
        through_proxy: connection.is_forwarded(),
        keep_alive: request.headers.keeps_alive() && client.state.borrow().phase == Phase::Running,
        uploaded: AtomicBool::new(false),
    };
    end_head(framing, &mut head);

    let reached = connection.reached().clone();
    let authorization = client
        .caller
        .as_ref()
        .and_then(|caller| caller.authorization.as_deref());
    let answered = {
        let (from_client, to_client) = split(&mut client.stream);
        let (from_origin, to_origin) = split(&mut connection.stream);
        let mut up = Pump::new(
            &mut client.inbox,
            from_client,
            to_origin,
            &decision.meter,
            Direction::ToDestination,
        );
        let mut down = Pump::new(
            &mut connection.inbox,
            from_origin,
            to_client,
            &decision.meter,
            Direction::ToClient,
        );
        let upload = async {
            match up.message(head, framing, framing).await {
                Ok(()) => {
                    answering.uploaded.store(true, Relaxed);
                    up.pass_on_close()
                        .await
                        .map_err(|error| Stop::bad_request(&error))?;
                }
                // An origin that refuses a body may close before it is all written. Its answer says why.
                Err(Broke::Writing) => {}
                Err(Broke::Reading(error)) => return Err(Stop::bad_request(&error)),
            }
            Ok(())
        };
        tokio::select! {
            biased;
            answered = both(upload, answering.relay(&mut down), &answering.uploaded) => answered?,
            stop = decision.interrupted(&reached, authorization, &mut client.state) => return Err(stop),
        }
    };
    if answered.status == 101 {
        return Ok(Forwarded::Switched(Box::new(connection)));
    }
    if answered.origin_reusable && !decision.meter.is_half_closed() {
        connection.release();
    }
    Ok(if answered.client_reusable {
        Forwarded::KeepAlive
    } else {
        Forwarded::Close
    })
}

/// Runs until the response has ended. An origin that accepted early still gets the whole body.
async fn both(
    upload: impl Future<Output = Result<(), Stop>>,
    download: impl Future<Output = Result<Answered, Stop>>,
    uploaded: &AtomicBool,
) -> Result<Answered, Stop> {
    tokio::pin!(upload, download);
    tokio::select! {
        biased;
        ended = &mut upload => {
            ended?;
            download.await
        }
        answered = &mut download => {
            let answered = answered?;
            if answered.status < 300 && !uploaded.load(Relaxed) {
                let _ = upload.await;
            }
            Ok(answered)
        }
    }
}

struct Answering<'a> {
    request: &'a Request<'a>,
    decision: &'a Decision,
    may_switch: bool,
    through_proxy: bool,
    keep_alive: bool,
    uploaded: AtomicBool,
}

struct Answered {
    status: u16,
    origin_reusable: bool,
    client_reusable: bool,
}

impl Answering<'_> {
    async fn relay(
        &self,
        down: &mut Pump<'_, impl AsyncRead + Unpin, impl AsyncWrite + Unpin>,
    ) -> Result<Answered, Stop> {
        let unreadable = |error| Stop::bad_response(&error);
        let broken = |broke| match broke {
            Broke::Reading(error) => unreadable(error),
            Broke::Writing => Stop::bad_request(&Error::Closed),
        };
        let old_client = self.request.headers.is_http_1_0();
        for _ in 0..=MAX_INTERIM_RESPONSES {
            let bytes = down
                .inbox
                .head(&mut down.from, MAX_REPLY_HEAD_BYTES)
                .await
                .map_err(unreadable)?;
            let response = Response::parse(&bytes).map_err(unreadable)?;
            let framing = response.framing(self.request.method).map_err(unreadable)?;
            let mut head =
                self.head_of(&response, framing, bytes.len() + down.inbox.pending().len())?;
            if response.status < 200 && response.status != 101 {
                end_head(Framing::Empty, &mut head);
                if !old_client {
                    down.message(head, framing, framing).await.map_err(broken)?;
                }
                continue;
            }

            let onward = match framing {
                Framing::Chunked | Framing::UntilClose if old_client => Framing::UntilClose,
                Framing::UntilClose => Framing::Chunked,
                framing => framing,
            };
            let uploaded = self.uploaded.load(Relaxed);
            let client_reusable = self.keep_alive && uploaded;
            let closes = !client_reusable && response.status != 101;
            if closes {
                write_header(&mut head, "Connection", "close");
            }
            write_header(&mut head, "Proxy-Status", self.decision.proxy_status());
            end_head(onward, &mut head);
            self.decision.answer_with(response.status);
            down.message(head, framing, onward).await.map_err(broken)?;
            if closes {
                let _ = down.to.shutdown().await;
            }
            let origin_reusable =
                uploaded && response.headers.keeps_alive() && framing != Framing::UntilClose;
            return Ok(Answered {
                status: response.status,
                origin_reusable,
                client_reusable,
            });
        }
        Err(unreadable(Error::HeadTooLarge))
    }

    fn head_of(
        &self,
        response: &Response<'_>,
        framing: Framing,
        size: usize,
    ) -> Result<Vec<u8>, Stop> {
        let upstream_error = Some(response)
            .filter(|_| self.through_proxy)
            .and_then(ProxyAnswer::in_forwarded);
        if let Some((answer, (endpoint, _))) = upstream_error.zip(self.decision.asked.as_ref()) {
            return Err(lasthop_egress::Error::new(
                Layer::Proxy,
                endpoint,
                Cause::ProxyAnswered(answer),
            )
            .into());
        }
        let mut head = Vec::with_capacity(size + 128);
        // Writing to a vector does not fail.
        let _ = write!(head, "HTTP/1.1 {} {}\r\n", response.status, response.reason);
        copy_end_to_end(&response.headers, &mut head);
        if let (Framing::Empty, Some(length)) = (framing, response.headers.text("content-length")) {
            // In the answer to HEAD it describes a body that is not sent.
            write_header(&mut head, "Content-Length", length);
        }
        match response.status {
            101 if self.may_switch && copy_upgrade(&response.headers, &mut head) => Ok(head),
            // A 407 from an origin would pass for ours.
            101 | 407 => Err(Stop::bad_response(&Error::Malformed)),
            _ => Ok(head),
        }
    }
}

/// Moves messages in one direction. Bodies are decoded and framed again, so that the two sides
/// cannot disagree on where one ends.
struct Pump<'a, R, W> {
    inbox: &'a mut Inbox,
    from: R,
    to: W,
    meter: &'a Meter,
    direction: Direction,
}

enum Broke {
    Reading(Error),
    Writing,
}

impl<'a, R: AsyncRead + Unpin, W: AsyncWrite + Unpin> Pump<'a, R, W> {
    fn new(inbox: &'a mut Inbox, from: R, to: W, meter: &'a Meter, direction: Direction) -> Self {
        Self {
            inbox,
            from,
            to,
            meter,
            direction,
        }
    }

    /// Between messages: if `from` closes, so does `to`, which can then stop working for it.
    async fn pass_on_close(&mut self) -> Result<(), Error> {
        if self.inbox.pending().is_empty() && !self.inbox.fill(&mut self.from).await? {
            self.meter.half_close();
            let _ = self.to.shutdown().await;
        }
        Ok(())
    }

    /// Writes `head` and the body. What has already arrived goes in the same write.
    async fn message(
        &mut self,
        head: Vec<u8>,
        incoming: Framing,
        outgoing: Framing,
    ) -> Result<(), Broke> {
        let append = |out: &mut Vec<u8>, data: &[u8]| match outgoing {
            Framing::Chunked => {
                for part in [format!("{:x}\r\n", data.len()).as_bytes(), data, b"\r\n"] {
                    out.extend_from_slice(part);
                }
            }
            _ => out.extend_from_slice(data),
        };
        let (mut body, mut out) = (Body::new(incoming), head);
        loop {
            while let Some(data) = body.buffered(self.inbox).map_err(Broke::Reading)? {
                append(&mut out, &data);
            }
            if body.is_done() && outgoing == Framing::Chunked {
                append(&mut out, b"");
            }
            self.to
                .write_all(&out)
                .await
                .and(self.to.flush().await)
                .map_err(|_| Broke::Writing)?;
            self.meter.count(self.direction, out.len());
            if body.is_done() {
                return Ok(());
            }
            // A stream of events may now be silent for minutes, and should hold nothing meanwhile.
            out = Vec::new();
            if let Some(data) = body
                .next(self.inbox, &mut self.from)
                .await
                .map_err(Broke::Reading)?
            {
                append(&mut out, &data);
            }
        }
    }
}

/// Generous, because `102 Processing` may be repeated for as long as the work takes.
const MAX_INTERIM_RESPONSES: usize = 1024;
