//! Connections in all and for each principal, and each principal's request rate.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use lasthop_policy::Principal;

use crate::lock;

#[derive(Default)]
pub(crate) struct Limits {
    connections: Arc<()>,
    principals: Mutex<HashMap<Principal, Arc<Usage>>>,
    forget_at: AtomicUsize,
}

/// A place among all the connections, until it is dropped.
pub(crate) struct Place(#[expect(dead_code, reason = "held for its count")] Arc<()>);

/// A place among one principal's connections, until it is dropped.
pub(crate) struct Seat(Arc<Usage>);

/// The reference count, less the map's own, is the principal's number of connections.
struct Usage {
    /// When the requests made so far will have been paid for, at the allowed rate.
    paid_until: Mutex<Instant>,
}

impl Limits {
    pub(crate) fn connections(&self) -> usize {
        Arc::strong_count(&self.connections) - 1
    }

    pub(crate) fn place(&self, most: usize) -> Option<Place> {
        let place = Place(self.connections.clone());
        (self.connections() <= most).then_some(place)
    }

    pub(crate) fn seat(&self, principal: &Principal, most: usize, now: Instant) -> Option<Seat> {
        let mut principals = lock(&self.principals);
        // Each time the map has doubled, which keeps the cost of a seat constant.
        if principals.len() >= self.forget_at.load(Relaxed) {
            principals
                .retain(|_, usage| Arc::strong_count(usage) > 1 || *lock(&usage.paid_until) > now);
            self.forget_at.store(2 * principals.len() + 64, Relaxed);
        }
        let fresh = || {
            Arc::new(Usage {
                paid_until: Mutex::new(now),
            })
        };
        let usage = principals.entry(principal.clone()).or_insert_with(fresh);
        (Arc::strong_count(usage) <= most).then(|| Seat(usage.clone()))
    }
}

impl Seat {
    /// Counts one request, unless that would pass the rate. A second's worth may come at once.
    pub(crate) fn may_request(&self, per_second: NonZeroU32, now: Instant) -> bool {
        let second = Duration::from_secs(1);
        let mut paid_until = lock(&self.0.paid_until);
        let next = paid_until.max(now) + second / per_second.get();
        let allowed = next <= now + second;
        if allowed {
            *paid_until = next;
        }
        allowed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rate_outlasts_a_connection_and_refills_with_time() {
        let (limits, acme, start) = (
            Limits::default(),
            Principal::new("bot", "acme"),
            Instant::now(),
        );
        let allowed_of_ten = |now| {
            let request = |_: &u8| {
                limits
                    .seat(&acme, 1, now)
                    .unwrap()
                    .may_request(4.try_into().unwrap(), now)
            };
            (0..10).filter(request).count()
        };
        assert_eq!(allowed_of_ten(start), 4);
        assert_eq!(allowed_of_ten(start + Duration::from_millis(500)), 2);
        assert_eq!(allowed_of_ten(start + Duration::from_secs(60)), 4);
    }

    #[test]
    fn principals_that_have_left_are_forgotten() {
        let (limits, now) = (Limits::default(), Instant::now());
        let _staying = limits.seat(&Principal::default(), 1, now);
        for owner in 0..1000 {
            assert!(
                limits
                    .seat(&Principal::new("bot", &owner.to_string()), 1, now)
                    .is_some()
            );
        }
        assert!(lock(&limits.principals).len() < 100);
        assert!(limits.seat(&Principal::default(), 1, now).is_none());
    }
}
