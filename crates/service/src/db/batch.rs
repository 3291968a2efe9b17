//! Work on many rows, none of which depends on another.
//!
//! SQLite runs one statement for each row. PostgreSQL spends more on starting a statement than on a
//! row, so it gets one statement over arrays. Those are written with no join, which leaves its
//! planner no choice that an empty table could mislead.

use std::ops::RangeInclusive;

/// What to do for each row of parameters.
#[derive(Clone, Copy)]
pub(crate) enum Batch<'a> {
    /// A query with no `LIMIT`.
    Select(&'a str),
    /// Inserts the parameters as they stand.
    Insert { into: &'a str, columns: &'a str },
    /// The same where `condition` holds, unless the row is there already.
    InsertIf {
        into: &'a str,
        columns: &'a str,
        condition: &'a str,
    },
    /// Sets `columns`, from `$2` on, in the row whose key is `$1`. No key may come twice.
    Update { table: &'a str, columns: &'a str },
}

impl Batch<'_> {
    /// The statement for one row.
    pub(super) fn for_one(self) -> String {
        let places = |first: usize, columns: &str| {
            list(first..=first + columns.matches(',').count(), |n| {
                format!("${n}")
            })
        };
        match self {
            Self::Select(query) => query.into(),
            Self::Insert { into, columns } => {
                let values = places(1, columns);
                format!("INSERT INTO {into} ({columns}) VALUES ({values})")
            }
            Self::InsertIf {
                into,
                columns,
                condition,
            } => {
                let values = places(1, columns);
                format!(
                    "INSERT INTO {into} ({columns}) SELECT {values} WHERE {condition} {UNLESS_THERE}"
                )
            }
            Self::Update { table, columns } => {
                let values = places(2, columns);
                format!("UPDATE {table} SET ({columns}) = ({values}) WHERE key = $1")
            }
        }
    }

    /// PostgreSQL's statement for all rows. It takes an array for each of `width` parameters. A
    /// query's results start with the number, from 1, of the row that asked for them.
    pub(super) fn for_all(self, width: usize) -> String {
        let arrays = list(1..=width, |n| format!("${n}"));
        let values = list(1..=width, |n| format!("p{n}"));
        let rows = format!("unnest({arrays}) WITH ORDINALITY AS asked ({values}, number)");
        match self {
            Self::Select(query) => {
                // `OFFSET` keeps the query whole, so it runs once for each row, in order.
                let query = query.replace('$', "p");
                format!("SELECT number, found.* FROM {rows}, LATERAL ({query} OFFSET 0) AS found")
            }
            Self::Insert { into, columns } => {
                format!("INSERT INTO {into} ({columns}) SELECT {values} FROM {rows}")
            }
            Self::InsertIf {
                into,
                columns,
                condition,
            } => {
                let insert = Self::Insert { into, columns }.for_all(width);
                format!(
                    "{insert} WHERE {} {UNLESS_THERE}",
                    condition.replace('$', "p")
                )
            }
            Self::Update { table, columns } => {
                let values = list(2..=width, |n| format!("${n}[n]"));
                format!(
                    "UPDATE {table} SET ({columns}) = (SELECT {values} FROM array_position($1, key) AS n) \
                     WHERE key = ANY($1)"
                )
            }
        }
    }
}

fn list(numbers: RangeInclusive<usize>, item: impl Fn(usize) -> String) -> String {
    Vec::from_iter(numbers.map(item)).join(", ")
}

const UNLESS_THERE: &str = "ON CONFLICT DO NOTHING";
