//! Tokens, fixed credentials, and what a verifier refuses to be built from.

use lasthop_verify::{Builder, Expected, Jwt, Reason, SetupError, Verifier};

use crate::sender::{BODY, ISSUER, Signer, URL, any_task, at, headers, jwt_for, outcome, secret};

const NEW: &str = "a2a-notification-token";
const OLD: &str = "x-a2a-notification-token";
const AUTH: &str = "authorization";

fn judge(builder: Builder) -> impl Fn(&[(&str, &str)]) -> Result<(), Reason> {
    let verifier = builder.build().unwrap();
    move |pairs| outcome(verifier.verify_at(&headers(pairs), BODY, at(0)))
}

#[test]
fn a_token_may_come_in_either_header_but_gets_one_guess() {
    let judge = judge(any_task().token(" s3cret\r\n").token("next"));
    assert_eq!(judge(&[(NEW, "s3cret")]), Ok(()));
    assert_eq!(judge(&[(OLD, "next")]), Ok(()));
    assert_eq!(judge(&[(NEW, "s3cret"), (OLD, "s3cret")]), Ok(()));
    assert_eq!(
        judge(&[(NEW, "s3cret"), (OLD, "guess")]),
        Err(Reason::WrongToken)
    );
    assert_eq!(judge(&[(NEW, "s3cre")]), Err(Reason::WrongToken));
    assert_eq!(judge(&[(NEW, "S3CRET")]), Err(Reason::WrongToken));
    assert_eq!(
        judge(&[(NEW, "s3cret"), (NEW, "guess")]),
        Err(Reason::MalformedHeader)
    );
    assert_eq!(judge(&[(NEW, "")]), Err(Reason::MissingToken));
}

#[test]
fn only_the_scheme_of_an_authorization_ignores_case() {
    let judge = judge(any_task().authorization("Bearer abc"));
    assert_eq!(judge(&[(AUTH, "bearer  abc")]), Ok(()));
    assert_eq!(
        judge(&[(AUTH, "Bearer ABC")]),
        Err(Reason::WrongAuthorization)
    );
    assert_eq!(
        judge(&[(AUTH, "Basic abc")]),
        Err(Reason::WrongAuthorization)
    );
}

#[test]
fn every_configured_check_must_pass() {
    let judge = judge(any_task().token("s3cret").authorization("Bearer abc"));
    assert_eq!(judge(&[(NEW, "s3cret"), (AUTH, "Bearer abc")]), Ok(()));
    assert_eq!(judge(&[(NEW, "s3cret")]), Err(Reason::MissingAuthorization));
    assert_eq!(judge(&[(AUTH, "Bearer abc")]), Err(Reason::MissingToken));
}

#[test]
fn a_stranger_learns_nothing_about_tasks() {
    let tasks = Expected::matching(|_| panic!("asked before authentication"));
    let judge = judge(Verifier::for_tasks(tasks).token("s3cret"));
    assert_eq!(judge(&[(NEW, "guess")]), Err(Reason::WrongToken));
}

#[test]
fn a_verifier_that_would_check_too_little_is_not_built() {
    let keys = Signer::new("k1").keys();
    let jwt = |url| jwt_for(keys.clone(), url);
    let no_owner = Jwt::new(keys.clone(), ISSUER, URL).agents(Expected::any());
    for (builder, error) in [
        (any_task(), SetupError::NoAuthentication),
        (any_task().token(" "), SetupError::InvalidToken),
        (any_task().token("whsec_"), SetupError::InvalidSigningSecret),
        (
            any_task().token("whsec_c2hvcnQ="),
            SetupError::InvalidSigningSecret,
        ),
        (
            any_task().token(format!("v1,{}", secret(1))),
            SetupError::InvalidSigningSecret,
        ),
        (
            any_task().authorization("Bearer "),
            SetupError::InvalidAuthorization,
        ),
        (
            any_task().authorization("Authorization: Bearer x"),
            SetupError::InvalidAuthorization,
        ),
        (any_task().jwt(no_owner), SetupError::NoSender),
        (
            any_task().jwt(jwt("hooks.example/a2a")),
            SetupError::InvalidAudience,
        ),
        (
            any_task().jwt(jwt(URL)).authorization("Bearer x"),
            SetupError::TwoAuthorizations,
        ),
    ] {
        assert_eq!(builder.build().unwrap_err(), error);
    }
}
