//! Statements, their parameters and their rows.
//!
//! SQL is written for PostgreSQL, in the part of it that SQLite shares. A locking clause
//! (`FOR UPDATE`) comes last in its statement, and SQLite, with one writer, leaves it out.

use super::{Batch, Connection, Engine, Result, StoreError};
use crate::ids::Millis;

/// An open transaction.
pub(crate) struct Tx<'a> {
    connection: &'a mut dyn Connection,
    now: Millis,
}

impl<'a> Tx<'a> {
    pub(super) fn new(connection: &'a mut dyn Connection, now: Millis) -> Self {
        Self { connection, now }
    }

    /// When the transaction began.
    pub(crate) fn now(&self) -> Millis {
        self.now
    }

    pub(crate) fn engine(&self) -> Engine {
        self.connection.engine()
    }

    pub(crate) fn query<T: FromRow>(&mut self, sql: &str, with: Vec<Param<'_>>) -> Result<Vec<T>> {
        Ok(self.query_each(sql, [with])?.pop().unwrap_or_default())
    }

    pub(crate) fn first<T: FromRow>(
        &mut self,
        sql: &str,
        with: Vec<Param<'_>>,
    ) -> Result<Option<T>> {
        Ok(self.query(sql, with)?.into_iter().next())
    }

    pub(crate) fn any(&mut self, sql: &str, with: Vec<Param<'_>>) -> Result<bool> {
        Ok(self.first::<()>(sql, with)?.is_some())
    }

    pub(crate) fn execute(&mut self, sql: &str, with: Vec<Param<'_>>) -> Result<()> {
        self.execute_each(sql, [with])
    }

    /// Runs `sql` for each list of parameters, in order. All runs share one round trip.
    pub(crate) fn query_each<'p, T: FromRow>(
        &mut self,
        sql: &str,
        runs: impl IntoIterator<Item = Vec<Param<'p>>>,
    ) -> Result<Vec<Vec<T>>> {
        decoded(runs, |runs| self.connection.run(sql, runs))
    }

    /// As [`query_each`](Self::query_each), for the work that is done for every event.
    pub(crate) fn query_batch<'p, T: FromRow>(
        &mut self,
        batch: Batch<'_>,
        runs: impl IntoIterator<Item = Vec<Param<'p>>>,
    ) -> Result<Vec<Vec<T>>> {
        decoded(runs, |runs| self.connection.run_batch(batch, runs))
    }

    pub(crate) fn execute_batch<'p>(
        &mut self,
        batch: Batch<'_>,
        runs: impl IntoIterator<Item = Vec<Param<'p>>>,
    ) -> Result<()> {
        self.query_batch::<()>(batch, runs).map(drop)
    }

    pub(crate) fn execute_each<'p>(
        &mut self,
        sql: &str,
        runs: impl IntoIterator<Item = Vec<Param<'p>>>,
    ) -> Result<()> {
        self.query_each::<()>(sql, runs).map(drop)
    }

    pub(crate) fn script(&mut self, sql: &str) -> Result<()> {
        self.connection.script(sql)
    }
}

fn decoded<'p, T: FromRow>(
    runs: impl IntoIterator<Item = Vec<Param<'p>>>,
    run: impl FnOnce(&[Vec<Param<'p>>]) -> Result<Vec<Vec<Row>>>,
) -> Result<Vec<Vec<T>>> {
    let runs: Vec<_> = runs.into_iter().collect();
    if runs.is_empty() {
        return Ok(Vec::new());
    }
    let decode = |rows: Vec<Row>| rows.into_iter().map(T::from_row).collect();
    run(&runs)?.into_iter().map(decode).collect()
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Param<'a> {
    Null,
    Integer(i64),
    Text(&'a str),
    Bytes(&'a [u8]),
}

/// The values of `$1`, `$2` and so on.
macro_rules! params {
    ($($value:expr),* $(,)?) => { vec![$($crate::db::Param::from($value)),*] };
}
pub(crate) use params;

impl From<i64> for Param<'_> {
    fn from(number: i64) -> Self {
        Self::Integer(number)
    }
}

impl From<usize> for Param<'_> {
    fn from(count: usize) -> Self {
        Self::Integer(count.try_into().unwrap_or(i64::MAX))
    }
}

impl<'a> From<&'a str> for Param<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text)
    }
}

impl<'a> From<&'a String> for Param<'a> {
    fn from(text: &'a String) -> Self {
        Self::Text(text)
    }
}

impl<'a> From<&'a [u8]> for Param<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self::Bytes(bytes)
    }
}

impl<T: Into<Self>> From<Option<T>> for Param<'_> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// A row that is read from left to right.
pub(crate) struct Row(std::vec::IntoIter<Cell>);

pub(crate) enum Cell {
    Null,
    Integer(i64),
    Text(String),
    Bytes(Vec<u8>),
}

impl Row {
    pub(super) fn new(cells: Vec<Cell>) -> Self {
        Self(cells.into_iter())
    }

    pub(crate) fn take<T: FromCell>(&mut self) -> Result<T> {
        let value = self.0.next().and_then(T::from_cell);
        value.ok_or(StoreError::Unreadable("a column"))
    }
}

pub(crate) trait FromRow: Sized {
    fn from_row(row: Row) -> Result<Self>;
}

pub(crate) trait FromCell: Sized {
    fn from_cell(cell: Cell) -> Option<Self>;
}

impl FromRow for () {
    fn from_row(_: Row) -> Result<Self> {
        Ok(())
    }
}

impl<T: FromCell> FromRow for T {
    fn from_row(mut row: Row) -> Result<Self> {
        row.take()
    }
}

macro_rules! tuple_from_row {
    ($(($($column:ident),+))+) => {$(
        impl<$($column: FromCell),+> FromRow for ($($column,)+) {
            fn from_row(mut row: Row) -> Result<Self> {
                Ok(($(row.take::<$column>()?,)+))
            }
        }
    )+};
}
tuple_from_row!((A, B)(A, B, C)(A, B, C, D));

macro_rules! from_cell {
    ($($type:ty: $variant:ident),+) => {$(
        impl FromCell for $type {
            fn from_cell(cell: Cell) -> Option<Self> {
                match cell {
                    Cell::$variant(value) => Some(value),
                    _ => None,
                }
            }
        }
    )+};
}
from_cell!(i64: Integer, String: Text, Vec<u8>: Bytes);

impl<T: FromCell> FromCell for Option<T> {
    fn from_cell(cell: Cell) -> Option<Self> {
        match cell {
            Cell::Null => Some(None),
            cell => T::from_cell(cell).map(Some),
        }
    }
}

/// Lets a wrapper around an `i64` be a parameter and a cell.
macro_rules! stored_as_integer {
    ($wrapper:ty) => {
        impl From<$wrapper> for $crate::db::Param<'_> {
            fn from(value: $wrapper) -> Self {
                Self::Integer(value.0)
            }
        }

        impl $crate::db::FromCell for $wrapper {
            fn from_cell(cell: $crate::db::Cell) -> Option<Self> {
                <i64 as $crate::db::FromCell>::from_cell(cell).map(Self)
            }
        }
    };
}
pub(crate) use stored_as_integer;
