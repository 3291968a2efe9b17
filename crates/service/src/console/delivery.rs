//! One delivery: where it went, and why it did not arrive.

use askama::Template;
use axum::extract::{Path, RawQuery};
use http::StatusCode;
use lasthop_drawing::Leg;
use lasthop_push::Receipt;
use serde::Deserialize;
use serde_json::Value;

use super::session::Operator;
use super::{App, Problem, Result, fields, path, render, words};
use crate::ids::{DeliveryId, Millis, Serial};
use crate::store::State;
use crate::store::ledger::{self, Delivery, Filter};

#[derive(Template)]
#[template(path = "delivery.html")]
struct Page {
    operator: Operator,
    now: Millis,
    /// How many more times the page reloads itself, while a replay is pending.
    watch: u8,
    delivery: Delivery,
    /// Newest first.
    attempts: Vec<Attempt>,
}

struct Attempt {
    /// `None` if a later release, on another node, wrote what this one cannot read.
    receipt: Option<Receipt>,
    legs: Vec<Leg>,
    json: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Options {
    watch: u8,
}

pub(super) async fn show(
    node: App,
    operator: Operator,
    Path(id): Path<String>,
    RawQuery(query): RawQuery,
) -> Result {
    let Options { watch } = fields(query)?;
    let filter = Filter {
        id: Some(parse_id(id)?),
        ..Filter::default()
    };
    let first = ledger::Page::After(Serial::MIN);
    let found =
        (node.database).read(move |tx| Ok((ledger::list(tx, &filter, first, 1)?, tx.now())));
    let (mut found, now) = found.await?;
    let delivery = found.pop().ok_or_else(missing)?;
    let attempts = delivery.attempts.iter().rev();
    let attempts = attempts.map(|json| Attempt::read(&delivery, json.get()));
    Ok(render(&Page {
        attempts: attempts.collect(),
        watch: if delivery.state == State::Pending {
            watch.min(WATCH)
        } else {
            0
        },
        operator,
        now,
        delivery,
    }))
}

pub(super) fn parse_id(id: String) -> Result<DeliveryId> {
    id.try_into().map_err(|_| missing())
}

pub(super) fn missing() -> Problem {
    Problem::new(
        StatusCode::NOT_FOUND,
        "There is no such delivery",
        "It may be older than the retention period, or its task may have been erased. \
         Try a search for its task or its webhook-id.",
    )
}

impl Attempt {
    fn read(delivery: &Delivery, json: &str) -> Self {
        let receipt = serde_json::from_str(json).ok();
        let legs = receipt.as_ref().map(|it| path::draw(delivery, it));
        let indented = serde_json::from_str::<Value>(json).map(|it| format!("{it:#}"));
        Self {
            receipt,
            legs: legs.unwrap_or_default(),
            json: indented.unwrap_or_else(|_| json.to_owned()),
        }
    }
}

/// For how many seconds a page watches a replay.
pub(super) const WATCH: u8 = 15;
