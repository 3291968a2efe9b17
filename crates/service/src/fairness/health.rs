//! What a node has learnt about one owner's attempts at one destination, and the breaker that follows from it.

use std::time::{Duration, Instant};

/// How an attempt went, as far as its destination's health is concerned.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Observation {
    pub(crate) answered: bool,
    pub(crate) took: Duration,
    /// What `Retry-After` asked for, capped.
    pub(crate) hold: Duration,
}

/// How long the last attempt kept its slot.
#[derive(Clone, Copy)]
pub(super) enum Pace {
    New,
    Prompt,
    Slow,
    Silent,
}

impl Pace {
    pub(super) const COUNT: usize = 4;
}

pub(super) struct Health {
    pub(super) pace: Pace,
    pub(super) last_seen: Instant,
    /// When the attempts began to go unanswered, and how many have.
    outage: Option<(Instant, u32)>,
    /// Set by `Retry-After`, and between the probes of an open breaker.
    closed_until: Option<Instant>,
}

impl Health {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            pace: Pace::New,
            last_seen: now,
            outage: None,
            closed_until: None,
        }
    }

    pub(super) fn learn(&mut self, seen: Observation, now: Instant) {
        self.pace = match seen.answered {
            _ if seen.took <= SLOW => Pace::Prompt,
            true => Pace::Slow,
            false => Pace::Silent,
        };
        let (since, in_a_row) = self.outage.unwrap_or((now, 0));
        self.outage = (!seen.answered).then_some((since, in_a_row.saturating_add(1)));

        if self.breaker_is_open() {
            // A recovery is noticed within a quarter of the outage's length.
            self.close_for((now.duration_since(since) / 4).min(LONGEST_PAUSE), now);
        }
    }

    pub(super) fn close_for(&mut self, pause: Duration, now: Instant) {
        if !pause.is_zero() {
            self.closed_until = self.closed_until.max(Some(now + pause));
        }
    }

    pub(super) fn closed_until(&self, now: Instant) -> Option<Instant> {
        self.closed_until.filter(|until| now < *until)
    }

    pub(super) fn breaker_is_open(&self) -> bool {
        self.outage
            .is_some_and(|(_, in_a_row)| in_a_row >= TRIP_AFTER)
    }

    /// How many attempts it gets at once. In a `crowded` pool, one must do to prove itself.
    pub(super) fn limit(&self, most: usize, crowded: bool) -> usize {
        match self.pace {
            _ if self.breaker_is_open() => 1,
            Pace::Prompt | Pace::Slow => most,
            Pace::New | Pace::Silent if crowded => 1,
            Pace::New | Pace::Silent => most.min(UNPROVEN),
        }
    }
}

/// The attempts that a destination gets at once until it has answered one.
const UNPROVEN: usize = 8;
/// Unanswered attempts in a row that open the breaker.
const TRIP_AFTER: u32 = 5;
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const SLOW: Duration = Duration::from_secs(1);
