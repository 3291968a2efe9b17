//! The tower layer: what reaches the handler, and how often.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Body;
use axum::routing::any;
use axum::{Extension, Router};
use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, stream};
use http::{HeaderMap, Method, Request, StatusCode};
use lasthop_verify::{Expected, MemoryStore, Push, Verifier, VerifyLayer};
use tower::ServiceExt;

use crate::sender::{BODY, any_task, at, headers, now, secret, webhook};

/// A handler that records its runs, and ends as the header `x-then` says.
struct App {
    router: Router,
    runs: Arc<Mutex<Vec<Bytes>>>,
}

impl App {
    fn behind(layer: VerifyLayer) -> Self {
        let runs = Arc::new(Mutex::new(Vec::new()));
        let record = runs.clone();
        let handler =
            async move |Extension(push): Extension<Push>, head: HeaderMap, body: Bytes| {
                assert_eq!(push.body(), &body);
                record.lock().unwrap().push(body);
                match head.get("x-then").map(|then| then.to_str().unwrap()) {
                    Some("fail") => StatusCode::INTERNAL_SERVER_ERROR,
                    Some("hang") => std::future::pending().await,
                    Some(_) => panic!("as asked"),
                    None => StatusCode::ACCEPTED,
                }
            };
        Self {
            router: Router::new().route("/", any(handler).layer(layer)),
            runs,
        }
    }

    fn send(
        &self,
        method: Method,
        headers: HeaderMap,
        body: Body,
    ) -> impl Future<Output = u16> + use<> {
        let mut request = Request::new(body);
        (*request.method_mut(), *request.headers_mut()) = (method, headers);
        self.router
            .clone()
            .oneshot(request)
            .map(|response| response.unwrap().status().as_u16())
    }

    fn post(&self, headers: HeaderMap) -> impl Future<Output = u16> + use<> {
        self.send(Method::POST, headers, BODY.into())
    }

    fn runs(&self) -> usize {
        self.runs.lock().unwrap().len()
    }
}

fn layer(token: &str) -> VerifyLayer {
    VerifyLayer::new(any_task().token(token).build().unwrap())
}

fn with_token(extra: &[(&str, &str)]) -> HeaderMap {
    headers(&[&[("a2a-notification-token", "s3cret")], extra].concat())
}

const ID: (&str, &str) = ("webhook-id", "evt_1");

#[tokio::test]
async fn only_a_verified_post_reaches_the_handler() {
    let app = App::behind(layer("s3cret"));
    assert_eq!(app.post(headers(&[ID])).await, 401);
    assert_eq!(
        app.send(Method::PUT, with_token(&[ID]), BODY.into()).await,
        405
    );
    assert_eq!(
        app.send(Method::POST, with_token(&[ID]), "{}".into()).await,
        400
    );
    assert_eq!(app.post(with_token(&[ID])).await, 202);
    assert_eq!(*app.runs.lock().unwrap(), [BODY]);
}

#[tokio::test]
async fn a_retry_runs_until_one_succeeds_and_never_after() {
    let app = App::behind(layer("s3cret"));
    assert_eq!(app.post(with_token(&[ID, ("x-then", "fail")])).await, 500);
    assert!(
        tokio::spawn(app.post(with_token(&[ID, ("x-then", "panic")])))
            .await
            .is_err()
    );

    let mut hanging = Box::pin(app.post(with_token(&[ID, ("x-then", "hang")])));
    assert_eq!((&mut hanging).now_or_never(), None);
    assert_eq!(app.post(with_token(&[ID])).await, 503);
    assert_eq!(app.runs(), 3);
    drop(hanging);

    assert_eq!(app.post(with_token(&[ID])).await, 202);
    assert_eq!(app.post(with_token(&[ID])).await, 200);
    assert_eq!(app.runs(), 4);
}

#[tokio::test]
async fn without_an_authenticated_id_nothing_is_a_duplicate() {
    let stock = App::behind(layer("s3cret"));
    let open = App::behind(VerifyLayer::new(Verifier::unauthenticated(Expected::any())));
    for _ in 0..2 {
        assert_eq!(stock.post(with_token(&[])).await, 202);
        assert_eq!(open.post(headers(&[ID])).await, 202);
    }
}

#[tokio::test]
async fn an_id_cannot_be_used_up_by_another_sender_or_another_event() {
    let store = Arc::new(MemoryStore::default());
    let [first, second] =
        [1, 2].map(|byte| App::behind(layer(&secret(byte)).duplicates(store.clone())));
    let other = BODY.replace("t-1", "t-2");
    assert_eq!(
        first
            .send(
                Method::POST,
                webhook(&[1], "e", now(), &other),
                other.into()
            )
            .await,
        202
    );
    assert_eq!(first.post(webhook(&[1], "e", now(), BODY)).await, 202);
    assert_eq!(second.post(webhook(&[2], "e", now(), BODY)).await, 202);
    assert_eq!(second.post(webhook(&[2], "e", now() + 5, BODY)).await, 200);
}

#[tokio::test]
async fn a_full_store_forgets_the_oldest_and_defers_what_cannot_run() {
    let app = App::behind(layer("s3cret").duplicates(Arc::new(MemoryStore::with_capacity(1))));
    for (id, status) in [("a", 202), ("b", 202), ("b", 200), ("a", 202)] {
        assert_eq!(
            app.post(with_token(&[("webhook-id", id)])).await,
            status,
            "{id}"
        );
    }
    let mut hanging = Box::pin(app.post(with_token(&[ID, ("x-then", "hang")])));
    assert_eq!((&mut hanging).now_or_never(), None);
    assert_eq!(app.post(with_token(&[("webhook-id", "c")])).await, 503);
}

/// Stores outlive releases, so this value must never change.
#[test]
fn a_duplicate_key_is_stable() {
    let verifier = any_task().token("s3cret").build().unwrap();
    let key = verifier
        .verify_at(&with_token(&[ID]), BODY, at(0))
        .unwrap()
        .duplicate_key()
        .unwrap();
    assert_eq!(
        key.to_string(),
        "411ba2c073b579ed685fa41665c9ae0e2414ebc9bd188c8e53b6526f11d13c29"
    );
}

#[tokio::test]
async fn a_body_is_limited_in_size_and_time() {
    let chunks = |count| stream::repeat(Ok::<_, Infallible>(BODY)).take(count);
    let app = App::behind(
        layer("s3cret")
            .max_body(BODY.len())
            .body_timeout(Duration::from_millis(50)),
    );
    for (body, status) in [
        (Body::from_stream(chunks(1)), 202),
        (Body::from(format!("{BODY} ")), 413),
        (Body::from_stream(chunks(1000)), 413),
        (Body::from_stream(chunks(1).chain(stream::pending())), 408),
    ] {
        assert_eq!(app.send(Method::POST, with_token(&[]), body).await, status);
    }
    assert_eq!(app.runs(), 1);
}

#[tokio::test]
async fn unfinished_bodies_share_a_budget_and_give_it_back() {
    let app = App::behind(layer("s3cret").max_body(BODY.len()));
    let mut stalled = Vec::new();
    for _ in 0..16 {
        assert_eq!(app.post(with_token(&[])).await, 202);
        let body = stream::iter([Ok::<_, Infallible>(BODY)]).chain(stream::pending());
        let mut sending =
            Box::pin(app.send(Method::POST, with_token(&[]), Body::from_stream(body)));
        assert_eq!((&mut sending).now_or_never(), None);
        stalled.push(sending);
    }
    assert_eq!(app.post(with_token(&[])).await, 503);
    stalled.pop();
    assert_eq!(app.post(with_token(&[])).await, 202);
}

#[tokio::test]
async fn bodies_without_the_token_take_none_of_the_budget() {
    let app = App::behind(layer("s3cret").max_body(BODY.len()));
    let stall = |_| {
        let body = stream::iter([Ok::<_, Infallible>(BODY)]).chain(stream::pending());
        let mut sending = Box::pin(app.send(Method::POST, headers(&[]), Body::from_stream(body)));
        assert_eq!((&mut sending).now_or_never(), None);
        sending
    };
    let _stalled = Vec::from_iter((0..64).map(stall));
    assert_eq!(app.post(with_token(&[])).await, 202);
}

#[tokio::test]
async fn a_second_task_id_beside_the_payload_is_refused() {
    let app = App::behind(layer("s3cret"));
    for (beside, status) in [("taskId", 400), ("id", 400), ("note", 202)] {
        let body = format!(r#"{{"statusUpdate": {{"taskId": "mine"}}, "{beside}": "theirs"}}"#);
        assert_eq!(
            app.send(Method::POST, with_token(&[]), body.into()).await,
            status
        );
    }
}
