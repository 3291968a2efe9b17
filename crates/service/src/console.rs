//! The operator's console: pages that are rendered here, and run no script.
//!
//! Every page but the sign-in takes an [`Operator`](session::Operator), and every form passes
//! through [`guarded`].

mod deliveries;
mod delivery;
mod overview;
mod path;
mod policy;
mod refusals;
mod replay;
mod search;
mod session;
mod words;

use std::fmt::Display;
use std::sync::Arc;

use askama::Template;
use axum::Router;
use axum::extract::{DefaultBodyLimit, Request};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use http::{HeaderValue, StatusCode, header};
use serde::de::DeserializeOwned;

use crate::db::StoreError;
use crate::headers::Source;
use crate::service::Node;

type App = axum::extract::State<Arc<Node>>;
type Result<T = Response> = std::result::Result<T, Problem>;

pub(crate) fn routes() -> Router<Arc<Node>> {
    let styles = [lasthop_drawing::STYLES, STYLES].concat();
    Router::new()
        .route("/", get(overview::show))
        .route("/search", get(deliveries::find))
        .route("/deliveries", get(deliveries::list))
        .route("/deliveries/{id}", get(delivery::show).post(replay::one))
        .route("/refusals", get(refusals::list))
        .route("/replay", get(replay::confirm).post(replay::all))
        .route("/policy", get(policy::show).post(policy::explain))
        .route("/sign-in", get(session::form).post(session::sign_in))
        .route("/sign-out", post(session::sign_out))
        .route(
            "/console.css",
            get(([(header::CONTENT_TYPE, "text/css")], styles)),
        )
        .route(
            "/console.svg",
            get(([(header::CONTENT_TYPE, "image/svg+xml")], ICON)),
        )
        .route_layer(DefaultBodyLimit::max(MAX_FORM_BYTES))
        .route_layer(middleware::from_fn(guarded))
}

/// The page for an address that has none, if it was a person who asked.
pub(crate) fn mistyped(request: &Request) -> Option<Response> {
    let accepted = request.headers().get(header::ACCEPT)?.to_str().ok()?;
    let is_person = accepted.starts_with("text/html") && !request.uri().path().starts_with("/v1/");
    let advice = "Check the address for a slip, or search from the list.";
    let problem = Problem::new(StatusCode::NOT_FOUND, "There is no such page", advice);
    is_person.then(|| confined(problem.into_response()))
}

/// Refuses other sites' forms.
async fn guarded(request: Request, next: Next) -> Response {
    let is_ours = Source::of(request.headers()) == Source::OurPage;
    confined(match request.method().is_safe() || is_ours {
        true => next.run(request).await,
        false => Problem::new(
            StatusCode::FORBIDDEN,
            "This form came from another site",
            "Nothing was changed. Open the console, and send the form from there.",
        )
        .into_response(),
    })
}

/// Tells the browser to load nothing but our own styles and icon.
fn confined(mut response: Response) -> Response {
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, CONTENT_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
    ] {
        (response.headers_mut()).insert(name, HeaderValue::from_static(value));
    }
    response
}

fn render(page: &impl Template) -> Response {
    match page.render() {
        Ok(html) => Html(lasthop_drawing::reveal_reordering(&html)).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

/// The fields of a query or of a form's body.
fn fields<T: DeserializeOwned>(encoded: Option<impl AsRef<[u8]>>) -> Result<T> {
    let encoded = encoded.as_ref().map_or(&[][..], AsRef::as_ref);
    serde_urlencoded::from_bytes(encoded).map_err(Problem::unreadable)
}

/// A page that says why there is no other.
#[derive(Template)]
#[template(path = "problem.html")]
struct Problem {
    status: StatusCode,
    title: &'static str,
    advice: String,
}

impl Problem {
    fn new(status: StatusCode, title: &'static str, advice: impl Display) -> Self {
        let advice = advice.to_string();
        Self {
            status,
            title,
            advice,
        }
    }

    fn unreadable(cause: impl Display) -> Self {
        Self::new(
            StatusCode::BAD_REQUEST,
            "This request cannot be read",
            cause,
        )
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.status, render(&self)).into_response()
    }
}

/// The visitor may have shown no key, so the cause is left to the log.
impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        tracing::warn!(%error, "the console cannot use the store");
        Self::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "The store is unavailable",
            "The service's log says why. Reload this page to try again.",
        )
    }
}

const CONTENT_POLICY: &str = "default-src 'none'; style-src 'self'; img-src 'self'; \
    form-action 'self'; frame-ancestors 'none'; base-uri 'none'";
const MAX_FORM_BYTES: usize = 64 << 10;
const STYLES: &str = include_str!("../templates/console.css");
const ICON: &str = include_str!("../templates/console.svg");
