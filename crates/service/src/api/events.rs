//! Accepting an event.

use std::time::Duration;

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::{HeaderMap, StatusCode};
use lasthop_push::{Event, EventError};
use lasthop_settings::{Period, describe};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout_at};

use super::auth::Caller;
use super::extract::{self, Body, Query};
use super::{ApiError, App, Result, schemas};
use crate::ids::{DeliveryId, Name, hash};
use crate::service::Node;
use crate::store::intake::{Accepted, Idempotency, NewEvent};
use crate::store::{State, ledger};
use crate::trace::trace_id;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Options {
    /// Deliver to the config with this id only.
    #[schemars(with = "Option<Name>")]
    config: Option<String>,
    #[schemars(with = "Option<schemas::Wait>")]
    wait: Option<String>,
}

/// The headers that [`submit`] reads.
pub(super) struct Headers;

describe!(Headers: {"properties": {
    "Idempotency-Key": {
        "description": "For 24 hours, the same key gets the first answer again.",
        "type": "string",
        "maxLength": 512,
        "pattern": "^[ -~]*[!-~][ -~]*$",
    },
    "traceparent": {
        "description": "Its W3C trace id goes into logs and receipts. A malformed one is ignored.",
        "type": "string",
    },
}});

/// What became of an event.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "EventReply")]
pub(super) struct Reply {
    event_id: Name,
    deliveries: Vec<Summary>,
    /// Present, and true, if the task has no config to deliver to.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    no_configs: bool,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "DeliverySummary")]
struct Summary {
    id: DeliveryId,
    state: State,
    config_id: Name,
}

pub(super) async fn submit(
    node: App,
    caller: Caller,
    Query(options): Query<Options>,
    headers: HeaderMap,
    body: Body<schemas::Event>,
) -> Result<Reply> {
    let started = Instant::now();
    let agent = caller.agent()?;
    let wait = extract::given(&options.wait).map(wait).transpose()?;
    let config_id = options
        .config
        .as_deref()
        .map(|id| Name::parse("`config`", id));
    let config_id = config_id.transpose()?;
    let key = extract::header(&headers, "Idempotency-Key")?;
    let key = key
        .map(|key| Name::parse("the Idempotency-Key header", key))
        .transpose()?;
    let most = node.sender.max_event_bytes();
    let _memory = node
        .arriving
        .reserve(
            agent,
            caller.owner.as_ref(),
            body.length().unwrap_or(most).min(most),
        )
        .await;
    let body = extract::body(body, most, "the max_event_size").await?;
    let event = Event::parse_within(body, most).map_err(invalid)?;
    let task_id = event.task_id().ok_or(EventError::TaskId("taskId"));

    let idempotency = key.map(|key| Idempotency {
        hash: hash(&[Some(agent), caller.owner.as_ref(), Some(&key)].map(bytes_of)),
        fingerprint: hash(&[bytes_of(config_id.as_ref()), event.bytes()]),
    });
    let traceparent = extract::header(&headers, "traceparent").unwrap_or_default();
    let new = NewEvent {
        id: Name::unique("evt"),
        task: caller.task(task_id.map_err(invalid)?)?,
        owner: caller.owner,
        config_id,
        body: event.bytes().clone(),
        ends_task: event.is_final(),
        trace_id: traceparent.and_then(trace_id).map(str::to_owned),
        idempotency,
    };
    let id = new.id.clone();
    let answer = node.inbox.submit(new).await;
    node.metrics.event(match &answer {
        Ok(Ok(accepted)) if accepted.event_id != id => "repeated",
        Ok(Ok(accepted)) if accepted.deliveries.is_empty() => "no_configs",
        Ok(Ok(_)) => "accepted",
        Ok(Err(_)) => "refused",
        Err(_) => "unavailable",
    });

    let mut reply = Reply::from(answer??);
    if let Some(wait) = wait.filter(|_| !reply.no_configs) {
        let _ = timeout_at(started + wait, follow(&node, &mut reply.deliveries)).await;
    }
    Ok(reply)
}

fn wait(text: &str) -> Result<Duration> {
    let wait = Period::try_from(text.to_owned()).ok().map(|wait| wait.0);
    let refusal =
        || extract::bad_query("`wait` takes a length of time such as 5s, and 60s at most.");
    wait.filter(|wait| *wait <= LONGEST_WAIT)
        .ok_or_else(refusal)
}

/// Updates the states until each delivery has been attempted, on whichever node.
async fn follow(node: &Node, deliveries: &mut [Summary]) {
    let mut pause = Duration::from_millis(2);
    while !node.draining.is_cancelled() {
        sleep(pause).await;
        pause = (2 * pause).min(Duration::from_millis(100));
        let ids: Vec<_> = deliveries.iter().map(|delivery| delivery.id).collect();
        // The event is committed, so a store that fails now must not turn the 202 into an error.
        let Ok(progress) = node
            .database
            .read(move |tx| ledger::progress(tx, &ids))
            .await
        else {
            continue;
        };
        let mut waiting = false;
        for (delivery, progress) in deliveries.iter_mut().zip(progress) {
            let (state, attempted) = progress.unwrap_or((State::Canceled, false));
            delivery.state = state;
            waiting |= state == State::Pending && !attempted;
        }
        if !waiting {
            return;
        }
    }
}

fn invalid(cause: EventError) -> ApiError {
    ApiError::invalid("invalid_event", format!("The event is invalid: {cause}."))
}

fn bytes_of(name: Option<&Name>) -> &[u8] {
    name.map_or(b"", |name| name.as_str().as_bytes())
}

impl From<Accepted> for Reply {
    fn from(accepted: Accepted) -> Self {
        let no_configs = accepted.deliveries.is_empty();
        let deliveries = accepted.deliveries.into_iter().map(|queued| Summary {
            id: queued.id,
            state: State::Pending,
            config_id: queued.config_id,
        });
        Self {
            event_id: accepted.event_id,
            deliveries: deliveries.collect(),
            no_configs,
        }
    }
}

impl IntoResponse for Reply {
    fn into_response(self) -> Response {
        match self.no_configs {
            true => Json(self).into_response(),
            false => (StatusCode::ACCEPTED, Json(self)).into_response(),
        }
    }
}

const LONGEST_WAIT: Duration = Duration::from_secs(60);
