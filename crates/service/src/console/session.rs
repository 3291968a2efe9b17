//! Signing in and out. A session is only as good as the admin key that opened it.

use std::sync::Arc;
use std::time::Duration;

use askama::Template;
use axum::extract::{FromRequestParts, RawQuery};
use axum::response::{IntoResponse, Redirect, Response};
use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, StatusCode, header};
use serde::Deserialize;

use super::{App, Result, fields, render, words};
use crate::headers::bearer;
use crate::ids::{hash, hex, random};
use crate::keys::{ApiKey, Role, hash_of};
use crate::service::Node;
use crate::store::sessions;

/// Someone who is signed in, with a key that is still valid. Others are sent to sign in.
pub(super) struct Operator(pub(super) Arc<ApiKey>);

impl FromRequestParts<Arc<Node>> for Operator {
    type Rejection = Response;

    async fn from_request_parts(
        request: &mut Parts,
        node: &Arc<Node>,
    ) -> std::result::Result<Self, Response> {
        let key = signed_in_key(node, &request.headers).await;
        let key = key.map_err(IntoResponse::into_response)?;
        key.map(Self).ok_or_else(|| {
            let here = request.uri.path_and_query().map_or("/", |it| it.as_str());
            Redirect::to(&words::link("/sign-in", [("next", here)])).into_response()
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    key: String,
    next: String,
}

#[derive(Template)]
#[template(path = "sign_in.html")]
struct Page<'a> {
    next: &'a str,
    complaint: Option<&'a str>,
}

pub(super) async fn form(RawQuery(query): RawQuery) -> Result {
    let Fields { next, .. } = fields(query)?;
    let (next, complaint) = (&next, None);
    Ok(render(&Page { next, complaint }))
}

pub(super) async fn sign_in(node: App, headers: HeaderMap, body: Bytes) -> Result {
    let Fields { key, next } = fields(Some(body))?;
    let refuse = |complaint| {
        let (next, complaint) = (&next, Some(complaint));
        Ok((StatusCode::FORBIDDEN, render(&Page { next, complaint })).into_response())
    };
    let key_hash = hash_of(key.trim());
    let Some(key) = node.authenticator.find(&node.database, key_hash).await? else {
        return refuse("That key is unknown, or has been revoked.");
    };
    if key.role != Role::Admin {
        return refuse("That is an agent's key. The console needs an admin key.");
    }
    let secret = hex(&random::<32>());
    let session = session_hash(&secret);
    let opened = (node.database).write(move |tx| sessions::open(tx, &session, &key_hash, LIFE));
    opened.await?;
    tracing::info!(key = key.id, name = key.name, "signed in to the console");
    let cookie = set_cookie(&headers, &secret, LIFE);
    Ok((cookie, Redirect::to(own_page(&next))).into_response())
}

pub(super) async fn sign_out(node: App, headers: HeaderMap) -> Result {
    if let Some(session) = session(&headers) {
        let closed = node.database.write(move |tx| sessions::close(tx, &session));
        closed.await?;
    }
    let cookie = set_cookie(&headers, "", Duration::ZERO);
    Ok((cookie, Redirect::to("/sign-in")).into_response())
}

async fn signed_in_key(node: &Node, headers: &HeaderMap) -> Result<Option<Arc<ApiKey>>> {
    let key_hash = match session(headers) {
        Some(session) => {
            (node.database)
                .read(move |tx| sessions::key_hash(tx, &session))
                .await?
        }
        None => None,
    };
    // A script, or a proxy that does the signing in, sends the key as it would to the API.
    let Some(key_hash) = key_hash.or_else(|| bearer(headers).map(hash_of)) else {
        return Ok(None);
    };
    let key = node.authenticator.find(&node.database, key_hash).await?;
    Ok(key.filter(|key| key.role == Role::Admin))
}

/// Other applications on this host may have set cookies that are not ASCII.
fn session(headers: &HeaderMap) -> Option<[u8; 32]> {
    headers.get_all(header::COOKIE).iter().find_map(|line| {
        let line = String::from_utf8_lossy(line.as_bytes());
        let mut cookies = line.split(';').filter_map(|it| it.trim().split_once('='));
        let (_, secret) = cookies.find(|(name, _)| *name == COOKIE)?;
        Some(session_hash(secret))
    })
}

fn session_hash(secret: &str) -> [u8; 32] {
    hash(&[b"lasthop console session", secret.as_bytes()])
}

/// `Lax` lets a link in an alert open signed in. `Origin` tells of https that a proxy has ended.
fn set_cookie(
    request: &HeaderMap,
    secret: &str,
    life: Duration,
) -> [(header::HeaderName, String); 1] {
    let origin = request.get(header::ORIGIN);
    let is_https = origin.is_some_and(|it| it.as_bytes().starts_with(b"https:"));
    let (secure, seconds) = (if is_https { "; Secure" } else { "" }, life.as_secs());
    let cookie =
        format!("{COOKIE}={secret}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}");
    [(header::SET_COOKIE, cookie)]
}

/// `next`, unless a browser might take it for another host.
fn own_page(next: &str) -> &str {
    let is_path = next.starts_with('/') && !next[1..].starts_with(['/', '\\']);
    match is_path && next.bytes().all(|byte| byte.is_ascii_graphic()) {
        true => next,
        false => "/",
    }
}

const COOKIE: &str = "lasthop_session";
const LIFE: Duration = Duration::from_secs(12 * 3600);

#[cfg(test)]
mod tests {
    use super::own_page;

    #[test]
    fn signing_in_never_leads_to_another_host() {
        for next in [
            "",
            "//a.example",
            "/\\a.example",
            "/\t/a.example",
            "https://a.example",
        ] {
            assert_eq!(own_page(next), "/", "{next:?}");
        }
        assert_eq!(own_page("/deliveries?task=a%2Fb"), "/deliveries?task=a%2Fb");
    }
}
