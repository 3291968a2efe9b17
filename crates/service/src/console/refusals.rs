//! Callbacks that were refused before they could make a delivery.

use askama::Template;
use axum::extract::RawQuery;
use axum::response::IntoResponse;
use http::StatusCode;
use serde::Deserialize;

use super::deliveries::cursor;
use super::search::Search;
use super::session::Operator;
use super::{App, Result, fields, render, words};
use crate::ids::{Millis, Name, Serial};
use crate::store::refusals::{self, Refused};

#[derive(Template)]
#[template(path = "refusals.html")]
struct Page {
    operator: Operator,
    now: Millis,
    search: Search,
    reason: String,
    complaint: Option<String>,
    refusals: Vec<(Serial, Refused)>,
    other_origins: Vec<String>,
    older: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Options {
    reason: String,
    before: Option<String>,
}

pub(super) async fn list(node: App, operator: Operator, RawQuery(query): RawQuery) -> Result {
    let search: Search = fields(query.as_ref())?;
    let Options { reason, before } = fields(query)?;
    let before = cursor(before)?.unwrap_or(Serial::MAX);
    let code = Name::parse("the reason", &reason.trim().to_ascii_lowercase()).ok();
    let asked = search.clone();
    let found = node.database.read(move |tx| {
        let found = match asked.filter(tx)? {
            Ok(filter) => Ok(refusals::list(
                tx,
                &filter,
                code.as_ref(),
                before,
                PAGE + 1,
            )?),
            Err(complaint) => Err(complaint),
        };
        Ok((found, asked.other_origins(tx)?, tx.now()))
    });
    let (found, other_origins, now) = found.await?;
    let (status, mut refusals, complaint) = match found {
        Ok(refusals) => (StatusCode::OK, refusals, None),
        Err(complaint) => (StatusCode::BAD_REQUEST, Vec::new(), Some(complaint)),
    };
    let older = (refusals.len() > PAGE).then(|| {
        let more = [
            ("reason", &reason),
            ("before", &refusals[PAGE - 1].0.to_string()),
        ];
        words::link_with("/refusals", &search, more)
    });
    refusals.truncate(PAGE);
    let page = Page {
        operator,
        now,
        search,
        reason,
        complaint,
        refusals,
        other_origins,
        older,
    };
    Ok((status, render(&page)).into_response())
}

impl Page {
    fn is_narrowed(&self) -> bool {
        self.search != Search::default() || !self.reason.is_empty()
    }
}

const PAGE: usize = 50;
