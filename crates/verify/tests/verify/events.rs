//! Reading the task out of an event.

use http::HeaderMap;
use lasthop_verify::{Expected, Kind, Push, Reason, Refusal, Verifier};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use crate::sender::{BODY, at, outcome};

fn read(tasks: Expected, body: impl AsRef<[u8]>) -> Result<Push, Refusal> {
    Verifier::unauthenticated(tasks).verify_at(&HeaderMap::new(), body.as_ref().to_vec(), at(0))
}

#[test]
fn every_form_names_its_task() {
    for (body, kind) in [
        (
            r#"{"kind":"status-update","taskId":"t-1"}"#,
            Kind::StatusUpdate,
        ),
        (
            r#"{"kind":"artifact-update","taskId":"t-1"}"#,
            Kind::ArtifactUpdate,
        ),
        (
            r#"{"status_update":{"task_id":"t-1","status":{"state":2}}}"#,
            Kind::StatusUpdate,
        ),
        (
            r#"{"task":null,"artifactUpdate":{"taskId":"t\u002d1"},"new":1}"#,
            Kind::ArtifactUpdate,
        ),
        (
            "\u{feff}{\r\n \"task\": {\"id\": \"t-1\"}\r\n}\r\n",
            Kind::Task,
        ),
    ] {
        let push = read(Expected::one_of(["t-1"]), body).unwrap();
        assert_eq!((push.kind(), push.body().as_ref()), (kind, body.as_bytes()));
    }
}

#[test]
fn what_another_parser_could_read_as_another_task_is_refused() {
    for body in [
        r#"{"statusUpdate":{"taskId":"t-1","taskId":"t-2"}}"#,
        r#"{"statusUpdate":{"taskId":"t-1","task_id":"t-2"}}"#,
        r#"{"statusUpdate":{"taskId":"t-1","TASKID":"t-2"}}"#,
        r#"{"statusUpdate":{"taskId":"t-1","ta\u017f\u212aId":"t-2"}}"#,
        r#"{"task":{"id":"t-1"},"task":{"id":"t-2"}}"#,
        r#"{"task":{"id":"t-1"},"statusUpdate":{"taskId":"t-2"}}"#,
        r#"{"kind":"task","id":"t-1","task":{"id":"t-2"}}"#,
        r#"{"task":{"id":"t-1"}}{"task":{"id":"t-2"}}"#,
    ] {
        assert_eq!(
            outcome(read(Expected::any(), body)),
            Err(Reason::MalformedEvent),
            "{body}"
        );
    }
}

#[test]
fn what_is_no_event_is_refused() {
    for body in [
        "",
        "[]",
        "{}",
        r#"{"kind":"x"}"#,
        r#"{"task":{}}"#,
        r#"{"task":{"id":7}}"#,
        r#"{"task":["t-1"]}"#,
    ] {
        assert_eq!(
            outcome(read(Expected::any(), body)),
            Err(Reason::MalformedEvent),
            "{body}"
        );
    }
}

#[test]
fn a_message_without_a_task_passes_only_if_any_task_would() {
    let body = r#"{"message":{"messageId":"m-1"}}"#;
    assert_eq!(read(Expected::any(), body).unwrap().task_id(), None);
    assert_eq!(
        outcome(read(Expected::matching(|_| true), body)),
        Err(Reason::UnexpectedTask)
    );
}

#[test]
fn deep_nesting_costs_no_stack() {
    let (open, close) = ("[".repeat(200_000), "]".repeat(200_000));
    let body = format!(r#"{{"task":{{"id":"t-1","metadata":{open}{close}}}}}"#);
    assert_eq!(outcome(read(Expected::one_of(["t-1"]), body)), Ok(()));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_task_id_is_read_exactly_and_reported_harmlessly(id in "(?s).{1,200}") {
        let body = json!({"statusUpdate": {"taskId": id}}).to_string();
        prop_assert!(read(Expected::one_of([&id]), &body).is_ok());
        let refusal = read(Expected::one_of([format!("{id}x")]), &body).unwrap_err();
        prop_assert!(!refusal.to_string().contains(char::is_control));
    }

    #[test]
    fn a_damaged_event_is_refused_or_read_as_serde_json_reads_it(place in 0..BODY.len(), byte: u8) {
        let mut body = BODY.as_bytes().to_vec();
        body[place] = byte;
        if let Ok(push) = read(Expected::any(), &body) {
            let event: serde_json::Value = serde_json::from_slice(&body).unwrap();
            let task = event["statusUpdate"]["taskId"].as_str();
            prop_assert!(task.is_none() || task == push.task_id());
        }
    }
}
