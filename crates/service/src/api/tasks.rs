//! The agent's own statements about a task.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use serde::Deserialize;
use serde_json::{Value, json};

use super::auth::Caller;
use super::extract::{self, Path};
use super::{ApiError, App, Result};
use crate::dispatch;
use crate::ids::Name;
use crate::store::tasks;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Statement {
    owners: Vec<String>,
}

pub(super) async fn set_owners(
    node: App,
    caller: Caller,
    Path(task): Path<String>,
    body: Body,
) -> Result<Json<Value>> {
    let task = caller.task(&task)?;
    let owners = Arc::new(owners(&extract::small_body(body).await?)?);
    let reply = json!({"task_id": task.id, "owners": owners});
    let stated = (node.database)
        .write(move |tx| tasks::set_owners(tx, &task, &owners, caller.owner.as_ref()));
    dispatch::outlast(&node.database, stated.await??).await;
    Ok(Json(reply))
}

pub(super) async fn erase(
    node: App,
    caller: Caller,
    Path(task): Path<String>,
) -> Result<Json<Value>> {
    let task = caller.task(&task)?;
    let erased = (node.database).write(move |tx| tasks::erase(tx, &task, caller.owner.as_ref()));
    dispatch::outlast(&node.database, erased.await??).await;
    Ok(Json(json!({})))
}

fn owners(body: &[u8]) -> Result<BTreeSet<Name>> {
    let refuse = |problem: String| ApiError::invalid("invalid_body", problem);
    let Statement { owners } = serde_json::from_slice(body).map_err(|cause| {
        refuse(format!(
            r#"The body must be {{"owners": ["NAME"]}}: {cause}."#
        ))
    })?;
    if owners.len() > MAX_OWNERS {
        return Err(refuse(format!(
            "A task can have {MAX_OWNERS} owners at most."
        )));
    }
    let owners = owners
        .iter()
        .map(|owner| Ok(Name::parse("an owner", owner)?));
    owners.collect()
}

const MAX_OWNERS: usize = 100;
