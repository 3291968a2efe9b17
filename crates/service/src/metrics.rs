//! What this node has done, and how the shared backlog stands. No label comes from a user.

use std::sync::atomic::AtomicU64;
use std::time::Duration;

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

use crate::store::State;

type Counters<const LABELS: usize> = Family<[(&'static str, &'static str); LABELS], Counter>;

pub(crate) struct Metrics {
    registry: Registry,
    events: Counters<1>,
    refused_registrations: Counters<1>,
    attempts: Counters<2>,
    attempt_seconds: Histogram,
    ended: Counters<1>,
    pub(crate) in_flight: Gauge,
    pub(crate) open_breakers: Gauge,
    pub(crate) backlog: Gauge,
    pub(crate) oldest_seconds: Gauge<f64, AtomicU64>,
    pub(crate) store_up: Gauge,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        fn add<M: Metric + Clone + Default>(to: &mut Registry, name: &str, help: &str) -> M {
            let metric = M::default();
            to.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix("lasthop");
        let to = &mut registry;
        let attempt_seconds = Histogram::new(exponential_buckets(0.001, 4.0, 9));
        to.register(
            "attempt_seconds",
            "How long attempts took",
            attempt_seconds.clone(),
        );
        let metrics = Self {
            events: add(to, "events", "Well-formed events, by what became of them"),
            refused_registrations: add(to, "refused_registrations", "Refused callbacks, by layer"),
            attempts: add(
                to,
                "attempts",
                "Attempts, by outcome and the layer that refused",
            ),
            attempt_seconds,
            ended: add(
                to,
                "deliveries",
                "Deliveries that ended delivered, denied or dead",
            ),
            in_flight: add(to, "attempts_in_flight", "Attempts under way on this node"),
            open_breakers: add(
                to,
                "open_breakers",
                "Destinations that this node only probes",
            ),
            backlog: add(to, "backlog", "Pending deliveries, on all nodes"),
            oldest_seconds: add(
                to,
                "oldest_pending_seconds",
                "The wait of the oldest of them",
            ),
            store_up: add(to, "store_up", "Whether this node's last commit succeeded"),
            registry,
        };
        // An alert on a rise needs the series to exist before the first one.
        for state in [State::Delivered, State::Denied, State::Dead] {
            metrics.ended(state, 0);
        }
        metrics.store_up.set(1);
        metrics
    }

    pub(crate) fn event(&self, result: &'static str) {
        self.events.get_or_create(&[("result", result)]).inc();
    }

    pub(crate) fn refused_registration(&self, layer: &'static str) {
        self.refused_registrations
            .get_or_create(&[("layer", layer)])
            .inc();
    }

    pub(crate) fn attempt(
        &self,
        outcome: &'static str,
        layer: Option<&'static str>,
        took: Duration,
    ) {
        let labels = [("outcome", outcome), ("layer", layer.unwrap_or("none"))];
        self.attempts.get_or_create(&labels).inc();
        self.attempt_seconds.observe(took.as_secs_f64());
    }

    pub(crate) fn ended(&self, state: State, count: u64) {
        self.ended
            .get_or_create(&[("state", state.name())])
            .inc_by(count);
    }

    /// In the OpenMetrics text format.
    pub(crate) fn render(&self) -> String {
        let mut text = String::new();
        let _ = encode(&mut text, &self.registry);
        text
    }
}
