//! Turning events into pending deliveries.

use std::collections::{BTreeSet, HashMap};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::lanes::{Lane, Lanes};
use super::{Refusal, State};
use crate::db::{Batch, Result, StoreError, Tx, params};
use crate::ids::{DeliveryId, Name, Serial, Task};

#[derive(Clone)]
pub(crate) struct NewEvent {
    pub(crate) id: Name,
    pub(crate) task: Task,
    /// Deliver only to this owner's configs.
    pub(crate) owner: Option<Name>,
    /// Deliver only to configs with this id.
    pub(crate) config_id: Option<Name>,
    pub(crate) body: Bytes,
    pub(crate) ends_task: bool,
    pub(crate) trace_id: Option<String>,
    pub(crate) idempotency: Option<Idempotency>,
}

#[derive(Clone, Copy)]
pub(crate) struct Idempotency {
    /// Of the caller and the key it sent.
    pub(crate) hash: [u8; 32],
    /// Of what it asked for.
    pub(crate) fingerprint: [u8; 32],
}

/// The answer to an event. It is stored as JSON, to be repeated for the same idempotency key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Accepted {
    pub(crate) event_id: Name,
    pub(crate) deliveries: Vec<Queued>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Queued {
    pub(crate) id: DeliveryId,
    pub(crate) config_id: Name,
}

/// Starts the retention period of the tasks that these events end.
pub(super) fn note_finished_tasks(tx: &mut Tx<'_>, events: &[NewEvent]) -> Result<()> {
    let last_events = events.iter().filter(|event| event.ends_task);
    let tasks: BTreeSet<_> = last_events.map(|it| (&it.task, &it.owner)).collect();
    let now = tx.now();
    tx.execute_each(
        "UPDATE tasks SET finished_at = $4 WHERE task = $1 AND agent = $2 AND EXISTS (\
         SELECT 1 FROM task_owners WHERE task = $1 AND agent = $2 AND owner = coalesce($3, owner))",
        (tasks.iter()).map(|(task, owner)| params![&task.id, &task.agent, owner.as_ref(), now]),
    )
}

/// Queues each event for all its configs, or for none. Returns one answer for each.
pub(super) fn accept(
    tx: &mut Tx<'_>,
    lanes: &mut Lanes,
    events: &[NewEvent],
    backlog_limit: usize,
) -> Result<Vec<Result<Accepted, Refusal>>> {
    let mut intake = Intake {
        answered: earlier_answers(tx, events)?,
        backlogs: backlogs(tx, lanes, events)?,
        backlog_limit,
        fresh: Vec::new(),
    };
    let answers = events.iter().map(|event| intake.answer(tx, lanes, event));
    let answers = answers.collect();
    insert(tx, lanes, &intake.fresh)?;
    Ok(answers)
}

struct Intake<'a> {
    answered: Answered,
    backlogs: HashMap<(Name, Name), i64>,
    backlog_limit: usize,
    fresh: Vec<Fresh<'a>>,
}

/// The fingerprint and the answer, by idempotency hash.
type Answered = HashMap<[u8; 32], (Vec<u8>, Accepted)>;

/// An event that was accepted and is not yet written.
struct Fresh<'a> {
    key: Serial,
    event: &'a NewEvent,
    answer: Accepted,
    /// The lane and position of each delivery in `answer`.
    places: Vec<(Serial, i64)>,
}

impl<'a> Intake<'a> {
    fn answer(
        &mut self,
        tx: &Tx<'_>,
        lanes: &mut Lanes,
        event: &'a NewEvent,
    ) -> Result<Accepted, Refusal> {
        if let Some(asked) = &event.idempotency
            && let Some((fingerprint, answer)) = self.answered.get(&asked.hash)
        {
            return match *fingerprint == asked.fingerprint {
                true => Ok(answer.clone()),
                false => Err(Refusal::IdempotencyKeyReused),
            };
        }
        let targets: Vec<_> = event.targets(lanes).map(|lane| lane.key).collect();
        let limit = self.backlog_limit;
        if (event.targets(lanes)).any(|lane| *self.backlog(lane) >= limit as i64) {
            return Err(Refusal::BacklogFull { limit });
        }

        let key = Serial::next(tx.now());
        let (mut deliveries, mut places) = (Vec::new(), Vec::new());
        for target in targets {
            let Some(lane) = lanes.get(target) else {
                continue;
            };
            *self.backlog(lane) += 1;
            places.push((lane.key, lane.push(tx.now())));
            deliveries.push(Queued {
                id: DeliveryId(Serial::next(tx.now())),
                config_id: lane.config_id.clone(),
            });
        }
        let event_id = event.id.clone();
        let answer = Accepted {
            event_id,
            deliveries,
        };
        if let Some(asked) = &event.idempotency {
            let remembered = (asked.fingerprint.to_vec(), answer.clone());
            self.answered.insert(asked.hash, remembered);
        }
        self.fresh.push(Fresh {
            key,
            event,
            answer: answer.clone(),
            places,
        });
        Ok(answer)
    }

    fn backlog(&mut self, lane: &Lane) -> &mut i64 {
        let principal = (lane.task.agent.clone(), lane.owner.clone());
        self.backlogs.entry(principal).or_default()
    }
}

impl NewEvent {
    fn targets<'a>(&self, lanes: &'a Lanes) -> impl Iterator<Item = &'a Lane> {
        lanes.of(&self.task).filter(|lane| {
            !lane.progress.stopped
                && self.owner.as_ref().is_none_or(|it| *it == lane.owner)
                && self
                    .config_id
                    .as_ref()
                    .is_none_or(|it| *it == lane.config_id)
        })
    }
}

fn earlier_answers(tx: &mut Tx<'_>, events: &[NewEvent]) -> Result<Answered> {
    let asked = || events.iter().filter_map(|event| event.idempotency.as_ref());
    let found = tx.query_batch::<(Vec<u8>, String)>(
        Batch::Select("SELECT fingerprint, answer FROM idempotency WHERE hash = $1"),
        asked().map(|asked| params![&asked.hash[..]]),
    )?;
    let mut answered = HashMap::new();
    for (asked, mut found) in asked().zip(found) {
        if let Some((fingerprint, answer)) = found.pop() {
            let answer = serde_json::from_str(&answer);
            let answer = answer.map_err(|_| StoreError::Unreadable("an earlier answer"))?;
            answered.insert(asked.hash, (fingerprint, answer));
        }
    }
    Ok(answered)
}

/// Read without a lock, so several nodes may each overshoot a quota by one turn's events.
fn backlogs(
    tx: &mut Tx<'_>,
    lanes: &Lanes,
    events: &[NewEvent],
) -> Result<HashMap<(Name, Name), i64>> {
    let targets = events.iter().flat_map(|event| event.targets(lanes));
    let principals: BTreeSet<_> = targets.map(|it| (&it.task.agent, &it.owner)).collect();
    let found = tx.query_batch::<(Name, Name, i64)>(
        Batch::Select("SELECT agent, owner, pending FROM backlogs WHERE agent = $1 AND owner = $2"),
        principals
            .iter()
            .map(|&(agent, owner)| params![agent, owner]),
    )?;
    let rows = found.into_iter().flatten();
    Ok(rows
        .map(|(agent, owner, count)| ((agent, owner), count))
        .collect())
}

fn insert(tx: &mut Tx<'_>, lanes: &Lanes, fresh: &[Fresh<'_>]) -> Result<()> {
    let now = tx.now();
    tx.execute_batch(
        Batch::Insert {
            into: "events",
            columns: "key, id, last_delivery, trace_id, body",
        },
        fresh.iter().filter_map(|it| {
            let last = it.answer.deliveries.last()?.id.0;
            Some(params![
                it.key,
                &it.event.id,
                last,
                it.event.trace_id.as_deref(),
                &it.event.body[..]
            ])
        }),
    )?;
    let deliveries = fresh.iter().flat_map(|it| {
        let queued = it.answer.deliveries.iter().zip(&it.places);
        queued.filter_map(|(queued, &(lane, position))| {
            let lane = lanes.peek(lane)?;
            let (agent, task) = (&lane.task.agent, &lane.task.id);
            let mut row = params![
                queued.id.0,
                it.key,
                agent,
                task,
                &lane.owner,
                &lane.config_id
            ];
            row.extend(params![
                lane.key,
                position,
                &lane.destination,
                &lane.registered_by,
                now,
                State::Pending
            ]);
            Some(row)
        })
    });
    tx.execute_batch(
        Batch::Insert {
            into: "deliveries",
            columns: "key, event, agent, task, owner, config_id, \
                      config, position, destination, registered_by, updated_at, state",
        },
        deliveries,
    )?;
    let remembered = fresh.iter().filter_map(|it| {
        let asked = it.event.idempotency.as_ref()?;
        Some((it.key, asked, serde_json::to_string(&it.answer).ok()?))
    });
    let remembered: Vec<_> = remembered.collect();
    tx.execute_batch(
        Batch::Insert {
            into: "idempotency",
            columns: "key, hash, fingerprint, answer",
        },
        (remembered.iter()).map(|(key, asked, answer)| {
            params![*key, &asked.hash[..], &asked.fingerprint[..], answer]
        }),
    )
}
