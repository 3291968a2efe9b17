//! One claim, made into one attempt and its report.

use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lasthop_push::{Event, Outcome, Principal, Push, PushConfig, Receipt, Undelivered};

use tokio::time::{sleep, timeout};

use crate::budget::Budget;
use crate::db::Database;
use crate::fairness::Observation;
use crate::ids::DeliveryId;
use crate::retry::Verdict;
use crate::service::Node;
use crate::store::claim::{self, Body, Claim};
use crate::store::configs::InFlight;
use crate::store::settle::{Attempt, Report};
use crate::store::turn::Rules;

pub(super) struct Courier {
    node: Arc<Node>,
    rules: Arc<Rules>,
    departing: Budget,
}

impl Courier {
    pub(super) fn new(node: Arc<Node>, rules: Arc<Rules>) -> Arc<Self> {
        Arc::new(Self {
            node,
            rules,
            departing: Budget::default(),
        })
    }

    pub(super) async fn attempt(self: Arc<Self>, claim: Claim) -> Report {
        let sent = self.send(&claim).await;
        let Claim { lease, slot, .. } = claim;
        let id = DeliveryId(lease.delivery);
        let sent = sent.unwrap_or_else(|error| {
            tracing::error!(delivery = %id, %error, "cannot make an attempt; it stays pending");
            None
        });
        let Some((receipt, took)) = sent else {
            let (verdict, attempt) = (Verdict::NotMade, None);
            return Report {
                lease,
                verdict,
                attempt,
            };
        };
        let verdict = verdict(&receipt);
        let hold = self.rules.schedule.hold(verdict).unwrap_or_default();
        if receipt.outcome != Outcome::Denied {
            let answered = !matches!(receipt.outcome, Outcome::Failed | Outcome::Unknown);
            slot.finish(
                Observation {
                    answered,
                    took,
                    hold,
                },
                Instant::now(),
            );
        }
        let (outcome, layer) = (
            receipt.outcome.as_str(),
            receipt.layer.map(|it| it.as_str()),
        );
        self.node.metrics.attempt(outcome, layer, took);
        self.node.notes.rule_used(receipt.rule.as_ref(), Some(id));
        log(id, &receipt);
        let attempt = serde_json::to_string(&receipt).ok().map(|json| Attempt {
            outcome,
            layer,
            reason: receipt.reason,
            receipt: json,
        });
        Report {
            lease,
            verdict,
            attempt,
        }
    }

    /// `None` if the config was changed or deleted before the attempt could start.
    async fn send(&self, claim: &Claim) -> Result<Option<(Receipt, Duration)>, Fault> {
        let Node {
            database, sender, ..
        } = &*self.node;
        let stored = &claim.callback;
        let (body, _memory) = match claim.body {
            Body::Here(ref bytes) => (Some(bytes.clone()), None),
            Body::Stored { length } => {
                let memory = self
                    .departing
                    .reserve(&stored.task.agent, Some(&stored.owner), length.try_into()?)
                    .await;
                let lease = claim.lease.clone();
                let body = database.read(move |tx| claim::stored_body(tx, &lease));
                (body.await?.map(Into::into), memory)
            }
        };
        let Some(body) = body else { return Ok(None) };
        let event = Event::parse_within(body, usize::MAX)?;

        let callback = stored.open(&self.node.vault)?;
        let mut config = PushConfig::new(&callback.url)?.with_id(stored.id.as_str())?;
        if let Some(token) = &callback.token {
            config = config.with_token(token)?;
        }
        if let Some(scheme) = &callback.scheme {
            config = config.with_authentication(scheme, callback.credentials.as_deref())?;
        }
        let principal = Principal::new(stored.task.agent.as_str(), stored.owner.as_str());
        let mut push = Push::with_id(
            &principal,
            &config,
            &event,
            claim.event_id.as_str().parse()?,
        );
        if let Some(secret) = callback.previous_secret(claim.at) {
            push = push.previous_secret(secret)?;
        }
        let issuer = config.wants_jwt().then(|| sender.issuer_name()).flatten();
        let issuer = issuer.and_then(|name| self.node.signer.issuer(&name, claim.at));
        if let Some(issuer) = &issuer {
            push = push.issuer(issuer);
        }

        if claim.instant.elapsed() > START_WINDOW {
            let lease = claim.lease.clone();
            if !database.read(move |tx| claim::stands(tx, &lease)).await? {
                return Ok(None);
            }
        }
        let started = Instant::now();
        let receipt = sender.send(push).await;
        let mut receipt = receipt.unwrap_or_else(Undelivered::into_receipt);
        receipt.trace_id.clone_from(&claim.trace_id);
        Ok(Some((receipt, started.elapsed())))
    }
}

/// Returns once the attempts of removed configs have ended, or are sure to have started.
///
/// An attempt starts within [`START_WINDOW`] of its claim, or else asks the store again. So after
/// this wait, none starts on any node.
pub(crate) async fn outlast(database: &Database, in_flight: InFlight) {
    if in_flight.is_empty() {
        return;
    }
    let in_flight = Arc::new(in_flight);
    let landed = async {
        loop {
            let in_flight = Arc::clone(&in_flight);
            match database.read(move |tx| in_flight.has_landed(tx)).await {
                Ok(true) => return,
                _ => sleep(Duration::from_millis(20)).await,
            }
        }
    };
    let _ = timeout(2 * START_WINDOW, landed).await;
}

fn verdict(receipt: &Receipt) -> Verdict {
    let retry_after = receipt.retry_after.map(Duration::from_secs);
    match receipt.outcome {
        Outcome::Delivered => Verdict::Delivered,
        Outcome::Denied => Verdict::Denied,
        _ if receipt.retryable => Verdict::Retryable { retry_after },
        _ if receipt.status() == Some(410) => Verdict::Gone,
        _ => Verdict::Rejected,
    }
}

fn log(delivery: DeliveryId, receipt: &Receipt) {
    let last_hop = receipt.hops.last();
    tracing::info!(
        %delivery,
        event = receipt.event_id,
        outcome = receipt.outcome.as_str(),
        layer = receipt.layer.map(|layer| layer.as_str()),
        reason = receipt.reason.as_deref(),
        rule = receipt.rule.as_deref(),
        agent = receipt.agent,
        owner = receipt.owner,
        task = receipt.task_id,
        url = last_hop.map(|hop| &hop.url),
        status = receipt.status(),
        trace_id = receipt.trace_id,
        "attempt"
    );
}

type Fault = Box<dyn Error + Send + Sync>;

const START_WINDOW: Duration = Duration::from_secs(1);
