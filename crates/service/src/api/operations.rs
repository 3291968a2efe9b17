//! Health, readiness, metrics and the public signing keys.

use axum::Json;
use axum::response::IntoResponse;
use http::header;
use serde_json::{Value, json};

use super::auth::Caller;
use super::{ApiError, App, Result};
use crate::keys::Role;
use crate::store::ledger;

/// The node is alive. It stays so without its store, since a restart would not help.
pub(super) async fn health(node: App) -> Result<Json<Value>> {
    match node.inbox.is_open() {
        true => Ok(Json(json!({"status": "ok"}))),
        false => Err(ApiError::unavailable("the dispatcher has stopped")),
    }
}

/// This node can accept an event.
pub(super) async fn readiness(node: App) -> Result<Json<Value>> {
    if node.draining.is_cancelled() {
        return Err(ApiError::unavailable("this node is draining"));
    }
    // No key was shown, so the cause is left to the log.
    match node.metrics.store_up.get() == 1 && node.database.read(|_| Ok(())).await.is_ok() {
        true => health(node).await,
        false => Err(ApiError::unavailable("the store is unavailable")),
    }
}

pub(super) async fn jwks(node: App) -> impl IntoResponse {
    let caching = [(header::CACHE_CONTROL, "public, max-age=60")];
    (caching, Json(json!({"keys": node.signer.published()})))
}

pub(super) async fn metrics_for_admin(node: App, caller: Caller) -> Result<impl IntoResponse> {
    match caller.key.role {
        Role::Admin => Ok(metrics(node).await),
        Role::Agent => Err(ApiError::forbidden(
            "admin_key_required",
            "Metrics need an admin key.",
        )),
    }
}

/// Without the store, the backlog keeps its last known figures.
pub(super) async fn metrics(node: App) -> impl IntoResponse {
    let backlog = node
        .database
        .read(|tx| Ok((ledger::backlog(tx)?, tx.now())));
    if let Ok(((pending, oldest), now)) = backlog.await {
        node.metrics.backlog.set(pending);
        let waited = now.since(oldest.unwrap_or(now));
        node.metrics.oldest_seconds.set(waited.as_secs_f64());
    }
    let open_breakers = node.gates.open_breakers();
    node.metrics.open_breakers.set(open_breakers as i64);
    let format = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    ([(header::CONTENT_TYPE, format)], node.metrics.render())
}
