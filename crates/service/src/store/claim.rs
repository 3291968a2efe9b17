//! Leasing the heads of lanes that are due.

use std::time::{Duration, Instant};

use bytes::Bytes;

use super::configs::SealedCallback;
use super::lanes::{LEASED, Lane, Lanes, Place, TIMELINE};
use crate::budget::Budget;
use crate::db::{Batch, FromRow, Result, Row, Tx, params};
use crate::fairness::{Applicant, Gate, Gates, Slot};
use crate::ids::{Millis, Name, Serial, Task};
use crate::vault::Sealed;

/// One node's right to attempt one delivery. Its `id` is the fence.
#[derive(Clone, Debug)]
pub(crate) struct Lease {
    pub(crate) id: Serial,
    pub(crate) delivery: Serial,
    pub(crate) task: Task,
    pub(super) lane: Serial,
    pub(super) revision: i64,
}

/// Everything an attempt needs, read at one moment: its URL and credentials belong together.
pub(crate) struct Claim {
    pub(crate) lease: Lease,
    pub(crate) slot: Slot,
    pub(crate) event_id: Name,
    pub(crate) trace_id: Option<String>,
    pub(crate) body: Body,
    pub(crate) callback: SealedCallback,
    pub(crate) at: Millis,
    /// The same moment on this node's clock, which shows how long the commit took.
    pub(crate) instant: Instant,
}

/// A large body is left in the store until there is memory for it.
pub(crate) enum Body {
    Here(Bytes),
    Stored { length: i64 },
}

#[derive(Default)]
pub(crate) struct Claims {
    pub(crate) granted: Vec<Claim>,
    /// Another turn right away would find more.
    pub(crate) more: bool,
}

pub(super) fn claim(
    tx: &mut Tx<'_>,
    lanes: &mut Lanes,
    gates: &Gates,
    lease: Duration,
) -> Result<Claims> {
    let (now, instant) = (tx.now(), Instant::now());
    let (candidates, mut more) = candidates(tx, lanes, gates, instant)?;
    let mut admitted = Vec::new();
    for key in candidates {
        let Some(lane) = lanes.get(key) else { continue };
        let Some(since) = due_since(lane, now) else {
            continue;
        };
        lane.progress.place = match gates.admit(&applicant(lane, now), instant) {
            Ok(slot) => {
                admitted.push((key, slot));
                let (lease, until) = (Serial::next(now), now + lease);
                Place::Leased { lease, until }
            }
            Err(gate) => {
                // It left one gate for another, and may have stood in front of a lane that can go.
                more |= matches!(lane.progress.place, Place::Parked { gate: it, .. } if it != gate);
                Place::Parked { gate, since }
            }
        };
    }
    let granted = load(tx, lanes, admitted, instant)?;
    Ok(Claims { granted, more })
}

pub(super) fn renew(lanes: &mut Lanes, leases: &[Lease], until: Millis) {
    for it in leases {
        if let Some(lane) = lanes
            .get(it.lane)
            .filter(|lane| lane.lease() == Some(it.id))
        {
            let lease = it.id;
            lane.progress.place = Place::Leased { lease, until };
        }
    }
}

/// Whether the lease stands, under the config it was granted for.
pub(crate) fn stands(tx: &mut Tx<'_>, lease: &Lease) -> Result<bool> {
    tx.any(
        "SELECT 1 FROM configs WHERE key = $1 AND lease = $2 AND revision = $3",
        params![lease.lane, lease.id, lease.revision],
    )
}

pub(crate) fn stored_body(tx: &mut Tx<'_>, lease: &Lease) -> Result<Option<Vec<u8>>> {
    tx.first(
        "SELECT e.body FROM deliveries d JOIN events e ON e.key = d.event WHERE d.key = $1",
        params![lease.delivery],
    )
}

/// Ends every lease. Only for a store with one process, as that process starts.
pub(crate) fn revoke_all(tx: &mut Tx<'_>) -> Result<()> {
    tx.execute(
        "UPDATE configs SET queue = $1, due_at = 0, lease = NULL WHERE queue = $2",
        params![TIMELINE, LEASED],
    )
}

/// The gates with lanes parked behind them. It takes one index step for each gate, not each lane.
pub(crate) fn occupied_gates(tx: &mut Tx<'_>) -> Result<Vec<Gate>> {
    tx.query(
        "WITH RECURSIVE gates (gate) AS (\
           SELECT max(queue) FROM configs WHERE queue < 0 UNION ALL \
           SELECT (SELECT max(queue) FROM configs WHERE queue < gate) FROM gates WHERE gate < 0\
         ) SELECT gate FROM gates WHERE gate < 0",
        params![],
    )
}

/// In the order they are served: a dead node's, the parked, the due, and those just made due.
fn candidates(
    tx: &mut Tx<'_>,
    lanes: &mut Lanes,
    gates: &Gates,
    now: Instant,
) -> Result<(Vec<Serial>, bool)> {
    let opened = gates.opened(GATES_PER_TURN, now);
    let mut queues = vec![(LEASED.into(), PAGE)];
    queues.extend(opened.iter().map(|&(gate, room)| (gate.into(), room)));
    queues.push((TIMELINE.into(), PAGE));
    let pages = lanes.lock_due(tx, &queues)?;

    let short = opened.iter().zip(&pages[1..]);
    let short = short.filter(|((_, room), page)| page.len() < *room);
    gates.emptied(&short.map(|((gate, _), _)| *gate).collect::<Vec<_>>());

    let more = pages.iter().any(|page| page.len() == PAGE);
    let fresh = lanes.moved().map(|lane| lane.key);
    Ok((pages.into_iter().flatten().chain(fresh).collect(), more))
}

fn due_since(lane: &Lane, now: Millis) -> Option<Millis> {
    match lane.progress.place {
        Place::Empty => None,
        Place::Due(at) | Place::Parked { since: at, .. } | Place::Leased { until: at, .. } => {
            Some(at).filter(|at| *at <= now)
        }
    }
}

fn applicant(lane: &Lane, now: Millis) -> Applicant<'_> {
    Applicant {
        agent: &lane.task.agent,
        owner: &lane.owner,
        destination: &lane.destination,
        held_for: lane.held_until.unwrap_or(now).since(now),
    }
}

fn load(
    tx: &mut Tx<'_>,
    lanes: &Lanes,
    admitted: Vec<(Serial, Slot)>,
    instant: Instant,
) -> Result<Vec<Claim>> {
    let admitted = admitted.into_iter();
    let admitted = admitted.filter_map(|(key, slot)| Some((lanes.peek(key)?, slot)));
    let admitted: Vec<_> = admitted.collect();
    let heads = tx.query_batch::<Head>(
        Batch::Select(
            "SELECT d.key, e.id, e.trace_id, \
         CASE WHEN length(e.body) <= CAST($3 AS BIGINT) THEN e.body END, \
         length(e.body), c.sealed_by, c.sealed FROM deliveries d \
         JOIN events e ON e.key = d.event JOIN configs c ON c.key = d.config \
         WHERE d.config = $1 AND d.position = $2",
        ),
        (admitted.iter()).map(|(lane, _)| params![lane.key, lane.progress.head, Budget::SMALL]),
    )?;
    let claims = admitted.into_iter().zip(heads);
    let claims = claims.filter_map(|((lane, slot), mut head)| {
        let head = head.pop()?;
        Some(Claim {
            lease: Lease {
                id: lane.lease()?,
                delivery: head.delivery,
                task: lane.task.clone(),
                lane: lane.key,
                revision: lane.revision,
            },
            slot,
            event_id: head.event_id,
            trace_id: head.trace_id,
            body: head.body,
            callback: SealedCallback {
                task: lane.task.clone(),
                owner: lane.owner.clone(),
                id: lane.config_id.clone(),
                sealed: head.sealed,
            },
            at: tx.now(),
            instant,
        })
    });
    Ok(claims.collect())
}

struct Head {
    delivery: Serial,
    event_id: Name,
    trace_id: Option<String>,
    body: Body,
    sealed: Sealed,
}

impl FromRow for Head {
    fn from_row(mut row: Row) -> Result<Self> {
        Ok(Self {
            delivery: row.take()?,
            event_id: row.take()?,
            trace_id: row.take()?,
            body: match (row.take::<Option<Vec<u8>>>()?, row.take()?) {
                (Some(bytes), _) => Body::Here(bytes.into()),
                (None, length) => Body::Stored { length },
            },
            sealed: Sealed::take(&mut row)?,
        })
    }
}

/// These bound a turn's length, and so the wait of the events that share it.
const PAGE: usize = 256;
const GATES_PER_TURN: usize = 128;
