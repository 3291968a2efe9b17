//! Recording an attempt together with what follows from it.

use std::borrow::Cow;
use std::time::Duration;

use super::State;
use super::claim::Lease;
use super::lanes::{Lane, Lanes, Place};
use crate::db::{Batch, Param, Result, Tx, params};
use crate::ids::Serial;
use crate::retry::{Next, Schedule, Verdict};

/// The end of a lease. Settling one twice changes nothing, so an unsure commit can be repeated.
#[derive(Clone)]
pub(crate) struct Report {
    pub(crate) lease: Lease,
    pub(crate) verdict: Verdict,
    pub(crate) attempt: Option<Attempt>,
}

/// A receipt as JSON, with the fields that the ledger is summed by.
#[derive(Clone)]
pub(crate) struct Attempt {
    pub(crate) outcome: &'static str,
    pub(crate) layer: Option<&'static str>,
    pub(crate) reason: Option<Cow<'static, str>>,
    pub(crate) receipt: String,
}

/// A delivery that an attempt has ended.
pub(crate) struct Ended {
    pub(crate) delivery: Serial,
    pub(crate) state: State,
    pub(crate) reason: Option<&'static str>,
}

pub(super) fn settle(
    tx: &mut Tx<'_>,
    lanes: &mut Lanes,
    reports: &[Report],
    schedule: &Schedule,
) -> Result<Vec<Ended>> {
    record(tx, reports)?;
    let now = tx.now();
    let mut ended = Vec::new();
    for report in reports {
        let Report { lease, verdict, .. } = report;
        let Some(lane) = lanes
            .get(lease.lane)
            .filter(|it| it.lease() == Some(lease.id))
        else {
            settle_fenced(tx, report)?;
            continue;
        };
        // What an earlier URL answered says nothing about the one that replaced it.
        if lane.revision != lease.revision && *verdict != Verdict::Delivered {
            lane.progress.place = Place::Due(now);
            continue;
        }
        let failures = lane.progress.failures.try_into().unwrap_or(usize::MAX);
        match schedule.after(*verdict, failures, fastrand::f64()) {
            Next::Retry(wait) => wait_for(lane, wait, 1, tx),
            Next::Postpone(wait) => wait_for(lane, wait, 0, tx),
            Next::End(state, reason) => {
                let delivery = lease.delivery;
                ended.push(Ended {
                    delivery,
                    state,
                    reason,
                });
                lane.advance_to(lane.progress.head + 1, now);
            }
        }
        if *verdict == Verdict::Gone {
            lane.progress.stopped = true;
            lane.cancel(tx, "config_stopped")?;
        }
        if let Some(hold) = schedule.hold(*verdict) {
            let destination = lane.destination.clone();
            lanes.hold(destination, now + hold);
        }
    }
    tx.execute_batch(
        Batch::Update {
            table: "deliveries",
            columns: "state, reason, position, updated_at",
        },
        (ended.iter()).map(|it| params![it.delivery, it.state, it.reason, Param::Null, now]),
    )?;
    Ok(ended)
}

fn wait_for(lane: &mut Lane, wait: Duration, failures: i64, tx: &Tx<'_>) {
    lane.progress.failures += failures;
    lane.progress.place = Place::Due(tx.now() + wait);
}

/// A receipt is kept even when its lease was lost: the attempt did happen.
fn record(tx: &mut Tx<'_>, reports: &[Report]) -> Result<()> {
    let attempts = reports.iter().filter_map(|Report { lease, attempt, .. }| {
        let it = attempt.as_ref()?;
        let reason = it.reason.as_deref();
        Some(params![
            lease.id,
            lease.delivery,
            it.outcome,
            it.layer,
            reason,
            &it.receipt
        ])
    });
    tx.execute_batch(
        Batch::InsertIf {
            into: "attempts",
            columns: "lease, delivery, outcome, layer, reason, receipt",
            condition: "(SELECT 1 FROM deliveries WHERE key = $2) = 1",
        },
        attempts,
    )
}

/// The lane has gone on without this node. But a push that arrived was not canceled.
fn settle_fenced(tx: &mut Tx<'_>, report: &Report) -> Result<()> {
    if report.verdict != Verdict::Delivered {
        return Ok(());
    }
    tx.execute(
        "UPDATE deliveries SET state = 'delivered', reason = NULL, updated_at = $2 \
         WHERE key = $1 AND state = 'canceled'",
        params![report.lease.delivery, tx.now()],
    )
}
