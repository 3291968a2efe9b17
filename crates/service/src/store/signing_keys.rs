//! The keys that sign JWTs. Each signs from its own `active_from` until its successor's.

use std::time::Duration;

use super::encryption;
use crate::db::{FromRow, Result, Row, Tx, params};
use crate::ids::{Millis, Serial};
use crate::vault::{Sealed, Vault};

pub(crate) struct StoredKey {
    pub(crate) key: Serial,
    pub(crate) active_from: Millis,
    sealed: Sealed,
}

impl StoredKey {
    /// The private key, as PKCS#8.
    pub(crate) fn open(&self, vault: &Vault) -> Result<Vec<u8>> {
        vault.open(&row_name(self.key), &self.sealed)
    }
}

/// All of them, in the order in which they sign.
pub(crate) fn list(tx: &mut Tx<'_>) -> Result<Vec<StoredKey>> {
    let sql = "SELECT key, active_from, sealed_by, sealed FROM signing_keys \
               ORDER BY active_from, key";
    tx.query(sql, params![])
}

/// Adds a key that is published now and signs from `active_from`. A key that was to take over
/// later is dropped: after a leak it would undo this rotation.
pub(crate) fn add(tx: &mut Tx<'_>, vault: &Vault, pkcs8: &[u8], active_from: Millis) -> Result<()> {
    let key = Serial::next(tx.now());
    let sealed = vault.seal(&encryption::current(tx)?, &row_name(key), pkcs8)?;
    tx.execute(
        "DELETE FROM signing_keys WHERE active_from >= $1",
        params![active_from],
    )?;
    tx.execute(
        "INSERT INTO signing_keys VALUES ($1, $2, $3, $4)",
        params![key, active_from, &sealed.key_id, &sealed.bytes[..]],
    )
}

/// Deletes the keys that stopped signing more than `age` ago.
pub(crate) fn prune(tx: &mut Tx<'_>, age: Duration, _: Serial) -> Result<Option<Serial>> {
    tx.execute(
        "DELETE FROM signing_keys WHERE active_from < \
         (SELECT max(active_from) FROM signing_keys WHERE active_from < $1)",
        params![tx.now() - age],
    )?;
    Ok(None)
}

pub(super) fn reseal(tx: &mut Tx<'_>, vault: &Vault) -> Result<()> {
    for stored in list(tx)? {
        let sealed = vault.seal(
            vault.wanted_id(),
            &row_name(stored.key),
            &stored.open(vault)?,
        )?;
        tx.execute(
            "UPDATE signing_keys SET sealed_by = $2, sealed = $3 WHERE key = $1",
            params![stored.key, &sealed.key_id, &sealed.bytes[..]],
        )?;
    }
    Ok(())
}

fn row_name(key: Serial) -> Vec<u8> {
    format!("signing key {key}").into_bytes()
}

impl FromRow for StoredKey {
    fn from_row(mut row: Row) -> Result<Self> {
        Ok(Self {
            key: row.take()?,
            active_from: row.take()?,
            sealed: Sealed::take(&mut row)?,
        })
    }
}
