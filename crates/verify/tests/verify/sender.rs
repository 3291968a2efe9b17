//! A sender that can be told to get any one thing wrong.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::hmac;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use http::{HeaderMap, HeaderName};
use lasthop_verify::{Builder, Expected, Jwt, Keys, Push, Reason, Refusal, Verifier};
use serde_json::{Value, json};

pub(crate) const ISSUER: &str = "https://agent.example";
pub(crate) const URL: &str = "https://hooks.example/a2a";
pub(crate) const BODY: &str =
    r#"{"statusUpdate":{"taskId":"t-1","status":{"state":"TASK_STATE_WORKING"}}}"#;

pub(crate) fn any_task() -> Builder {
    Verifier::for_tasks(Expected::any())
}

pub(crate) fn jwt_for(keys: Keys, url: &str) -> Jwt {
    Jwt::new(keys, ISSUER, url)
        .agents(Expected::one_of(["bot"]))
        .owners(Expected::one_of(["acme"]))
}

/// `Ok` if accepted, for comparing outcomes.
pub(crate) fn outcome(result: Result<Push, Refusal>) -> Result<(), Reason> {
    result.map(drop).map_err(|refusal| refusal.reason())
}

pub(crate) fn now() -> u64 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap()
        .as_secs()
}

pub(crate) fn at(seconds: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(seconds)
}

pub(crate) fn headers(pairs: &[(&str, &str)]) -> HeaderMap {
    let parse = |&(name, value): &(&str, &str)| {
        (name.parse::<HeaderName>().unwrap(), value.parse().unwrap())
    };
    pairs.iter().map(parse).collect()
}

pub(crate) fn bearer(token: &str) -> HeaderMap {
    headers(&[("authorization", &format!("Bearer {token}"))])
}

pub(crate) fn base64url(bytes: impl AsRef<[u8]>) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}

pub(crate) fn claims(issued_at: u64) -> Value {
    json!({
        "iss": ISSUER, "aud": URL, "iat": issued_at, "exp": issued_at + 300, "jti": "j-1",
        "agent": "bot", "owner": "acme", "taskId": "t-1", "configId": null, "eventId": "evt_1",
        "bodySha256": base64url(digest(&SHA256, BODY.as_bytes())),
    })
}

pub(crate) fn signing_input(header: &Value, claims: &Value) -> String {
    format!(
        "{}.{}",
        base64url(header.to_string()),
        base64url(claims.to_string())
    )
}

pub(crate) struct Signer {
    id: &'static str,
    key: EcdsaKeyPair,
}

impl Signer {
    pub(crate) fn new(id: &'static str) -> Self {
        Self {
            id,
            key: EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap(),
        }
    }

    pub(crate) fn public_point(&self) -> &[u8] {
        self.key.public_key().as_ref()
    }

    pub(crate) fn jwk(&self) -> Value {
        let (x, y) = self.public_point()[1..].split_at(32);
        json!({"kty": "EC", "crv": "P-256", "kid": self.id, "x": base64url(x), "y": base64url(y)})
    }

    pub(crate) fn keys(&self) -> Keys {
        Keys::from_json(jwks(&[self])).unwrap()
    }

    pub(crate) fn sign(&self, claims: &Value) -> HeaderMap {
        self.sign_with(
            &json!({"alg": "ES256", "typ": "JWT", "kid": self.id}),
            claims,
        )
    }

    pub(crate) fn sign_with(&self, header: &Value, claims: &Value) -> HeaderMap {
        let input = signing_input(header, claims);
        let signature = self
            .key
            .sign(&SystemRandom::new(), input.as_bytes())
            .unwrap();
        bearer(&format!("{input}.{}", base64url(signature)))
    }
}

pub(crate) fn jwks(signers: &[&Signer]) -> String {
    json!({"keys": signers.iter().map(|signer| signer.jwk()).collect::<Vec<_>>()}).to_string()
}

/// A Standard Webhooks secret, named by the byte that it repeats.
pub(crate) fn secret(byte: u8) -> String {
    format!("whsec_{}", STANDARD.encode([byte; 32]))
}

pub(crate) fn webhook(secrets: &[u8], id: &str, timestamp: u64, body: &str) -> HeaderMap {
    let entry = |&byte: &u8| {
        let key = hmac::Key::new(hmac::HMAC_SHA256, &[byte; 32]);
        let tag = hmac::sign(&key, format!("{id}.{timestamp}.{body}").as_bytes());
        format!("v1,{}", STANDARD.encode(tag))
    };
    headers(&[
        ("webhook-id", id),
        ("webhook-timestamp", &timestamp.to_string()),
        (
            "webhook-signature",
            &secrets.iter().map(entry).collect::<Vec<_>>().join(" "),
        ),
    ])
}
