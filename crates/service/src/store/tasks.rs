//! Who owns a task.

use std::collections::BTreeSet;

use super::Refusal;
use super::configs::{self, InFlight};
use super::lanes::Lanes;
use crate::db::{Result, StoreError, Tx, params};
use crate::ids::{Name, Task};

/// The task's owners, or `None` if it is unknown.
pub(crate) fn owners(tx: &mut Tx<'_>, task: &Task) -> Result<Option<BTreeSet<Name>>> {
    let rows: Vec<Option<Name>> = tx.query(
        "SELECT o.owner FROM tasks t \
         LEFT JOIN task_owners o ON o.task = t.task AND o.agent = t.agent \
         WHERE t.task = $1 AND t.agent = $2",
        params![&task.id, &task.agent],
    )?;
    Ok((!rows.is_empty()).then(|| rows.into_iter().flatten().collect()))
}

pub(crate) fn is_owner(tx: &mut Tx<'_>, task: &Task, owner: &Name) -> Result<bool> {
    Ok(owners(tx, task)?.is_some_and(|owners| owners.contains(owner)))
}

/// States the owners. Whoever is no longer among them loses their configs.
pub(crate) fn set_owners(
    tx: &mut Tx<'_>,
    task: &Task,
    stated: &BTreeSet<Name>,
    acting_for: Option<&Name>,
) -> Result<Result<InFlight, Refusal>> {
    let before = lock_or_create(tx, task)?;
    let mut removed = before.iter().flatten().filter(|it| !stated.contains(it));
    if let (Some(caller), Some(before)) = (acting_for, &before) {
        if !before.contains(caller) {
            return Ok(Err(Refusal::NoSuchTask));
        } else if removed.any(|owner| owner != caller) {
            return Ok(Err(Refusal::OtherOwners));
        }
    }
    tx.execute(
        "DELETE FROM task_owners WHERE task = $1 AND agent = $2",
        params![&task.id, &task.agent],
    )?;
    add_owners(tx, task, stated)?;
    let mut lanes = Lanes::lock(tx, [task])?;
    let removed = lanes.all().filter(|lane| !stated.contains(&lane.owner));
    let in_flight = configs::remove(tx, removed, "owner_removed")?;
    lanes.save(tx)?;
    Ok(Ok(in_flight))
}

/// Erases a task's configs, deliveries, events and receipts; for one owner, only theirs.
pub(crate) fn erase(
    tx: &mut Tx<'_>,
    task: &Task,
    acting_for: Option<&Name>,
) -> Result<Result<InFlight, Refusal>> {
    let owners = lock(tx, task)?.filter(|owners| acting_for.is_none_or(|it| owners.contains(it)));
    let mut lanes = Lanes::lock(tx, [task])?;
    let theirs = lanes.all();
    let theirs = theirs.filter(|lane| acting_for.is_none_or(|it| *it == lane.owner));
    let in_flight = configs::remove(tx, theirs, "config_deleted")?;
    let deliveries = tx.query(
        "DELETE FROM deliveries WHERE task = $1 AND agent || '' = $2 \
         AND owner || '' = coalesce($3, owner) RETURNING key, event",
        params![&task.id, &task.agent, acting_for],
    )?;
    super::retention::drop_remains(tx, &deliveries)?;
    super::refusals::erase(tx, task, acting_for)?;
    match owners {
        // Someone who is no longer an owner may still have deliveries to erase.
        None if deliveries.is_empty() => return Ok(Err(Refusal::NoSuchTask)),
        Some(owners) if acting_for.is_none() || owners.len() == 1 => forget(tx, &[task])?,
        _ => {}
    }
    lanes.save(tx)?;
    Ok(Ok(in_flight))
}

/// Locks the task, creating it if need be, and returns the owners it had.
pub(super) fn lock_or_create(tx: &mut Tx<'_>, task: &Task) -> Result<Option<BTreeSet<Name>>> {
    let created = tx.any(
        "INSERT INTO tasks (task, agent) VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING 1",
        params![&task.id, &task.agent],
    )?;
    match created {
        true => Ok(None),
        // It may have been erased between the two statements.
        false => lock(tx, task)?.map(Some).ok_or(StoreError::Conflict),
    }
}

pub(super) fn add_owners<'a>(
    tx: &mut Tx<'_>,
    task: &'a Task,
    owners: impl IntoIterator<Item = &'a Name>,
) -> Result<()> {
    tx.execute_each(
        "INSERT INTO task_owners (task, agent, owner) VALUES ($1, $2, $3)",
        (owners.into_iter()).map(|owner| params![&task.id, &task.agent, owner]),
    )
}

pub(super) fn forget(tx: &mut Tx<'_>, tasks: &[&Task]) -> Result<()> {
    for table in ["task_owners", "tasks"] {
        tx.execute_each(
            &format!("DELETE FROM {table} WHERE task = $1 AND agent = $2"),
            tasks.iter().map(|task| params![&task.id, &task.agent]),
        )?;
    }
    Ok(())
}

fn lock(tx: &mut Tx<'_>, task: &Task) -> Result<Option<BTreeSet<Name>>> {
    let sql = "SELECT 1 FROM tasks WHERE task = $1 AND agent = $2 FOR UPDATE";
    match tx.any(sql, params![&task.id, &task.agent])? {
        true => owners(tx, task),
        false => Ok(None),
    }
}
