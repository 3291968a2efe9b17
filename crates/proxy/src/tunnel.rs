//! Relays bytes both ways. A tunnel borrows a buffer or a pipe only while bytes move.

use std::io;

use lasthop_egress::{Connection, Stream};
use lasthop_http1::Inbox;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};

use crate::client::Client;
use crate::decision::Decision;
use crate::meter::{Direction, Meter};
use crate::stop::Stop;

pub(crate) async fn tunnel(mut client: Client, mut open: Box<(Connection, Decision)>) {
    let (connection, decision) = &mut *open;
    let Client {
        stream,
        inbox,
        state,
        caller,
        shared,
        ..
    } = &mut client;
    let authorization = caller
        .as_ref()
        .and_then(|caller| caller.authorization.as_deref());
    let needs_tls = decision.needs_tls(&state.borrow().rules);
    let reached = connection.reached().clone();

    let relaying = async {
        if needs_tls {
            if inbox.pending().is_empty() {
                let _ = inbox.fill(stream).await;
            }
            decision
                .meter
                .inspect(Direction::ToDestination, inbox.pending());
            if !decision.meter.began_with_tls() {
                return Some(Stop::not_tls());
            }
        }
        let out = Way {
            inbox,
            meter: &decision.meter,
            direction: Direction::ToDestination,
        };
        let back = Way {
            inbox: &mut connection.inbox,
            meter: &decision.meter,
            direction: Direction::ToClient,
        };
        relay(stream, &mut connection.stream, out, back).await;
        None
    };
    shared.metrics.tunnels.inc();
    let stop = tokio::select! {
        biased;
        stop = decision.interrupted(&reached, authorization, state) => Some(stop),
        stop = relaying => stop,
    };
    shared.metrics.tunnels.dec();
    decision.record(stop.as_ref(), shared);
}

/// Each direction ends by itself, and passes its end on as a half-close.
async fn relay(client: &mut Stream, destination: &mut Stream, out: Way<'_>, back: Way<'_>) {
    if let (Stream::Left(client), Stream::Left(destination)) = (&mut *client, &mut *destination) {
        let ((from_client, to_client), (from_destination, to_destination)) =
            (client.split(), destination.split());
        tokio::join!(
            out.between_sockets(from_client, to_destination),
            back.between_sockets(from_destination, to_client)
        );
    } else {
        let (from_client, to_client) = tokio::io::split(client);
        let (from_destination, to_destination) = tokio::io::split(destination);
        tokio::join!(
            out.between_streams(from_client, to_destination),
            back.between_streams(from_destination, to_client)
        );
    }
}

struct Way<'a> {
    inbox: &'a mut Inbox,
    meter: &'a Meter,
    direction: Direction,
}

impl Way<'_> {
    async fn between_streams(
        mut self,
        mut from: impl AsyncRead + Unpin,
        mut to: impl AsyncWrite + Unpin,
    ) {
        while let Ok(moved @ 1..) = self.copy(&mut from, &mut to).await {
            self.meter.count(self.direction, moved);
        }
        self.meter.half_close();
        let _ = to.shutdown().await;
    }

    async fn between_sockets(mut self, mut from: ReadHalf<'_>, mut to: WriteHalf<'_>) {
        let mut is_bulk = false;
        loop {
            let moved = match is_bulk {
                #[cfg(target_os = "linux")]
                true => match crate::splice::splice(from.as_ref(), to.as_ref())
                    .await
                    .transpose()
                {
                    Some(moved) => moved,
                    None => self.copy(&mut from, &mut to).await,
                },
                _ => self.copy(&mut from, &mut to).await,
            };
            let Ok(moved @ 1..) = moved else { break };
            self.meter.count(self.direction, moved);
            is_bulk |= moved >= BULK_BYTES;
        }
        self.meter.half_close();
        let _ = to.shutdown().await;
    }

    /// Moves what comes next. Zero means that `from` has ended.
    async fn copy(
        &mut self,
        from: &mut (impl AsyncRead + Unpin),
        to: &mut (impl AsyncWrite + Unpin),
    ) -> io::Result<usize> {
        if self.inbox.pending().is_empty() && !self.inbox.fill(from).await? {
            return Ok(0);
        }
        let data = self.inbox.take(usize::MAX);
        self.meter.inspect(self.direction, &data);
        to.write_all(&data).await?;
        to.flush().await?;
        Ok(data.len())
    }
}

/// Below this, a copy is cheaper than a trip through a pipe.
const BULK_BYTES: usize = 16 << 10;
