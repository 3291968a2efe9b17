//! Secrets at rest, in logs and in replies, and the key that protects them.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::support::*;

const NEW_KEY: &str = "a-new-encryption-key-0123456789abcdef";

/// Whether any file of the database, its log included, holds `text`.
fn is_on_disk(world: &World, text: &str) -> bool {
    let folder = world
        .postgres
        .as_ref()
        .map_or(world.path("lasthop-data"), Postgres::data);
    let grep = world
        .program("grep")
        .args(["-rqsF", "-e", text])
        .arg(folder)
        .status();
    grep.unwrap().success()
}

on_both_engines! {
    fn no_secret_is_readable_anywhere(world) {
        world.configure("retry = ['50ms']\n[signing]\nissuer = 'https://push.example'");
        let node = world.start(world.lasthop(&["serve", "--log", "trace"]), 4700);
        let key = world.run(&["keys", "create", "--role", "agent", "--name", "bot"]);
        let (api, receiver) = (node.acme().key(&key), world.receiver());
        let whsec = format!("whsec_{}", BASE64_STANDARD.encode("the-signing-secret-of-32-bytes!!"));
        let hook = url(&receiver, "/SECRET-PATH?k=SECRET-QUERY");
        let with_password = hook.replace("//", "//user:SECRET-PASSWORD@");
        let bearer = json!({"scheme": "Bearer", "credentials": "SECRET-CREDENTIALS"});
        let redirect = Reply::redirect(307, "http://10.0.0.5/SECRET-LOCATION");
        script(&receiver, [Reply::close(), Reply::status(500).body("SECRET-REPLY"), redirect]);

        let mut own = Vec::new();
        for config in [
            json!({"id": "a", "url": with_password, "token": "SECRET-TOKEN"}),
            json!({"id": "b", "url": hook, "token": whsec, "authentication": bearer}),
        ] {
            own.push(api.try_register("visible-task", &config).text);
        }
        let refused = json!({"url": "http://u:SECRET-PASSWORD@10.0.0.5/SECRET-PATH", "token": "SECRET-TOKEN"});
        let mut others = vec![api.try_register("visible-task", &refused).text];
        others.push(api.with("Idempotency-Key", "SECRET-IDEMPOTENCY").post("/v1/events", &event("visible-task", 1)).text);
        api.send("visible-task", 2);
        eventually("an empty backlog", || api.deliveries("state=pending").is_empty());
        let sent = format!("{:?}", receiver.requests());
        assert!(sent.contains("SECRET-TOKEN") && sent.contains("SECRET-CREDENTIALS"));

        let configs = "/v1/tasks/visible-task/pushNotificationConfigs";
        own.push(api.get(configs).text);
        for reply in &own {
            assert!(reply.contains("/SECRET-PATH?k=SECRET-QUERY"), "{reply}");
        }
        others.extend(own.iter().map(|it| it.replace("/SECRET-PATH?k=SECRET-QUERY", "")));
        let paths = [configs, "/v1/deliveries", "/metrics", "/.well-known/jwks.json"];
        others.extend(paths.map(|path| node.admin().get(path).text));
        let attempts = world.sql("SELECT count(*) FROM attempts");
        eventually("each attempt logged", || node.log().matches(" attempt ").count().to_string() == attempts);
        others.extend([node.log(), world.run(&["keys", "list", "--json"])]);
        if let Some(postgres) = &world.postgres {
            postgres.sql("CHECKPOINT");
        }
        assert!(is_on_disk(world, "visible-task"));
        let basic = BASE64_STANDARD.encode("user:SECRET-PASSWORD");
        let keys = [&key, AGENT_KEY, ADMIN_KEY, ENCRYPTION_KEY, "database-password"];
        for secret in ["SECRET-", &whsec[6..], "signing-secret", &basic].into_iter().chain(keys) {
            assert!(!is_on_disk(world, secret), "{secret} is on the disk");
            for text in &others {
                assert!(!text.contains(secret), "{secret} in {text}");
            }
        }
    }

    fn the_encryption_key_can_be_changed_and_a_wrong_one_is_refused(world) {
        let (node, receiver) = (world.serve(""), world.receiver());
        let config = json!({"url": url(&receiver, "/"), "token": "kept"});
        node.acme().try_register("t", &config).expect(200);
        let jwks = node.anonymous().get("/.well-known/jwks.json");
        drop(node);

        let generated = world.path("lasthop-data/encryption.key");
        let old_key = fs::read_to_string(&generated).unwrap_or(ENCRYPTION_KEY.into());
        if world.postgres.is_none() {
            for file in [&generated, &world.path("lasthop-data/lasthop.db")] {
                assert_eq!(fs::metadata(file).unwrap().permissions().mode() & 0o777, 0o600);
            }
            fs::remove_file(&generated).unwrap();
        }
        world.encryption_key.replace(None);
        assert!(world.refuse(&["serve"]).contains("LASTHOP_ENCRYPTION_KEY"));
        world.encryption_key.replace(Some(NEW_KEY));
        assert!(world.refuse(&["serve"]).contains("wrong encryption key"));

        drop(world.serve(&format!("old_encryption_keys = ['{}']", old_key.trim())));
        let node = world.serve("");
        node.agent().ends(&node.agent().send("t", 1), "delivered");
        assert_eq!(receiver.requests()[0].header("a2a-notification-token"), Some("kept"));
        assert_eq!(node.anonymous().get("/.well-known/jwks.json"), jwks);
        drop(node);

        world.encryption_key.replace(None);
        world.configure(&format!("encryption_key = '{}'", old_key.trim()));
        assert!(world.refuse(&["serve"]).contains("wrong encryption key"));
    }
}

#[test]
fn nodes_change_the_encryption_key_one_at_a_time() {
    World::on_postgres(|world| {
        let receiver = world.receiver();
        let first = world.serve(&format!("old_encryption_keys = ['{NEW_KEY}']"));
        first.acme().register("before", &url(&receiver, "/"));
        world.encryption_key.replace(Some(NEW_KEY));
        world.configure(&format!("old_encryption_keys = ['{ENCRYPTION_KEY}']"));
        let second = world.node(4701);
        first.acme().register("during", &url(&receiver, "/"));
        drop((first, second));

        let node = world.serve("");
        for task in ["before", "during"] {
            node.agent().ends(&node.agent().send(task, 1), "delivered");
        }
    });
}
