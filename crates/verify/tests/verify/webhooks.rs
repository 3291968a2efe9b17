//! Standard Webhooks signatures.

use http::HeaderMap;
use lasthop_verify::Reason;

use crate::sender::{BODY, any_task, at, headers, outcome, secret, webhook};

const NOW: u64 = 1_800_000_000;

fn judge(headers: &HeaderMap, body: &str) -> Result<(), Reason> {
    let verifier = any_task()
        .token(secret(1).trim_end_matches('='))
        .build()
        .unwrap();
    outcome(verifier.verify_at(headers, body.to_owned(), at(NOW)))
}

#[test]
fn any_one_entry_may_match() {
    assert_eq!(judge(&webhook(&[1], "e", NOW, BODY), BODY), Ok(()));
    assert_eq!(judge(&webhook(&[2, 1], "e", NOW, BODY), BODY), Ok(()));
    assert_eq!(
        judge(&webhook(&[2, 3], "e", NOW, BODY), BODY),
        Err(Reason::WrongSignature)
    );
}

#[test]
fn the_signature_covers_body_id_and_time() {
    let signed = webhook(&[1], "e", NOW, BODY);
    assert_eq!(
        judge(&signed, &format!("{BODY} ")),
        Err(Reason::WrongSignature)
    );
    for name in ["webhook-id", "webhook-timestamp", "webhook-signature"] {
        let mut changed = signed.clone();
        changed.insert(name, (NOW + 1).into());
        assert_eq!(judge(&changed, BODY), Err(Reason::WrongSignature), "{name}");
        changed.remove(name);
        assert_eq!(
            judge(&changed, BODY),
            Err(Reason::MissingSignature),
            "{name}"
        );
    }
}

#[test]
fn five_minutes_either_way_is_fresh() {
    let signed_at = |time| judge(&webhook(&[1], "e", time, BODY), BODY);
    assert_eq!(signed_at(NOW - 300), Ok(()));
    assert_eq!(signed_at(NOW + 300), Ok(()));
    assert_eq!(signed_at(NOW - 301), Err(Reason::Expired));
    assert_eq!(signed_at(NOW + 301), Err(Reason::NotYetValid));
    assert_eq!(signed_at(u64::MAX), Err(Reason::NotYetValid));
}

#[test]
fn presenting_the_secret_is_not_signing() {
    let presented = headers(&[("a2a-notification-token", &secret(1))]);
    assert_eq!(judge(&presented, BODY), Err(Reason::MissingSignature));
}

#[test]
fn dropping_a_signature_does_not_make_a_replay_new() {
    let verifier = any_task()
        .token(secret(1))
        .token(secret(2))
        .build()
        .unwrap();
    let key = |secrets| {
        let push = verifier.verify_at(&webhook(secrets, "e", NOW, BODY), BODY, at(NOW));
        push.unwrap().duplicate_key().unwrap()
    };
    assert_eq!(key(&[1, 2]), key(&[1]));
    assert_eq!(key(&[1, 2]), key(&[2]));
}
