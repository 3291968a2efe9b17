//! Which attempts may start now, so that one receiver's trouble delays nobody else.
//!
//! An attempt passes three gates: its destination's, its owner's and the node's. A lane that meets
//! a full gate is parked behind it in the store, where no other claim has to step over it.
//!
//! Owner and node have a separate gate for each [`Standing`]. So however many receivers are dead
//! or slow, they share their slots only with each other.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::ids::{Name, hash};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub(crate) per_destination: usize,
    pub(crate) per_owner: usize,
    pub(crate) per_node: usize,
}

/// A gate's number, the same on every node. It is negative; the store's own queues are not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Gate(pub(crate) i64);

crate::db::stored_as_integer!(Gate);

/// This node's gates. Nothing here outlives the process.
#[derive(Clone)]
pub(crate) struct Gates {
    limits: Limits,
    table: Arc<Mutex<Table>>,
}

/// Who wants to start an attempt.
pub(crate) struct Applicant<'a> {
    pub(crate) agent: &'a Name,
    pub(crate) owner: &'a Name,
    pub(crate) destination: &'a str,
    /// What is left of the destination's `Retry-After`, which another node may have heard.
    pub(crate) held_for: Duration,
}

/// Leave to make one attempt. Dropping it makes room for the next.
pub(crate) struct Slot {
    gates: Gates,
    passed: [Gate; 3],
}

/// What an attempt showed about its destination.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Observation {
    Answered { after: Duration, hold: Duration },
    Unanswered,
}

#[derive(Default)]
struct Table {
    entries: HashMap<Gate, Entry>,
    /// The gates that have lanes parked behind them, in the order they are served.
    rota: VecDeque<Gate>,
}

#[derive(Default)]
struct Entry {
    busy: usize,
    /// Unknown for a gate that was found in the store and not yet passed.
    limit: Option<usize>,
    on_rota: bool,
    health: Option<Health>,
}

/// What is known of a destination.
struct Health {
    standing: Standing,
    last_seen: Instant,
    /// Set by `Retry-After`, and between the probes of an open breaker.
    closed_until: Instant,
    /// Its lanes only met another full gate, so it is not worth fetching more just yet.
    resting_until: Instant,
}

#[derive(Clone, Copy)]
enum Standing {
    New,
    Prompt,
    Slow,
    Failing { since: Instant, in_a_row: u32 },
}

impl Gates {
    pub(crate) fn new(limits: Limits) -> Self {
        let table = Arc::default();
        Self { limits, table }
    }

    /// A slot, or the gate behind which the applicant must wait.
    pub(crate) fn admit(&self, applicant: &Applicant<'_>, now: Instant) -> Result<Slot, Gate> {
        let mut table = self.table();
        let destination = Gate::of(&[b"destination", applicant.destination.as_bytes()]);
        let health = table.health(destination, now);
        health.close_for(applicant.held_for, now);
        let (standing, is_closed) = (health.standing, health.closed_until > now);

        let (agent, owner) = (applicant.agent.as_str(), applicant.owner.as_str());
        let owner = Gate::of(&[
            b"owner",
            standing.pool(),
            agent.as_bytes(),
            owner.as_bytes(),
        ]);
        let node = Gate::of(&[b"node", standing.pool()]);
        let limits = [
            (destination, standing.limit(self.limits.per_destination)),
            (owner, self.limits.per_owner),
            (node, self.limits.per_node.div_ceil(Standing::POOLS)),
        ];
        for (gate, limit) in limits {
            let entry = table.entries.entry(gate).or_default();
            entry.limit = Some(limit);
            if is_closed || entry.busy >= limit {
                if gate != destination {
                    table.health(destination, now).resting_until = now + REST;
                }
                table.enrol(gate);
                return Err(gate);
            }
        }
        let passed = limits.map(|(gate, _)| gate);
        for gate in passed {
            table.entries.entry(gate).or_default().busy += 1;
        }
        let gates = self.clone();
        Ok(Slot { gates, passed })
    }

    /// Up to `most` gates with parked lanes and room for them, and how many to fetch from each.
    pub(crate) fn opened(&self, most: usize, now: Instant) -> Vec<(Gate, usize)> {
        let Table { entries, rota } = &mut *self.table();
        let mut opened = Vec::new();
        for _ in 0..rota.len().min(ROTA_STEPS) {
            let gate = rota[0];
            rota.rotate_left(1);
            match entries.get(&gate).map_or(0, |entry| entry.appetite(now)) {
                0 => {}
                lanes => opened.push((gate, lanes)),
            }
            if opened.len() == most {
                break;
            }
        }
        opened
    }

    /// Notes gates that the store has lanes behind, perhaps parked by another node.
    pub(crate) fn found(&self, gates: &[Gate]) {
        let mut table = self.table();
        gates.iter().for_each(|gate| table.enrol(*gate));
    }

    /// Notes gates with no more lanes behind them.
    pub(crate) fn emptied(&self, gates: &[Gate]) {
        let Table { entries, rota } = &mut *self.table();
        for gate in gates {
            entries.entry(*gate).or_default().on_rota = false;
        }
        if !gates.is_empty() {
            rota.retain(|gate| entries.get(gate).is_some_and(|entry| entry.on_rota));
        }
    }

    /// Forgets whatever has been idle for long, so that memory follows the work in hand.
    pub(crate) fn forget_idle(&self, now: Instant) {
        self.table().entries.retain(|_, entry| {
            let is_recent = |health: &Health| now < health.last_seen + MEMORY;
            entry.busy > 0 || entry.on_rota || entry.health.as_ref().is_some_and(is_recent)
        });
    }

    pub(crate) fn open_breakers(&self) -> usize {
        let table = self.table();
        let known = table.entries.values().flat_map(|entry| &entry.health);
        known.filter(|it| it.standing.breaker_is_open()).count()
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Slot {
    /// Ends the attempt, and lets the destination's gate learn from it.
    pub(crate) fn finish(self, observation: Observation, now: Instant) {
        let [destination, ..] = self.passed;
        let mut table = self.gates.table();
        let health = table.health(destination, now);
        health.learn(observation, now);
        let limit = health.standing.limit(self.gates.limits.per_destination);
        table.entries.entry(destination).or_default().limit = Some(limit);
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut table = self.gates.table();
        for gate in self.passed {
            table.entries.entry(gate).and_modify(|it| it.busy -= 1);
        }
    }
}

impl Gate {
    fn of(parts: &[&[u8]]) -> Self {
        let [a, b, c, d, e, f, g, h, ..] = hash(parts);
        Self(i64::from_be_bytes([a, b, c, d, e, f, g, h]) | i64::MIN)
    }
}

impl Table {
    fn health(&mut self, destination: Gate, now: Instant) -> &mut Health {
        let entry = self.entries.entry(destination).or_default();
        let health = entry.health.get_or_insert(Health {
            standing: Standing::New,
            last_seen: now,
            closed_until: now,
            resting_until: now,
        });
        health.last_seen = now;
        health
    }

    fn enrol(&mut self, gate: Gate) {
        let entry = self.entries.entry(gate).or_default();
        if !std::mem::replace(&mut entry.on_rota, true) {
            self.rota.push_back(gate);
        }
    }
}

impl Entry {
    /// How many parked lanes are worth fetching.
    fn appetite(&self, now: Instant) -> usize {
        let room = self.limit.unwrap_or(FEW).saturating_sub(self.busy);
        match &self.health {
            Some(health) if now < health.closed_until.max(health.resting_until) => 0,
            // Behind a shared gate, the first few may be bound for destinations that are full.
            None if room > 0 => room.max(FEW),
            _ => room,
        }
    }
}

impl Health {
    fn learn(&mut self, observation: Observation, now: Instant) {
        self.standing = match (observation, self.standing) {
            (Observation::Answered { after, .. }, _) if after > SLOW => Standing::Slow,
            (Observation::Answered { .. }, _) => Standing::Prompt,
            (Observation::Unanswered, Standing::Failing { since, in_a_row }) => {
                let in_a_row = in_a_row.saturating_add(1);
                Standing::Failing { since, in_a_row }
            }
            (Observation::Unanswered, _) => Standing::Failing {
                since: now,
                in_a_row: 1,
            },
        };
        let pause = match (observation, self.standing) {
            (Observation::Answered { hold, .. }, _) => hold,
            // A recovery is noticed within a quarter of the outage's length.
            (_, Standing::Failing { since, .. }) if self.standing.breaker_is_open() => {
                (now.duration_since(since) / 4).min(LONGEST_PAUSE)
            }
            _ => Duration::ZERO,
        };
        self.close_for(pause, now);
    }

    fn close_for(&mut self, pause: Duration, now: Instant) {
        if !pause.is_zero() {
            self.closed_until = self.closed_until.max(now + pause);
        }
    }
}

impl Standing {
    const POOLS: usize = 4;

    fn pool(self) -> &'static [u8] {
        match self {
            Self::New => b"new",
            Self::Prompt => b"prompt",
            Self::Slow => b"slow",
            Self::Failing { .. } => b"failing",
        }
    }

    fn limit(self, most: usize) -> usize {
        match self {
            Self::Prompt | Self::Slow => most,
            _ if self.breaker_is_open() => 1,
            Self::New | Self::Failing { .. } => most.min(FEW),
        }
    }

    fn breaker_is_open(self) -> bool {
        matches!(self, Self::Failing { in_a_row, .. } if in_a_row >= TRIP_AFTER)
    }
}

/// The attempts that a destination gets at once until it has answered one.
const FEW: usize = 8;
/// Unanswered attempts in a row that open the breaker.
const TRIP_AFTER: u32 = 5;
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const SLOW: Duration = Duration::from_secs(1);
const REST: Duration = Duration::from_millis(250);
const MEMORY: Duration = Duration::from_secs(600);
const ROTA_STEPS: usize = 2048;

#[cfg(test)]
mod tests;
