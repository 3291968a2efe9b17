//! A2A's four operations on push configs, and the check that comes before a create.

use axum::Json;
use lasthop_push::{Check, PushConfig, WebUrl};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::auth::Caller;
use super::extract::{self, Body, Path, Query, USUAL_PAGE};
use super::reply::Empty;
use super::schemas::{self, PageSize, PageToken, TaskId};
use super::screening::Screening;
use super::tasks::TaskPath;
use super::{ApiError, App, Result};
use crate::db::StoreError;
use crate::dispatch;
use crate::ids::{Millis, Name, Serial, Task};
use crate::service::Node;
use crate::store::configs::{self, Callback, Config, Registration};
use crate::store::{Refusal, tasks};

/// A2A's `TaskPushNotificationConfig` without its secrets, and what lasthop knows besides.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Config")]
#[serde(rename_all = "camelCase")]
pub(super) struct View {
    id: Name,
    #[schemars(with = "TaskId")]
    task_id: Name,
    /// The URL, less any password. An admin sees its origin only.
    url: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    authentication: Option<Authentication>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tenant: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    metadata: Option<Value>,
    agent: Name,
    owner: Name,
    /// The id of the key that registered it.
    registered_by: String,
    /// Whether a 410 from the receiver has stopped it. An update starts it again.
    stopped: bool,
    created_at: Millis,
    updated_at: Millis,
}

#[derive(Serialize, JsonSchema)]
#[schemars(inline)]
struct Authentication {
    scheme: String,
}

/// A page of a task's configs.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "ConfigPage")]
#[serde(rename_all = "camelCase")]
pub(super) struct Listing {
    configs: Vec<View>,
    /// Empty on the last page.
    next_page_token: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Paging {
    #[serde(alias = "page_size")]
    #[schemars(with = "Option<PageSize>")]
    page_size: Option<String>,
    #[serde(alias = "page_token")]
    #[schemars(with = "Option<PageToken>")]
    page_token: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Scope {
    /// For an admin, since agents may share a task id.
    #[schemars(with = "Option<Name>")]
    agent: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct ConfigPath {
    #[schemars(with = "TaskId")]
    task: String,
    /// The config's id.
    #[schemars(with = "Name", example = &"main")]
    id: String,
}

pub(super) async fn create(
    node: App,
    caller: Caller,
    Path(TaskPath { task }): Path<TaskPath>,
    body: Body<schemas::PushConfig>,
) -> Result<Json<View>> {
    let (task, owner) = (caller.task(&task)?, caller.owner()?.clone());
    let body = extract::small_body(body).await?;
    let screening = Screening::new(&node, &caller, Some(task.id.clone()))?;
    let asked = (task.clone(), owner.clone());
    let may = (node.database).read(move |tx| configs::may_register(tx, &asked.0, &asked.1));
    if !may.await? {
        return Err(screening.not_an_owner());
    }

    let config = screening.read(&body)?;
    if config.task_id().is_some_and(|id| id != task.id.as_str()) {
        return Err(screening.invalid("its `taskId` is not the task in the path"));
    }
    let id = config.id().map(|id| Name::parse("the config's id", id));
    let id = id.transpose()?.unwrap_or_else(|| Name::unique("cfg"));
    let callback = callback(&config, &body).map_err(|problem| screening.invalid(problem))?;
    screening.judge(&config).await?;
    let registration = Registration {
        task,
        owner,
        id,
        callback,
        destination: config.url().origin().to_string(),
        registered_by: caller.key.id.clone(),
        configs_per_task: node.intake.configs_per_task,
        secret_overlap: node.intake.secret_overlap,
    };
    let vault = node.vault.clone();
    let stored = (node.database).write(move |tx| configs::put(tx, &vault, &registration));
    Ok(Json(view(&node, &caller, stored.await??)?))
}

pub(super) async fn check(
    node: App,
    caller: Caller,
    body: Body<schemas::PushConfig>,
) -> Result<Json<Check>> {
    let body = extract::small_body(body).await?;
    let config = Screening::new(&node, &caller, None)?.read(&body)?;
    let task = config.task_id().and_then(|id| Name::task_id(id).ok());
    let screening = Screening::new(&node, &caller, task)?;
    screening.judge(&config).await.map(Json)
}

pub(super) async fn get(
    node: App,
    caller: Caller,
    Path(ConfigPath { task, id }): Path<ConfigPath>,
    Query(scope): Query<Scope>,
) -> Result<Json<View>> {
    let mut visible = visible(&node, &caller, &task, &scope).await?.into_iter();
    let config = visible.find(|config| config.callback.id.as_str() == id);
    let missing = || ApiError::not_found("config_not_found", "The push config was not found.");
    Ok(Json(view(&node, &caller, config.ok_or_else(missing)?)?))
}

pub(super) async fn list(
    node: App,
    caller: Caller,
    Path(TaskPath { task }): Path<TaskPath>,
    Query(scope): Query<Scope>,
    Query(paging): Query<Paging>,
) -> Result<Json<Listing>> {
    let after = extract::page_token(&paging.page_token)?.unwrap_or(Serial::MIN);
    let size = extract::page_size(&paging.page_size, USUAL_PAGE)?;
    let mut configs = visible(&node, &caller, &task, &scope).await?;
    configs.retain(|config| config.key > after);
    let next_page_token = extract::end_page(&mut configs, size, |config| config.key);
    let views = configs
        .into_iter()
        .map(|config| view(&node, &caller, config));
    Ok(Json(Listing {
        configs: views.collect::<Result<_>>()?,
        next_page_token: next_page_token.unwrap_or_default(),
    }))
}

pub(super) async fn delete(
    node: App,
    caller: Caller,
    Path(ConfigPath { task, id }): Path<ConfigPath>,
) -> Result<Json<Empty>> {
    let (task, owner) = (caller.task(&task)?, caller.owner()?.clone());
    let id = Name::parse("the config's id", &id)?;
    let deleted = (node.database).write(move |tx| configs::delete(tx, &task, &owner, &id));
    dispatch::outlast(&node.database, deleted.await??).await;
    Ok(Json(Empty {}))
}

/// The task's configs that this caller may read.
async fn visible(node: &Node, caller: &Caller, task: &str, scope: &Scope) -> Result<Vec<Config>> {
    let (id, owner) = (Name::task_id(task)?, caller.owner.clone());
    let asked = extract::name("`agent`", &scope.agent)?;
    let Some(agent) = caller.agent.clone() else {
        let all =
            (node.database).read(move |tx| configs::list(tx, &id, asked.as_ref(), owner.as_ref()));
        return Ok(all.await?);
    };
    if asked.is_some_and(|asked| asked != agent) {
        return Err(Refusal::NoSuchTask.into());
    }
    let (task, owner) = (Task { agent, id }, caller.owner()?.clone());
    let own = node.database.read(move |tx| {
        if !tasks::is_owner(tx, &task, &owner)? {
            return Ok(Err(Refusal::NoSuchTask));
        }
        configs::list(tx, &task.id, Some(&task.agent), Some(&owner)).map(Ok)
    });
    Ok(own.await??)
}

/// What is stored: the checked config, and the fields that are only kept for the agent.
fn callback(config: &PushConfig, json: &[u8]) -> std::result::Result<Callback, &'static str> {
    let fields: Value = serde_json::from_slice(json).map_err(|_| "it is not valid JSON")?;
    let places = [
        "/metadata",
        "/pushNotificationConfig/metadata",
        "/push_notification_config/metadata",
    ];
    let metadata = places
        .iter()
        .find_map(|place| fields.pointer(place).filter(|it| !it.is_null()))
        .cloned();
    let tenant = fields["tenant"].as_str().filter(|it| !it.is_empty());
    if json!([tenant, metadata]).to_string().len() > MAX_KEPT_BYTES {
        return Err("`tenant` and `metadata` are larger than 4 KiB together");
    }
    let authentication = config.authentication();
    let credentials = authentication.and_then(|it| it.credentials.as_ref());
    Ok(Callback {
        url: config.url().to_secret().expose().to_owned(),
        token: config.token().map(|token| token.expose().to_owned()),
        scheme: authentication.map(|it| it.scheme.clone()),
        credentials: credentials.map(|it| it.expose().to_owned()),
        tenant: tenant.map(str::to_owned),
        metadata,
        previous_secret: None,
    })
}

/// The owner reads back what they wrote, less the secrets. An admin sees the origin alone.
fn view(node: &Node, caller: &Caller, config: Config) -> Result<View> {
    let stored = config.callback;
    let (url, own) = match caller.agent {
        None => (config.destination, Callback::default()),
        Some(_) => {
            let own = stored.open(&node.vault)?;
            let url = WebUrl::parse(&own.url).map_err(|_| StoreError::Unreadable("a URL"))?;
            (url.without_password(), own)
        }
    };
    Ok(View {
        id: stored.id,
        task_id: stored.task.id,
        url,
        authentication: own.scheme.map(|scheme| Authentication { scheme }),
        tenant: own.tenant,
        metadata: own.metadata,
        agent: stored.task.agent,
        owner: stored.owner,
        registered_by: config.registered_by,
        stopped: config.stopped,
        created_at: config.created_at,
        updated_at: config.updated_at,
    })
}

const MAX_KEPT_BYTES: usize = 4096;
