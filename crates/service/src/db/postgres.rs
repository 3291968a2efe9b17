//! The shared engine.

mod server;

use std::collections::HashMap;
use std::error::Error;
use std::time::Duration;

use bytes::BytesMut;
use futures_util::future::try_join_all;
use tokio::runtime::{Builder, Runtime};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};
use tokio_postgres::{Client, SimpleQueryMessage, Statement};

pub(crate) use self::server::Server;
use super::{Access, Batch, Cell, Connection, Engine, Param, Result, Row, StoreError};
use crate::ids::Millis;

pub(super) struct Postgres {
    server: Server,
    access: Access,
    session: Option<Session>,
}

/// A connection, with a runtime of its own that drives it while this thread waits.
struct Session {
    runtime: Runtime,
    client: Client,
    prepared: HashMap<String, Statement>,
}

impl Session {
    /// The server works out the types of the parameters that `types` leaves out.
    fn prepare(&mut self, sql: &str, types: &[Type]) -> Result<Statement> {
        if let Some(statement) = self.prepared.get(sql) {
            return Ok(statement.clone());
        }
        let statement = self.wait(self.client.prepare_typed(sql, types))?;
        self.prepared.insert(sql.to_owned(), statement.clone());
        Ok(statement)
    }

    fn wait<T>(&self, reply: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Result<T> {
        wait(&self.runtime, STATEMENT_TIMEOUT, reply)
    }

    async fn query(
        &self,
        statement: &Statement,
        params: &[impl ToSql + Sync],
    ) -> Result<Vec<Row>, tokio_postgres::Error> {
        let params: Vec<_> = params.iter().map(|param| param as _).collect();
        let rows = self.client.query(statement, &params).await?;
        rows.iter().map(cells).collect()
    }
}

impl Postgres {
    pub(super) fn new(server: Server, access: Access) -> Self {
        Self {
            server,
            access,
            session: None,
        }
    }

    fn session(&mut self) -> Result<&mut Session> {
        let lost = || StoreError::Unavailable("the connection was lost".into());
        self.session.as_mut().ok_or_else(lost)
    }

    fn connect(&self) -> Result<Session> {
        let runtime = Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| StoreError::Unavailable(error.to_string()))?;
        let (client, connection) = wait(&runtime, CONNECT_TIMEOUT, self.server.connect())?;
        runtime.spawn(connection);
        wait(&runtime, CONNECT_TIMEOUT, client.batch_execute(SESSION))?;
        let prepared = HashMap::new();
        Ok(Session {
            runtime,
            client,
            prepared,
        })
    }

    fn try_begin(&mut self) -> Result<Millis> {
        let begin = match self.access {
            Access::Write => "BEGIN ISOLATION LEVEL READ COMMITTED",
            Access::Read => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
        };
        let sql = format!("{begin}; SELECT (extract(epoch FROM now()) * 1000)::bigint");
        let Session {
            runtime, client, ..
        } = self.session()?;
        let replies = wait(runtime, CONNECT_TIMEOUT, client.simple_query(&sql))?;
        let now = replies.iter().find_map(|reply| match reply {
            SimpleQueryMessage::Row(row) => row.get(0)?.parse().ok(),
            _ => None,
        });
        now.map(Millis).ok_or(StoreError::Unreadable("a time"))
    }
}

impl Connection for Postgres {
    fn engine(&self) -> Engine {
        Engine::Postgres
    }

    fn begin(&mut self) -> Result<Millis> {
        // An idle session may have died with its server, which is no reason to fail.
        self.try_begin().or_else(|_| {
            self.session = None;
            self.session = Some(self.connect()?);
            self.try_begin()
        })
    }

    fn run(&mut self, sql: &str, runs: &[Vec<Param<'_>>]) -> Result<Vec<Vec<Row>>> {
        let session = self.session()?;
        let statement = session.prepare(sql, &[])?;
        session.wait(try_join_all(
            runs.iter().map(|run| session.query(&statement, run)),
        ))
    }

    fn run_batch(&mut self, batch: Batch<'_>, runs: &[Vec<Param<'_>>]) -> Result<Vec<Vec<Row>>> {
        let session = self.session()?;
        let for_one = session.prepare(&batch.for_one(), &[])?;
        let types: Vec<_> = for_one.params().iter().map(array_of).collect();
        let for_all = session.prepare(&batch.for_all(types.len()), &types)?;
        let array = |column: usize| runs.iter().map(|run| run[column]).collect();
        let arrays: Vec<Vec<_>> = (0..types.len()).map(array).collect();

        let mut results: Vec<_> = runs.iter().map(|_| Vec::new()).collect();
        for mut row in session.wait(session.query(&for_all, &arrays))? {
            let run = usize::try_from(row.take::<i64>()? - 1).ok();
            let result = run.and_then(|run| results.get_mut(run));
            result.ok_or(StoreError::Unreadable("a row"))?.push(row);
        }
        Ok(results)
    }

    fn script(&mut self, sql: &str) -> Result<()> {
        let session = self.session()?;
        session.wait(session.client.batch_execute(sql))
    }

    fn roll_back(&mut self) {
        // Closing rolls back too, and needs no answer from a server that may be gone.
        self.session = None;
    }
}

fn wait<T>(
    runtime: &Runtime,
    limit: Duration,
    reply: impl Future<Output = Result<T, tokio_postgres::Error>>,
) -> Result<T> {
    match runtime.block_on(async { tokio::time::timeout(limit, reply).await }) {
        Ok(reply) => Ok(reply?),
        Err(_) => Err(StoreError::Unavailable(
            "PostgreSQL did not answer in time".into(),
        )),
    }
}

fn cells(row: &tokio_postgres::Row) -> Result<Row, tokio_postgres::Error> {
    let cells = (0..row.len()).map(|column| row.try_get(column));
    cells.collect::<Result<_, _>>().map(Row::new)
}

fn array_of(element: &Type) -> Type {
    match *element {
        Type::INT8 => Type::INT8_ARRAY,
        Type::BYTEA => Type::BYTEA_ARRAY,
        _ => Type::TEXT_ARRAY,
    }
}

type Converted<T> = Result<T, Box<dyn Error + Send + Sync>>;

impl FromSql<'_> for Cell {
    fn from_sql(kind: &Type, raw: &[u8]) -> Converted<Self> {
        Ok(match *kind {
            Type::INT8 => Self::Integer(i64::from_sql(kind, raw)?),
            Type::INT4 => Self::Integer(i32::from_sql(kind, raw)?.into()),
            Type::BYTEA => Self::Bytes(raw.to_vec()),
            _ => Self::Text(String::from_sql(kind, raw)?),
        })
    }

    fn from_sql_null(_: &Type) -> Converted<Self> {
        Ok(Self::Null)
    }

    fn accepts(kind: &Type) -> bool {
        matches!(*kind, Type::INT8 | Type::INT4 | Type::BYTEA | Type::TEXT)
    }
}

impl ToSql for Param<'_> {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Converted<IsNull> {
        match self {
            Self::Null => Ok(IsNull::Yes),
            Self::Integer(number) => number.to_sql_checked(kind, out),
            Self::Text(text) => text.to_sql_checked(kind, out),
            Self::Bytes(bytes) => bytes.to_sql_checked(kind, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl From<tokio_postgres::Error> for StoreError {
    fn from(error: tokio_postgres::Error) -> Self {
        let conflicts = [SqlState::UNIQUE_VIOLATION, SqlState::T_R_DEADLOCK_DETECTED];
        match (error.as_db_error(), error.source()) {
            (Some(refusal), _) if conflicts.contains(refusal.code()) => Self::Conflict,
            // The message alone: the detail quotes rows.
            (Some(refusal), _) => Self::Unavailable(format!("PostgreSQL: {}", refusal.message())),
            (None, Some(cause)) => Self::Unavailable(format!("PostgreSQL: {error}: {cause}")),
            (None, None) => Self::Unavailable(format!("PostgreSQL: {error}")),
        }
    }
}

/// A commit must be synced, whatever the server's default. A frozen node must let go of its
/// locks. And a plan that was made while a table was empty must still use its index.
const SESSION: &str = "
    SELECT set_config('synchronous_commit', 'on', false)
        WHERE current_setting('synchronous_commit') = 'off';
    SET idle_in_transaction_session_timeout = '15s';
    SET enable_seqscan = off;
    SET enable_bitmapscan = off;
    SET jit = off;
";

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const STATEMENT_TIMEOUT: Duration = Duration::from_secs(120);
