//! The receiver, where deliveries are counted.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use anyhow::{Context, Result};
use lasthop_http1::{Inbox, Request};
use lasthop_listener::{Accepted, Listener, ServerTls, TlsSettings};
use lasthop_settings::SettingsFile;
use tokio::io::AsyncWriteExt;
use tokio::task::JoinSet;

use crate::process::until;
use crate::wire::{EVENT_BYTES, read_body, serial_of};

/// What `GET` returns, with no head.
pub(crate) const BULK_BYTES: usize = 64 << 20;

pub(crate) struct Receiver {
    pub(crate) addresses: Vec<SocketAddr>,
    tally: Arc<Mutex<Tally>>,
    _listeners: JoinSet<()>,
}

#[derive(Default)]
pub(crate) struct Tally {
    /// Whole events that got a 200.
    pub(crate) delivered: usize,
    /// Once so many are delivered, the answer is 503 with `Retry-After`.
    pub(crate) capacity: Option<usize>,
    /// When each serial number came. It is filled only if it is set.
    pub(crate) arrivals: Option<HashMap<usize, Instant>>,
}

impl Receiver {
    /// Listens on so many ports, each of which is a destination to a sender.
    pub(crate) fn start(ports: usize, tls: Option<&ServerTls>) -> Result<Self> {
        let (tally, mut listeners) = (Arc::default(), JoinSet::new());
        let mut addresses = Vec::new();
        for _ in 0..ports {
            let listener = Listener::bind("127.0.0.1:0".parse()?, tls.cloned())?;
            addresses.push(listener.address());
            let tally = Arc::clone(&tally);
            listeners.spawn(async move {
                loop {
                    tokio::spawn(answer(listener.accept().await, Arc::clone(&tally)));
                }
            });
        }
        Ok(Self {
            addresses,
            tally,
            _listeners: listeners,
        })
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.addresses[0]
    }

    pub(crate) fn tally(&self) -> MutexGuard<'_, Tally> {
        lock(&self.tally)
    }

    pub(crate) fn delivered(&self) -> usize {
        self.tally().delivered
    }

    pub(crate) async fn has_delivered(&self, count: usize) -> Result<()> {
        until("events to arrive", async || Ok(self.delivered() >= count)).await
    }

    /// Runs `work`, and waits for the `count` events that it should deliver.
    pub(crate) async fn counts(
        &self,
        count: usize,
        work: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let before = self.delivered();
        work.await?;
        self.has_delivered(before + count).await
    }
}

/// A new certificate for 127.0.0.1, ready to serve, and as PEM for a sender to trust.
pub(crate) fn certificate() -> Result<(ServerTls, String)> {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
    let (pem, file) = (made.cert.pem(), tempfile::NamedTempFile::new()?);
    std::fs::write(&file, &pem)?;
    let key = made.signing_key.serialize_pem();
    let settings = serde_json::json!({"certificate": file.path(), "key": key});
    let settings: TlsSettings = serde_json::from_value(settings)?;
    Ok((settings.load(&SettingsFile::default(), "receiver")?, pem))
}

async fn answer(accepted: Accepted, tally: Arc<Mutex<Tally>>) -> Result<()> {
    let (mut stream, mut inbox) = (accepted.handshake().await?, Inbox::default());
    loop {
        let head = inbox.head(&mut stream, 1 << 16).await?;
        let request = Request::parse(&head)?;
        if request.method == "GET" {
            let block = vec![0; 1 << 20];
            for _ in 0..BULK_BYTES / block.len() {
                stream.write_all(&block).await?;
            }
            return Ok(());
        }
        let body = read_body(request.framing()?, &mut inbox, &mut stream).await?;
        let status = lock(&tally).take(&body).unwrap_or("400 Bad Request");
        let reply = format!("HTTP/1.1 {status}\r\nContent-Length: 0\r\n\r\n");
        stream.write_all(reply.as_bytes()).await?;
        stream.flush().await?;
    }
}

impl Tally {
    fn take(&mut self, event: &[u8]) -> Result<&'static str> {
        let serial = serial_of(event).filter(|_| event.len() >= EVENT_BYTES);
        let serial = serial.context("not a whole event")?;
        if self.capacity.is_some_and(|most| self.delivered >= most) {
            return Ok("503 Service Unavailable\r\nRetry-After: 1");
        }
        self.delivered += 1;
        if let Some(arrivals) = &mut self.arrivals {
            arrivals.entry(serial).or_insert_with(Instant::now);
        }
        Ok("200 OK")
    }
}

fn lock(tally: &Mutex<Tally>) -> MutexGuard<'_, Tally> {
    tally.lock().unwrap_or_else(PoisonError::into_inner)
}
