//! Accepting an event.

use std::time::Duration;

use axum::Json;
use axum::body::{Body, HttpBody};
use http::{HeaderMap, StatusCode};
use lasthop_push::{Event, EventError};
use lasthop_settings::Period;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout_at};

use super::auth::Caller;
use super::extract::{self, Query};
use super::{ApiError, App, Result};
use crate::ids::{DeliveryId, Name, hash};
use crate::service::Node;
use crate::store::intake::{Accepted, Idempotency, NewEvent};
use crate::store::{State, ledger};
use crate::trace::trace_id;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Options {
    config: Option<String>,
    wait: Option<Period>,
}

#[derive(Serialize)]
pub(super) struct Reply {
    event_id: Name,
    deliveries: Vec<Summary>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    no_configs: bool,
}

#[derive(Serialize)]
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
    body: Body,
) -> Result<(StatusCode, Json<Reply>)> {
    let started = Instant::now();
    let agent = caller.agent()?;
    if options.wait.is_some_and(|wait| wait.0 > LONGEST_WAIT) {
        return Err(extract::bad_query("`wait` can be 60s at most."));
    }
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
    let announced = body.size_hint().upper().and_then(|it| it.try_into().ok());
    let _memory = node
        .arriving
        .reserve(
            agent,
            caller.owner.as_ref(),
            announced.unwrap_or(most).min(most),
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
        id: Name::random("evt"),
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
    if reply.no_configs {
        return Ok((StatusCode::OK, Json(reply)));
    }
    if let Some(Period(wait)) = options.wait {
        let _ = timeout_at(started + wait, follow(&node, &mut reply.deliveries)).await;
    }
    Ok((StatusCode::ACCEPTED, Json(reply)))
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

const LONGEST_WAIT: Duration = Duration::from_secs(60);
