//! Reading deliveries and their receipts.

mod search;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::value::RawValue;

pub(super) use self::search::hold_to_index;
pub(crate) use self::search::keys;
use super::State;
use crate::db::{FromRow, Result, Row, StoreError, Tx, params};
use crate::ids::{DeliveryId, Millis, Name, Serial};

/// A delivery, as the API shows it.
#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct Delivery {
    pub(crate) id: DeliveryId,
    pub(crate) state: State,
    /// Why it ended undelivered.
    pub(crate) reason: Option<String>,
    pub(crate) agent: Name,
    pub(crate) owner: Name,
    #[schemars(with = "String")]
    pub(crate) task_id: Name,
    pub(crate) config_id: Name,
    pub(crate) event_id: Name,
    pub(crate) destination: String,
    pub(crate) registered_by: String,
    pub(crate) created_at: Millis,
    /// When its state last changed.
    pub(crate) updated_at: Millis,
    /// The earliest it is tried again. Unknown while it waits behind another, or is being tried.
    pub(crate) next_attempt_at: Option<Millis>,
    /// The latest receipts, oldest first.
    #[schemars(with = "Vec<lasthop_push::Receipt>")]
    pub(crate) attempts: Vec<Box<RawValue>>,
}

/// Every field that is set must match.
#[derive(Clone, Debug, Default)]
pub(crate) struct Filter {
    pub(crate) id: Option<DeliveryId>,
    pub(crate) agent: Option<Name>,
    pub(crate) owner: Option<Name>,
    pub(crate) task: Option<Name>,
    pub(crate) config_id: Option<Name>,
    pub(crate) destination: Option<String>,
    pub(crate) event_id: Option<Name>,
    pub(crate) trace_id: Option<String>,
    /// Any of these; all if there is none.
    pub(crate) states: Vec<State>,
    pub(crate) since: Option<Millis>,
    pub(crate) until: Option<Millis>,
}

/// Where a page starts, not counting that key itself, and which way it runs.
#[derive(Clone, Copy)]
pub(crate) enum Page {
    Before(Serial),
    After(Serial),
}

/// Up to `most` deliveries with their receipts.
pub(crate) fn list(
    tx: &mut Tx<'_>,
    filter: &Filter,
    page: Page,
    most: usize,
) -> Result<Vec<Delivery>> {
    let keys = keys(tx, filter, page, most)?;
    let runs = || keys.iter().map(|key| params![*key]);
    let found = tx.query_each::<Delivery>(SELECT, runs())?;
    let receipts = tx.query_each::<String>(RECEIPTS, runs())?;
    let deliveries = found.into_iter().zip(receipts);
    let deliveries = deliveries.filter_map(|(mut found, receipts)| Some((found.pop()?, receipts)));
    let with_receipts = |(delivery, receipts): (Delivery, Vec<String>)| {
        let attempts = receipts.into_iter().rev().map(RawValue::from_string);
        let attempts = attempts.collect::<Result<_, _>>();
        let attempts = attempts.map_err(|_| StoreError::Unreadable("a receipt"))?;
        Ok(Delivery {
            attempts,
            ..delivery
        })
    };
    deliveries.map(with_receipts).collect()
}

impl Filter {
    /// The first key within its times, and the first after them.
    pub(super) fn span(&self) -> (Serial, Serial) {
        let first = self.since.map_or(Serial::MIN, Serial::first_at);
        (first, self.until.map_or(Serial::MAX, Serial::first_at))
    }
}

/// Those of `origin` and its other ports that a delivery or a refusal has: a few at most.
pub(crate) fn origins_like(tx: &mut Tx<'_>, origin: &str) -> Result<Vec<String>> {
    const NEXT: &str = "SELECT min(destination) FROM (\
        SELECT min(destination) AS destination FROM deliveries \
          WHERE destination >= $1 AND destination < $2 UNION ALL \
        SELECT min(destination) FROM refusals WHERE destination >= $1 AND destination < $2) firsts";
    // Nothing sorts between an origin and itself with a space after it, and `;` follows `:`.
    let mut found = Vec::new();
    for (first, end) in [("", " "), (":", ";")] {
        let (mut first, end) = (format!("{origin}{first}"), format!("{origin}{end}"));
        while found.len() < MOST_ORIGINS
            && let Some(next) = tx
                .first::<Option<String>>(NEXT, params![&first, &end])?
                .flatten()
        {
            first = format!("{next} ");
            found.push(next);
        }
    }
    Ok(found)
}

/// Each delivery's state, and whether it has been attempted. `None` if it is gone.
pub(crate) fn progress(tx: &mut Tx<'_>, ids: &[DeliveryId]) -> Result<Vec<Option<(State, bool)>>> {
    let found = tx.query_each::<(State, i64)>(
        "SELECT state, (SELECT count(*) FROM attempts WHERE delivery = $1) \
         FROM deliveries WHERE key = $1",
        ids.iter().map(|id| params![id.0]),
    )?;
    let rows = found.into_iter().map(|mut rows| rows.pop());
    Ok(rows
        .map(|row| row.map(|(state, attempts)| (state, attempts > 0)))
        .collect())
}

/// How many deliveries are pending, and since when the oldest has been.
pub(crate) fn backlog(tx: &mut Tx<'_>) -> Result<(i64, Option<Millis>)> {
    // A replayed delivery has an old key and a new wait, so look past the first few.
    let found = tx.first(
        "SELECT (SELECT CAST(coalesce(sum(pending), 0) AS BIGINT) FROM backlogs), \
         (SELECT min(updated_at) FROM (SELECT updated_at FROM deliveries \
          WHERE state = 'pending' ORDER BY key LIMIT 1000) oldest)",
        params![],
    )?;
    Ok(found.unwrap_or_default())
}

const MOST_ORIGINS: usize = 10;

const SELECT: &str = "SELECT d.key, d.state, d.reason, d.agent, d.owner, d.task, d.config_id, \
    e.id, d.destination, d.registered_by, d.updated_at, (SELECT c.due_at FROM configs c \
    WHERE c.key = d.config AND c.head = d.position AND c.lease IS NULL) \
    FROM deliveries d JOIN events e ON e.key = d.event WHERE d.key = $1";

const RECEIPTS: &str =
    "SELECT receipt FROM attempts WHERE delivery = $1 ORDER BY lease DESC LIMIT 100";

impl FromRow for Delivery {
    fn from_row(mut row: Row) -> Result<Self> {
        let key: Serial = row.take()?;
        Ok(Self {
            id: DeliveryId(key),
            state: row.take()?,
            reason: row.take()?,
            agent: row.take()?,
            owner: row.take()?,
            task_id: row.take()?,
            config_id: row.take()?,
            event_id: row.take()?,
            destination: row.take()?,
            registered_by: row.take()?,
            created_at: key.time(),
            updated_at: row.take()?,
            next_attempt_at: row.take()?,
            attempts: Vec::new(),
        })
    }
}
