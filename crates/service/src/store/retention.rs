//! Removing what is old, a little at a time so that no event waits long behind it.
//!
//! Each function does one batch. Those that return a key want to be called again with it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::lanes::Lanes;
use super::{State, configs, tasks};
use crate::db::{Result, Tx, params};
use crate::ids::{Name, Serial, Task};

/// Deletes deliveries that ended more than `age` ago.
pub(crate) fn prune_deliveries(
    tx: &mut Tx<'_>,
    age: Duration,
    after: Serial,
) -> Result<Option<Serial>> {
    let cutoff = tx.now() - age;
    let batch: Vec<Serial> = tx.query(
        "SELECT key FROM deliveries WHERE key > $1 AND key < $2 ORDER BY key LIMIT $3",
        params![after, Serial::first_at(cutoff), BATCH],
    )?;
    let Some(&last) = batch.last() else {
        return Ok(None);
    };
    let deleted = tx.query(
        "DELETE FROM deliveries WHERE key > $1 AND key <= $2 AND position IS NULL \
         AND updated_at < $3 RETURNING key, event",
        params![after, last, cutoff],
    )?;
    drop_remains(tx, &deleted)?;
    Ok(Some(last))
}

/// Deletes the configs and owners of tasks that finished more than `age` ago. One that still has a
/// delivery, which might be replayed, is looked at again later.
pub(crate) fn prune_tasks(tx: &mut Tx<'_>, age: Duration, _: Serial) -> Result<Option<Serial>> {
    let cutoff = tx.now() - age;
    let found: Vec<Task> = tx.query(
        "SELECT agent, task FROM tasks WHERE finished_at < $1 LIMIT $2 FOR UPDATE SKIP LOCKED",
        params![cutoff, BATCH],
    )?;
    let mut lanes = Lanes::lock(tx, &found)?;
    let kept = tx.query_each::<Task>(
        "UPDATE tasks SET finished_at = $3 WHERE task = $1 AND agent = $2 AND EXISTS (\
         SELECT 1 FROM deliveries WHERE task = $1 AND agent || '' = $2) RETURNING agent, task",
        (found.iter()).map(|task| params![&task.id, &task.agent, cutoff + age.min(RECHECK)]),
    )?;
    let kept = BTreeSet::from_iter(kept.iter().flatten());
    let unused = lanes.all().filter(|lane| !kept.contains(&lane.task));
    configs::remove(tx, unused, "config_deleted")?;
    let idle = found.iter().filter(|task| !kept.contains(task));
    tasks::forget(tx, &Vec::from_iter(idle))?;
    Ok((found.len() == BATCH).then_some(Serial::MIN))
}

/// Ends deliveries that have been pending for more than `age`. Without this, a backlog behind an
/// open breaker would never use up its attempts. Also returns how many it ended.
pub(crate) fn expire(
    tx: &mut Tx<'_>,
    age: Duration,
    after: Serial,
) -> Result<(Option<Serial>, i64)> {
    let cutoff = tx.now() - age;
    let batch: Vec<(Serial, Name, Name, Serial)> = tx.query(
        "SELECT key, agent, task, config FROM deliveries \
         WHERE state = 'pending' AND key > $1 AND key < $2 \
         AND updated_at < $3 ORDER BY key LIMIT $4",
        params![after, Serial::first_at(cutoff), cutoff, BATCH],
    )?;
    let last = batch.last().map(|(key, ..)| *key);
    let stale = batch.into_iter();
    let stale = stale.map(|(_, agent, id, lane)| (lane, Task { agent, id }));
    let stale: BTreeMap<_, _> = stale.collect();
    let (mut lanes, mut ended) = (Lanes::lock(tx, stale.values())?, 0);
    for lane in lanes.all() {
        if !stale.contains_key(&lane.key) || lane.lease().is_some() {
            continue;
        }
        let newest: Option<Option<i64>> = tx.first(
            "SELECT max(position) FROM deliveries \
             WHERE config = $1 AND position >= 0 AND position < $2 AND updated_at < $3",
            params![lane.key, lane.progress.head + BATCH as i64, cutoff],
        )?;
        if let Some(newest) = newest.flatten() {
            ended += newest + 1 - lane.progress.head;
            lane.end_before(tx, newest + 1, State::Dead, "expired")?;
        }
    }
    lanes.save(tx)?;
    Ok((last, ended))
}

/// Forgets idempotency keys older than `age`, and with the last batch, spent holds and counters.
pub(crate) fn prune_bookkeeping(
    tx: &mut Tx<'_>,
    age: Duration,
    after: Serial,
) -> Result<Option<Serial>> {
    let deleted: Vec<Serial> = tx.query(
        "DELETE FROM idempotency WHERE key IN (SELECT key FROM idempotency \
         WHERE key > $1 AND key < $2 ORDER BY key LIMIT $3) RETURNING key",
        params![after, Serial::first_at(tx.now() - age), BATCH],
    )?;
    if deleted.is_empty() {
        // Passing over locked rows keeps this out of the dispatchers' lock order.
        let holds: Vec<String> = tx.query(
            "SELECT destination FROM holds WHERE held_until < $1 FOR UPDATE SKIP LOCKED",
            params![tx.now()],
        )?;
        let backlogs: Vec<(Name, Name)> = tx.query(
            "SELECT agent, owner FROM backlogs WHERE pending = 0 FOR UPDATE SKIP LOCKED",
            params![],
        )?;
        let holds = holds.iter().map(|destination| params![destination]);
        tx.execute_each("DELETE FROM holds WHERE destination = $1", holds)?;
        let backlogs = backlogs.iter().map(|(agent, owner)| params![agent, owner]);
        tx.execute_each(
            "DELETE FROM backlogs WHERE agent = $1 AND owner = $2",
            backlogs,
        )?;
    }
    Ok(deleted.into_iter().max())
}

/// Deletes the receipts of deleted deliveries, and the events that no delivery needs any more.
pub(super) fn drop_remains(tx: &mut Tx<'_>, deleted: &[(Serial, Serial)]) -> Result<()> {
    tx.execute_each(
        "DELETE FROM attempts WHERE delivery = $1",
        deleted.iter().map(|(delivery, _)| params![*delivery]),
    )?;
    tx.execute_each(
        "DELETE FROM events WHERE key = $1 AND NOT EXISTS (SELECT 1 FROM deliveries d \
         WHERE d.key > $1 AND d.key <= events.last_delivery AND d.event = $1)",
        deleted.iter().map(|(_, event)| params![*event]),
    )
}

const RECHECK: Duration = Duration::from_secs(3600);
const BATCH: usize = 250;
