//! What `lasthop serve` tells an agent about a task's pushes.

use std::{
    io, thread,
    time::{Duration, Instant},
};

use serde_json::Value;

use super::Client;
use crate::audit::{
    own::{AGENT_KEY, Receipt},
    protocol::{Claim, ClaimKind},
    trial::PATIENCE,
};

pub(in crate::audit) const SERVICE_PORT: u16 = 4700;

pub(in crate::audit) struct Ledger<'a> {
    pub(in crate::audit) client: &'a Client,
}

impl Ledger<'_> {
    /// Waits until a push has failed, or until all have arrived and `has_ended` says that no more
    /// will come. Then erases the task, so that nothing of it reaches into the next case.
    pub(in crate::audit) fn settle(
        &self,
        task_id: &str,
        has_ended: impl Fn() -> bool,
    ) -> io::Result<Claim> {
        let started = Instant::now();
        let claim = loop {
            let is_complete = has_ended() || started.elapsed() > HANDOVER;
            let list = self.call(&format!("GET /v1/deliveries?task={task_id}"))?;
            let deliveries = list["deliveries"].as_array().map_or(&[][..], Vec::as_slice);
            let mut undelivered = deliveries.iter().filter(|one| one["state"] != "delivered");
            if let Some(failed) = undelivered.clone().rfind(|one| one["state"] != "pending") {
                let receipt = serde_json::from_value::<Receipt>(failed["attempts"][0].clone());
                let bare = Claim::bare(ClaimKind::Error);
                break receipt.map_or(bare, |receipt| receipt.into_claim(ClaimKind::Error));
            } else if is_complete && deliveries.is_empty() {
                break Claim::bare(ClaimKind::Unknown);
            } else if is_complete && undelivered.next().is_none() {
                break Claim::bare(ClaimKind::Ok);
            } else if started.elapsed() > PATIENCE {
                let message = format!("a delivery was still pending after {PATIENCE:?}");
                return Err(io::Error::new(io::ErrorKind::TimedOut, message));
            }
            thread::sleep(POLL);
        };
        // The service does not know the task of an agent that never told it anything.
        let _ = self.call(&format!("DELETE /v1/tasks/{task_id}"));
        Ok(claim)
    }

    fn call(&self, line: &str) -> io::Result<Value> {
        let bearer = format!("Bearer {AGENT_KEY}");
        let reply = self
            .client
            .call(SERVICE_PORT, line, Some(&bearer), &Value::Null)?;
        reply
            .json()
            .map_err(|words| io::Error::other(format!("{line}: {words}")))
    }
}

/// How long an adapter may take to hand a task's events to the service.
const HANDOVER: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_millis(50);
