//! Background work: staying in step with other nodes, and retention.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::sleep;

use crate::db::{Database, Result, Tx};
use crate::ids::Serial;
use crate::service::Node;
use crate::settings::Ages;
use crate::signer;
use crate::store::{State, claim, refusals, retention, signing_keys};

/// Picks up new signing keys, and lanes that another node, or an earlier run, has parked.
pub(crate) async fn stay_in_step(node: Arc<Node>) {
    loop {
        if let Ok(gates) = node.database.read(claim::occupied_gates).await {
            node.gates.found(&gates);
        }
        if let Err(error) = node.signer.refresh(&node.database, &node.vault).await {
            // The dispatcher reports a lost store, once.
            tracing::debug!(%error, "cannot refresh the signing keys");
        }
        sleep(signer::SHORTEST_NOTICE / 4).await;
    }
}

/// Every node prunes. Their batches may overlap, which does no harm.
pub(crate) async fn prune(node: Arc<Node>, ages: Ages) {
    let Ages {
        retention,
        give_up_after,
    } = ages;
    let started = Instant::now();
    let interval = (retention.min(give_up_after) / 4).clamp(Duration::from_millis(250), MINUTE);
    loop {
        sleep(interval).await;
        node.gates.forget_idle(Instant::now());
        // After a long stop, deliveries get their chance before they are called too old.
        let may_give_up = started.elapsed() >= give_up_after.min(60 * MINUTE);
        let tidied = async {
            if may_give_up {
                expire(&node, give_up_after).await?;
            }
            delete_old(&node.database, retention).await
        };
        if let Err(error) = tidied.await {
            tracing::warn!(%error, "cannot prune; trying again later");
        }
    }
}

async fn expire(node: &Node, age: Duration) -> Result<()> {
    let mut next = Some(Serial::MIN);
    while let Some(after) = next {
        let batch = node
            .database
            .write(move |tx| retention::expire(tx, age, after));
        let count;
        (next, count) = batch.await?;
        if count > 0 {
            node.metrics.ended(State::Dead, count.unsigned_abs());
            tracing::warn!(
                count,
                "deliveries are dead: they were pending for give_up_after"
            );
        }
    }
    Ok(())
}

async fn delete_old(database: &Database, retention: Duration) -> Result<()> {
    let chores: [(Chore, Duration); 5] = [
        (retention::prune_deliveries, retention),
        (retention::prune_tasks, retention),
        (refusals::prune, retention),
        (retention::prune_bookkeeping, IDEMPOTENCY),
        (signing_keys::prune, signer::AFTERLIFE),
    ];
    for (chore, age) in chores {
        in_batches(database, move |tx, after| chore(tx, age, after)).await?;
    }
    Ok(())
}

/// Commits one batch after another, each starting at the key that the last returned.
pub(crate) async fn in_batches<F>(database: &Database, batch: F) -> Result<()>
where
    F: Fn(&mut Tx<'_>, Serial) -> Result<Option<Serial>> + Clone + Send + 'static,
{
    let mut next = Some(Serial::MIN);
    while let Some(after) = next {
        let batch = batch.clone();
        next = database.write(move |tx| batch(tx, after)).await?;
    }
    Ok(())
}

type Chore = fn(&mut Tx<'_>, Duration, Serial) -> Result<Option<Serial>>;

const MINUTE: Duration = Duration::from_secs(60);
const IDEMPOTENCY: Duration = Duration::from_secs(24 * 3600);
