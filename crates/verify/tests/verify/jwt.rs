//! JWTs. Each refused token differs from an accepted one in a single respect.

use aws_lc_rs::hmac;
use http::HeaderMap;
use lasthop_verify::{Expected, Jwt, Push, Reason, Refusal, Verifier};
use serde_json::{Value, json};

use crate::sender::{
    BODY, ISSUER, Signer, URL, any_task, at, base64url, bearer, claims, jwt_for, outcome,
    signing_input,
};

const NOW: u64 = 1_800_000_000;

struct Pair {
    signer: Signer,
    verifier: Verifier,
}

impl Pair {
    /// Also proves the twin of every refusal: the unchanged token is accepted.
    fn new() -> Self {
        let pair = Self::expecting(|jwt| jwt, URL);
        assert_eq!(pair.judge(&pair.signer.sign(&claims(NOW))), Ok(()));
        pair
    }

    fn expecting(adjust: fn(Jwt) -> Jwt, url: &str) -> Self {
        let signer = Signer::new("k1");
        let verifier = any_task()
            .jwt(adjust(jwt_for(signer.keys(), url)))
            .build()
            .unwrap();
        Self { signer, verifier }
    }

    fn judge(&self, headers: &HeaderMap) -> Result<(), Reason> {
        outcome(self.verifier.verify_at(headers, BODY, at(NOW)))
    }

    fn with(&self, changes: Value) -> Result<Push, Refusal> {
        let mut claims = claims(NOW);
        claims
            .as_object_mut()
            .unwrap()
            .extend(changes.as_object().unwrap().clone());
        self.verifier
            .verify_at(&self.signer.sign(&claims), BODY, at(NOW))
    }
}

#[test]
fn a_push_tells_what_was_signed() {
    let push = Pair::new().with(json!({"configId": "c-1"})).unwrap();
    let told = [
        push.agent(),
        push.owner(),
        push.config_id(),
        push.event_id(),
        push.task_id(),
    ];
    assert_eq!(told, ["bot", "acme", "c-1", "evt_1", "t-1"].map(Some));
}

#[test]
fn a_changed_body_or_event_id_is_refused() {
    let pair = Pair::new();
    let mut headers = pair.signer.sign(&claims(NOW));
    let changed = pair
        .verifier
        .verify_at(&headers, BODY.replace("WORKING", "FAILED"), at(NOW));
    assert_eq!(outcome(changed), Err(Reason::WrongBody));

    headers.insert("webhook-id", "evt_1".parse().unwrap());
    assert_eq!(pair.judge(&headers), Ok(()));
    headers.insert("webhook-id", "evt_2".parse().unwrap());
    assert_eq!(pair.judge(&headers), Err(Reason::WrongEventId));
}

#[test]
fn a_token_for_anyone_else_is_refused() {
    let pair = Pair::new();
    for (changes, reason) in [
        (
            json!({"iss": format!("{ISSUER}.evil")}),
            Reason::WrongIssuer,
        ),
        (
            json!({"aud": "https://other.example/a2a"}),
            Reason::WrongAudience,
        ),
        (
            json!({"aud": "http://hooks.example/a2a"}),
            Reason::WrongAudience,
        ),
        (
            json!({"aud": format!("{URL}/tenant")}),
            Reason::WrongAudience,
        ),
        (json!({"agent": "other"}), Reason::WrongAgent),
        (json!({"owner": "other"}), Reason::WrongOwner),
        (json!({"owner": null}), Reason::WrongOwner),
        (json!({"taskId": "t-2"}), Reason::WrongTask),
        (json!({"taskId": null}), Reason::WrongTask),
    ] {
        assert_eq!(
            outcome(pair.with(changes.clone())),
            Err(reason),
            "{changes}"
        );
    }
}

#[test]
fn a_wrong_audience_is_explained_without_its_path() {
    let refusal = Pair::new()
        .with(json!({"aud": "https://hooks.example/s3cret"}))
        .unwrap_err();
    assert_eq!(
        refusal.to_string(),
        r#"The JWT's audience is another path at "https://hooks.example"."#
    );
}

#[test]
fn the_registered_url_may_be_given_as_it_was_typed() {
    for (url, audience) in [
        (" HTTPS://u:p@Hooks.Example:443/a2a?key=1#x ", URL),
        ("http://hooks.example:443", "http://hooks.example:443/"),
        ("http://[::1]:4800/A", "http://[::1]:4800/A"),
    ] {
        let pair = Pair::expecting(|jwt| jwt, url);
        assert_eq!(
            outcome(pair.with(json!({"aud": audience}))),
            Ok(()),
            "{url}"
        );
    }
}

#[test]
fn a_token_counts_for_five_minutes_at_most_with_a_minute_of_leeway() {
    let pair = Pair::new();
    for (changes, expected) in [
        (json!({"iat": NOW - 100, "exp": NOW - 60}), Ok(())),
        (
            json!({"iat": NOW - 100, "exp": NOW - 61}),
            Err(Reason::Expired),
        ),
        (json!({"iat": NOW - 360, "exp": NOW + 9999}), Ok(())),
        (
            json!({"iat": NOW - 361, "exp": NOW + 9999}),
            Err(Reason::Expired),
        ),
        (json!({"iat": NOW + 60}), Ok(())),
        (json!({"iat": NOW + 61}), Err(Reason::NotYetValid)),
        (json!({"nbf": NOW}), Ok(())),
        (json!({"nbf": NOW + 61}), Err(Reason::NotYetValid)),
    ] {
        assert_eq!(outcome(pair.with(changes.clone())), expected, "{changes}");
    }
}

#[test]
fn every_claim_is_required_and_has_a_type() {
    let pair = Pair::new();
    for name in claims(NOW).as_object().unwrap().keys() {
        let mut lacking = claims(NOW);
        lacking.as_object_mut().unwrap().remove(name);
        assert_eq!(
            pair.judge(&pair.signer.sign(&lacking)),
            Err(Reason::MissingClaim),
            "{name}"
        );
        assert_eq!(
            outcome(pair.with(json!({name: true}))),
            Err(Reason::MissingClaim),
            "{name}"
        );
    }
}

#[test]
fn keys_never_come_from_the_token() {
    let pair = Pair::new();
    let stranger = Signer::new("k2");
    for (kid, reason) in [("k2", Reason::UnknownKey), ("k1", Reason::WrongSignature)] {
        let header = json!({"alg": "ES256", "kid": kid, "jwk": stranger.jwk()});
        assert_eq!(
            pair.judge(&stranger.sign_with(&header, &claims(NOW))),
            Err(reason)
        );
    }
}

#[test]
fn the_token_does_not_choose_the_algorithm() {
    let pair = Pair::new();
    let input = |alg| signing_input(&json!({"alg": alg, "kid": "k1"}), &claims(NOW));
    let public_key_as_secret = hmac::Key::new(hmac::HMAC_SHA256, pair.signer.public_point());
    let tag = base64url(hmac::sign(&public_key_as_secret, input("HS256").as_bytes()));
    for (token, reason) in [
        (format!("{}.", input("none")), Reason::WrongAlgorithm),
        (format!("{}.", input("nOnE")), Reason::WrongAlgorithm),
        (format!("{}.{tag}", input("HS256")), Reason::WrongAlgorithm),
        (format!("{}.", input("ES256")), Reason::WrongSignature),
        (
            format!("{}.{}", input("ES256"), base64url([0; 64])),
            Reason::WrongSignature,
        ),
        (input("ES256"), Reason::MalformedJwt),
    ] {
        assert_eq!(pair.judge(&bearer(&token)), Err(reason), "{token}");
    }
    let critical = json!({"alg": "ES256", "kid": "k1", "crit": ["b64"], "b64": false});
    assert_eq!(
        pair.judge(&pair.signer.sign_with(&critical, &claims(NOW))),
        Err(Reason::MalformedJwt)
    );
}

#[test]
fn no_character_of_a_token_can_change() {
    let pair = Pair::new();
    let headers = pair.signer.sign(&claims(NOW));
    let token = headers["authorization"]
        .to_str()
        .unwrap()
        .strip_prefix("Bearer ")
        .unwrap();
    for (place, c) in token.char_indices() {
        let mut changed = token.to_owned();
        changed.replace_range(place..=place, if c == 'A' { "B" } else { "A" });
        assert!(pair.judge(&bearer(&changed)).is_err(), "{place}");
    }
}

#[test]
fn a_retry_has_the_same_duplicate_key_and_another_sender_has_not() {
    let pair = Pair::expecting(
        |jwt| jwt.agents(Expected::any()).owners(Expected::any()),
        URL,
    );
    let key = |changes| pair.with(changes).unwrap().duplicate_key().unwrap();
    let first = key(json!({}));
    assert_eq!(key(json!({"jti": "j-2", "iat": NOW + 5})), first);
    for changes in [
        json!({"eventId": "evt_2"}),
        json!({"owner": "other"}),
        json!({"agent": "other"}),
        json!({"agent": "bota", "owner": "cme"}),
        json!({"configId": ""}),
    ] {
        assert_ne!(key(changes.clone()), first, "{changes}");
    }
}
