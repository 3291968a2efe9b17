//! The JWT signing keys, as this node last read them from the store.

use std::sync::{PoisonError, RwLock, RwLockReadGuard};
use std::time::Duration;

use lasthop_push::{Issuer, SigningKey};
use serde_json::Value;

use crate::db::{Database, Result, StoreError, Tx};
use crate::ids::{Millis, Serial};
use crate::keys::Rotation;
use crate::store::signing_keys;
use crate::vault::Vault;

/// Within this time every node has seen a new key, and publishes it.
pub(crate) const SHORTEST_NOTICE: Duration = Duration::from_secs(2);
/// How long a key is published after it stops signing: its last token's life, and slack for clocks.
pub(crate) const AFTERLIFE: Duration = Issuer::TOKEN_LIFETIME.saturating_mul(3);

/// The keys, in the order in which they sign.
#[derive(Default)]
pub(crate) struct Signer(RwLock<Vec<Entry>>);

#[derive(Clone)]
struct Entry {
    row: Serial,
    active_from: Millis,
    key: SigningKey,
}

impl Signer {
    pub(crate) async fn refresh(&self, database: &Database, vault: &Vault) -> Result<()> {
        let stored = database.read(signing_keys::list).await?;
        let known = self.entries().clone();
        let entries = stored.iter().map(|stored| {
            let key = match known.iter().find(|entry| entry.row == stored.key) {
                Some(entry) => entry.key.clone(),
                None => SigningKey::from_pkcs8(&stored.open(vault)?).map_err(|_| UNREADABLE)?,
            };
            let (row, active_from) = (stored.key, stored.active_from);
            Ok(Entry {
                row,
                active_from,
                key,
            })
        });
        let entries = entries.collect::<Result<_>>()?;
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = entries;
        Ok(())
    }

    /// `name`, with the key whose turn it is at `time`.
    pub(crate) fn issuer(&self, name: &str, time: Millis) -> Option<Issuer> {
        let entries = self.entries();
        let active = entries.iter().rfind(|entry| entry.active_from <= time);
        Some(Issuer::new(name, active.or(entries.first())?.key.clone()))
    }

    /// The public keys: the one that signs, any that will, and any whose tokens may still be valid.
    pub(crate) fn published(&self) -> Vec<Value> {
        self.entries().iter().map(|entry| entry.key.jwk()).collect()
    }

    fn entries(&self) -> RwLockReadGuard<'_, Vec<Entry>> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Every store has a key, so setting an issuer needs no further step.
pub(crate) fn add_first_key(tx: &mut Tx<'_>, vault: &Vault) -> Result<()> {
    if signing_keys::list(tx)?.is_empty() {
        add_key(tx, vault, Duration::ZERO)?;
    }
    Ok(())
}

pub(crate) fn add_key(tx: &mut Tx<'_>, vault: &Vault, notice: Duration) -> Result<Rotation> {
    let key = SigningKey::generate().map_err(|_| UNREADABLE)?;
    let active_from = tx.now() + notice;
    signing_keys::add(
        tx,
        vault,
        &key.to_pkcs8().map_err(|_| UNREADABLE)?,
        active_from,
    )?;
    Ok(Rotation {
        id: key.id().to_owned(),
        active_from: active_from.timestamp(),
    })
}

const UNREADABLE: StoreError = StoreError::Unreadable("a signing key");
