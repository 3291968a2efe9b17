//! An agent's calls to `lasthop serve`, and what they tell about a task's pushes.

use std::{
    io, thread,
    time::{Duration, Instant},
};

use serde_json::Value;

use super::{Client, http::Response};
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
            let deliveries = self.deliveries(task_id)?;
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
        let _ = self.demand(&format!("DELETE /v1/tasks/{task_id}"), &Value::Null);
        Ok(claim)
    }

    /// Newest first.
    pub(in crate::audit) fn deliveries(&self, task_id: &str) -> io::Result<Vec<Value>> {
        let mut list = self.demand(&format!("GET /v1/deliveries?task={task_id}"), &Value::Null)?;
        Ok(serde_json::from_value(list["deliveries"].take())?)
    }

    /// A call that must succeed.
    pub(in crate::audit) fn demand(&self, line: &str, body: &Value) -> io::Result<Value> {
        let reply = self.call(line, None, body)?.json();
        reply.map_err(|words| io::Error::other(format!("{line}: {words}")))
    }

    /// A call with the agent's key, on behalf of `owner`.
    pub(in crate::audit) fn call(
        &self,
        line: &str,
        owner: Option<&str>,
        body: &Value,
    ) -> io::Result<Response> {
        let bearer = format!("Bearer {AGENT_KEY}");
        let headers = [("authorization", Some(&*bearer)), ("lasthop-owner", owner)];
        self.client.call_with(SERVICE_PORT, line, &headers, body)
    }
}

/// How long an adapter may take to hand a task's events to the service.
const HANDOVER: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_millis(50);
