//! The registry of callbacks.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::lanes::{Lane, Lanes};
use super::{Refusal, encryption, tasks};
use crate::db::{FromRow, Result, Row, StoreError, Tx, params};
use crate::ids::{Millis, Name, Serial, Task, hash};
use crate::vault::{Sealed, Vault};

/// What an owner registered. It is stored as encrypted JSON, and has no `Debug`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Callback {
    pub(crate) url: String,
    pub(crate) token: Option<String>,
    pub(crate) scheme: Option<String>,
    pub(crate) credentials: Option<String>,
    pub(crate) tenant: Option<String>,
    pub(crate) metadata: Option<serde_json::Value>,
    /// The `whsec_` secret that `token` replaced, and until when it signs too.
    pub(crate) previous_secret: Option<(String, i64)>,
}

pub(crate) struct SealedCallback {
    pub(crate) task: Task,
    pub(crate) owner: Name,
    pub(crate) id: Name,
    pub(crate) sealed: Sealed,
}

pub(crate) struct Config {
    pub(crate) key: Serial,
    pub(crate) callback: SealedCallback,
    pub(crate) destination: String,
    pub(crate) stopped: bool,
    pub(crate) registered_by: String,
    pub(crate) created_at: Millis,
    pub(crate) updated_at: Millis,
}

/// A create or an update, already screened.
#[derive(Clone)]
pub(crate) struct Registration {
    pub(crate) task: Task,
    pub(crate) owner: Name,
    pub(crate) id: Name,
    pub(crate) callback: Callback,
    /// The URL's origin.
    pub(crate) destination: String,
    /// The id of the API key.
    pub(crate) registered_by: String,
    pub(crate) configs_per_task: usize,
    pub(crate) secret_overlap: Duration,
}

/// The leases of attempts that were under way when their configs were removed.
#[derive(Debug, Default)]
pub(crate) struct InFlight(Vec<Serial>);

/// Whether `owner` may register here. It is asked before the URL is screened, and `put` asks again.
pub(crate) fn may_register(tx: &mut Tx<'_>, task: &Task, owner: &Name) -> Result<bool> {
    Ok(tasks::owners(tx, task)?.is_none_or(|owners| owners.contains(owner)))
}

pub(crate) fn put(
    tx: &mut Tx<'_>,
    vault: &Vault,
    new: &Registration,
) -> Result<Result<Config, Refusal>> {
    let Registration {
        task, owner, id, ..
    } = new;
    let key_id = encryption::current(tx)?;
    match tasks::lock_or_create(tx, task)? {
        None => tasks::add_owners(tx, task, [owner])?,
        Some(owners) if owners.contains(owner) => {}
        Some(_) => return Ok(Err(Refusal::NoSuchTask)),
    }
    let mut lanes = Lanes::lock(tx, [task])?;
    let count = lanes.of(task).filter(|lane| lane.owner == *owner).count();
    let limit = new.configs_per_task;
    match lanes.find(task, owner, id) {
        Some(lane) => update(tx, vault, &key_id, lane, new)?,
        None if count < limit => insert(tx, &new.seal(vault, &key_id, &new.callback)?, new)?,
        None => return Ok(Err(Refusal::TooManyConfigs { limit })),
    }
    let stored = get(tx, task, owner, id)?.ok_or(StoreError::Conflict)?;
    lanes.save(tx)?;
    Ok(Ok(stored))
}

pub(crate) fn get(tx: &mut Tx<'_>, task: &Task, owner: &Name, id: &Name) -> Result<Option<Config>> {
    tx.first(
        &format!("{SELECT} WHERE task = $1 AND agent = $2 AND owner = $3 AND id = $4"),
        params![&task.id, &task.agent, owner, id],
    )
}

/// The configs of every task with this id that fit, oldest first. Quotas keep them few.
pub(crate) fn list(
    tx: &mut Tx<'_>,
    task_id: &Name,
    agent: Option<&Name>,
    owner: Option<&Name>,
) -> Result<Vec<Config>> {
    let mut configs: Vec<Config> = tx.query(
        &format!(
            "{SELECT} WHERE task = $1 AND agent = coalesce($2, agent) \
             AND owner = coalesce($3, owner)"
        ),
        params![task_id, agent, owner],
    )?;
    configs.sort_by_key(|config| config.key);
    Ok(configs)
}

/// Deletes a config, if it is there, and cancels what is pending for it.
pub(crate) fn delete(
    tx: &mut Tx<'_>,
    task: &Task,
    owner: &Name,
    id: &Name,
) -> Result<Result<InFlight, Refusal>> {
    if !tasks::is_owner(tx, task, owner)? {
        return Ok(Err(Refusal::NoSuchTask));
    }
    let mut lanes = Lanes::lock(tx, [task])?;
    let in_flight = remove(tx, lanes.find(task, owner, id), "config_deleted")?;
    lanes.save(tx)?;
    Ok(Ok(in_flight))
}

pub(super) fn remove<'a>(
    tx: &mut Tx<'_>,
    lanes: impl IntoIterator<Item = &'a mut Lane>,
    reason: &str,
) -> Result<InFlight> {
    let (mut keys, mut leases) = (Vec::new(), Vec::new());
    for lane in lanes {
        keys.push(params![lane.key]);
        leases.extend(lane.lease());
        lane.cancel(tx, reason)?;
    }
    tx.execute_each("DELETE FROM configs WHERE key = $1", keys)?;
    Ok(InFlight(leases))
}

impl InFlight {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether each of them has left its receipt.
    pub(crate) fn has_landed(&self, tx: &mut Tx<'_>) -> Result<bool> {
        let runs = self.0.iter().map(|lease| params![*lease]);
        let found = tx.query_each::<()>("SELECT 1 FROM attempts WHERE lease = $1", runs)?;
        Ok(found.iter().all(|rows| !rows.is_empty()))
    }
}

fn insert(tx: &mut Tx<'_>, sealed: &Sealed, new: &Registration) -> Result<()> {
    let (key, task) = (Serial::next(tx.now()), &new.task);
    let mut row = params![
        key,
        &task.agent,
        &task.id,
        &new.owner,
        &new.id,
        &new.destination
    ];
    row.extend(params![
        &new.registered_by,
        tx.now(),
        &sealed.key_id,
        &sealed.bytes[..]
    ]);
    tx.execute(
        "INSERT INTO configs (key, agent, task, owner, id, destination, \
         registered_by, created_at, updated_at, sealed_by, sealed, revision) \
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $8, $9, $10, 1)",
        row,
    )?;
    // A config gets a whole retention period, even on a task that is over.
    tx.execute(
        "UPDATE tasks SET finished_at = $3 WHERE task = $1 AND agent = $2 AND finished_at + 0 < $3",
        params![&task.id, &task.agent, tx.now()],
    )
}

fn update(
    tx: &mut Tx<'_>,
    vault: &Vault,
    key_id: &str,
    lane: &mut Lane,
    new: &Registration,
) -> Result<()> {
    let old = get(tx, &new.task, &new.owner, &new.id)?.ok_or(StoreError::Conflict)?;
    let old = old.callback.open(vault)?;
    let callback = new.callback.replacing(&old, tx.now() + new.secret_overlap);
    if callback != old || lane.progress.stopped {
        lane.revision += 1;
        lane.progress.stopped = false;
        lane.progress.failures = 0;
        lane.hurry(tx.now());
    }
    let sealed = new.seal(vault, key_id, &callback)?;
    let mut row = params![
        lane.key,
        &new.destination,
        &new.registered_by,
        lane.revision
    ];
    row.extend(params![tx.now(), &sealed.key_id, &sealed.bytes[..]]);
    tx.execute(
        "UPDATE configs SET destination = $2, registered_by = $3, revision = $4, \
         updated_at = $5, sealed_by = $6, sealed = $7 WHERE key = $1",
        row,
    )?;
    if (&lane.destination, &lane.registered_by) == (&new.destination, &new.registered_by) {
        return Ok(());
    }
    tx.execute(
        "UPDATE deliveries SET destination = $2, registered_by = $3 \
         WHERE config = $1 AND position >= 0",
        params![lane.key, &new.destination, &new.registered_by],
    )
}

impl Callback {
    /// The old `whsec_` secret, while it is still to be signed with.
    pub(crate) fn previous_secret(&self, now: Millis) -> Option<&str> {
        let (secret, until) = self.previous_secret.as_ref()?;
        (now.0 < *until).then_some(secret)
    }

    /// An old secret overlaps with its successor, but never follows the config to another URL.
    fn replacing(&self, old: &Self, overlap_ends: Millis) -> Self {
        let previous_secret = match (old.signing_secret(), self.signing_secret()) {
            _ if old.url != self.url => None,
            (Some(before), Some(now)) if before == now => old.previous_secret.clone(),
            (Some(before), Some(_)) => Some((before.to_owned(), overlap_ends.0)),
            _ => None,
        };
        Self {
            previous_secret,
            ..self.clone()
        }
    }

    fn signing_secret(&self) -> Option<&str> {
        self.token.as_deref().filter(|it| it.starts_with("whsec_"))
    }
}

impl Registration {
    fn seal(&self, vault: &Vault, key_id: &str, callback: &Callback) -> Result<Sealed> {
        let json = serde_json::to_vec(callback).map_err(|_| StoreError::Unreadable("a config"))?;
        vault.seal(key_id, &row_name(&self.task, &self.owner, &self.id), &json)
    }
}

impl SealedCallback {
    pub(crate) fn open(&self, vault: &Vault) -> Result<Callback> {
        let json = vault.open(&self.row_name(), &self.sealed)?;
        serde_json::from_slice(&json).map_err(|_| StoreError::Unreadable("a config"))
    }

    pub(super) fn row_name(&self) -> [u8; 32] {
        row_name(&self.task, &self.owner, &self.id)
    }
}

fn row_name(task: &Task, owner: &Name, id: &Name) -> [u8; 32] {
    let names = [&task.agent, &task.id, owner, id];
    hash(&names.map(|name| name.as_str().as_bytes()))
}

pub(super) const SELECT: &str = "SELECT key, agent, task, owner, id, sealed_by, sealed, \
    destination, stopped, registered_by, created_at, updated_at FROM configs";

impl FromRow for Config {
    fn from_row(mut row: Row) -> Result<Self> {
        Ok(Self {
            key: row.take()?,
            callback: SealedCallback {
                task: Task {
                    agent: row.take()?,
                    id: row.take()?,
                },
                owner: row.take()?,
                id: row.take()?,
                sealed: Sealed::take(&mut row)?,
            },
            destination: row.take()?,
            stopped: row.take::<i64>()? != 0,
            registered_by: row.take()?,
            created_at: row.take()?,
            updated_at: row.take()?,
        })
    }
}
