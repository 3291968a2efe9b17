//! Transactions on SQLite or PostgreSQL, behind one interface.
//!
//! The [store](crate::store) is written once, as plain functions of a [`Tx`]. Each connection has
//! a thread that runs them. SQLite's one writer puts all waiting jobs in one transaction, so they
//! share a sync; PostgreSQL gets a transaction for each job and shares syncs by itself.

mod batch;
mod migrate;
mod postgres;
mod sql;
mod sqlite;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;

use tokio::sync::oneshot;

pub(crate) use self::batch::Batch;
pub(crate) use self::postgres::Server;
pub(crate) use self::sql::{Cell, FromCell, FromRow, Param, Row, Tx};
pub(crate) use self::sql::{params, stored_as_integer};
use crate::Error;
use crate::ids::Millis;

pub(crate) const SQLITE_FILE: &str = "lasthop.db";

/// Where the data is.
#[derive(Clone)]
pub(crate) enum Location {
    Sqlite(PathBuf),
    Postgres(Box<Server>),
}

impl Location {
    /// Moves SQLite's journal into its database file, and so drops what was erased or resealed.
    pub(crate) async fn empty_journal(&self) {
        let Self::Sqlite(folder) = self.clone() else {
            return;
        };
        if let Ok(Err(error)) =
            tokio::task::spawn_blocking(move || sqlite::empty_journal(&folder)).await
        {
            tracing::warn!(%error, "cannot empty the database's journal");
        }
    }
}

/// A handle on the connections. They close when the last clone is dropped.
#[derive(Clone)]
pub(crate) struct Database {
    writers: mpsc::Sender<Box<dyn Job>>,
    readers: mpsc::Sender<Box<dyn Job>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Engine {
    Sqlite,
    Postgres,
}

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum StoreError {
    /// The disk is full, the server is gone, or the like. A write may still have been committed.
    #[error("{0}")]
    Unavailable(String),
    /// Another transaction got in the way, and this one can run again.
    #[error("another transaction kept getting in the way")]
    Conflict,
    #[error("the database holds {0} that lasthop cannot read")]
    Unreadable(&'static str),
    #[error("the database uses the encryption key {0}, which this node was not given")]
    MissingKey(String),
}

pub(crate) type Result<T, E = StoreError> = std::result::Result<T, E>;

impl Database {
    /// Connects, and brings the schema up to date.
    pub(crate) async fn open(location: &Location) -> Result<Self, Error> {
        let (writers, jobs_per_commit, readers) = match location {
            Location::Sqlite(_) => (1, 256, 3),
            Location::Postgres(_) => (4, 1, 4),
        };
        let database = Self {
            writers: start(location, Access::Write, writers, jobs_per_commit)?,
            readers: start(location, Access::Read, readers, 1)?,
        };
        database.write(migrate::run).await??;
        Ok(database)
    }

    /// Runs `job` and returns once it is committed and synced. It may be run more than once.
    ///
    /// An `Err` undoes it. A job that refuses its caller says so in `T`, before it writes.
    pub(crate) async fn write<T, F>(&self, job: F) -> Result<T>
    where
        T: Send + 'static,
        F: FnMut(&mut Tx<'_>) -> Result<T> + Send + 'static,
    {
        submit(&self.writers, job).await
    }

    /// Runs `job` on one snapshot, beside the writers.
    pub(crate) async fn read<T, F>(&self, job: F) -> Result<T>
    where
        T: Send + 'static,
        F: FnMut(&mut Tx<'_>) -> Result<T> + Send + 'static,
    {
        submit(&self.readers, job).await
    }
}

/// What an engine provides. It connects on first use, and again after a fault.
trait Connection {
    fn engine(&self) -> Engine;
    /// Starts a transaction and tells the time.
    fn begin(&mut self) -> Result<Millis>;
    /// Runs `sql` once for each list of parameters, in order, and returns the rows of each run.
    fn run(&mut self, sql: &str, runs: &[Vec<Param<'_>>]) -> Result<Vec<Vec<Row>>>;
    /// As `run`, in whatever way is cheapest.
    fn run_batch(&mut self, batch: Batch<'_>, runs: &[Vec<Param<'_>>]) -> Result<Vec<Vec<Row>>> {
        self.run(&batch.for_one(), runs)
    }
    fn script(&mut self, sql: &str) -> Result<()>;
    /// Ends a failed transaction, whatever state it is in.
    fn roll_back(&mut self);
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Access {
    Read,
    Write,
}

trait Job: Send {
    fn is_abandoned(&self) -> bool;
    fn run(&mut self, tx: &mut Tx<'_>) -> Result<()>;
    fn finish(self: Box<Self>, committed: Result<()>);
}

struct Call<T, F> {
    job: F,
    output: Option<T>,
    reply: oneshot::Sender<Result<T>>,
}

impl<T: Send, F: FnMut(&mut Tx<'_>) -> Result<T> + Send> Job for Call<T, F> {
    fn is_abandoned(&self) -> bool {
        self.reply.is_closed()
    }

    fn run(&mut self, tx: &mut Tx<'_>) -> Result<()> {
        self.output = None;
        let output = catch_unwind(AssertUnwindSafe(|| (self.job)(tx)));
        self.output = Some(output.map_err(|_| broken())??);
        Ok(())
    }

    fn finish(self: Box<Self>, committed: Result<()>) {
        let Self { output, reply, .. } = *self;
        let _ = reply.send(committed.and_then(|()| output.ok_or_else(broken)));
    }
}

async fn submit<T, F>(queue: &mpsc::Sender<Box<dyn Job>>, job: F) -> Result<T>
where
    T: Send + 'static,
    F: FnMut(&mut Tx<'_>) -> Result<T> + Send + 'static,
{
    let (reply, answer) = oneshot::channel();
    let output = None;
    let call = Box::new(Call { job, output, reply });
    queue.send(call).map_err(|_| broken())?;
    answer.await.map_err(|_| broken())?
}

fn start(
    location: &Location,
    access: Access,
    threads: usize,
    jobs_per_commit: usize,
) -> Result<mpsc::Sender<Box<dyn Job>>> {
    let (queue, jobs) = mpsc::channel();
    let jobs = Arc::new(Mutex::new(jobs));
    for _ in 0..threads {
        let (location, jobs) = (location.clone(), Arc::clone(&jobs));
        let work = move || {
            let mut connection: Box<dyn Connection> = match location {
                Location::Sqlite(folder) => Box::new(sqlite::Sqlite::new(&folder, access)),
                Location::Postgres(server) => Box::new(postgres::Postgres::new(*server, access)),
            };
            while let Some(group) = next_group(&jobs, jobs_per_commit) {
                commit(&mut *connection, group);
            }
        };
        let thread = thread::Builder::new().name("database".into()).spawn(work);
        thread.map_err(|error| StoreError::Unavailable(error.to_string()))?;
    }
    Ok(queue)
}

fn next_group(
    jobs: &Mutex<mpsc::Receiver<Box<dyn Job>>>,
    most: usize,
) -> Option<Vec<Box<dyn Job>>> {
    let jobs = jobs.lock().ok()?;
    let first = jobs.iter().find(|job| !job.is_abandoned())?;
    let others = jobs.try_iter().filter(|job| !job.is_abandoned());
    Some([first].into_iter().chain(others).take(most).collect())
}

fn commit(connection: &mut dyn Connection, mut group: Vec<Box<dyn Job>>) {
    let mut conflicts = 0;
    let committed = loop {
        match transact(connection, &mut group) {
            Err(StoreError::Conflict) if conflicts < MAX_CONFLICTS => conflicts += 1,
            committed => break committed,
        }
    };
    let blame_is_unclear = committed.is_err() && group.len() > 1;
    for job in group {
        match blame_is_unclear {
            true => commit(connection, vec![job]),
            false => job.finish(committed.clone()),
        }
    }
}

fn transact(connection: &mut dyn Connection, group: &mut [Box<dyn Job>]) -> Result<()> {
    let committed = connection.begin().and_then(|now| {
        let mut tx = Tx::new(connection, now);
        group.iter_mut().try_for_each(|job| job.run(&mut tx))?;
        connection.script("COMMIT")
    });
    committed.inspect_err(|_| connection.roll_back())
}

fn broken() -> StoreError {
    StoreError::Unavailable("a database job ended without an answer".into())
}

const MAX_CONFLICTS: usize = 5;
