//! Finding the API key that a secret belongs to.

use std::collections::HashMap;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Instant;

use crate::db::{self, Database};
use crate::keys::{ApiKey, DeclaredKey, Keys};
use crate::store::api_keys;

/// The declared keys, and the stored ones that were seen to be valid a moment ago.
pub(crate) struct Authenticator(RwLock<HashMap<[u8; 32], Known>>);

struct Known {
    key: Arc<ApiKey>,
    /// `None` for a declared key.
    checked: Option<Instant>,
}

impl Authenticator {
    pub(crate) fn new(declared: &[DeclaredKey]) -> Self {
        let authenticator = Self(RwLock::default());
        authenticator.declare(declared);
        authenticator
    }

    /// Replaces the declared keys.
    pub(crate) fn declare(&self, keys: &[DeclaredKey]) {
        let known = keys.iter().map(|declared| {
            let (key, checked) = (Arc::new(declared.key.clone()), None);
            (declared.hash, Known { key, checked })
        });
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = known.collect();
    }

    /// The valid key that has this hash.
    pub(crate) async fn find(
        &self,
        database: &Database,
        hash: [u8; 32],
    ) -> db::Result<Option<Arc<ApiKey>>> {
        if let Some(known) = self
            .0
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .get(&hash)
            && known.checked.is_none_or(|at| at.elapsed() < Keys::TRUST)
        {
            return Ok(Some(Arc::clone(&known.key)));
        }
        // Timed from before the read, so the trust ends no later than a revocation's wait.
        let checked = Some(Instant::now());
        let Some(key) = database.read(move |tx| api_keys::find(tx, &hash)).await? else {
            return Ok(None);
        };
        let key = Arc::new(key);
        let mut known = self.0.write().unwrap_or_else(PoisonError::into_inner);
        known.insert(
            hash,
            Known {
                key: Arc::clone(&key),
                checked,
            },
        );
        Ok(Some(key))
    }
}
