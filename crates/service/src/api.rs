//! The HTTP API. docs/service-api.md is its reference.

mod auth;
mod configs;
mod deliveries;
mod error;
mod events;
mod extract;
mod openapi;
mod operations;
mod reply;
mod routes;
mod schemas;
mod screening;
mod tasks;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use http::{HeaderValue, header};

use self::error::ApiError;
pub(crate) use self::openapi::document;
use crate::console;
use crate::service::Node;

type App = axum::extract::State<Arc<Node>>;
type Result<T> = std::result::Result<T, ApiError>;

pub(crate) fn routes(node: Arc<Node>) -> Router {
    let (routes, _) = openapi::build();
    let unknown = async |request: Request| {
        console::mistyped(&request).unwrap_or_else(|| ApiError::no_such_route().into_response())
    };
    complete(routes.merge(console::routes()).fallback(unknown), node)
}

/// For a port that only the operator's network can reach: it asks for no key.
pub(crate) fn operations(node: Arc<Node>) -> Router {
    let routes = Router::new()
        .route("/metrics", get(operations::metrics))
        .route("/healthz", get(operations::health))
        .route("/readyz", get(operations::readiness))
        .fallback(async || ApiError::no_such_route());
    complete(routes, node)
}

fn complete(routes: Router<Arc<Node>>, node: Arc<Node>) -> Router {
    routes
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
