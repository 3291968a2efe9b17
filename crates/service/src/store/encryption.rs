//! Which encryption key is in use, and the move to another.
//!
//! The database names the key that every node must seal with, and the keys that older rows may
//! still be under. So a node that lacks one finds out as it starts.

use super::configs::{self, Config};
use super::signing_keys;
use crate::db::{Result, StoreError, Tx, params};
use crate::ids::Serial;
use crate::vault::Vault;

/// The id of the key to seal with. It stays so until the transaction ends.
pub(super) fn current(tx: &mut Tx<'_>) -> Result<String> {
    let ids: Option<String> = tx.first(&format!("{SELECT} FOR SHARE"), params![])?;
    let current = ids.and_then(|ids| Some(ids.split(' ').next()?.to_owned()));
    current.ok_or(StoreError::Unreadable("a list of encryption keys"))
}

/// Whether anything can have been encrypted yet.
pub(crate) fn has_begun(tx: &mut Tx<'_>) -> Result<bool> {
    tx.any(SELECT, params![])
}

/// The ids of the keys in use, the current one first, once the vault is known to have them all.
/// A new database takes the key that the vault wants.
pub(crate) fn verify(tx: &mut Tx<'_>, vault: &Vault) -> Result<Vec<String>> {
    tx.execute(
        "INSERT INTO meta VALUES ('encryption_keys', $1) ON CONFLICT DO NOTHING",
        params![vault.wanted_id()],
    )?;
    let ids: Option<String> = tx.first(&format!("{SELECT} FOR UPDATE"), params![])?;
    let ids = ids.iter().flat_map(|ids| ids.split(' ')).map(str::to_owned);
    ids.map(|id| match vault.has(&id) {
        true => Ok(id),
        false => Err(StoreError::MissingKey(id)),
    })
    .collect()
}

/// Makes the key that the vault wants the current one. Returns whether rows must be resealed.
pub(crate) fn adopt(tx: &mut Tx<'_>, vault: &Vault) -> Result<bool> {
    let mut ids = verify(tx, vault)?;
    ids.retain(|id| id != vault.wanted_id());
    ids.insert(0, vault.wanted_id().to_owned());
    set(tx, &ids.join(" "))?;
    Ok(ids.len() > 1)
}

/// Reseals a batch of configs, and returns where to go on. The last call retires the old keys.
pub(crate) fn reseal(tx: &mut Tx<'_>, vault: &Vault, after: Serial) -> Result<Option<Serial>> {
    let wanted = vault.wanted_id();
    if current(tx)? != wanted {
        // A node that started later wants another key, and finishes the job.
        return Ok(None);
    }
    let sql = format!("{} WHERE key > $1 ORDER BY key LIMIT 500", configs::SELECT);
    let mut batch: Vec<Config> = tx.query(&sql, params![after])?;
    let Some(last) = batch.last().map(|config| config.key) else {
        signing_keys::reseal(tx, vault)?;
        return set(tx, wanted).map(|()| None);
    };
    batch.retain(|config| config.callback.sealed.key_id != wanted);
    batch.sort_by_cached_key(|Config { callback: it, .. }| {
        (it.task.clone(), it.owner.clone(), it.id.clone())
    });
    let mut resealed = Vec::new();
    for Config { key, callback, .. } in &batch {
        let row = callback.row_name();
        let sealed = vault.seal(wanted, &row, &vault.open(&row, &callback.sealed)?)?;
        resealed.push((*key, sealed.bytes));
    }
    // A row that was updated meanwhile is under the new key already.
    tx.execute_each(
        "UPDATE configs SET sealed_by = $2, sealed = $3 WHERE key = $1 AND sealed_by <> $2",
        resealed
            .iter()
            .map(|(key, bytes)| params![*key, wanted, &bytes[..]]),
    )?;
    Ok(Some(last))
}

fn set(tx: &mut Tx<'_>, ids: &str) -> Result<()> {
    let sql = "UPDATE meta SET value = $1 WHERE name = 'encryption_keys'";
    tx.execute(sql, params![ids])
}

const SELECT: &str = "SELECT value FROM meta WHERE name = 'encryption_keys'";
