//! A lane is one config's queue. Only its head is ever attempted, which keeps deliveries in order.
//!
//! A transaction locks the lanes it needs, changes them in memory, and saves each one once.

use std::collections::{BTreeMap, BTreeSet};

use super::State;
use crate::db::{Batch, FromRow, Param, Result, Row, Tx, params};
use crate::fairness::Gate;
use crate::ids::{Millis, Name, Serial, Task};

pub(super) struct Lane {
    pub(super) key: Serial,
    pub(super) task: Task,
    pub(super) owner: Name,
    pub(super) config_id: Name,
    pub(super) destination: String,
    pub(super) registered_by: String,
    /// Rises when the URL or the credentials change.
    pub(super) revision: i64,
    pub(super) held_until: Option<Millis>,
    pub(super) progress: Progress,
    stored: Progress,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Progress {
    /// The pending deliveries have the positions from `head` up to, not including, `tail`.
    pub(super) head: i64,
    pub(super) tail: i64,
    /// The failed attempts of the head.
    pub(super) failures: i64,
    /// The receiver answered 410.
    pub(super) stopped: bool,
    pub(super) place: Place,
}

/// What the head is waiting for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Empty,
    Due(Millis),
    Parked {
        gate: Gate,
        since: Millis,
    },
    /// A node is attempting it. Only a report that names `lease` may move the lane on.
    Leased {
        lease: Serial,
        until: Millis,
    },
}

/// The `queue` column of lanes that are due at some time, and of leased ones. Gates are negative.
pub(super) const TIMELINE: i64 = 0;
pub(super) const LEASED: i64 = 1;

/// The lanes that a transaction has locked.
#[derive(Default)]
pub(super) struct Lanes {
    by_key: BTreeMap<Serial, Lane>,
    by_task: BTreeMap<Task, Vec<Serial>>,
    holds: BTreeMap<String, Millis>,
}

impl Lanes {
    /// Locks every lane of `tasks`.
    pub(super) fn lock<'a>(
        tx: &mut Tx<'_>,
        tasks: impl IntoIterator<Item = &'a Task>,
    ) -> Result<Self> {
        let tasks: BTreeSet<_> = tasks.into_iter().collect();
        let sql = format!("{SELECT} WHERE task = $1 AND agent = $2 ORDER BY owner, id FOR UPDATE");
        let runs = tasks.iter().map(|task| params![&task.id, &task.agent]);
        let mut lanes = Self::default();
        for (task, found) in tasks
            .iter()
            .zip(tx.query_batch::<Lane>(Batch::Select(&sql), runs)?)
        {
            let keys = found.into_iter().map(|lane| lanes.add(lane)).collect();
            lanes.by_task.insert((*task).clone(), keys);
        }
        Ok(lanes)
    }

    /// Locks, from each queue, up to so many of the lanes that have been due longest. It waits for
    /// no other node: what they hold is passed over.
    pub(super) fn lock_due(
        &mut self,
        tx: &mut Tx<'_>,
        queues: &[(Param<'_>, usize)],
    ) -> Result<Vec<Vec<Serial>>> {
        let sql = format!(
            "{SELECT} WHERE queue = $1 AND due_at <= $2 ORDER BY due_at LIMIT $3 \
             FOR UPDATE SKIP LOCKED"
        );
        let now = tx.now();
        let runs = queues
            .iter()
            .map(|&(queue, most)| params![queue, now, most]);
        let found = tx.query_each::<Lane>(&sql, runs)?.into_iter();
        let add_all = |found: Vec<Lane>| found.into_iter().map(|lane| self.add(lane)).collect();
        Ok(found.map(add_all).collect())
    }

    pub(super) fn get(&mut self, key: Serial) -> Option<&mut Lane> {
        self.by_key.get_mut(&key)
    }

    pub(super) fn peek(&self, key: Serial) -> Option<&Lane> {
        self.by_key.get(&key)
    }

    pub(super) fn of(&self, task: &Task) -> impl Iterator<Item = &Lane> {
        let keys = self.by_task.get(task).into_iter().flatten();
        keys.filter_map(|key| self.peek(*key))
    }

    pub(super) fn find(&mut self, task: &Task, owner: &Name, id: &Name) -> Option<&mut Lane> {
        let is_it = |lane: &&Lane| lane.owner == *owner && lane.config_id == *id;
        let key = self.of(task).find(is_it)?.key;
        self.get(key)
    }

    pub(super) fn all(&mut self) -> impl Iterator<Item = &mut Lane> {
        self.by_key.values_mut()
    }

    /// The lanes that this transaction has moved.
    pub(super) fn moved(&self) -> impl Iterator<Item = &Lane> {
        let lanes = self.by_key.values();
        lanes.filter(|lane| lane.progress.place != lane.stored.place)
    }

    /// Keeps every node away from `destination` for a while.
    pub(super) fn hold(&mut self, destination: String, until: Millis) {
        let held_until = self.holds.entry(destination).or_insert(until);
        *held_until = until.max(*held_until);
    }

    /// Writes what changed. This comes last in a transaction, since it locks the backlogs.
    pub(super) fn save(self, tx: &mut Tx<'_>) -> Result<()> {
        let changed = || self.by_key.values().filter(|it| it.progress != it.stored);
        tx.execute_batch(
            Batch::Update {
                table: "configs",
                columns: "head, tail, failures, stopped, queue, due_at, lease",
            },
            changed().map(Lane::to_params),
        )?;
        tx.execute_each(
            "INSERT INTO holds VALUES ($1, $2) ON CONFLICT (destination) \
             DO UPDATE SET held_until = $2 WHERE holds.held_until < $2",
            self.holds.iter().map(|(it, until)| params![it, *until]),
        )?;
        let mut growth = BTreeMap::<_, i64>::new();
        for lane in changed() {
            *growth.entry((&lane.task.agent, &lane.owner)).or_default() +=
                lane.progress.backlog() - lane.stored.backlog();
        }
        growth.retain(|_, by| *by != 0);
        tx.execute_each(
            "INSERT INTO backlogs VALUES ($1, $2, $3) ON CONFLICT (agent, owner) \
             DO UPDATE SET pending = backlogs.pending + $3",
            growth
                .iter()
                .map(|(&(agent, owner), &by)| params![agent, owner, by]),
        )
    }

    /// A lane that is already here has changes that the store has not seen, so it stays.
    fn add(&mut self, lane: Lane) -> Serial {
        self.by_key.entry(lane.key).or_insert(lane).key
    }
}

impl Lane {
    /// Makes room at the back, and returns the position.
    pub(super) fn push(&mut self, now: Millis) -> i64 {
        if self.progress.place == Place::Empty {
            self.progress.place = Place::Due(now);
        }
        self.progress.tail += 1;
        self.progress.tail - 1
    }

    /// Drops everything before `head`. What is left is due at once.
    pub(super) fn advance_to(&mut self, head: i64, now: Millis) {
        self.progress.head = head;
        self.progress.failures = 0;
        self.progress.place = match self.progress.backlog() {
            0 => Place::Empty,
            _ => Place::Due(now),
        };
    }

    /// Cuts the head's wait short, unless it is being attempted.
    pub(super) fn hurry(&mut self, now: Millis) {
        if let Place::Due(_) | Place::Parked { .. } = self.progress.place {
            self.progress.place = Place::Due(now);
        }
    }

    /// Ends, unattempted, the pending deliveries before position `head`.
    pub(super) fn end_before(
        &mut self,
        tx: &mut Tx<'_>,
        head: i64,
        state: State,
        reason: &str,
    ) -> Result<()> {
        if head > self.progress.head {
            tx.execute(
                "UPDATE deliveries SET state = $4, reason = $5, position = NULL, updated_at = $6 \
                 WHERE config = $1 AND position >= $2 AND position < $3",
                params![self.key, self.progress.head, head, state, reason, tx.now()],
            )?;
            self.advance_to(head, tx.now());
        }
        Ok(())
    }

    pub(super) fn cancel(&mut self, tx: &mut Tx<'_>, reason: &str) -> Result<()> {
        self.end_before(tx, self.progress.tail, State::Canceled, reason)
    }

    pub(super) fn lease(&self) -> Option<Serial> {
        match self.progress.place {
            Place::Leased { lease, .. } => Some(lease),
            _ => None,
        }
    }

    fn to_params(&self) -> Vec<Param<'_>> {
        let it = &self.progress;
        let (queue, due_at) = match it.place {
            Place::Empty => (Param::Null, None),
            Place::Due(at) => (TIMELINE.into(), Some(at)),
            Place::Parked { gate, since } => (gate.into(), Some(since)),
            Place::Leased { until, .. } => (LEASED.into(), Some(until)),
        };
        let (stopped, lease) = (i64::from(it.stopped), self.lease());
        params![
            self.key,
            it.head,
            it.tail,
            it.failures,
            stopped,
            queue,
            due_at,
            lease
        ]
    }
}

impl Progress {
    fn backlog(&self) -> i64 {
        self.tail - self.head
    }
}

const SELECT: &str = "SELECT key, agent, task, owner, id, destination, registered_by, revision, \
    (SELECT held_until FROM holds WHERE holds.destination = configs.destination), \
    head, tail, failures, stopped, queue, due_at, lease FROM configs";

impl FromRow for Lane {
    fn from_row(mut row: Row) -> Result<Self> {
        let (key, agent, id) = (row.take()?, row.take()?, row.take()?);
        let (owner, config_id) = (row.take()?, row.take()?);
        let (destination, registered_by) = (row.take()?, row.take()?);
        let (revision, held_until) = (row.take()?, row.take()?);
        let progress = Progress {
            head: row.take()?,
            tail: row.take()?,
            failures: row.take()?,
            stopped: row.take::<i64>()? != 0,
            place: match (row.take::<Option<i64>>()?, row.take()?, row.take()?) {
                (_, Some(until), Some(lease)) => Place::Leased { lease, until },
                (Some(gate @ ..TIMELINE), Some(since), None) => Place::Parked {
                    gate: Gate(gate),
                    since,
                },
                (_, Some(at), None) => Place::Due(at),
                (_, None, _) => Place::Empty,
            },
        };
        Ok(Self {
            key,
            task: Task { agent, id },
            owner,
            config_id,
            destination,
            registered_by,
            revision,
            held_until,
            progress,
            stored: progress,
        })
    }
}
