//! Pushes captured from the official SDKs.

use std::fs;

use http::{HeaderMap, HeaderName, HeaderValue};
use lasthop_verify::{Expected, Reason, Verifier};
use serde_json::Value;

use crate::sender::{at, outcome};

#[test]
fn each_is_accepted_as_it_is_and_refused_under_other_expectations() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/captures");
    let paths = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let paths: Vec<_> = paths
        .filter(|path| path.extension().is_some_and(|e| e == "http"))
        .collect();
    assert_eq!(paths.len(), 21);

    for path in paths {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let (headers, body) = parse(&fs::read(&path).unwrap());
        let has_token = headers.contains_key("x-a2a-notification-token");
        let has_authorization = headers.contains_key("authorization");
        let task = task_of(&body);
        let verify = |task: &str, token: &str, authorization: &str| {
            let mut builder = Verifier::for_tasks(Expected::one_of([task]));
            if has_token {
                builder = builder.token(token);
            }
            if has_authorization {
                builder = builder.authorization(authorization);
            }
            builder
                .build()
                .unwrap()
                .verify_at(&headers, body.clone(), at(0))
        };
        let (token, authorization) = ("example-token", "Bearer example-credential");

        let push = verify(&task, token, authorization).unwrap();
        assert_eq!(push.body(), &body, "{name}");
        assert_eq!(push.task_id(), Some(&*task), "{name}");
        assert!(name.contains(&format!("-{}", push.kind().name())), "{name}");
        let state = push
            .state()
            .unwrap_or_default()
            .to_lowercase()
            .replace("task_state_", "");
        assert!(name.ends_with(&state), "{name}");
        assert_eq!(push.duplicate_key(), None, "{name}");

        let foreign = outcome(verify("another-task", token, authorization));
        assert_eq!(foreign, Err(Reason::UnexpectedTask), "{name}");
        if has_token {
            let wrong = outcome(verify(&task, "wrong", authorization));
            assert_eq!(wrong, Err(Reason::WrongToken), "{name}");
        }
        if has_authorization {
            let wrong = outcome(verify(&task, token, "Bearer wrong"));
            assert_eq!(wrong, Err(Reason::WrongAuthorization), "{name}");
        }
    }
}

fn parse(capture: &[u8]) -> (HeaderMap, Vec<u8>) {
    let mut slots = [httparse::EMPTY_HEADER; 32];
    let mut request = httparse::Request::new(&mut slots);
    let head_length = request.parse(capture).unwrap().unwrap();
    let headers = request.headers.iter().map(|header| {
        let name: HeaderName = header.name.parse().unwrap();
        (name, HeaderValue::from_bytes(header.value).unwrap())
    });
    (headers.collect(), capture[head_length..].to_vec())
}

fn task_of(body: &[u8]) -> String {
    let event: Value = serde_json::from_slice(body).unwrap();
    let places = [
        "/id",
        "/taskId",
        "/task/id",
        "/message/taskId",
        "/statusUpdate/taskId",
        "/artifactUpdate/taskId",
    ];
    let id = places.iter().find_map(|place| event.pointer(place));
    id.unwrap().as_str().unwrap().to_owned()
}
