//! When keys are loaded, and what happens when they cannot be.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::join_all;
use lasthop_verify::{BoxError, BoxFuture, KeySource, Keys, Reason, SetupError, Verifier};
use serde_json::json;

use crate::sender::{BODY, Signer, URL, any_task, claims, jwks, jwt_for, now, outcome};

const LONG: Duration = Duration::from_secs(3600);
const NONE: Duration = Duration::ZERO;

/// Serves a document, or fails while it has none.
#[derive(Clone, Default)]
struct Issuer {
    document: Arc<Mutex<Option<String>>>,
    loads: Arc<AtomicUsize>,
}

impl Issuer {
    fn serve(&self, document: impl Into<Option<String>>) {
        *self.document.lock().unwrap() = document.into();
    }

    fn verifier(&self, max_age: Duration, min_gap: Duration) -> Verifier {
        verifier(Keys::from_source(self.clone()).refresh(max_age, min_gap))
    }
}

impl KeySource for Issuer {
    fn load(&self) -> BoxFuture<'_, Result<Vec<u8>, BoxError>> {
        Box::pin(async {
            self.loads.fetch_add(1, SeqCst);
            tokio::task::yield_now().await;
            Ok(self.document.lock().unwrap().clone().ok_or("down")?.into())
        })
    }
}

fn verifier(keys: Keys) -> Verifier {
    any_task().jwt(jwt_for(keys, URL)).build().unwrap()
}

async fn push(verifier: &Verifier, signer: &Signer) -> Result<(), Reason> {
    outcome(verifier.verify(&signer.sign(&claims(now())), BODY).await)
}

#[tokio::test]
async fn a_crowd_shares_one_load_and_a_new_key_costs_one_more() {
    let (issuer, old, new) = (Issuer::default(), Signer::new("old"), Signer::new("new"));
    let verifier = issuer.verifier(LONG, LONG);
    issuer.serve(jwks(&[&old]));
    assert_eq!(
        join_all((0..20).map(|_| push(&verifier, &old))).await,
        [Ok(()); 20]
    );
    issuer.serve(jwks(&[&old, &new]));
    assert_eq!(
        join_all((0..20).map(|_| push(&verifier, &new))).await,
        [Ok(()); 20]
    );
    assert_eq!(issuer.loads.load(SeqCst), 2);
}

#[tokio::test]
async fn unknown_keys_load_at_a_limited_rate_and_are_told_to_retry_meanwhile() {
    let (issuer, known, unknown) = (Issuer::default(), Signer::new("k1"), Signer::new("k2"));
    let verifier = issuer.verifier(LONG, LONG);
    issuer.serve(jwks(&[&known]));
    assert_eq!(push(&verifier, &unknown).await, Err(Reason::UnknownKey));
    for _ in 0..20 {
        let refusal = verifier
            .verify(&unknown.sign(&claims(now())), BODY)
            .await
            .unwrap_err();
        assert_eq!(
            (refusal.reason(), refusal.status().as_u16()),
            (Reason::KeysUnavailable, 503)
        );
    }
    assert_eq!(push(&verifier, &known).await, Ok(()));
    assert_eq!(issuer.loads.load(SeqCst), 1);
}

#[tokio::test]
async fn keys_outlast_an_outage_but_not_their_withdrawal() {
    let (issuer, signer) = (Issuer::default(), Signer::new("k1"));
    let verifier = issuer.verifier(NONE, NONE);
    assert_eq!(push(&verifier, &signer).await, Err(Reason::KeysUnavailable));
    for document in [Some(jwks(&[&signer])), None, Some("<html>".to_owned())] {
        issuer.serve(document);
        assert_eq!(push(&verifier, &signer).await, Ok(()));
    }
    assert_eq!(
        push(&verifier, &Signer::new("k2")).await,
        Err(Reason::KeysUnavailable)
    );
    issuer.serve(jwks(&[]));
    assert_eq!(push(&verifier, &signer).await, Err(Reason::UnknownKey));
}

#[tokio::test]
async fn a_file_is_read_again_for_a_new_key() {
    let (old, new) = (Signer::new("old"), Signer::new("new"));
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("\u{feff}{}\r\n", jwks(&[&old]))).unwrap();
    let verifier = verifier(Keys::from_file(file.path()).unwrap());
    assert_eq!(push(&verifier, &old).await, Ok(()));
    std::fs::write(&file, jwks(&[&new])).unwrap();
    assert_eq!(push(&verifier, &new).await, Ok(()));
}

#[tokio::test]
async fn keys_for_other_purposes_are_passed_over() {
    let (signer, other) = (Signer::new("k1"), Signer::new("k2"));
    for (name, value) in [
        ("use", "enc"),
        ("alg", "ECDH-ES"),
        ("crv", "secp256k1"),
        ("kty", "oct"),
    ] {
        let mut unfit = other.jwk();
        unfit[name] = value.into();
        let document = json!({"keys": [unfit, {"kty": "RSA"}, 7, signer.jwk()]});
        let verifier = verifier(Keys::from_json(document.to_string()).unwrap());
        assert_eq!(push(&verifier, &signer).await, Ok(()));
        assert_eq!(
            push(&verifier, &other).await,
            Err(Reason::UnknownKey),
            "{name}"
        );
    }
}

#[test]
fn a_useless_source_is_an_error_at_once() {
    for document in [
        r#"{"keys": []}"#,
        r#""s3cret""#,
        "-----BEGIN PRIVATE KEY-----",
    ] {
        let error = Keys::from_json(document).unwrap_err();
        assert!(matches!(&error, SetupError::InvalidKeys(cause) if !cause.contains("s3cret")));
    }
    for url in [
        "ftp://localhost/",
        "localhost/keys",
        "http://localhost:99999/",
        "http://u:s3cret@localhost/",
    ] {
        let error = Keys::from_url(url).unwrap_err();
        assert!(
            matches!(&error, SetupError::InvalidUrl(cause) if !cause.contains("s3cret")),
            "{url}"
        );
    }
}
