//! Who is calling, and for whom.

use std::collections::HashMap;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Instant;

use axum::extract::FromRequestParts;
use http::StatusCode;
use http::request::Parts;
use percent_encoding::percent_decode_str;

use super::extract::header;
use super::{ApiError, Result};
use crate::db::{self, Database};
use crate::ids::{Name, Task};
use crate::keys::{ApiKey, DeclaredKey, Keys, Role, hash_of};
use crate::service::Node;
use crate::store::api_keys;

/// The holder of a valid key. What is `None` is not narrowed.
pub(super) struct Caller {
    pub(super) key: Arc<ApiKey>,
    /// `None` for an admin.
    pub(super) agent: Option<Name>,
    pub(super) owner: Option<Name>,
}

impl Caller {
    pub(super) fn agent(&self) -> Result<&Name> {
        let message = "An admin key only reads and replays. Use an agent key.";
        let refusal = || ApiError::forbidden("agent_key_required", message);
        self.agent.as_ref().ok_or_else(refusal)
    }

    pub(super) fn owner(&self) -> Result<&Name> {
        let message = "The Lasthop-Owner header is required: name the caller you act for.";
        let refusal = || ApiError::invalid("owner_required", message);
        self.owner.as_ref().ok_or_else(refusal)
    }

    /// This agent's task of that id.
    pub(super) fn task(&self, id: &str) -> Result<Task> {
        Ok(Task {
            agent: self.agent()?.clone(),
            id: Name::task_id(id)?,
        })
    }
}

impl FromRequestParts<Arc<Node>> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, node: &Arc<Node>) -> Result<Self> {
        let credentials = header(&request.headers, "Authorization").ok().flatten();
        let secret = credentials.and_then(|text| text.split_once(' '));
        let secret = secret.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let key = match secret {
            Some((_, secret)) => {
                node.authenticator
                    .find(&node.database, hash_of(secret.trim()))
                    .await?
            }
            None => None,
        };
        let key = key.ok_or_else(|| {
            let message = "Send a valid API key as `Authorization: Bearer KEY`.";
            ApiError::new(StatusCode::UNAUTHORIZED, "invalid_key", message)
        })?;
        let agent = (key.role == Role::Agent).then(|| Name::parse("the agent", &key.name));
        let owner = header(&request.headers, "Lasthop-Owner")?.map(decode_owner);
        Ok(Self {
            agent: agent.transpose()?,
            owner: owner.transpose()?,
            key,
        })
    }
}

fn decode_owner(text: &str) -> Result<Name> {
    let message = "The Lasthop-Owner header must be percent-encoded UTF-8.";
    // A stray `%` shows a client that does not encode, whose `a%62` would act for `ab`.
    let is_escape = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    let owner = percent_decode_str(text).decode_utf8().ok();
    let owner = owner.filter(|_| text.split('%').skip(1).all(is_escape));
    let owner = owner.ok_or_else(|| ApiError::invalid("invalid_header", message))?;
    Ok(Name::parse("the Lasthop-Owner header", &owner)?)
}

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
