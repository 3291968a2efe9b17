//! `lasthop send` signs, and each receiver that the manual shows verifies.

use std::fs;

use bytes::Bytes;
use http::HeaderMap;
use tempfile::TempDir;
use tokio::process::Command;

use crate::harness::{
    Application, EVENT, ISSUER, REPOSITORY, Receiver, SECRET, exchange, lasthop, listen, output_of,
    post, serve_keys, status_of,
};
use crate::peers;

const OTHER_SECRET: &str = "whsec_YW5vdGhlciBzZWNyZXQgZm9yIHRoZXNlIHRlc3Rz";

#[tokio::test]
async fn the_python_receiver() {
    verify_with(configure_example(|| {
        peers::python("examples/receivers/python/receiver.py")
    }))
    .await;
}

#[tokio::test]
async fn the_javascript_receiver() {
    verify_with(configure_example(|| {
        peers::node("examples/receivers/js/receiver.mjs")
    }))
    .await;
}

#[tokio::test]
async fn the_go_receiver() {
    verify_with(configure_example(peers::go_receiver)).await;
}

#[tokio::test]
async fn lasthop_listen() {
    verify_with(|settings| {
        let mut command = listen(&[]);
        for (name, value) in settings {
            let flag = match *name {
                "WEBHOOK_SECRET" => "token".to_owned(),
                "JWKS_URL" => "jwks".to_owned(),
                name => name.to_lowercase(),
            };
            command.arg(format!("--{flag}={value}"));
        }
        command
    })
    .await;
}

#[test]
fn the_manual_quotes_the_receivers_as_they_are() {
    let read = |path: &str| fs::read_to_string(format!("{REPOSITORY}/{path}")).unwrap();
    let manual = read("docs/receiving.md");
    for (language, path) in [
        ("python", "examples/receivers/python/receiver.py"),
        ("js", "examples/receivers/js/receiver.mjs"),
        ("go", "examples/receivers/go/main.go"),
        ("rust", "crates/verify/examples/axum.rs"),
    ] {
        let (_, from_code) = manual.split_once(&format!("```{language}\n")).unwrap();
        let (code, _) = from_code.split_once("```").unwrap();
        let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(words(&read(path)).contains(&words(code)), "{path}");
    }
}

type Settings<'a> = [(&'a str, &'a str)];

fn configure_example(example: impl Fn() -> Command) -> impl Fn(&Settings<'_>) -> Command {
    move |settings| {
        let mut command = example();
        command.env_remove("WEBHOOK_SECRET").env_remove("JWKS_URL");
        command.env("PORT", "0").envs(settings.iter().copied());
        command
    }
}

async fn verify_with(receiver: impl Fn(&Settings<'_>) -> Command) {
    let mut agent = Agent::new().await;
    let other_task = EVENT.replace("t-1", "t-2");

    let by_secret = Receiver::start(&mut receiver(&[
        ("WEBHOOK_SECRET", SECRET),
        ("TASK", "t-1"),
    ]))
    .await;
    output_of(&mut agent.send(
        &format!("http://{}/a2a", by_secret.address),
        EVENT,
        &["--token", SECRET],
    ))
    .await;
    let signed = agent.capture("/a2a", EVENT, &["--token", SECRET]).await;
    assert!(!format!("{:?}", signed.headers).contains(SECRET));
    assert!(signed.is_accepted_by(&by_secret).await);
    for (case, push) in [
        ("a changed body", signed.with_changed_body()),
        (
            "another secret",
            agent
                .capture("/a2a", EVENT, &["--token", OTHER_SECRET])
                .await,
        ),
        (
            "another task",
            agent
                .capture("/a2a", &other_task, &["--token", SECRET])
                .await,
        ),
        ("no signature", agent.capture("/a2a", EVENT, &[]).await),
    ] {
        assert!(!push.is_accepted_by(&by_secret).await, "{case}");
    }

    let jwks = serve_keys(output_of(&mut agent.lasthop(&["signing", "jwks"])).await).await;
    let audience = format!("{}/a2a", agent.mailbox.origin);
    let by_jwt = Receiver::start(&mut receiver(&[
        ("JWKS_URL", &jwks),
        ("ISSUER", ISSUER),
        ("AUDIENCE", &audience),
        ("AGENT", "bot"),
        ("OWNER", "acme"),
        ("TASK", "t-1"),
    ]))
    .await;
    let sent_as = |agent, owner| ["--auth", "Bearer", "--agent", agent, "--owner", owner];
    let ours = sent_as("bot", "acme");
    let signed = agent.capture("/a2a?tenant=1", EVENT, &ours).await;
    assert!(signed.is_accepted_by(&by_jwt).await);
    let from_0_3 = agent
        .capture(
            "/a2a",
            r#"{"kind": "task", "id": "t-1", "status": {"state": "working"}}"#,
            &ours,
        )
        .await;
    assert!(from_0_3.is_accepted_by(&by_jwt).await);
    for (case, push) in [
        ("a changed body", signed.with_changed_body()),
        (
            "another audience",
            agent.capture("/a2a/other", EVENT, &ours).await,
        ),
        (
            "another agent",
            agent
                .capture("/a2a", EVENT, &sent_as("other", "acme"))
                .await,
        ),
        (
            "another owner",
            agent.capture("/a2a", EVENT, &sent_as("bot", "other")).await,
        ),
        (
            "another task",
            agent.capture("/a2a", &other_task, &ours).await,
        ),
        ("no token", agent.capture("/a2a", EVENT, &[]).await),
    ] {
        assert!(!push.is_accepted_by(&by_jwt).await, "{case}");
    }
}

/// A sender with a signing key. It sends to a mailbox, whose address can be the audience because
/// it is known before a receiver starts, and the test passes each push on.
struct Agent {
    folder: TempDir,
    mailbox: Application,
}

impl Agent {
    async fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let key = output_of(&mut lasthop(&["signing", "new-key"])).await;
        fs::write(folder.path().join("key.pem"), key).unwrap();
        let settings = format!("[signing]\nissuer = {ISSUER:?}\nkey = {{ file = \"key.pem\" }}\n");
        fs::write(folder.path().join("lasthop.toml"), settings).unwrap();
        Self {
            folder,
            mailbox: Application::start().await,
        }
    }

    fn lasthop(&self, args: &[&str]) -> Command {
        let mut command = lasthop(args);
        command
            .args(["--config", "lasthop.toml"])
            .current_dir(&self.folder);
        command
    }

    fn send(&self, url: &str, event: &str, args: &[&str]) -> Command {
        fs::write(self.folder.path().join("event.json"), event).unwrap();
        self.lasthop(
            &[
                &["send", url, "--event", "event.json", "--allow", "127.0.0.1"],
                args,
            ]
            .concat(),
        )
    }

    async fn capture(&mut self, path: &str, event: &str, args: &[&str]) -> Captured {
        let mut send = self.send(&format!("{}{path}", self.mailbox.origin), event, args);
        let receive = async {
            let call = self.mailbox.call().await;
            let captured = Captured {
                headers: call.head.headers.clone(),
                body: call.body.clone(),
            };
            call.answer(200, &[]);
            captured
        };
        tokio::join!(output_of(&mut send), receive).1
    }
}

struct Captured {
    headers: HeaderMap,
    body: Bytes,
}

impl Captured {
    fn with_changed_body(&self) -> Self {
        Self {
            headers: self.headers.clone(),
            body: EVENT.replace("COMPLETED", "FAILED").into(),
        }
    }

    /// Any answer but an acceptance or a refusal, such as a crash's, fails the test.
    async fn is_accepted_by(&self, receiver: &Receiver) -> bool {
        let headers = self
            .headers
            .iter()
            .map(|(name, value)| (name.as_str(), value.to_str().unwrap()));
        let headers: Vec<_> = headers
            .filter(|(name, _)| !["host", "content-length"].contains(name))
            .collect();
        let status = status_of(&exchange(receiver.address, &post(&headers, &self.body)).await);
        assert!([200, 204, 401, 403].contains(&status), "{status}");
        status < 300
    }
}
