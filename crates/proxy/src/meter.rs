//! Counts what a request or tunnel moves, and notices when it stops moving.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

pub(crate) struct Meter {
    pub(crate) started: Instant,
    /// In milliseconds from `started`.
    last_moved: AtomicU64,
    bytes: [AtomicU64; 2],
    half_closed: AtomicBool,
    began_with_tls: AtomicBool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Direction {
    ToDestination,
    ToClient,
}

impl Meter {
    pub(crate) fn start() -> Self {
        Self {
            started: Instant::now(),
            last_moved: AtomicU64::new(0),
            bytes: Default::default(),
            half_closed: AtomicBool::new(false),
            began_with_tls: AtomicBool::new(false),
        }
    }

    pub(crate) fn count(&self, direction: Direction, bytes: usize) {
        self.bytes[direction as usize].fetch_add(bytes as u64, Relaxed);
        self.last_moved
            .store(self.started.elapsed().as_millis() as u64, Relaxed);
    }

    pub(crate) fn total(&self, direction: Direction) -> u64 {
        self.bytes[direction as usize].load(Relaxed)
    }

    /// Looks at the start of what a tunnel is about to carry.
    pub(crate) fn inspect(&self, direction: Direction, data: &[u8]) {
        const TLS_HANDSHAKE: u8 = 22;
        if direction == Direction::ToDestination && self.total(direction) == 0 {
            self.began_with_tls
                .store(data.first() == Some(&TLS_HANDSHAKE), Relaxed);
        }
    }

    pub(crate) fn began_with_tls(&self) -> bool {
        self.began_with_tls.load(Relaxed)
    }

    /// One side has stopped sending. It may still be listening, or it may be gone: TCP does not say.
    pub(crate) fn half_close(&self) {
        self.half_closed.store(true, Relaxed);
        self.count(Direction::ToClient, 0);
    }

    pub(crate) fn is_half_closed(&self) -> bool {
        self.half_closed.load(Relaxed)
    }

    /// Completes once nothing has moved for the limit that applies. Traffic never touches the timer.
    pub(crate) async fn idle_for(&self, limit: Duration, half_closed_limit: Duration) {
        let shorter = limit.min(half_closed_limit);
        loop {
            let last_moved = self.started + Duration::from_millis(self.last_moved.load(Relaxed));
            let (now, end) = (
                Instant::now(),
                last_moved
                    + if self.is_half_closed() {
                        shorter
                    } else {
                        limit
                    },
            );
            if now >= end {
                return;
            }
            sleep_until(end.min(now + shorter)).await;
        }
    }
}
