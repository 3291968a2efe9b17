//! A bound on the memory that large events take at once.

use tokio::sync::{Semaphore, SemaphorePermit};

pub(crate) struct Budget(Semaphore);

impl Budget {
    /// Events up to this size are not counted, so that they never wait behind large ones.
    pub(crate) const SMALL: usize = 32 << 10;
    const TOTAL: u32 = 256 << 20;

    /// Waits until there is room for `bytes`, and keeps it until the result is dropped.
    pub(crate) async fn reserve(&self, bytes: usize) -> Option<SemaphorePermit<'_>> {
        if bytes <= Self::SMALL {
            return None;
        }
        let share = bytes.try_into().unwrap_or(u32::MAX).min(Self::TOTAL);
        self.0.acquire_many(share).await.ok()
    }
}

impl Default for Budget {
    fn default() -> Self {
        Self(Semaphore::new(Self::TOTAL as usize))
    }
}
