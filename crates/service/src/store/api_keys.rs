//! API keys, of which only a hash is kept.

use crate::db::{FromRow, Result, Row, StoreError, Tx, params};
use crate::ids::Millis;
use crate::keys::{ApiKey, Role};

pub(crate) fn add(tx: &mut Tx<'_>, id: &str, hash: &[u8], name: &str, role: Role) -> Result<()> {
    tx.execute(
        "INSERT INTO api_keys VALUES ($1, $2, $3, $4, $5, NULL)",
        params![id, hash, name, role.name(), tx.now()],
    )
}

pub(crate) fn list(tx: &mut Tx<'_>) -> Result<Vec<ApiKey>> {
    let sql = format!("SELECT {COLUMNS} FROM api_keys ORDER BY created_at, id");
    tx.query(&sql, params![])
}

/// The key with this hash, unless it is revoked.
pub(crate) fn find(tx: &mut Tx<'_>, hash: &[u8]) -> Result<Option<ApiKey>> {
    let sql = format!("SELECT {COLUMNS} FROM api_keys WHERE hash = $1 AND revoked_at IS NULL");
    tx.first(&sql, params![hash])
}

pub(crate) fn revoke(tx: &mut Tx<'_>, id: &str) -> Result<Option<ApiKey>> {
    let sql = format!(
        "UPDATE api_keys SET revoked_at = coalesce(revoked_at, $2) WHERE id = $1 \
         RETURNING {COLUMNS}"
    );
    tx.first(&sql, params![id, tx.now()])
}

const COLUMNS: &str = "id, name, role, created_at, revoked_at";

impl FromRow for ApiKey {
    fn from_row(mut row: Row) -> Result<Self> {
        let (id, name, role) = (row.take()?, row.take()?, row.take::<String>()?);
        Ok(Self {
            id,
            name,
            role: role.parse().map_err(|_| StoreError::Unreadable("a role"))?,
            created_at: row.take::<Option<Millis>>()?.map(Millis::timestamp),
            revoked_at: row.take::<Option<Millis>>()?.map(Millis::timestamp),
        })
    }
}
