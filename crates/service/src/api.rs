//! The HTTP API. docs/service-api.md is its reference.

mod auth;
mod configs;
mod deliveries;
mod error;
mod events;
mod extract;
mod operations;
mod tasks;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post, put};
use http::{HeaderValue, header};

pub(crate) use self::auth::Authenticator;
use self::error::ApiError;
use crate::service::Node;

type App = axum::extract::State<Arc<Node>>;
type Result<T> = std::result::Result<T, ApiError>;

pub(crate) fn routes(node: Arc<Node>) -> Router {
    let routes = Router::new()
        .route(
            "/v1/tasks/{task}",
            put(tasks::set_owners).delete(tasks::erase),
        )
        .route(
            "/v1/tasks/{task}/pushNotificationConfigs",
            post(configs::create).get(configs::list),
        )
        .route(
            "/v1/tasks/{task}/pushNotificationConfigs/{id}",
            get(configs::get).delete(configs::delete),
        )
        .route("/v1/check", post(configs::check))
        .route("/v1/events", post(events::submit))
        .route("/v1/deliveries", get(deliveries::list))
        .route("/v1/deliveries/replay", post(deliveries::replay_all))
        .route("/v1/deliveries/{id}", get(deliveries::get))
        .route("/v1/deliveries/{id}/replay", post(deliveries::replay))
        .route("/.well-known/jwks.json", get(operations::jwks))
        .route("/metrics", get(operations::metrics_for_admin));
    complete(routes, node)
}

/// For a port that only the operator's network can reach: it asks for no key.
pub(crate) fn operations(node: Arc<Node>) -> Router {
    complete(
        Router::new().route("/metrics", get(operations::metrics)),
        node,
    )
}

fn complete(routes: Router<Arc<Node>>, node: Arc<Node>) -> Router {
    routes
        .route("/healthz", get(operations::health))
        .route("/readyz", get(operations::readiness))
        .fallback(async || ApiError::no_such_route())
        .method_not_allowed_fallback(async || ApiError::wrong_method())
        .layer(middleware::from_fn(bounded))
        .with_state(node)
}

/// No request outlasts a store that hangs, and no reply is cached unless it asks to be.
async fn bounded(request: Request, next: Next) -> Response {
    let answered = tokio::time::timeout(DEADLINE, next.run(request)).await;
    let late = |_| ApiError::unavailable("no answer in time").into_response();
    let mut response = answered.unwrap_or_else(late);
    let caching = response.headers_mut().entry(header::CACHE_CONTROL);
    caching.or_insert(HeaderValue::from_static("no-store"));
    response
}

const DEADLINE: Duration = Duration::from_secs(70);
