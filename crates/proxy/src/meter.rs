//! Counts what a request or tunnel moves, and notices when it stops moving.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

pub(crate) struct Meter {
    pub(crate) started: Instant,
    /// In milliseconds from `started`.
    last_moved: AtomicU64,
    bytes: [AtomicU64; 2],
}

#[derive(Clone, Copy)]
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

    /// Completes once nothing has moved for `limit`. Moving bytes never touches the timer.
    pub(crate) async fn idle_for(&self, limit: Duration) {
        loop {
            let last_moved = self.last_moved.load(Relaxed);
            sleep_until(self.started + Duration::from_millis(last_moved) + limit).await;
            if self.last_moved.load(Relaxed) == last_moved {
                return;
            }
        }
    }
}
