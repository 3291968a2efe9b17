//! Callbacks that were refused when they were registered or checked, and so made no delivery.
//!
//! Only the latest [`KEPT`] stay, so a query may read them all.

use std::time::Duration;

use super::ledger::Filter;
use crate::db::{FromRow, Result, Row, Tx, params};
use crate::ids::{Name, Serial, Task};

pub(crate) const KEPT: i64 = 10_000;

pub(crate) struct Refused {
    pub(crate) agent: Name,
    /// A check need not name one.
    pub(crate) task: Option<Name>,
    pub(crate) owner: Name,
    /// `None` if the config is malformed, or was never read since the task is another owner's.
    pub(crate) destination: Option<String>,
    pub(crate) layer: String,
    pub(crate) reason: String,
    pub(crate) message: String,
    pub(crate) suggested_grant: Option<String>,
}

pub(crate) fn add(tx: &mut Tx<'_>, refusals: &[Refused]) -> Result<()> {
    let now = tx.now();
    tx.execute_each(
        "INSERT INTO refusals VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)",
        refusals.iter().map(|it| {
            params![
                Serial::next(now),
                &it.agent,
                it.task.as_ref(),
                &it.owner,
                it.destination.as_ref(),
                &it.layer,
                &it.reason,
                &it.message,
                it.suggested_grant.as_ref()
            ]
        }),
    )
}

/// Newest first. Of `filter`, the names and the times count. None belongs to an event or a trace.
pub(crate) fn list(
    tx: &mut Tx<'_>,
    filter: &Filter,
    reason: Option<&Name>,
    before: Serial,
    most: usize,
) -> Result<Vec<(Serial, Refused)>> {
    if filter.event_id.is_some() || filter.trace_id.is_some() {
        return Ok(Vec::new());
    }
    let (first, end) = filter.span();
    let found: Vec<Keyed> = tx.query(
        "SELECT * FROM refusals WHERE key >= $1 AND key < $2 \
         AND coalesce(agent = $3, $3 IS NULL) AND coalesce(task = $4, $4 IS NULL) \
         AND coalesce(owner = $5, $5 IS NULL) AND coalesce(destination = $6, $6 IS NULL) \
         AND coalesce(reason = $7, $7 IS NULL) ORDER BY key DESC LIMIT $8",
        params![
            first,
            end.min(before),
            filter.agent.as_ref(),
            filter.task.as_ref(),
            filter.owner.as_ref(),
            filter.destination.as_ref(),
            reason,
            most
        ],
    )?;
    Ok(found.into_iter().map(|it| (it.0, it.1)).collect())
}

/// Erases a task's refusals; for one owner, only theirs.
pub(super) fn erase(tx: &mut Tx<'_>, task: &Task, owner: Option<&Name>) -> Result<()> {
    tx.execute(
        "DELETE FROM refusals WHERE task = $1 AND agent = $2 AND owner = coalesce($3, owner)",
        params![&task.id, &task.agent, owner],
    )
}

/// Deletes those that are older than `age`, or not among the latest.
pub(crate) fn prune(tx: &mut Tx<'_>, age: Duration, _: Serial) -> Result<Option<Serial>> {
    let sql = "SELECT key FROM refusals ORDER BY key DESC LIMIT 1 OFFSET $1";
    let last_kept = tx.first(sql, params![KEPT - 1])?.unwrap_or(Serial::MIN);
    let cutoff = Serial::first_at(tx.now() - age).max(last_kept);
    tx.execute("DELETE FROM refusals WHERE key < $1", params![cutoff])?;
    Ok(None)
}

struct Keyed(Serial, Refused);

impl FromRow for Keyed {
    fn from_row(mut row: Row) -> Result<Self> {
        let key = row.take()?;
        let refused = Refused {
            agent: row.take()?,
            task: row.take()?,
            owner: row.take()?,
            destination: row.take()?,
            layer: row.take()?,
            reason: row.take()?,
            message: row.take()?,
            suggested_grant: row.take()?,
        };
        Ok(Self(key, refused))
    }
}
