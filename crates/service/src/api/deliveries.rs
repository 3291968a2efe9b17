//! The ledger: reading deliveries, and replaying them.

use axum::Json;
use jiff::Timestamp;
use lasthop_policy::WebUrl;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::auth::Caller;
use super::extract::{self, LARGEST_PAGE, Path, Query, USUAL_PAGE, bad_query, given};
use super::reply::Accepted;
use super::schemas::{EventId, Origin, PageSize, PageToken, States, TaskId, TraceId};
use super::{ApiError, App, Result};
use crate::db::{self, Tx};
use crate::ids::{DeliveryId, Millis, Name, Serial};
use crate::pasted;
use crate::store::State;
use crate::store::ledger::{self, Delivery, Filter, Page};
use crate::store::replay::{self, Replayed};

/// An unknown parameter is refused: a mistyped filter would replay everything.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Search {
    #[schemars(with = "Option<TaskId>")]
    task: Option<String>,
    /// The owner.
    #[schemars(with = "Option<Name>")]
    owner: Option<String>,
    /// The agent.
    #[schemars(with = "Option<Name>")]
    agent: Option<String>,
    /// The config's id.
    #[schemars(with = "Option<Name>")]
    config: Option<String>,
    #[schemars(with = "Option<States>")]
    state: Option<String>,
    /// The receiver's origin.
    #[schemars(with = "Option<Origin>")]
    destination: Option<String>,
    #[schemars(with = "Option<EventId>")]
    event: Option<String>,
    #[schemars(with = "Option<TraceId>")]
    trace: Option<String>,
    /// The event was accepted at this time or later.
    #[schemars(with = "Option<Millis>")]
    since: Option<String>,
    /// The event was accepted before this time.
    #[schemars(with = "Option<Millis>")]
    until: Option<String>,
    #[schemars(with = "Option<PageSize>")]
    #[serde(alias = "pageSize", alias = "limit")]
    page_size: Option<String>,
    #[schemars(with = "Option<PageToken>")]
    #[serde(alias = "pageToken")]
    page_token: Option<String>,
}

/// A page of deliveries.
#[derive(Default, Serialize, JsonSchema)]
#[schemars(rename = "DeliveryPage")]
pub(super) struct Listing {
    deliveries: Vec<Delivery>,
    /// Null on the last page.
    next_page_token: Option<String>,
}

/// What a bulk replay did.
#[derive(Default, Serialize, JsonSchema)]
#[schemars(rename = "ReplayTally")]
pub(super) struct Tally {
    /// Those that are queued again.
    replayed: usize,
    /// Those whose config is deleted or stopped.
    skipped: usize,
    /// Null on the last page.
    next_page_token: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct DeliveryPath {
    /// The delivery's id.
    #[schemars(with = "DeliveryId")]
    id: String,
}

/// Newest first.
pub(super) async fn list(
    node: App,
    caller: Caller,
    Query(search): Query<Search>,
) -> Result<Json<Listing>> {
    let page = Page::Before(extract::page_token(&search.page_token)?.unwrap_or(Serial::MAX));
    let size = extract::page_size(&search.page_size, USUAL_PAGE)?;
    let Some(filter) = search.filter(&caller)? else {
        return Ok(Json::default());
    };
    let found = (node.database).read(move |tx| ledger::list(tx, &filter, page, size + 1));
    let mut deliveries = found.await?;
    let next_page_token = extract::end_page(&mut deliveries, size, |it| it.id.0);
    Ok(Json(Listing {
        deliveries,
        next_page_token,
    }))
}

pub(super) async fn get(
    node: App,
    caller: Caller,
    Path(DeliveryPath { id }): Path<DeliveryPath>,
) -> Result<Json<Delivery>> {
    let filter = only(id, &caller)?;
    let found = node.database.read(move |tx| find(tx, &filter)).await?;
    found.map(Json).ok_or_else(no_such_delivery)
}

pub(super) async fn replay(
    node: App,
    caller: Caller,
    Path(DeliveryPath { id }): Path<DeliveryPath>,
) -> Result<Accepted<Delivery>> {
    let filter = only(id, &caller)?;
    let replayed = node.database.write(move |tx| {
        let keys = ledger::keys(tx, &filter, Page::After(Serial::MIN), 1)?;
        Ok(replay::replay(tx, &keys)?.pop().zip(find(tx, &filter)?))
    });
    match replayed.await?.ok_or_else(no_such_delivery)? {
        (Replayed::Queued, delivery) => {
            tracing::info!(key = caller.key.id, delivery = %delivery.id, "replayed");
            Ok(Accepted(delivery))
        }
        (Replayed::ConfigDeleted, _) => Err(ApiError::conflict(
            "config_deleted",
            "This delivery's config is deleted. Create one with the same id, then replay.",
        )),
        (Replayed::ConfigStopped, _) => Err(ApiError::conflict(
            "config_stopped",
            "The receiver answered 410, which stopped this config. Update it, then replay.",
        )),
    }
}

/// Oldest first, so that each lane gets its events back in their order.
pub(super) async fn replay_all(
    node: App,
    caller: Caller,
    Query(search): Query<Search>,
) -> Result<Accepted<Tally>> {
    let page = Page::After(extract::page_token(&search.page_token)?.unwrap_or(Serial::MIN));
    let narrowing = [
        &search.task,
        &search.owner,
        &search.agent,
        &search.config,
        &search.destination,
        &search.event,
        &search.trace,
        &search.since,
        &search.until,
    ];
    if narrowing
        .iter()
        .any(|value| value.is_some() && given(value).is_none())
    {
        return Err(bad_query(
            "An empty filter would replay everything. Give it a value, or leave it out.",
        ));
    }
    let size = extract::page_size(&search.page_size, LARGEST_PAGE)?;
    let Some(mut filter) = search.filter(&caller)? else {
        return Ok(Accepted(Tally::default()));
    };
    if filter.states.is_empty() {
        filter.states = vec![State::Dead, State::Denied];
    }
    let found = (node.database).read(move |tx| ledger::keys(tx, &filter, page, size + 1));
    let mut keys = found.await?;
    let next_page_token = extract::end_page(&mut keys, size, |key| *key);
    let results = node
        .database
        .write(move |tx| replay::replay(tx, &keys))
        .await?;
    let replayed = results.iter().filter(|it| **it == Replayed::Queued).count();
    let skipped = results.len() - replayed;
    tracing::info!(key = caller.key.id, replayed, skipped, "replayed");
    let tally = Tally {
        replayed,
        skipped,
        next_page_token,
    };
    Ok(Accepted(tally))
}

impl Search {
    /// What was asked for, within what the caller may see. `None` if nothing can be both.
    fn filter(&self, caller: &Caller) -> Result<Option<Filter>> {
        let agent = both(&caller.agent, extract::name("`agent`", &self.agent)?);
        let owner = both(&caller.owner, extract::name("`owner`", &self.owner)?);
        let filter = Filter {
            task: given(&self.task).map(Name::task_id).transpose()?,
            config_id: extract::name("`config`", &self.config)?,
            destination: given(&self.destination).map(origin).transpose()?,
            event_id: given(&self.event).map(event_id).transpose()?,
            trace_id: given(&self.trace).map(trace_id).transpose()?,
            states: given(&self.state).map_or(Ok(Vec::new()), states)?,
            since: given(&self.since).map(time).transpose()?,
            until: given(&self.until).map(time).transpose()?,
            ..Filter::default()
        };
        Ok((agent.zip(owner)).map(|(agent, owner)| Filter {
            agent,
            owner,
            ..filter
        }))
    }
}

fn both(allowed: &Option<Name>, asked: Option<Name>) -> Option<Option<Name>> {
    match (allowed, asked) {
        (Some(allowed), Some(asked)) if *allowed != asked => None,
        (allowed, asked) => Some(asked.or_else(|| allowed.clone())),
    }
}

fn states(text: &str) -> Result<Vec<State>> {
    let message = "`state` takes pending, delivered, denied, dead or canceled, joined by commas.";
    State::all_named(text.split(',')).ok_or_else(|| bad_query(message))
}

fn event_id(text: &str) -> Result<Name> {
    let message = "`event` takes one webhook-id: evt_ and 32 hexadecimal digits.";
    pasted::event_id(text).ok_or_else(|| bad_query(message))
}

fn trace_id(text: &str) -> Result<String> {
    let message = "`trace` takes one trace id of 32 hexadecimal digits, or a traceparent header.";
    pasted::trace_id(text).ok_or_else(|| bad_query(message))
}

fn origin(text: &str) -> Result<String> {
    let message = "`destination` takes an origin, such as https://hooks.example.com.";
    let url = WebUrl::parse(text).map_err(|_| bad_query(message))?;
    Ok(url.origin().to_string())
}

fn time(text: &str) -> Result<Millis> {
    let message = "`since` and `until` take a time such as 2027-01-05T10:00:00Z.";
    let time = text.trim().parse::<Timestamp>();
    time.map(Millis::from).map_err(|_| bad_query(message))
}

/// The delivery with this id, if the caller may see it.
fn only(id: String, caller: &Caller) -> Result<Filter> {
    if pasted::event_id(&id).is_some() {
        let message = "That is an event's id. Find its deliveries with `?event=`, \
            or with `lasthop deliveries list --event`.";
        return Err(ApiError::not_found("delivery_not_found", message));
    }
    Ok(Filter {
        id: Some(DeliveryId::try_from(id).map_err(|_| no_such_delivery())?),
        agent: caller.agent.clone(),
        owner: caller.owner.clone(),
        ..Filter::default()
    })
}

fn find(tx: &mut Tx<'_>, filter: &Filter) -> db::Result<Option<Delivery>> {
    Ok(ledger::list(tx, filter, Page::After(Serial::MIN), 1)?.pop())
}

fn no_such_delivery() -> ApiError {
    ApiError::not_found("delivery_not_found", "The delivery was not found.")
}
