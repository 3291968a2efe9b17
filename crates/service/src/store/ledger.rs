//! Reading deliveries and their receipts.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::value::RawValue;

use super::State;
use crate::db::{FromRow, Param, Result, Row, StoreError, Tx, params};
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

/// Neither planner knows which column is the selective one, so the query has one that an index can
/// serve, and hides the others behind `|| ''`.
pub(crate) fn keys(
    tx: &mut Tx<'_>,
    filter: &Filter,
    page: Page,
    most: usize,
) -> Result<Vec<Serial>> {
    let first = filter.since.map_or(Serial::MIN, Serial::first_at);
    let end = filter.until.map_or(Serial::MAX, Serial::first_at);
    let (first, end, order) = match page {
        Page::Before(key) => (first, end.min(key), "DESC"),
        Page::After(key) => (first.max(key.successor()), end, "ASC"),
    };
    let mut sql = String::from("SELECT key FROM deliveries WHERE key >= $1 AND key < $2");
    let mut with = params![first, end, most];
    let index = filter.index();
    let columns: [(&str, Param<'_>); 6] = [
        ("key", filter.id.map(|id| id.0).into()),
        ("task", filter.task.as_ref().into()),
        ("owner", filter.owner.as_ref().into()),
        ("destination", filter.destination.as_ref().into()),
        ("agent", filter.agent.as_ref().into()),
        ("config_id", filter.config_id.as_ref().into()),
    ];
    let hide = |column: &str| if column == index { "" } else { " || ''" };
    for (column, value) in columns {
        if !matches!(value, Param::Null) {
            with.push(value);
            sql += &format!(" AND {column}{} = ${}", hide(column), with.len());
        }
    }
    if index == "state" {
        // One ordered scan of the index for each state.
        sql += &format!(" AND state = ${}", with.len() + 1);
    } else if !filter.states.is_empty() {
        let states: Vec<_> = filter.states.iter().map(|it| it.name()).collect();
        sql += &format!(" AND state || '' IN ('{}')", states.join("', '"));
    }
    sql += &format!(" ORDER BY key {order} LIMIT $3");
    if index != "state" {
        return tx.query(&sql, with);
    }
    let runs = filter.states.iter();
    let runs = runs.map(|state| [&with[..], &[(*state).into()]].concat());
    let mut keys: Vec<Serial> = tx.query_each(&sql, runs)?.concat();
    keys.sort();
    keys.dedup();
    if let Page::Before(_) = page {
        keys.reverse();
    }
    keys.truncate(most);
    Ok(keys)
}

impl Filter {
    /// The column that is likely to leave the fewest rows.
    fn index(&self) -> &'static str {
        let lacks = |state| !self.states.is_empty() && !self.states.contains(&state);
        let by_preference = [
            ("key", self.id.is_some()),
            ("task", self.task.is_some()),
            ("state", lacks(State::Delivered) && lacks(State::Pending)),
            ("owner", self.owner.is_some()),
            ("destination", self.destination.is_some()),
            ("state", !self.states.is_empty()),
            ("agent", self.agent.is_some()),
        ];
        let usable = by_preference.into_iter().find(|(_, usable)| *usable);
        usable.map_or("key", |(column, _)| column)
    }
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
