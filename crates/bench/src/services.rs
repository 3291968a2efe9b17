//! A service, with its store and the receivers of its tasks.

use std::net::TcpListener;
use std::process::Stdio;

use anyhow::{Result, ensure};
use tokio::process::Command;

use crate::Bench;
use crate::api::{self, Api, Keys, OWNERS};
use crate::process::{Process, free_address, until};
use crate::receiver::Receiver;
use crate::wire::TASKS;

#[derive(Clone, Copy)]
pub(crate) enum Store {
    Sqlite,
    Postgres,
}

pub(crate) struct Service {
    pub(crate) api: Api,
    pub(crate) process: Process,
    pub(crate) postgres: Option<Process>,
    pub(crate) receiver: Receiver,
}

impl Service {
    /// Starts with [`TASKS`] tasks registered. `more` goes under `[service]`.
    pub(crate) async fn start(bench: &Bench, store: Store, more: &str) -> Result<Self> {
        let api = Api(free_address()?);
        let mut command = Command::new(&bench.lasthop);
        command.args(["serve", "--config", "settings"]);
        let postgres = match store {
            Store::Sqlite => None,
            Store::Postgres => {
                let (postgres, url) = start_postgres(bench).await?;
                command.env("LASTHOP_DATABASE", url);
                command.env(
                    "LASTHOP_ENCRYPTION_KEY",
                    "an-encryption-key-for-the-benchmark",
                );
                Some(postgres)
            }
        };
        let settings = api::settings(api.0, more);
        let files = [("settings", &*settings)];
        let mut process = Process::start("lasthop", &mut command, &bench.home, &files)?;
        process.listens_on(api.0).await?;
        let receiver = Receiver::start(OWNERS, None)?;
        api.register(0..TASKS, &receiver.addresses).await?;
        Ok(Self {
            api,
            process,
            postgres,
            receiver,
        })
    }

    /// Returns once `count` events are accepted, delivered and recorded.
    pub(crate) async fn deliver(&self, count: usize, keys: Keys) -> Result<()> {
        let before = self.api.recorded().await?;
        self.receiver
            .counts(count, self.api.submit(0, count, keys))
            .await?;
        self.api.has_recorded(before + count).await
    }

    /// Gives the tasks after the first [`TASKS`] a receiver each, which never answers. Returns
    /// those receivers.
    pub(crate) async fn add_dead_receivers(&self, count: usize) -> Result<Vec<TcpListener>> {
        let dead = (0..count).map(|_| TcpListener::bind("127.0.0.1:0"));
        let dead = dead.collect::<Result<Vec<_>, _>>()?;
        let addresses = dead.iter().map(TcpListener::local_addr);
        let addresses = addresses.collect::<Result<Vec<_>, _>>()?;
        self.api.register(TASKS..TASKS + count, &addresses).await?;
        Ok(dead)
    }
}

/// A new cluster with the default settings, which sync every commit.
async fn start_postgres(bench: &Bench) -> Result<(Process, String)> {
    let port = free_address()?.port().to_string();
    let script = "initdb --no-sync --no-locale --encoding UTF8 --auth trust --username bench data >&2 \
                  && exec postgres -D data -h 127.0.0.1 -k '' -p $0";
    let mut command = Command::new("sh");
    command.args(["-c", script, &port]);
    let mut postgres = Process::start("PostgreSQL", &mut command, &bench.home, &[])?;
    until("PostgreSQL", async || {
        ensure!(postgres.child.try_wait()?.is_none(), "{}", postgres.log());
        let mut probe = Command::new("pg_isready");
        probe.args([
            "-h",
            "127.0.0.1",
            "-U",
            "bench",
            "-d",
            "postgres",
            "-p",
            &port,
        ]);
        Ok(probe.stdout(Stdio::null()).status().await?.success())
    })
    .await?;
    let url = format!("postgres://bench@127.0.0.1:{port}/postgres?sslmode=disable");
    Ok((postgres, url))
}
