//! What every connection shares.

use std::sync::Arc;
use std::time::Duration;

use lasthop_egress::Guard;
use lasthop_policy::{Rule, Timestamp};
use tokio::sync::watch;

use crate::limits::Limits;
use crate::log::Log;
use crate::metrics::Metrics;
use crate::settings::Settings;

pub(crate) struct Shared {
    /// Open connections watch this. Each holds a receiver, so it also says when all have ended.
    pub(crate) state: watch::Sender<State>,
    pub(crate) limits: Arc<Limits>,
    pub(crate) log: Log,
    pub(crate) metrics: Metrics,
    /// This process in `Via`. It is random, so that replicas do not take each other for a loop.
    pub(crate) via: String,
}

#[derive(Clone)]
pub(crate) struct State {
    pub(crate) rules: Arc<Rules>,
    pub(crate) phase: Phase,
}

/// One version of the settings. A request is decided under exactly one.
pub(crate) struct Rules {
    pub(crate) guard: Arc<Guard>,
    pub(crate) settings: Settings,
    pub(crate) admits_anonymous: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Phase {
    Running,
    /// What has begun may finish.
    Draining,
    Closing,
}

impl Shared {
    /// Wakes every open connection to be judged again whenever a grant expires.
    pub(crate) async fn announce_expiries(&self) {
        let mut state = self.state.subscribe();
        let mut announced = Timestamp::now();
        loop {
            let rules = state.borrow_and_update().rules.clone();
            let expiries = rules
                .guard
                .policy()
                .grants()
                .iter()
                .filter_map(Rule::expires);
            let next = expiries
                .filter(|end| *end > announced)
                .min()
                .unwrap_or(Timestamp::MAX);
            drop(rules);
            let now = Timestamp::now();
            if now >= next {
                announced = now;
                self.state.send_modify(|_| {});
                continue;
            }
            // The wall clock can jump, and a sleep would not notice.
            let wait = now
                .duration_until(next)
                .unsigned_abs()
                .min(Duration::from_secs(10));
            let _ = tokio::time::timeout(wait, state.changed()).await;
        }
    }
}
