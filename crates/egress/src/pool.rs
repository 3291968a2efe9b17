//! Idle connections, kept apart by principal and destination.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use foldhash::HashMap;
use lasthop_policy::{Endpoint, Principal, Scheme};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use crate::connection::Connection;
use crate::guard::Destination;

/// All that a connection was made for. Route and trust roots belong to the pool's own `Guard`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct PoolKey(Principal, Endpoint, Scheme);

impl PoolKey {
    /// Bare tunnels have none: they are never reused.
    pub(crate) fn of(to: &Destination<'_>) -> Option<Self> {
        Some(Self(to.principal.clone(), to.endpoint.clone(), to.scheme?))
    }
}

#[derive(Default)]
pub(crate) struct Pool(Mutex<Shelves>);

#[derive(Default)]
struct Shelves {
    /// Oldest first. An emptied shelf stays until the next sweep, since it is soon filled again.
    idle: HashMap<PoolKey, VecDeque<(Instant, Connection)>>,
    count: usize,
    sweeper: Option<JoinHandle<()>>,
}

impl Pool {
    /// The most recently used connection that is still alive.
    pub(crate) fn take(self: &Arc<Self>, key: &PoolKey) -> Option<Connection> {
        loop {
            let (_, mut connection) = {
                let mut shelves = self.lock();
                let newest = shelves.idle.get_mut(key)?.pop_back()?;
                shelves.count -= 1;
                newest
            };
            if connection.is_quiet() {
                connection.home = Some((Arc::downgrade(self), key.clone()));
                return Some(connection);
            }
        }
    }

    pub(crate) fn put(self: &Arc<Self>, key: PoolKey, connection: Connection) {
        let now = Instant::now();
        if now - connection.opened > MAX_AGE {
            return;
        }
        let mut shelves = self.lock();
        if shelves.count >= MAX_IDLE {
            shelves.evict_oldest();
        }
        let shelf = shelves.idle.entry(key).or_default();
        if shelf.len() < MAX_IDLE_PER_KEY {
            shelf.push_back((now, connection));
            shelves.count += 1;
        }
        if shelves.sweeper.as_ref().is_none_or(JoinHandle::is_finished) {
            shelves.sweeper = Some(tokio::spawn(sweep(Arc::downgrade(self))));
        }
    }

    fn lock(&self) -> MutexGuard<'_, Shelves> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Shelves {
    fn evict_oldest(&mut self) {
        self.idle.retain(|_, shelf| !shelf.is_empty());
        let oldest = self
            .idle
            .values_mut()
            .min_by_key(|shelf| shelf.front().map(|idle| idle.0));
        self.count -= oldest.and_then(VecDeque::pop_front).iter().count();
    }
}

/// Closes what has been idle too long, for as long as the pool exists.
async fn sweep(pool: Weak<Pool>) {
    loop {
        sleep(SWEEP_EVERY).await;
        let Some(pool) = pool.upgrade() else { return };
        let mut shelves = pool.lock();
        shelves.idle.retain(|_, shelf| {
            shelf.retain_mut(|(since, connection)| {
                since.elapsed() < MAX_IDLE_TIME && connection.is_quiet()
            });
            !shelf.is_empty()
        });
        shelves.count = shelves.idle.values().map(VecDeque::len).sum();
    }
}

const MAX_IDLE: usize = 512;
const MAX_IDLE_PER_KEY: usize = 256;
const MAX_IDLE_TIME: Duration = Duration::from_secs(30);
/// A busy connection is retired too, so that a name's new address is noticed.
const MAX_AGE: Duration = Duration::from_secs(300);
const SWEEP_EVERY: Duration = Duration::from_secs(5);
