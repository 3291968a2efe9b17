//! Reading a request, with every failure as an [`ApiError`] that names its cause.

use std::marker::PhantomData;
use std::num::IntErrorKind;
use std::time::Duration;

use axum::body::HttpBody;
use axum::extract::{FromRequest, FromRequestParts, Request};
use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::de::DeserializeOwned;

use super::{ApiError, Result};
use crate::ids::{Name, Serial};

pub(super) struct Path<T>(pub(super) T);

pub(super) struct Query<T>(pub(super) T);

/// A body of the form `T`, not yet read: a handler first decides whether it wants it.
pub(super) struct Body<T>(axum::body::Body, PhantomData<T>);

impl<T> Body<T> {
    /// The length that the request announced.
    pub(super) fn length(&self) -> Option<usize> {
        self.0.size_hint().upper()?.try_into().ok()
    }
}

impl<T, S: Sync> FromRequest<S> for Body<T> {
    type Rejection = std::convert::Infallible;

    async fn from_request(request: Request, _: &S) -> std::result::Result<Self, Self::Rejection> {
        Ok(Self(request.into_body(), PhantomData))
    }
}

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, state: &S) -> Result<Self> {
        let path = axum::extract::Path::from_request_parts(request, state).await;
        let path = path.map_err(|cause| ApiError::invalid("invalid_path", cause.body_text()))?;
        Ok(Self(path.0))
    }
}

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self> {
        let query = axum::extract::Query::try_from_uri(&request.uri);
        Ok(Self(query.map_err(|cause| bad_query(cause.body_text()))?.0))
    }
}

pub(super) fn bad_query(message: impl std::fmt::Display) -> ApiError {
    ApiError::invalid("invalid_query", message)
}

/// A query parameter, which counts as absent when it is empty, as a form sends it.
pub(super) fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().filter(|text| !text.trim().is_empty())
}

pub(super) fn name(what: &'static str, value: &Option<String>) -> Result<Option<Name>> {
    Ok(given(value)
        .map(|text| Name::parse(what, text))
        .transpose()?)
}

pub(super) fn page_token(token: &Option<String>) -> Result<Option<Serial>> {
    let refusal = || bad_query("The page token is not one that a previous page gave.");
    given(token)
        .map(|it| Serial::from_hex(it).ok_or_else(refusal))
        .transpose()
}

/// As in A2A, zero means the default, and too many means the most.
pub(super) fn page_size(asked: &Option<String>, default: usize) -> Result<usize> {
    match given(asked).map(|text| text.trim().parse::<usize>()) {
        None | Some(Ok(0)) => Ok(default),
        Some(Ok(size)) => Ok(size.min(LARGEST_PAGE)),
        Some(Err(error)) if *error.kind() == IntErrorKind::PosOverflow => Ok(LARGEST_PAGE),
        Some(Err(_)) => Err(bad_query(
            "The page size must be a whole number, such as 100.",
        )),
    }
}

/// Cuts `found` down to a page, and returns the next page's token if anything was cut.
pub(super) fn end_page<T>(
    found: &mut Vec<T>,
    size: usize,
    key: fn(&T) -> Serial,
) -> Option<String> {
    let has_more = found.len() > size;
    found.truncate(size);
    found
        .last()
        .filter(|_| has_more)
        .map(|last| key(last).to_string())
}

/// A header that may be sent once, in visible ASCII.
pub(super) fn header<'a>(headers: &'a HeaderMap, name: &str) -> Result<Option<&'a str>> {
    let refuse =
        |problem| ApiError::invalid("invalid_header", format!("The {name} header {problem}."));
    let mut values = headers.get_all(name).iter();
    match (values.next(), values.next()) {
        (None, _) => Ok(None),
        (Some(value), None) => match value.to_str() {
            Ok(text) => Ok(Some(text)),
            Err(_) => Err(refuse("has bytes that are not ASCII. Percent-encode them")),
        },
        (Some(_), Some(_)) => Err(refuse("was sent twice")),
    }
}

/// The whole body. `limit` is what a refusal calls `most`.
pub(super) async fn body<T>(body: Body<T>, most: usize, limit: &str) -> Result<Bytes> {
    let read = tokio::time::timeout(BODY_DEADLINE, Limited::new(body.0, most).collect()).await;
    match read {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(ApiError::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            "body_too_large",
            format!("The body is larger than {limit} of {most} bytes."),
        )),
        Ok(Err(_)) => Err(ApiError::invalid("invalid_body", "The body ended early.")),
        Err(_) => Err(ApiError::new(
            StatusCode::REQUEST_TIMEOUT,
            "body_too_slow",
            "The body did not arrive within 30 seconds.",
        )),
    }
}

/// The body of any route but `/v1/events`, less a BOM.
pub(super) async fn small_body<T>(from: Body<T>) -> Result<Bytes> {
    let bytes = body(from, 128 << 10, "the limit").await?;
    let text = bytes.strip_prefix("\u{feff}".as_bytes());
    Ok(bytes.slice_ref(text.unwrap_or(&bytes)))
}

pub(super) const USUAL_PAGE: usize = 100;
pub(super) const LARGEST_PAGE: usize = 1000;
const BODY_DEADLINE: Duration = Duration::from_secs(30);
