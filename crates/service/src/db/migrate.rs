//! Versioned migrations. A released script is never edited; a change is a new one.

use super::{Engine, Result, StoreError, Tx, params};
use crate::Error;

struct Migration {
    sqlite: &'static str,
    postgres: &'static str,
}

const MIGRATIONS: &[Migration] = &[
    Migration {
        sqlite: include_str!("../../migrations/sqlite/0001.sql"),
        postgres: include_str!("../../migrations/postgres/0001.sql"),
    },
    Migration {
        sqlite: include_str!("../../migrations/sqlite/0002.sql"),
        postgres: include_str!("../../migrations/postgres/0002.sql"),
    },
];

/// Other nodes' events wait for a migration, which would go on after this node had given up.
const SERVER_DEADLINE: &str = "SET LOCAL statement_timeout = '50s';";

/// Runs the scripts that the database has not seen, all or none.
pub(super) fn run(tx: &mut Tx<'_>) -> Result<Result<(), Error>> {
    if tx.engine() == Engine::Postgres {
        // Nodes that start together take turns. The number spells "lasthop".
        tx.script("SELECT pg_advisory_xact_lock(30506441440915312)")?;
    }
    tx.script("CREATE TABLE IF NOT EXISTS lasthop_schema (version BIGINT PRIMARY KEY)")?;
    let applied: Vec<i64> = tx.query("SELECT version FROM lasthop_schema", params![])?;
    let found = applied.into_iter().max().unwrap_or(0);
    let known = MIGRATIONS.len() as i64;
    if found > known {
        return Ok(Err(Error::NewerSchema { found, known }));
    }
    for (version, migration) in (1..).zip(MIGRATIONS).filter(|(n, _)| *n > found) {
        if found > 0 {
            tracing::info!(version, "migrating the schema");
        }
        let script = match tx.engine() {
            Engine::Sqlite => migration.sqlite.to_owned(),
            Engine::Postgres => [SERVER_DEADLINE, migration.postgres].concat(),
        };
        tx.script(&script).map_err(|error| match error {
            StoreError::Unavailable(cause) => StoreError::Unavailable(format!(
                "migration {version} failed, and the schema is as it was: {cause}"
            )),
            other => other,
        })?;
        tx.execute("INSERT INTO lasthop_schema VALUES ($1)", params![version])?;
    }
    Ok(Ok(()))
}
