//! The dispatcher's transaction: finished attempts, new events and new claims, under one sync.

use std::time::Duration;

use super::Refusal;

use super::claim::{self, Claims, Lease};
use super::intake::{self, Accepted, NewEvent};
use super::lanes::Lanes;
use super::settle::{self, Ended, Report};
use crate::db::{Result, Tx, params};
use crate::fairness::Gates;
use crate::retry::Schedule;

/// The settings that a turn obeys.
#[derive(Clone, Debug)]
pub(crate) struct Rules {
    pub(crate) schedule: Schedule,
    pub(crate) lease: Duration,
    pub(crate) backlog_per_owner: usize,
}

#[derive(Default)]
pub(crate) struct Turn {
    pub(crate) reports: Vec<Report>,
    pub(crate) renewals: Vec<Lease>,
    pub(crate) events: Vec<NewEvent>,
    /// Without gates nothing is claimed, as when the node is draining.
    pub(crate) gates: Option<Gates>,
    /// Write something even if idle, to learn whether the store has recovered.
    pub(crate) probe: bool,
}

pub(crate) struct Outcome {
    pub(crate) ended: Vec<Ended>,
    /// One for each event, in order.
    pub(crate) answers: Vec<Result<Accepted, Refusal>>,
    pub(crate) claims: Claims,
}

impl Turn {
    pub(crate) fn run(&self, tx: &mut Tx<'_>, rules: &Rules) -> Result<Outcome> {
        intake::note_finished_tasks(tx, &self.events)?;
        let leases = self
            .reports
            .iter()
            .map(|it| &it.lease)
            .chain(&self.renewals);
        let tasks = leases.map(|lease| &lease.task);
        let mut lanes = Lanes::lock(tx, tasks.chain(self.events.iter().map(|it| &it.task)))?;

        let ended = settle::settle(tx, &mut lanes, &self.reports, &rules.schedule)?;
        claim::renew(&mut lanes, &self.renewals, tx.now() + rules.lease);
        let answers = intake::accept(tx, &mut lanes, &self.events, rules.backlog_per_owner)?;
        let claims = match &self.gates {
            Some(gates) => claim::claim(tx, &mut lanes, gates, rules.lease)?,
            None => Claims::default(),
        };
        lanes.save(tx)?;
        if self.probe {
            tx.execute(
                "INSERT INTO meta VALUES ('probed_at', $1) \
                 ON CONFLICT (name) DO UPDATE SET value = $1",
                params![&tx.now().0.to_string()],
            )?;
        }
        Ok(Outcome {
            ended,
            answers,
            claims,
        })
    }
}
