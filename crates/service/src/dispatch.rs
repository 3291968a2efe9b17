//! The dispatcher: one loop that commits [turns](crate::store::turn) back to back.
//!
//! Whatever arrives during one turn shares the next, so a busy node syncs no more often than an
//! idle one could. Memory holds only that turn and the attempts under way.

mod attempt;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::task::{self, JoinError, JoinSet};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use self::attempt::Courier;
pub(crate) use self::attempt::outlast;
use crate::db::{Result, StoreError};
use crate::ids::DeliveryId;
use crate::service::Node;
use crate::store::claim::Lease;
use crate::store::intake::{Accepted, NewEvent};
use crate::store::settle::{Ended, Report};
use crate::store::turn::{Rules, Turn};
use crate::store::{Refusal, State};

type Answer = Result<Result<Accepted, Refusal>>;
type Submission = (NewEvent, oneshot::Sender<Answer>);

/// Where events are handed to the dispatcher.
pub(crate) struct Inbox(mpsc::Sender<Submission>);

impl Inbox {
    /// Whether the dispatcher is still there to take events.
    pub(crate) fn is_open(&self) -> bool {
        !self.0.is_closed()
    }

    /// Returns once the event's deliveries are committed and synced.
    pub(crate) async fn submit(&self, event: NewEvent) -> Answer {
        let stopped = || StoreError::Unavailable("the dispatcher has stopped".into());
        let (reply, answer) = oneshot::channel();
        self.0.send((event, reply)).await.map_err(|_| stopped())?;
        answer.await.map_err(|_| stopped())?
    }
}

pub(crate) struct Dispatcher {
    rules: Arc<Rules>,
    inbox: mpsc::Receiver<Submission>,
    submissions: Vec<Submission>,
    attempts: JoinSet<Report>,
    leases: HashMap<task::Id, Lease>,
    /// Kept until a turn commits them, however long the store is away.
    reports: Vec<Report>,
    renew_at: Instant,
}

impl Dispatcher {
    pub(crate) fn new(rules: Rules) -> (Inbox, Self) {
        let (sender, inbox) = mpsc::channel(EVENTS_PER_TURN);
        let dispatcher = Self {
            rules: Arc::new(rules),
            inbox,
            submissions: Vec::new(),
            attempts: JoinSet::new(),
            leases: HashMap::new(),
            reports: Vec::new(),
            renew_at: Instant::now(),
        };
        (Inbox(sender), dispatcher)
    }

    /// Starts no attempt once the node is draining. Returns when `api_closed` has been cancelled
    /// too, and every attempt is recorded.
    pub(crate) async fn run(mut self, node: Arc<Node>, api_closed: CancellationToken) {
        let courier = Courier::new(Arc::clone(&node), Arc::clone(&self.rules));
        let mut more = true;
        while !(api_closed.is_cancelled() && self.attempts.is_empty() && self.reports.is_empty()) {
            if !more {
                self.wait_for_work().await;
            }
            self.gather();
            more = self.turn(&node, &courier).await;
            node.metrics.in_flight.set(self.attempts.len() as i64);
        }
    }

    async fn wait_for_work(&mut self) {
        tokio::select! {
            Some(submission) = self.inbox.recv() => self.submissions.push(submission),
            Some(ended) = self.attempts.join_next_with_id() => self.note(ended),
            () = sleep(POLL) => {}
        }
    }

    fn gather(&mut self) {
        let mut bytes = 0;
        while self.submissions.len() < EVENTS_PER_TURN
            && bytes < BYTES_PER_TURN
            && let Ok(submission) = self.inbox.try_recv()
        {
            bytes += submission.0.body.len();
            self.submissions.push(submission);
        }
        // A caller that gave up may have sent later events since.
        self.submissions.retain(|(_, reply)| !reply.is_closed());
        while let Some(ended) = self.attempts.try_join_next_with_id() {
            self.note(ended);
        }
    }

    /// An attempt that panicked has no report. Its lease runs out, and it is made again.
    fn note(&mut self, ended: Result<(task::Id, Report), JoinError>) {
        let id = ended.as_ref().map_or_else(JoinError::id, |(id, _)| *id);
        self.leases.remove(&id);
        self.reports.extend(ended.map(|(_, report)| report));
    }

    /// Returns whether another turn should follow at once.
    async fn turn(&mut self, node: &Node, courier: &Arc<Courier>) -> bool {
        let (events, replies): (_, Vec<_>) = self.submissions.drain(..).unzip();
        let (started, was_up) = (Instant::now(), node.metrics.store_up.get() == 1);
        let renewing = started >= self.renew_at;
        let turn = Arc::new(Turn {
            reports: std::mem::take(&mut self.reports),
            renewals: match renewing {
                true => self.leases.values().cloned().collect(),
                false => Vec::new(),
            },
            events,
            gates: (!node.draining.is_cancelled()).then(|| node.gates.clone()),
            probe: !was_up,
        });
        let (job, rules) = (Arc::clone(&turn), Arc::clone(&self.rules));
        let outcome = node.database.write(move |tx| job.run(tx, &rules)).await;
        node.metrics.store_up.set(outcome.is_ok().into());

        let outcome = match outcome {
            Ok(outcome) => outcome,
            Err(error) => {
                if was_up {
                    tracing::error!(%error, "cannot commit; events are refused until it passes");
                }
                for reply in replies {
                    let _ = reply.send(Err(error.clone()));
                }
                self.reports.clone_from(&turn.reports);
                sleep(POLL).await;
                return true;
            }
        };
        if !was_up {
            tracing::info!("the store is back");
        }
        if renewing {
            self.renew_at = started + self.rules.lease / 3;
        }
        for claim in outcome.claims.granted {
            let lease = claim.lease.clone();
            let attempt = Arc::clone(courier).attempt(claim);
            self.leases.insert(self.attempts.spawn(attempt).id(), lease);
        }
        for (reply, answer) in replies.into_iter().zip(outcome.answers) {
            let _ = reply.send(Ok(answer));
        }
        for Ended {
            delivery,
            state,
            reason,
        } in outcome.ended
        {
            node.metrics.ended(state, 1);
            if state == State::Dead {
                tracing::warn!(delivery = %DeliveryId(delivery), reason, "a delivery is dead");
            }
        }
        outcome.claims.more
    }
}

/// How often an idle node looks for retries that have come due and for other nodes' work.
const POLL: Duration = Duration::from_millis(100);
const EVENTS_PER_TURN: usize = 512;
const BYTES_PER_TURN: usize = 8 << 20;
