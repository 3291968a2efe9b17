//! Health, readiness, metrics, the public signing keys and the API's description.

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::header;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::auth::Caller;
use super::{ApiError, App, Result};
use crate::keys::Role;
use crate::store::ledger;

/// All is well.
#[derive(Serialize, JsonSchema)]
pub(super) struct Health {
    status: &'static str,
}

/// A JSON Web Key Set.
#[derive(Serialize, JsonSchema)]
pub(super) struct KeySet {
    /// The key that signs, any that will, and any whose tokens may still be valid.
    #[schemars(with = "Vec<serde_json::Map<String, Value>>")]
    keys: Vec<Value>,
}

/// The node is alive. It stays so without its store, since a restart would not help.
pub(super) async fn health(node: App) -> Result<Json<Health>> {
    match node.inbox.is_open() {
        true => Ok(Json(Health { status: "ok" })),
        false => Err(ApiError::unavailable("the dispatcher has stopped")),
    }
}

/// This node can accept an event.
pub(super) async fn readiness(node: App) -> Result<Json<Health>> {
    if node.draining.is_cancelled() {
        return Err(ApiError::unavailable("this node is draining"));
    }
    // No key was shown, so the cause is left to the log.
    match node.metrics.store_up.get() == 1 && node.database.read(|_| Ok(())).await.is_ok() {
        true => health(node).await,
        false => Err(ApiError::unavailable("the store is unavailable")),
    }
}

pub(super) async fn jwks(node: App) -> Cached<Json<KeySet>> {
    let keys = node.signer.published();
    Cached(Json(KeySet { keys }))
}

pub(super) async fn openapi() -> Prepared {
    Prepared(super::document())
}

pub(super) async fn metrics_for_admin(node: App, caller: Caller) -> Result<OpenMetrics> {
    match caller.key.role {
        Role::Admin => Ok(metrics(node).await),
        Role::Agent => Err(ApiError::forbidden(
            "admin_key_required",
            "Metrics need an admin key.",
        )),
    }
}

/// Without the store, the backlog keeps its last known figures.
pub(super) async fn metrics(node: App) -> OpenMetrics {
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
    OpenMetrics(node.metrics.render())
}

/// A reply that anyone may keep for a minute.
pub(super) struct Cached<T>(T);

impl<T: IntoResponse> IntoResponse for Cached<T> {
    fn into_response(self) -> Response {
        ([(header::CACHE_CONTROL, "public, max-age=60")], self.0).into_response()
    }
}

/// JSON that is already text.
pub(super) struct Prepared(&'static str);

impl IntoResponse for Prepared {
    fn into_response(self) -> Response {
        ([(header::CONTENT_TYPE, "application/json")], self.0).into_response()
    }
}

pub(super) struct OpenMetrics(String);

impl OpenMetrics {
    pub(super) const MEDIA_TYPE: &str =
        "application/openmetrics-text; version=1.0.0; charset=utf-8";
}

impl IntoResponse for OpenMetrics {
    fn into_response(self) -> Response {
        ([(header::CONTENT_TYPE, Self::MEDIA_TYPE)], self.0).into_response()
    }
}
