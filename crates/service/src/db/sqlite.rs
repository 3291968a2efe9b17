//! The embedded engine.

use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use rusqlite::types::{Assign, ValueRef};
use rusqlite::{ErrorCode, Statement, ToSql, params_from_iter};

use super::{Access, Cell, Connection, Engine, Param, Result, Row, StoreError};
use crate::ids::Millis;

pub(super) struct Sqlite {
    path: PathBuf,
    access: Access,
    open: Option<rusqlite::Connection>,
}

impl Sqlite {
    pub(super) fn new(folder: &Path, access: Access) -> Self {
        Self {
            path: folder.join(super::SQLITE_FILE),
            access,
            open: None,
        }
    }

    fn connection(&mut self) -> Result<&rusqlite::Connection> {
        let connection = match self.open.take() {
            Some(connection) => connection,
            None => self.connect()?,
        };
        Ok(self.open.insert(connection))
    }

    fn connect(&self) -> Result<rusqlite::Connection> {
        let connection = rusqlite::Connection::open(&self.path)?;
        // `lasthop keys` writes from another process.
        connection.busy_timeout(Duration::from_secs(30))?;
        connection.set_prepared_statement_cache_capacity(128);
        connection.execute_batch(match self.access {
            Access::Write => WRITER,
            Access::Read => "PRAGMA query_only = ON",
        })?;
        Ok(connection)
    }
}

impl Connection for Sqlite {
    fn engine(&self) -> Engine {
        Engine::Sqlite
    }

    fn begin(&mut self) -> Result<Millis> {
        self.script(match self.access {
            Access::Write => "BEGIN IMMEDIATE",
            Access::Read => "BEGIN",
        })?;
        Ok(Timestamp::now().into())
    }

    fn run(&mut self, sql: &str, runs: &[Vec<Param<'_>>]) -> Result<Vec<Vec<Row>>> {
        let unlocked = sql.split_once(" FOR ").map_or(sql, |(query, _lock)| query);
        let sql = unlocked.replace('$', "?");
        let mut statement = self.connection()?.prepare_cached(&sql)?;
        runs.iter().map(|run| rows(&mut statement, run)).collect()
    }

    fn script(&mut self, sql: &str) -> Result<()> {
        Ok(self.connection()?.execute_batch(sql)?)
    }

    fn roll_back(&mut self) {
        // After some faults SQLite has already rolled back. Closing is the last resort.
        self.open
            .take_if(|open| !open.is_autocommit() && open.execute_batch("ROLLBACK").is_err());
    }
}

pub(super) fn empty_journal(folder: &Path) -> Result<()> {
    Sqlite::new(folder, Access::Write).script("PRAGMA wal_checkpoint(TRUNCATE)")
}

fn rows(statement: &mut Statement<'_>, params: &[Param<'_>]) -> Result<Vec<Row>> {
    let columns = statement.column_count();
    let rows = statement.query_and_then(params_from_iter(params), |row| {
        let cells = (0..columns).map(|column| cell(row.get_ref(column)?));
        cells.collect::<Result<_>>().map(Row::new)
    })?;
    rows.collect()
}

fn cell(value: ValueRef<'_>) -> Result<Cell> {
    let unreadable = StoreError::Unreadable("a column");
    Ok(match value {
        ValueRef::Null => Cell::Null,
        ValueRef::Integer(number) => Cell::Integer(number),
        ValueRef::Blob(bytes) => Cell::Bytes(bytes.to_vec()),
        text => Cell::Text(text.as_str().map_err(|_| unreadable)?.to_owned()),
    })
}

impl ToSql for Param<'_> {
    fn to_sql(&self, to: Assign) -> rusqlite::Result<()> {
        let value = match *self {
            Self::Null => ValueRef::Null,
            Self::Integer(number) => ValueRef::Integer(number),
            Self::Text(text) => ValueRef::Text(text.as_bytes()),
            Self::Bytes(bytes) => ValueRef::Blob(bytes),
        };
        value.to_sql(to)
    }
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::ConstraintViolation) => Self::Conflict,
            _ => Self::Unavailable(error.to_string()),
        }
    }
}

/// In WAL mode only `FULL` syncs at every commit, and on macOS only `fullfsync` reaches the disk.
const WRITER: &str = "
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA secure_delete = ON;
    PRAGMA cache_size = -24000;
    PRAGMA temp_store = MEMORY;
    PRAGMA wal_autocheckpoint = 4000;
    PRAGMA journal_size_limit = 67108864;
";
