//! Which attempts may start now, so that one receiver's trouble delays nobody else.
//!
//! An attempt passes four gates: its destination's, its owner's share of that destination, its
//! owner's, and the node's. A lane that meets a full gate is parked behind it in the store, where no
//! other claim has to step over it.
//!
//! Owner and node have a gate for each [`Pace`]. So however many receivers are silent or slow, they
//! share their slots only with each other.

mod health;

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

pub(crate) use self::health::Observation;
use self::health::{Health, Pace};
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
    passed: [Gate; 4],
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
    /// Its lanes only met another full gate. Fetching more now would just move them all there.
    resting_until: Option<Instant>,
    /// A share has its own, so that one tenant's dead path trips no breaker for the rest of a host.
    /// A destination has one only for `Retry-After`.
    health: Option<Health>,
}

impl Gates {
    pub(crate) fn new(limits: Limits) -> Self {
        let table = Arc::default();
        Self { limits, table }
    }

    /// A slot, or the gate behind which the applicant must wait.
    pub(crate) fn admit(&self, applicant: &Applicant<'_>, now: Instant) -> Result<Slot, Gate> {
        let mut table = self.table();
        let [agent, owner] = [applicant.agent, applicant.owner].map(|it| it.as_str().as_bytes());
        let destination = Gate::of(&[b"destination", applicant.destination.as_bytes()]);
        let share = Gate::of(&[b"share", agent, owner, applicant.destination.as_bytes()]);
        let hold = table.health(destination, now);
        hold.close_for(applicant.held_for, now);
        if let Some(until) = hold.closed_until(now) {
            table.entry(share).resting_until = Some(until);
            return Err(table.enrol(destination));
        }
        let health = table.health(share, now);
        if health.closed_until(now).is_some() {
            return Err(table.enrol(share));
        }

        let pace = [health.pace as u8];
        let pools = [
            (
                Gate::of(&[b"owner", &pace, agent, owner]),
                self.limits.per_owner,
            ),
            (
                Gate::of(&[b"node", &pace]),
                self.limits.per_node.div_ceil(Pace::COUNT),
            ),
        ];
        let crowded = pools
            .iter()
            .any(|&(pool, size)| table.entry(pool).busy > size / 8);
        let limit = self.limits.per_destination;
        let earned = table.health(share, now).limit(limit, crowded);
        let (own, all) = (table.entry(share).busy, table.entry(destination).busy);
        // The last eighth of a destination is kept for owners who have nothing under way there.
        let own_limit = (limit - limit / 8)
            .saturating_sub(all - own)
            .clamp(1, earned);

        let gates = [(share, own_limit), (destination, limit), pools[0], pools[1]];
        let passed = gates.map(|(gate, _)| gate);
        for (step, (gate, limit)) in gates.into_iter().enumerate() {
            table.entry(gate).limit = Some(limit);
            if table.entry(gate).busy >= limit {
                for earlier in &passed[..step] {
                    table.entry(*earlier).resting_until = Some(now + REST);
                }
                return Err(table.enrol(gate));
            }
        }
        passed.iter().for_each(|gate| table.entry(*gate).busy += 1);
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
        // They may want the same slots, and a fixed order would always favour the same ones.
        fastrand::shuffle(&mut opened);
        opened
    }

    /// Notes gates that the store has lanes behind, perhaps parked by another node.
    pub(crate) fn found(&self, gates: &[Gate]) {
        let mut table = self.table();
        gates.iter().for_each(|gate| _ = table.enrol(*gate));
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
        known.filter(|it| it.breaker_is_open()).count()
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Slot {
    /// Ends the attempt, and lets its gates learn from it.
    pub(crate) fn finish(self, observation: Observation, now: Instant) {
        let [share, destination, ..] = self.passed;
        let mut table = self.gates.table();
        table
            .health(destination, now)
            .close_for(observation.hold, now);
        let health = table.health(share, now);
        health.learn(observation, now);
        let limit = health.limit(self.gates.limits.per_destination, false);
        table.entry(share).limit = Some(limit);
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
    fn entry(&mut self, gate: Gate) -> &mut Entry {
        self.entries.entry(gate).or_default()
    }

    fn health(&mut self, gate: Gate, now: Instant) -> &mut Health {
        let health = self.entry(gate).health.get_or_insert(Health::new(now));
        health.last_seen = now;
        health
    }

    fn enrol(&mut self, gate: Gate) -> Gate {
        if !std::mem::replace(&mut self.entry(gate).on_rota, true) {
            self.rota.push_back(gate);
        }
        gate
    }
}

impl Entry {
    /// How many parked lanes are worth fetching.
    fn appetite(&self, now: Instant) -> usize {
        let room = self.limit.unwrap_or(FEW).saturating_sub(self.busy);
        match &self.health {
            _ if Some(now) < self.resting_until => 0,
            Some(health) if health.closed_until(now).is_some() => 0,
            // Behind any other gate, the first few may be bound for destinations that are full.
            None if room > 0 => room.max(FEW),
            _ => room,
        }
    }
}

const FEW: usize = 8;
const REST: Duration = Duration::from_millis(250);
const MEMORY: Duration = Duration::from_secs(600);
const ROTA_STEPS: usize = 2048;

#[cfg(test)]
mod tests;
