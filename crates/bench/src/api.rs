//! An agent's use of the service.

use std::net::SocketAddr;
use std::ops::Range;
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result};

use crate::process::until;
use crate::proxies::GRANT;
use crate::wire::{Link, TASKS, event, post, share, task_id};

/// Tasks are dealt out to this many owners, each with a receiver of its own.
pub(crate) const OWNERS: usize = 10;
const CONNECTIONS: usize = 256;
const AGENT_KEY: &str = "an-agent-key-for-the-benchmark-only";
const ADMIN_KEY: &str = "an-admin-key-for-the-benchmark-only";

/// The service's settings. `more` goes under `[service]`.
pub(crate) fn settings(listen: SocketAddr, more: &str) -> String {
    format!(
        "{GRANT}[service]\nlisten = '{listen}'\n{more}\nkeys = [\n\
         {{ name = 'bench', role = 'agent', key = '{AGENT_KEY}' }},\n\
         {{ name = 'admin', role = 'admin', key = '{ADMIN_KEY}' }}]\n"
    )
}

/// Whether events carry an `Idempotency-Key`, as the adapters' do.
#[derive(Clone, Copy)]
pub(crate) enum Keys {
    None,
    Unique,
}

#[derive(Clone, Copy)]
pub(crate) struct Api(pub(crate) SocketAddr);

impl Api {
    pub(crate) async fn links(self) -> Result<Vec<Link>> {
        Link::open_many(self.0, CONNECTIONS).await
    }

    /// Gives each of `tasks` a callback at one of `receivers`.
    pub(crate) async fn register(
        self,
        tasks: Range<usize>,
        receivers: &[SocketAddr],
    ) -> Result<()> {
        let mut links = Link::open_many(self.0, 16).await?;
        share(tasks, &mut links, async |link, task| {
            let request = self.registration(task, receivers[task % receivers.len()]);
            link.ask(&request, 200).await.map(drop)
        })
        .await
    }

    pub(crate) fn registration(self, task: usize, receiver: SocketAddr) -> String {
        let path = format!("/v1/tasks/{}/pushNotificationConfigs", task_id(task));
        let owner = task % OWNERS;
        let headers =
            format!("Authorization: Bearer {AGENT_KEY}\r\nLasthop-Owner: owner-{owner}\r\n");
        let config =
            format!(r#"{{"id":"hook","url":"http://{receiver}/hook","token":"bench-token"}}"#);
        post(&path, self.0, &headers, &config)
    }

    /// Has `count` events accepted, as fast as they go, over [`TASKS`] tasks from `first_task` on.
    pub(crate) async fn submit(self, first_task: usize, count: usize, keys: Keys) -> Result<()> {
        let run = UNIX_EPOCH.elapsed()?.as_nanos();
        share(0..count, &mut self.links().await?, async |link, serial| {
            let mut request = self.submission(&event(first_task + serial % TASKS, serial));
            if let Keys::Unique = keys {
                let header = format!("\r\nIdempotency-Key: {run}-{serial}\r\n");
                request = request.replacen("\r\n", &header, 1);
            }
            link.ask(&request, 202).await.map(drop)
        })
        .await
    }

    pub(crate) fn submission(self, event: &str) -> String {
        let headers = format!("Authorization: Bearer {AGENT_KEY}\r\n");
        post("/v1/events", self.0, &headers, event)
    }

    /// Waits until the receipts of so many deliveries are committed.
    pub(crate) async fn has_recorded(self, count: usize) -> Result<()> {
        until("receipts", async || Ok(self.recorded().await? >= count)).await
    }

    pub(crate) async fn recorded(self) -> Result<usize> {
        self.metric(r#"lasthop_deliveries_total{state="delivered"} "#)
            .await
    }

    pub(crate) async fn metric(self, prefix: &str) -> Result<usize> {
        let mut link = Link::open(self.0).await?;
        let metrics = link.ask(&self.reading("/metrics"), 200).await?;
        let value = metrics.lines().find_map(|line| line.strip_prefix(prefix));
        Ok(value.context(format!("no metric {prefix}"))?.parse()?)
    }

    pub(crate) fn reading(self, path: &str) -> String {
        format!("GET {path} HTTP/1.1\r\nHost: bench\r\nAuthorization: Bearer {ADMIN_KEY}\r\n\r\n")
    }
}
