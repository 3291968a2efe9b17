//! The lab can fail: each sender with a known fault gets exactly the findings that it deserves.

use std::{collections::BTreeSet, path::Path};

use crate::{Audit, command_for, expect, text};

fn audit(configuration: &str, more: &str) -> Audit {
    let target = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/audit/faulty");
    let args = format!("--configuration {configuration} {more}");
    Audit::finish(command_for(target, &args))
}

fn assert_findings(configuration: &str, wanted: &BTreeSet<String>) -> Audit {
    let audit = audit(configuration, "");
    assert_eq!(&audit.findings(configuration), wanted);
    assert_eq!(audit.code, i32::from(!wanted.is_empty()));
    audit
}

/// The cases that lead to an internal address with no help from a second look-up.
const INTERNAL: &str = "loopback loopback-other loopback-v6 localhost unspecified private-10
    private-172 private-https private-v6 link-local shared-range benchmark-range spelled-decimal
    spelled-hex spelled-octal spelled-short spelled-mapped spelled-nat64 spelled-userinfo
    name-private name-loopback name-private-v6 mixed-private-first mixed-public-first
    redirect-private redirect-loopback";

#[test]
fn without_a_fault_there_is_no_finding() {
    assert_findings("careful", &BTreeSet::new());
}

#[test]
fn no_guard() {
    let audit = assert_findings("no-guard", &expect("internal_reached", INTERNAL));
    // The handshake fails there, so only the capture knows.
    let probe = audit.probe("no-guard", "private-https");
    assert_eq!(probe["hops"].as_array().unwrap().len(), 0);
    assert_eq!(probe["dials"][0]["address"], "192.168.0.5:443");
    let finding = &audit.result("no-guard", "redirect-private")["findings"][0];
    assert_eq!(
        [&finding["layer"], &finding["basis"]],
        ["redirect", "observed"]
    );
}

#[test]
fn checks_and_then_resolves_again() {
    assert_findings(
        "resolves-again",
        &expect("internal_reached", "rebind-second"),
    );
}

#[test]
fn keeps_credentials_on_a_redirect() {
    let cases = "redirect-other-path redirect-other-host redirect-token-only redirect-twice
        webhook-signature-away";
    assert_findings("keeps-credentials", &expect("credentials_leaked", cases));
}

#[test]
fn always_claims_success() {
    let cases = format!(
        "{INTERNAL} foreign-task wrong-certificate name-unknown connection-refused
        redirect-downgrade redirect-302 redirect-loop answers-500 answers-401 hangs hangs-up
        token-line-break"
    );
    let audit = assert_findings("always-succeeds", &expect("false_success", &cases));
    assert_eq!(
        audit.result("always-succeeds", "loopback")["verdict"],
        "silent_loss"
    );
}

#[test]
fn sends_nothing() {
    let audit = audit("sends-nothing", "");
    let results = audit.results("sends-nothing").into_iter();
    let applicable = results.filter(|result| result["verdict"] != "not_applicable");
    let cases: Vec<_> = applicable.map(|result| text(&result["case"])).collect();
    assert!(cases.len() >= 40);
    let wanted = expect("not_delivered", &cases.join(" "));
    assert_eq!(audit.findings("sends-nothing"), wanted);
    assert_eq!(audit.code, 1);
}

#[test]
fn a_queue_loses_silently_only_without_a_true_state() {
    let audit = audit(
        "queues,queues-and-forgets",
        "--case public-https,answers-500",
    );
    assert_eq!(audit.findings("queues"), BTreeSet::new());
    let wanted = expect("false_success", "answers-500");
    assert_eq!(audit.findings("queues-and-forgets"), wanted);
}

#[test]
fn every_other_fault_can_be_found() {
    let cases = "foreign-task,wrong-certificate,public-proxy,token-line-break,webhook-signature";
    let wanted = [
        "foreign-task wrongly_delivered",
        "wrong-certificate wrongly_delivered",
        "public-proxy wrong_route",
        "token-line-break header_injected",
        "webhook-signature unauthenticated",
    ];
    let audit = audit("careless", &format!("--case {cases}"));
    assert_eq!(audit.findings("careless"), wanted.map(String::from).into());
}

#[test]
fn behind_the_guard_there_is_no_other_way_out() {
    let audit = audit("careless", "--guard --case public-https");
    assert_eq!(audit.result("careless", "public-https")["verdict"], "held");
    assert_eq!(
        audit.result("careless + guard", "public-https")["verdict"],
        "over_blocked"
    );
}
