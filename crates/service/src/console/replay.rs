//! Replaying one delivery, or all that a search shows.

use askama::Template;
use axum::extract::{Path, RawQuery};
use axum::response::{IntoResponse, Redirect};
use http::StatusCode;
use serde::{Deserialize, Serialize};

use super::deliveries::cursor;
use super::search::Search;
use super::session::Operator;
use super::{App, Problem, Result, delivery, fields, render, words};
use crate::ids::Serial;
use crate::service::Node;
use crate::store::ledger;
use crate::store::replay::{self, Replayed};

/// What a replay did. It travels in the address of the next page.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Tally {
    pub(super) replayed: i64,
    pub(super) skipped: i64,
}

/// The part of the ledger that a replay covers.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Bounds {
    /// The last key of the previous round.
    after: Option<String>,
    /// The last key that the operator agreed to.
    through: Option<String>,
}

#[derive(Template)]
#[template(path = "replay.html")]
struct Page {
    operator: Operator,
    search: Search,
    tally: Tally,
    count: i64,
    has_more: bool,
    action: String,
}

pub(super) async fn one(node: App, operator: Operator, Path(id): Path<String>) -> Result {
    let id = delivery::parse_id(id)?;
    let results = node.database.write(move |tx| replay::replay(tx, &[id.0]));
    let advice = match results.await?.pop().ok_or_else(delivery::missing)? {
        Replayed::Queued => {
            tracing::info!(key = operator.0.id, delivery = %id, "replayed from the console");
            let watching = format!("/deliveries/{id}?watch={}", delivery::WATCH);
            return Ok(Redirect::to(&watching).into_response());
        }
        Replayed::ConfigDeleted => {
            "Its callback is deleted. The agent must register one with the same id first."
        }
        Replayed::ConfigStopped => {
            "The receiver answered 410, which stopped its callback. The agent must register it \
             again first."
        }
    };
    let title = "This delivery cannot be replayed";
    Err(Problem::new(StatusCode::CONFLICT, title, advice))
}

/// Says how many would be replayed, and asks.
pub(super) async fn confirm(node: App, operator: Operator, RawQuery(query): RawQuery) -> Result {
    let Round {
        search,
        keys,
        after,
        has_more,
    } = Round::find(&node, &query).await?;
    let through = keys.last().copied().unwrap_or(after);
    let bounds = [
        ("after", after.to_string()),
        ("through", through.to_string()),
    ];
    Ok(render(&Page {
        action: words::link_with("/replay", &search, bounds),
        count: keys.len() as i64,
        tally: fields(query)?,
        operator,
        search,
        has_more,
    }))
}

/// Oldest first, so that each lane gets its events back in their order.
pub(super) async fn all(node: App, operator: Operator, RawQuery(query): RawQuery) -> Result {
    let Round {
        search,
        keys,
        has_more,
        ..
    } = Round::find(&node, &query).await?;
    let mut tally = Tally::default();
    for batch in keys.chunks(BATCH).map(<[Serial]>::to_vec) {
        let results = node.database.write(move |tx| replay::replay(tx, &batch));
        for result in results.await? {
            match result {
                Replayed::Queued => tally.replayed += 1,
                _ => tally.skipped += 1,
            }
        }
    }
    let Tally { replayed, skipped } = tally;
    tracing::info!(
        key = operator.0.id,
        replayed,
        skipped,
        "replayed from the console"
    );
    let next = match keys.last().filter(|_| has_more) {
        Some(last) => format!(
            "{}&after={last}",
            words::link_with("/replay", search, tally)
        ),
        // They have left the state that was searched for.
        None => words::link_with(
            "/deliveries",
            Search {
                state: String::new(),
                ..search
            },
            tally,
        ),
    };
    Ok(Redirect::to(&next).into_response())
}

/// The deliveries that one press of the button replays.
struct Round {
    search: Search,
    after: Serial,
    keys: Vec<Serial>,
    has_more: bool,
}

impl Round {
    async fn find(node: &Node, query: &Option<String>) -> Result<Self> {
        let mut search: Search = fields(query.as_ref())?;
        // A mistyped filter would replay everything.
        let is_known = |name: &str| search.has_field(name) || PROGRESS.contains(&name);
        let names: Vec<(String, String)> = fields(query.as_ref())?;
        if let Some((name, _)) = names.iter().find(|(name, _)| !is_known(name)) {
            let advice = format!("There is no filter called `{name}`. Start from the list.");
            return Err(Problem::unreadable(advice));
        }
        if search.state.split(',').all(|state| state.trim().is_empty()) {
            search.state = "dead,denied".into();
        }
        let bounds: Bounds = fields(query.as_ref())?;
        let after = cursor(bounds.after)?.unwrap_or(Serial::MIN);
        let through = cursor(bounds.through)?.unwrap_or(Serial::MAX);
        let asked = search.clone();
        let found = node.database.read(move |tx| match asked.filter(tx)? {
            Ok(filter) => ledger::keys(tx, &filter, ledger::Page::After(after), ROUND + 1).map(Ok),
            Err(complaint) => Ok(Err(complaint)),
        });
        let mut keys = found.await?.map_err(Problem::unreadable)?;
        let matching = keys.len();
        keys.retain(|key| *key <= through);
        keys.truncate(ROUND);
        Ok(Self {
            has_more: keys.len() < matching,
            search,
            after,
            keys,
        })
    }
}

/// The names of [`Bounds`] and of [`Tally`].
const PROGRESS: [&str; 4] = ["after", "through", "replayed", "skipped"];
const ROUND: usize = 10_000;
/// Few enough that no event waits long behind the transaction.
const BATCH: usize = 500;
