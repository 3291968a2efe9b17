//! The agent's own statements about a task.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::Json;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::auth::Caller;
use super::extract::{self, Body, Path};
use super::reply::Empty;
use super::schemas::TaskId;
use super::{ApiError, App, Result};
use crate::dispatch;
use crate::ids::Name;
use crate::store::tasks;

#[derive(Deserialize, JsonSchema)]
pub(super) struct TaskPath {
    #[schemars(with = "TaskId")]
    pub(super) task: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Statement {
    /// Everyone who may set a callback on the task.
    #[schemars(with = "Vec<Name>", length(max = MAX_OWNERS), example = ["acme"])]
    owners: Vec<String>,
}

/// Who owns the task now.
#[derive(Serialize, JsonSchema)]
pub(super) struct Ownership {
    #[schemars(with = "TaskId")]
    task_id: Name,
    owners: Arc<BTreeSet<Name>>,
}

pub(super) async fn set_owners(
    node: App,
    caller: Caller,
    Path(TaskPath { task }): Path<TaskPath>,
    body: Body<Statement>,
) -> Result<Json<Ownership>> {
    let task = caller.task(&task)?;
    let owners = Arc::new(owners(&extract::small_body(body).await?)?);
    let reply = Ownership {
        task_id: task.id.clone(),
        owners: Arc::clone(&owners),
    };
    let stated = (node.database)
        .write(move |tx| tasks::set_owners(tx, &task, &owners, caller.owner.as_ref()));
    dispatch::outlast(&node.database, stated.await??).await;
    Ok(Json(reply))
}

pub(super) async fn erase(
    node: App,
    caller: Caller,
    Path(TaskPath { task }): Path<TaskPath>,
) -> Result<Json<Empty>> {
    let task = caller.task(&task)?;
    let erased = (node.database).write(move |tx| tasks::erase(tx, &task, caller.owner.as_ref()));
    dispatch::outlast(&node.database, erased.await??).await;
    Ok(Json(Empty {}))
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
