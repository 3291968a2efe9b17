//! Finding deliveries.

use askama::Template;
use axum::extract::RawQuery;
use axum::response::{IntoResponse, Redirect};
use http::StatusCode;
use serde::Deserialize;

use super::replay::Tally;
use super::search::{self, Search};
use super::session::Operator;
use super::{App, Problem, Result, fields, render, words};
use crate::ids::{Millis, Serial};
use crate::pasted;
use crate::store::ledger::{self, Delivery};
use crate::store::refusals::{self, Refused};

#[derive(Template)]
#[template(path = "deliveries.html")]
struct Page {
    operator: Operator,
    now: Millis,
    search: Search,
    complaint: Option<String>,
    tally: Tally,
    deliveries: Vec<Delivery>,
    refusals: Vec<(Serial, Refused)>,
    other_origins: Vec<String>,
    newest: Option<String>,
    older: Option<String>,
}

#[derive(Default)]
struct Found {
    deliveries: Vec<Delivery>,
    /// The latest few, since a refused callback is why a task may have no delivery.
    refusals: Vec<(Serial, Refused)>,
    other_origins: Vec<String>,
    complaint: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Options {
    /// What was typed in the box at the top of every page.
    q: String,
    before: Option<String>,
}

pub(super) async fn list(node: App, operator: Operator, RawQuery(query): RawQuery) -> Result {
    let search: Search = fields(query.as_ref())?;
    let before = cursor(fields::<Options>(query.as_ref())?.before)?;
    let (asked, start) = (
        search.clone(),
        ledger::Page::Before(before.unwrap_or(Serial::MAX)),
    );
    let found = node.database.read(move |tx| {
        let mut found = Found::default();
        match asked.filter(tx)? {
            Err(complaint) => found.complaint = Some(complaint),
            Ok(filter) => {
                found.deliveries = ledger::list(tx, &filter, start, PAGE + 1)?;
                found.other_origins = asked.other_origins(tx)?;
                if before.is_none() && asked.is_named() && asked.state.is_empty() {
                    found.refusals = refusals::list(tx, &filter, None, Serial::MAX, 3)?;
                }
            }
        }
        Ok((found, tx.now()))
    });
    let (
        Found {
            mut deliveries,
            refusals,
            other_origins,
            complaint,
        },
        now,
    ) = found.await?;
    let older = (deliveries.len() > PAGE).then(|| {
        let before = deliveries[PAGE - 1].id.0.to_string();
        words::link_with("/deliveries", &search, [("before", before)])
    });
    deliveries.truncate(PAGE);
    let status = match complaint {
        Some(_) => StatusCode::BAD_REQUEST,
        None => StatusCode::OK,
    };
    let page = Page {
        newest: before.map(|_| words::link("/deliveries", &search)),
        tally: fields(query)?,
        operator,
        now,
        search,
        complaint,
        deliveries,
        refusals,
        other_origins,
        older,
    };
    Ok((status, render(&page)).into_response())
}

/// Leads from one word to its delivery, or to the list of those that have it in some field.
pub(super) async fn find(node: App, _: Operator, RawQuery(query): RawQuery) -> Result {
    let Options { q, .. } = fields(query)?;
    if let Some(id) = pasted::delivery_id(&q) {
        return Ok(Redirect::to(&format!("/deliveries/{id}")).into_response());
    }
    let readings = Search::readings(&q);
    let found = node.database.read(move |tx| {
        for reading in &readings {
            if let Ok(filter) = reading.filter(tx)?
                && search::matches_any(tx, &filter)?
            {
                return Ok(reading.clone());
            }
        }
        Ok(readings[0].clone())
    });
    Ok(Redirect::to(&words::link("/deliveries", found.await?)).into_response())
}

/// Where a page starts.
pub(super) fn cursor(text: Option<String>) -> Result<Option<Serial>> {
    let damaged = || Problem::unreadable("This link is damaged. Start the search again.");
    text.map(|it| Serial::from_hex(&it).ok_or_else(damaged))
        .transpose()
}

impl Page {
    fn is_narrowed(&self) -> bool {
        self.search != Search::default()
    }

    /// The choices of the state field, as value and label. One from a link is among them.
    fn states(&self) -> Vec<(&str, &str)> {
        let mut states = vec![("", "any"), ("dead,denied", "dead or denied")];
        let single = ["pending", "delivered", "denied", "dead", "canceled"];
        states.extend(single.map(|state| (state, state)));
        if states.iter().all(|(value, _)| *value != self.search.state) {
            states.push((&self.search.state, &self.search.state));
        }
        states
    }
}

const PAGE: usize = 50;
