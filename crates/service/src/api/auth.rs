//! Who is calling, and for whom.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use http::StatusCode;
use http::request::Parts;
use percent_encoding::percent_decode_str;

use super::extract::header;
use super::{ApiError, Result};
use crate::headers::{Source, bearer};
use crate::ids::{Name, Task};
use crate::keys::{ApiKey, Role, hash_of};
use crate::service::Node;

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
        // A proxy that signs people in adds its key to whatever their browsers send.
        if !request.method.is_safe() && Source::of(&request.headers) == Source::ForeignPage {
            let message = "Another site's page may not call the API. Call it from a server.";
            return Err(ApiError::forbidden("cross_site", message));
        }
        let key = match bearer(&request.headers).map(hash_of) {
            Some(hash) => node.authenticator.find(&node.database, hash).await?,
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
