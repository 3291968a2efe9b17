//! What release 0.1 stored opens whole. The scripts that this test reads are never edited.

use std::fs;

use crate::support::*;

const SQLITE: &str = include_str!("../../../service/migrations/sqlite/0001.sql");
const POSTGRES: &str = include_str!("../../../service/migrations/postgres/0001.sql");
/// The rows of a store with one key, one config, one failed attempt and one idempotency key.
const ROWS: &str = include_str!("upgrade/0.1.sql");
const KEY: &str = "lh_9fiCWY3xsn8u3yMYcVtIZ06NyZlpmZwFVHhUWckk9SI";
const EVENT: &str = r#"{"statusUpdate":{"contextId":"c","metadata":{"n":1},"status":{"state":"TASK_STATE_WORKING"},"taskId":"t"}}"#;

on_both_engines! {
    fn a_store_of_the_first_release_is_served(world) {
        fs::create_dir(world.path("lasthop-data")).unwrap();
        let versions = "CREATE TABLE lasthop_schema (version BIGINT PRIMARY KEY);";
        world.sql(&match world.postgres {
            Some(_) => [versions, POSTGRES, &ROWS.replace("X'", "'\\x")].concat(),
            None => [versions, SQLITE, ROWS].concat(),
        });
        world.encryption_key.replace(Some(ENCRYPTION_KEY));
        let receiver = world.net.http("127.0.0.1:4800").unwrap();
        let node = world.start(world.lasthop(&["serve", "--allow", "127.0.0.1"]), 4700);
        let api = node.acme().key(KEY);

        let repeated = api.with("Idempotency-Key", "k").call("POST", "/v1/events", EVENT).expect(202);
        let id = repeated["deliveries"][0]["id"].as_str().unwrap();
        api.replay(id).expect(202);
        let delivery = api.ends(id, "delivered");
        let attempts = delivery["attempts"].as_array().unwrap();
        assert!(attempts.iter().any(|it| it["reason"] == "connect_failed"));
        assert_eq!(delivery["event_id"], "evt_70415f9ee56f60fa5e2f7adc7e25ad42");
        assert_eq!(api.deliveries("event=evt_70415f9ee56f60fa5e2f7adc7e25ad42")[0]["id"], id);
        // Each fails if its index is missing.
        world.sql("DROP INDEX events_by_id; DROP INDEX events_by_trace");
        let request = &receiver.requests()[0];
        assert_eq!((&*request.path, &request.body[..]), ("/hook?k=v", EVENT.as_bytes()));
        assert_eq!(request.header("a2a-notification-token"), Some("kept"));
        assert!(api.get("/.well-known/jwks.json").text.contains("_wD5l7AC798ISQYAgxCxYxMUX1LBXbS4e3vIxF7OYqE"));
    }
}

#[test]
fn a_migration_that_fails_changes_nothing_and_one_done_by_hand_is_accepted() {
    World::on_postgres(|world| {
        let versions = "CREATE TABLE lasthop_schema AS SELECT CAST(1 AS BIGINT) AS version;";
        let obstacle = "ALTER TABLE events RENAME trace_id TO mislaid;";
        world.sql(&[versions, POSTGRES, obstacle].concat());
        let complaint = world.refuse(&["keys", "list"]);
        assert!(complaint.contains("migration 2 failed"), "{complaint}");

        world.sql("ALTER TABLE events RENAME mislaid TO trace_id");
        // This fails if the migration left its first index behind.
        world.sql("CREATE INDEX CONCURRENTLY events_by_id ON events (id, key)");
        world.run(&["keys", "list"]);
        assert_eq!(world.sql("SELECT max(version) FROM lasthop_schema"), "2");
    });
}
